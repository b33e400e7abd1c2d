// probe/trace/program.h: the BPF program of a trap: one address, with all that any probe does
// there.
//
// A hit checks that the thread is the target's, runs the point's fetch program, and then sends its
// output or counts it. What differs between like traps comes from the attachment's cookie, so the
// thousand traps of a glob need only a few programs.
#pragma once

#include "bpf/assembler.h"
#include "probe/trace/hit_maps.h"

struct action {
	uint64_t address; // of the trap; link-time
	const struct live_point *live;
	const struct function_exit *exit; // NULL at the point itself
};

enum program_task {
	PROGRAM_SENDS,
	PROGRAM_SENDS_WITH_STACK,
	PROGRAM_COUNTS,
	// A program that takes a stack cannot sleep. This one runs before it, to bring in the
	// pages.
	PROGRAM_TOUCHES,
};

struct program_options {
	const struct arch *arch;
	enum program_task task;
	enum prog_type prog_type;
	bool sleepable, in_kernel;
	uint64_t kernel_bias;
};

// The actions are in the order in which they are to happen.
MUST_USE struct error *program_assemble(struct hit_maps *maps,
					const struct program_options *options,
					const struct action *actions, size_t count,
					struct bpf_asm *out);

// A cookie holds the low bits of the trap's address and of its first point's number. Above those
// goes the one process whose hits count, or 0 for all of the target's.
enum { ADDRESS_BITS = 26, POINT_BITS = 16, COOKIE_PID_SHIFT = ADDRESS_BITS + POINT_BITS };
uint64_t program_cookie(const struct action *first);
