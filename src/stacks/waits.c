#include "stacks/waits.h"

struct wait {
	uint32_t stack;
	uint64_t began_ns, weighed_until_ns;
};

void waits_begin(struct waits *waits, uint32_t tid, uint32_t stack, uint64_t time_ns)
{
	union map_value *slot = map_slot(&waits->by_tid, tid, NULL);
	struct wait *wait = slot->pointer = slot->pointer ?: NEW(struct wait);
	*wait = (struct wait){stack, time_ns, time_ns};
	pipeline_note_taken(waits->pipeline, stack);
}

static void weigh(struct waits *waits, struct wait *wait, uint64_t until_ns)
{
	if (until_ns > wait->weighed_until_ns) {
		pipeline_count(waits->pipeline,
			       &(struct sample){.stack = wait->stack,
						.time_ns = wait->weighed_until_ns,
						.values = {until_ns - wait->weighed_until_ns}});
		wait->weighed_until_ns = until_ns;
	}
}

void waits_end(struct waits *waits, uint32_t tid, uint64_t time_ns)
{
	struct wait *wait = map_pointer(&waits->by_tid, tid);
	if (!wait || time_ns < wait->began_ns)
		return;
	weigh(waits, wait, time_ns);
	map_remove(&waits->by_tid, tid);
	free(wait);
}

void waits_settle(struct waits *waits, uint64_t now_ns, struct stack_ids *held)
{
	map_for_each(entry, &waits->by_tid) {
		struct wait *wait = entry->value.pointer;
		weigh(waits, wait, now_ns);
		vec_push(held, &wait->stack);
	}
}

void waits_drop(struct waits *waits)
{
	map_for_each(entry, &waits->by_tid)
		free(entry->value.pointer);
	map_drop(&waits->by_tid);
}
