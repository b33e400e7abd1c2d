#include "stream/perf/deferred_chains.h"

#include <linux/perf_event.h>

enum { MAX_HELD_BYTES = 256 << 20 };

// A thread's latest visit to the kernel.
struct kernel_visit {
	uint64_t cookie;
	// It is kept, since a sample can be taken between the walk and the return to user space.
	struct cursor user_part;
	VEC(struct event *) waiting;
	struct arena arena;
	size_t bytes;
};

static void *keep(struct deferred_chains *chains, struct kernel_visit *visit, const void *data,
		  size_t size)
{
	visit->bytes += size;
	chains->bytes += size;
	return size ? arena_memdup(&visit->arena, data, size) : NULL;
}

static void deliver_joined(struct deferred_chains *chains, const struct kernel_visit *visit,
			   struct event event)
{
	struct recorded_sample *sample = &event.sample;
	struct buffer *joined = &chains->joined;
	if (visit->user_part.size) {
		buffer_truncate(joined, 0);
		if (sample->chain.size)
			buffer_append(joined, sample->chain.data, sample->chain.size);
		buffer_put_le(joined, PERF_CONTEXT_USER, sizeof(uint64_t));
		buffer_append(joined, visit->user_part.data, visit->user_part.size);
		sample->chain = cursor_over(joined->data, joined->size);
		sample->lacks_user_part = false;
	}
	chains->deliver(chains->context, &event);
}

static void deliver_waiting(struct deferred_chains *chains, struct kernel_visit *visit)
{
	vec_for_each(event, &visit->waiting)
		deliver_joined(chains, visit, **event);
	vec_drop(&visit->waiting);
}

static void end_visit(struct deferred_chains *chains, struct kernel_visit *visit)
{
	deliver_waiting(chains, visit);
	chains->bytes -= visit->bytes;
	arena_drop(&visit->arena);
	free(visit);
}

static void forget_thread(struct deferred_chains *chains, int32_t tid)
{
	struct kernel_visit *visit = map_pointer(&chains->by_thread, (uint32_t)tid);
	if (visit)
		end_visit(chains, visit);
	map_remove(&chains->by_thread, (uint32_t)tid);
}

static struct kernel_visit *visit_of(struct deferred_chains *chains, int32_t tid, uint64_t cookie)
{
	enum { ARENA_COST = 4096 };
	struct kernel_visit *visit = map_pointer(&chains->by_thread, (uint32_t)tid);
	if (visit && visit->cookie == cookie)
		return visit;
	forget_thread(chains, tid);
	visit = map_slot(&chains->by_thread, (uint32_t)tid, NULL)->pointer =
		NEW(struct kernel_visit);
	visit->cookie = cookie;
	chains->bytes += visit->bytes = ARENA_COST;
	return visit;
}

static void add_sample(struct deferred_chains *chains, const struct event *event)
{
	struct kernel_visit *visit = visit_of(chains, event->tid, event->sample.cookie);
	if (visit->user_part.size) {
		deliver_joined(chains, visit, *event);
		return;
	}
	struct event *copy = *vec_push(&visit->waiting, keep(chains, visit, event, sizeof(*event)));
	struct recorded_sample *sample = &copy->sample;
	sample->chain.data = keep(chains, visit, sample->chain.data, sample->chain.size);
	sample->weights = keep(chains, visit, sample->weights,
			       sample->weight_count * sizeof(*sample->weights));
}

static void add_user_part(struct deferred_chains *chains, const struct event *event)
{
	struct kernel_visit *visit = visit_of(chains, event->tid, event->deferred.cookie);
	struct cursor part = event->deferred.chain;
	visit->user_part = cursor_over(keep(chains, visit, part.data, part.size), part.size);
	deliver_waiting(chains, visit);
}

void deferred_chains_add(struct deferred_chains *chains, const struct event *event)
{
	// After an exec, the stack that is walked is the new program's.
	if (event->kind == EVENT_EXIT || event->kind == EVENT_EXEC)
		forget_thread(chains, event->tid);
	if (event->kind == EVENT_DEFERRED_CHAIN)
		add_user_part(chains, event);
	else if (event->kind == EVENT_SAMPLE && event->sample.is_deferred)
		add_sample(chains, event);
	else
		chains->deliver(chains->context, event);
	if (chains->bytes > MAX_HELD_BYTES)
		deferred_chains_finish(chains);
}

void deferred_chains_finish(struct deferred_chains *chains)
{
	map_for_each(entry, &chains->by_thread)
		end_visit(chains, entry->value.pointer);
	map_drop(&chains->by_thread);
	buffer_drop(&chains->joined);
}
