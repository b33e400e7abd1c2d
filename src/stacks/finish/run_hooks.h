// stacks/finish/run_hooks.h: runs hooks on a stack that is walked in user space, with the output
// that their BPF program would give.
#pragma once

#include "lang/recipe/script_frames.h"
#include "process/walk.h"
#include "stacks/naming/jit.h"

struct hook_context {
	const struct bindings *bindings;
	const struct table_store *tables;
	struct fetch_thread thread;
	struct jits *jits; // may be NULL
	// For step blocks on a copy of a stack: the process's memory as it is now. May be NULL.
	memory_reader *read_late;
	void *late_context;
};

struct hook_input {
	struct hook_context context;
	const struct thread_view *view;
	const struct walked_frames *frames;
	uint32_t first_depth; // how many frames of the stack come before these
	bool is_complete;     // the walk reached the root, and met no unclaimed generated code
};

void hook_output_begin_run(struct buffer *out, uint32_t hook, uint32_t depth);

// Appends to *out. On a mere copy of a stack, hooks that pause are left out: what they follow has
// changed since.
void run_hooks(const struct hook_input *input, struct buffer *out);

// The context of run_step_hooks(). Set the first three, of which input.frames is not used.
struct step_run {
	struct hook_input input;
	const struct process *process;
	struct buffer *out;
	uint32_t steps_used;
	bool is_in_unclaimed_code, has_met_unclaimed_code;
};

// A frame_stepper that asks the step blocks, and appends their output.
bool run_step_hooks(void *step_run, const struct walked_frame *frame, size_t depth,
		    struct own_step *ret);
