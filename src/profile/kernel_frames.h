// profile/kernel_frames.h: what a run of the kernel's frames means to a programmer.
#pragma once

#include <stdbool.h>

// Why a thread has come into the kernel, if that is no system call: "[page fault]". Or NULL.
const char *kernel_entry_name(const char *function);
// Whether every system call passes through it.
bool kernel_is_call_entry(const char *function);

struct wait_cause {
	const char *name; // "sleep", "lock", "socket", "disk", "pipe", "child"...; or NULL
	bool is_vague;	  // runtimes use this call for other kinds of wait too
};

// What a thread that is blocked inside this function of the kernel, or of the C library, waits for.
struct wait_cause wait_cause_of(const char *function, bool in_kernel);
