// probe/trace/program_writer.h: what the parts of probe/trace/program.h share: the registers, stack
// and scratch space of a trap's program.
#pragma once

#include "bpf/translate.h"
#include "probe/trace/program.h"

enum { R0, R1, R2, R3, R4, R5, STATE, FRAMES, OUTPUT, CONTEXT, STACK };
enum { WORD = 8 };

// Scratch space is a struct fetch_state with as many slots as one program can have, and then this.
#define SCRATCH_START (offsetof(struct fetch_state, slots) + (FETCH_MAX_SLOTS + 1) * WORD)
struct probe_scratch {
	uint64_t is_claimed;
	struct fetch_frame frames[HIT_FRAME_COUNT];
	struct hit_record record;
	uint8_t output[];
};

enum call_state { CALL_IN_FUNCTION, CALL_JUMPING, CALL_HANDED_OVER };
struct call {
	uint64_t time_ns; // 0 on the stack, if the entry was not seen
	uint64_t state;
	uint64_t kept[MAX_KEPT_VALUES];
};

struct locals {
	uint64_t key, cookie, thread, has_sent;
	uint8_t translation[TRANSLATE_STACK_BYTES];
	struct call_key call_key;
	union {
		struct call call;
		struct tally tally; // a new one, once the call has been dealt with
	};
};

#define LOCAL(member) ((int)offsetof(struct locals, member) - (int)sizeof(struct locals))
#define IN_STATE(member) ((int)offsetof(struct fetch_state, member))
#define IN_SCRATCH(member) ((int)(SCRATCH_START + offsetof(struct probe_scratch, member)))
#define IN_FRAME(frame, member) \
	((int)((frame) * sizeof(struct fetch_frame) + offsetof(struct fetch_frame, member)))

struct program_writer {
	struct bpf_asm *a;
	struct hit_maps *maps;
	const struct program_options *options;
	const struct action *first, *action; // and the one in hand
	const struct live_point *live;
	int counters, counts, calls, scratches;
	uint32_t output_room;
	VEC(struct translation) translations; // whose bodies are still to come
	VEC(struct fetch_program *) guards;
};

void writer_copy_word(struct bpf_asm *a, int to, int to_offset, int from, int from_offset);
// `counter` is an offset in struct hit_counters.
void writer_count_trouble(struct program_writer *w, size_t counter);
void writer_get_register(struct program_writer *w, int dst, unsigned number);
// dst = `whole`, with its low bits from the cookie. These two use r5.
void writer_get_from_cookie(struct program_writer *w, int dst, unsigned shift, unsigned bits,
			    uint64_t whole);
void writer_get_point_number(struct program_writer *w, int dst);

// These pair a call's entry with its exit. They may jump to the label, or fall through.
void call_enter(struct program_writer *w, bpf_label done);
void call_follow(struct program_writer *w, bpf_label done); // through a tail call
// Copies it to the stack. A function's own return counts even if the call began before the trace.
void call_copy(struct program_writer *w, bpf_label skip);
void call_forget(struct program_writer *w);

// The same for the spans of --since, of which a thread has one at a time.
void span_start(struct program_writer *w);
void span_end(struct program_writer *w); // copies its time to the call on the stack, or 0
