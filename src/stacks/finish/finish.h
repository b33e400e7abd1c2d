// stacks/finish/finish.h: the first stage, which gives a stack the native frames that it still
// lacks.
//
// The kernel walks most stacks to their root. Where it has no table for a file, it sends the frames
// so far with a copy of the rest of the stack. The ptrace engine starts from a stopped thread's
// registers, and a recording may have only a list of addresses.
#pragma once

#include "stacks/finish/run_hooks.h"
#include "stacks/raw_stack.h"

// Holds what a result points to, until the next call. A zeroed one is ready.
struct finish_storage {
	struct walked_frames walked;
	struct native_frames native;
	struct buffer output;
};

// Walks on from `rest`, and runs the hooks of the frames that this adds.
struct raw_stack finish_walk(const struct raw_stack *begun, const struct thread_view *rest,
			     const struct hook_context *hooks, struct finish_storage *storage);
// Takes the frames of a walk that is already done.
struct raw_stack finish_walked(const struct raw_stack *begun, const struct walked_frames *frames,
			       struct finish_storage *storage);
// Finds the files of a call chain that another tool made: a pc, then return addresses. It is
// complete if it ends in a thread's first frame.
struct raw_stack finish_chain(const struct raw_stack *begun, const uint64_t *addresses,
			      size_t count, struct finish_storage *storage);
void finish_storage_drop(struct finish_storage *storage);
