// stacks/live/tasks.h: the stacks of tasks that are on no thread, such as coroutines that await.
//
// A recipe's tasks block lists them, as one call of a function for each. That function yields the
// task's frames, or gives the registers from which the walker takes its native ones:
//
//	tasks { for (t = all; t; t = t->next) task(describe(t)); }
//
// The process runs on meanwhile. So a stack counts only if the next reading, of fresh memory, gives
// the same. Tasks are read in small batches, which keeps those readings close in time.
#pragma once

#include "stacks/live/live_reader.h"
#include "stacks/pipeline.h"

// One look at a process. Set the first five; the rest starts zeroed.
struct task_look {
	struct pipeline *pipeline;
	const struct hook *hook;
	struct live_reader reader;
	struct labels labels;
	bool wants_awaiters; // also the tasks that are a part of another one's stack

	struct buffer calls;
	struct id_vec starts; // of each listed task, in `calls`
	struct id_vec stacks; // of those that have been read, and are suspended
	size_t dropped;	      // as they kept changing; a list that was cut short counts as one
	struct finish_storage storage;
};

void task_look_list(struct task_look *look);
void task_look_read(struct task_look *look, size_t first, size_t stride); // of the listed ones
void task_look_drop(struct task_look *look);
