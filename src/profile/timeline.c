#include "profile/timeline.h"

#include "base/util.h"
#include "profile/profile.h"

#define SPARE_NS (5 * NS_PER_SECOND) // before the first sample, as others may come out of order
enum { RECENT_SAMPLES = 4 };

static int by_time_and_stack(const void *left, const void *right)
{
	const struct timed_sample *a = left, *b = right;
	return COMPARE(a->tick, b->tick) ?: COMPARE(a->stack, b->stack);
}

static void timeline_sort(struct timeline *timeline)
{
	vec_sort(&timeline->samples, by_time_and_stack);
	struct timed_sample *samples = timeline->samples.items;
	size_t kept = 0;
	vec_for_each(sample, &timeline->samples) {
		if (kept && !by_time_and_stack(&samples[kept - 1], sample))
			samples[kept - 1].weight =
				add_weights(samples[kept - 1].weight, sample->weight);
		else
			samples[kept++] = *sample;
	}
	timeline->samples.count = kept;
}

struct timeline timeline_sorted(const struct timeline *timeline)
{
	struct timeline copy = *timeline;
	memset(&copy.samples, 0, sizeof(copy.samples));
	vec_append(&copy.samples, timeline->samples.items, timeline->samples.count);
	timeline_sort(&copy);
	return copy;
}

static void coarsen(struct timeline *timeline)
{
	vec_for_each(sample, &timeline->samples)
		sample->tick /= 2;
	timeline->last_tick /= 2;
	timeline->tick_ns *= 2;
}

static void make_room(struct timeline *timeline)
{
	size_t limit = TIMELINE_MAX_SAMPLES + 2 * (size_t)timeline->last_stack;
	if (timeline->samples.count < limit)
		return;
	timeline_sort(timeline);
	while (timeline->samples.count > limit / 4 * 3) {
		coarsen(timeline);
		timeline_sort(timeline);
	}
}

static void move_origin_before(struct timeline *timeline, int64_t time_ns)
{
	uint64_t gap_ns = (uint64_t)(timeline->origin_ns - time_ns) + SPARE_NS;
	while (gap_ns / timeline->tick_ns + timeline->last_tick >= UINT32_MAX)
		coarsen(timeline);
	uint32_t ticks = (uint32_t)(gap_ns / timeline->tick_ns) + 1;
	vec_for_each(sample, &timeline->samples)
		sample->tick += ticks;
	timeline->last_tick += ticks;
	timeline->origin_ns -= (int64_t)(ticks * timeline->tick_ns);
}

void timeline_add(struct timeline *timeline, int64_t time_ns, uint32_t stack, uint64_t weight)
{
	time_ns = MAX(MIN(time_ns, TIMELINE_MAX_TIME_NS), -TIMELINE_MAX_TIME_NS / 8);
	if (!timeline->samples.count) {
		timeline->origin_ns = time_ns;
		timeline->tick_ns = timeline->tick_ns ?: TIMELINE_FINEST_TICK_NS;
	}
	make_room(timeline);
	if (time_ns < timeline->origin_ns)
		move_origin_before(timeline, time_ns);
	uint64_t tick;
	while ((tick = (uint64_t)(time_ns - timeline->origin_ns) / timeline->tick_ns) > UINT32_MAX)
		coarsen(timeline);
	timeline->total = add_weights(timeline->total, weight);
	timeline->last_tick = MAX(timeline->last_tick, (uint32_t)tick);
	timeline->last_stack = MAX(timeline->last_stack, stack);
	for (size_t back = 1; back <= MIN(timeline->samples.count, RECENT_SAMPLES); back++) {
		struct timed_sample *recent =
			timeline->samples.items + timeline->samples.count - back;
		if (recent->tick == tick && recent->stack == stack) {
			recent->weight = add_weights(recent->weight, weight);
			return;
		}
	}
	vec_push(&timeline->samples, (struct timed_sample){(uint32_t)tick, stack, weight});
}

void timeline_add_moved(struct timeline *into, const struct timeline *from,
			struct moved_stack *moves)
{
	if (!into->samples.count)
		into->tick_ns = from->tick_ns;
	while (into->tick_ns < from->tick_ns)
		coarsen(into);
	vec_for_each(sample, &from->samples) {
		// Each takes its share of what is left, so that rounding loses nothing.
		struct moved_stack *move = &moves[sample->stack];
		uint64_t old = MIN(sample->weight, move->old_weight);
		uint64_t weight = old == move->old_weight ? move->new_weight
				  : move->old_weight == move->new_weight
					  ? old
					  : (uint64_t)(((unsigned __int128)move->new_weight * old +
							move->old_weight / 2) /
						       move->old_weight);
		move->old_weight -= old;
		move->new_weight -= weight;
		if (weight)
			timeline_add(into, timeline_time(from, sample), move->stack, weight);
	}
}

void timeline_drop(struct timeline *timeline)
{
	vec_drop(&timeline->samples);
	*timeline = (struct timeline){0};
}
