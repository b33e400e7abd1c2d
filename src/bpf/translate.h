// bpf/translate.h: a fetch program as BPF instructions.
//
// The program becomes one BPF function. A backward jump stores where to go on and returns to
// bpf_loop, which calls the function again, so the verifier sees no loop. A host writes:
//
//	struct translation t = {.program = ..., .entry = asm_label(a), ...};
//	... r6 = a struct fetch_state, r7 = the frames, r8 = the output ...
//	translate_call(a, &t, -24);
//	... r0 is the outcome ...
//	translate_body(a, &t);	// after the function that holds the call
#pragma once

#include "bpf/read_cache.h"
#include "lang/fetch/fetch.h"

#define TRANSLATE_STATE BPF_REG_6
#define TRANSLATE_FRAMES BPF_REG_7
#define TRANSLATE_OUTPUT BPF_REG_8
#define TRANSLATE_STACK_BYTES 24

struct translation {
	const struct fetch_program *program; // checked
	bpf_label entry;
	uint32_t first_slot; // it uses translate_slot_count() slots of the state from here
	uint32_t frames;     // how many the host provides: its own, and callers
	// The size of the output. An item is refused unless its longest form would fit, so leave
	// FETCH_MAX_TEXT + 16 to spare.
	uint32_t output_room;
	bool sleepable; // a read that fails brings its page in and tries again
	// One that the host empties, and so can keep from run to run. If it has no blocks, each run
	// starts with the state's own small one.
	struct read_cache cache;
	// Maps for the instructions that need them. With 0 for a map, such an instruction fails.
	int biases_fd;	  // translate_bias_key() -> a module's bias
	int tables_fd;	  // a table's key -> 8 bytes of no meaning, once the table has been sent
	bool sets_caller; // the frame after its own is there for FETCH_SET_CALLER
	int remembered_fd;
	uint32_t remembered_hook;
};

static inline uint32_t translate_slot_count(const struct fetch_program *program)
{
	return program->slot_count + 1;
}

// From the state. The host stores 0 there before a program's first run in a stack or hit.
static inline int translate_resume_offset(const struct translation *t)
{
	return (int)(offsetof(struct fetch_state, slots) + t->first_slot * sizeof(uint64_t));
}

uint64_t translate_bias_key(uint32_t pid, const char *module_id);

// Uses TRANSLATE_STACK_BYTES of the caller's stack from stack_offset up, and keeps r6 to r9.
// After FETCH_PAUSED the next call goes on; after anything else it starts afresh.
void translate_call(struct bpf_asm *a, const struct translation *t, int stack_offset);
void translate_body(struct bpf_asm *a, const struct translation *t);
