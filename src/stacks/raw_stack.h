// stacks/raw_stack.h: one stack as any source gives it, before anything is named.
#pragma once

#include "binary/unwind/status.h"
#include "process/process.h"
#include "profile/profile.h"

struct native_frame {
	struct module *module; // NULL for generated code
	uint64_t pc; // as in struct walked_frame; 0 with no module if it is not known to be code
	// Of generated code that the walker left by a guess: how far that went up the stack. Else
	// 0.
	uint32_t size;
	bool is_interrupted;
};
#define NATIVE_FRAME_MAX_SIZE (1023 * 8) // it stands for any larger size too

struct native_frames VEC_OF(struct native_frame);

#define KERNEL_CODE_UNNAMED 0 // as an address: some code of a kernel that is not the running one

struct hook;
#define RAW_STACK_TASK_HOOK UINT32_MAX

// All frames are innermost first. It owns nothing.
struct raw_stack {
	struct labels labels;
	const struct process *process; // may be NULL
	const uint64_t *kernel;
	size_t kernel_count;
	bool from_tracepoint; // its innermost kernel frames are truestack's own
	const struct native_frame *native;
	size_t native_count;
	size_t live_count; // of those, how many were walked while the thread's memory could be read
	enum walk_status status;
	const void *output; // of the hooks
	size_t output_size;
	const struct hook *task; // what RAW_STACK_TASK_HOOK stands for in that; may be NULL
};
