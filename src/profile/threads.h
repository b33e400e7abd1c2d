// profile/threads.h: a profile's threads, and which of them were idle.
//
// Most threads of a server wait for work, and would fill a profile of wall-clock time. One is idle
// if it has waited in one place all the time, or nearly always waits and never in the user's code.
// If that is true of all, none counts as idle, since their waits are then the answer.
#pragma once

#include "profile/formats/format.h"

struct profile_thread {
	const struct labels *labels; // of its heaviest stack
	uint32_t heaviest;	     // that stack
	uint64_t weight;
	bool is_idle;
};

struct profile_threads {
	VEC(struct profile_thread) list; // in the order of their first stacks
	struct id_vec by_stack;		 // indexes into the list
	size_t idle_count;
};

struct profile_threads profile_threads_of(const struct profile *profile);
void profile_threads_drop(struct profile_threads *threads);

// For each thread, its samples in order. Without times, each stack is one sample, a millisecond
// after the one before. The caller drops each and frees the array.
NEVER_NULL struct timeline *profile_thread_timelines(const struct profile *profile,
						     const struct profile_threads *threads);

// Where the options call for it, and there are any: a copy without the idle threads. Or NULL.
struct profile *profile_without_idle(const struct profile *profile,
				     const struct write_options *options);
// Appends "worker 1234".
void thread_put_name(const struct labels *labels, struct buffer *out);
