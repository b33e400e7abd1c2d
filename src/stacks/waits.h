// stacks/waits.h: the threads that wait now, and since when.
#pragma once

#include "stacks/pipeline.h"

// Set pipeline; the rest starts zeroed.
struct waits {
	struct pipeline *pipeline;
	struct map by_tid;
	struct map adopted; // by tid, when its last such wait began
};

struct wait_end {
	uint64_t time_ns;
	uint64_t runnable_ns; // the last part, in which it waited only for a CPU
	bool was_throttled;   // because its cgroup had used up its quota
};

// A wait that this replaces is not counted, since nobody knows when it ended.
void waits_begin(struct waits *waits, uint32_t tid, uint32_t stack, uint64_t time_ns);
void waits_end(struct waits *waits, uint32_t tid,
	       struct wait_end end); // fine if it was not waiting
// Begins a wait that waits_add() may be told of too, unless it has been adopted already.
void waits_adopt(struct waits *waits, uint32_t tid, uint32_t stack, uint64_t time_ns);
// Counts a wait that is over.
void waits_add(struct waits *waits, uint32_t tid, uint32_t stack, uint64_t length_ns,
	       struct wait_end end);
uint32_t waits_as_runnable(struct waits *waits, uint32_t stack, bool is_throttled);
// Weighs the open waits up to now, and appends their stack ids.
void waits_settle(struct waits *waits, uint64_t now_ns, struct stack_ids *held);
void waits_drop(struct waits *waits);
