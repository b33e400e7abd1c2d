// stacks/waits.h: the threads that are blocked now, and since when.
#pragma once

#include "stacks/pipeline.h"

// Set pipeline; the rest starts zeroed.
struct waits {
	struct pipeline *pipeline;
	struct map by_tid;
};

// A wait that this replaces is not counted, since nobody knows when it ended.
void waits_begin(struct waits *waits, uint32_t tid, uint32_t stack, uint64_t time_ns);
void waits_end(struct waits *waits, uint32_t tid, uint64_t time_ns); // fine if it was not waiting
// Weighs the open waits up to now, and appends their stack ids.
void waits_settle(struct waits *waits, uint64_t now_ns, struct stack_ids *held);
void waits_drop(struct waits *waits);
