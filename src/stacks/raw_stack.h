// stacks/raw_stack.h: one stack as an engine takes it, before anything is named.
#pragma once

#include "binary/unwind/status.h"
#include "process/process.h"
#include "profile/profile.h"

struct native_frame {
	struct module *module; // NULL for generated code
	uint64_t pc;	       // as in struct walked_frame
};

struct native_frames VEC_OF(struct native_frame);

// All frames are innermost first.
struct raw_stack {
	struct labels labels;
	const uint64_t *kernel;
	size_t kernel_count;
	bool from_tracepoint; // its innermost kernel frames are truestack's own
	const struct native_frames *native;
	size_t live_count; // of those, how many hooks that pause were run at
	enum walk_status status;
	const void *output; // of the hooks
	size_t output_size;
	const struct process *process; // may be NULL
};
