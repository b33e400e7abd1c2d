// profile/timeline.h: when each sample was taken.
//
// Times are counted in ticks from an origin. Samples of one stack in one tick are joined. When
// there are too many even so, the tick is doubled, so memory stays flat and no weight is lost:
//
//	tick of 1 ms:	a at 0, b at 1, a at 1, a at 3
//	tick of 2 ms:	2 a at 0, b at 0, a at 1
//
// A zeroed one is empty.
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

#define TIMELINE_FINEST_TICK_NS 100000
#define TIMELINE_MAX_TIME_NS (INT64_MAX / 5 * 2) // so that sums fit; from the epoch, it is in 2086
enum { TIMELINE_MAX_SAMPLES = 1 << 20 };	 // and two for each stack

struct timed_sample {
	uint32_t tick, stack;
	uint64_t weight;
};

struct timeline {
	VEC(struct timed_sample) samples; // in no order
	int64_t origin_ns;
	uint64_t tick_ns;
	uint64_t total;	    // of the weights
	uint32_t last_tick; // no sample is later
	uint32_t last_stack;
};

void timeline_add(struct timeline *timeline, int64_t time_ns, uint32_t stack, uint64_t weight);
struct timeline timeline_sorted(const struct timeline *timeline); // a copy, in order of time
void timeline_drop(struct timeline *timeline);

static inline int64_t timeline_time(const struct timeline *timeline,
				    const struct timed_sample *sample)
{
	return timeline->origin_ns + (int64_t)(sample->tick * timeline->tick_ns);
}

// What has become of a stack in another profile. A zeroed one is left out.
struct moved_stack {
	uint32_t stack;
	uint64_t old_weight, new_weight;
};

// Adds the samples of `from`, scaled so that those of each stack add up to its new weight. `moves`
// is by the old id, and is used up.
void timeline_add_moved(struct timeline *into, const struct timeline *from,
			struct moved_stack *moves);
