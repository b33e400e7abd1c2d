// probe/alloc/heaps.h: counts the sampled allocations, and keeps those that are still live.
#pragma once

#include "bpf/kernel.h"
#include "stacks/pipeline.h"

enum { ALLOC_SPACE, ALLOC_OBJECTS, INUSE_SPACE, INUSE_OBJECTS, ALLOC_VALUE_COUNT };
extern const struct value_type alloc_value_types[ALLOC_VALUE_COUNT];

// Set the first two; the rest starts zeroed.
struct heaps {
	struct pipeline *pipeline;
	const struct kernel *kernel;
	struct map by_pid;
};

// The stack of a call that has begun, and then what has come of it.
void heaps_begin_call(struct heaps *heaps, uint32_t pid, uint32_t tid, uint32_t stack,
		      uint64_t entered_ns);
void heaps_apply(struct heaps *heaps, const struct allocation_record *record);

// What it has not freed counts as in use, in the present profile only.
void heaps_end_process(struct heaps *heaps, uint32_t pid);
void heaps_count_live(struct heaps *heaps);
void heaps_list_stacks(struct heaps *heaps, struct stack_ids *held);
void heaps_drop(struct heaps *heaps);
