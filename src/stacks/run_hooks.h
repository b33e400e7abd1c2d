// stacks/run_hooks.h: runs hooks over a stack walked in user space, with the output that their BPF
// program would give.
#pragma once

#include "lang/recipe/script_frames.h"
#include "process/walk.h"
#include "stacks/bindings.h"

struct hook_context {
	const struct bindings *bindings;
	const struct table_store *tables;
	struct fetch_thread thread;
};

struct hook_input {
	struct hook_context context;
	const struct thread_view *view;
	const struct walked_frames *frames;
	uint32_t first_depth; // how many frames of the stack come before these
	bool is_complete;     // and through no generated code, which may have hidden a frame
};

// Appends to *out. On a mere copy of a stack, hooks that pause are left out: what they follow has
// changed since.
void run_hooks(const struct hook_input *input, struct buffer *out);
