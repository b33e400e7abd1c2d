// binary/unwind/status.h: how a step from a frame to its caller, or a whole walk, ended.
// Compiled for BPF too.
#pragma once

enum walk_status {
	WALK_GOING_ON,
	WALK_COMPLETE,
	WALK_NO_UNWIND_INFO,
	WALK_BAD_UNWIND_INFO,
	WALK_STACK_UNREADABLE,
	WALK_STACK_COPY_ENDED,
	WALK_REGISTER_LOST,
	WALK_BAD_RETURN_ADDRESS,
	// A coroutine's stack ends this way. On the thread's own stack, it has been overwritten.
	WALK_ZERO_RETURN_ADDRESS,
	WALK_STACK_LOOPS,
	WALK_TOO_DEEP,
	WALK_FILE_UNREADABLE,
	WALK_NO_REGISTERS,
	WALK_MAPPINGS_IN_DOUBT, // other code may have been at the next address at the time
	WALK_ROOT_NOT_RECORDED, // of a chain that another tool walked
	WALK_STEP_FAILED,	// a recipe's; its output says why
	WALK_RECIPE_NOT_LOADED, // which would take the next step
	WALK_STEPPING,		// in the kernel: a recipe is being asked for the next step
	WALK_NOT_STOPPED,	// by ptrace, which could have harmed it
	WALK_DEFERRED,		// the kernel has no table for this code yet, so user space goes on
	WALK_STATUS_COUNT,
};

#define WALK_MAX_FRAMES 8192
#define WALK_THREAD_STACK_SIZE (8 << 20)

#ifndef __bpf__
// What "[incomplete: ...]" says; "" for WALK_COMPLETE.
const char *walk_status_text(enum walk_status status);
#endif
