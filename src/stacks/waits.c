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

uint32_t waits_as_runnable(struct waits *waits, uint32_t stack, bool is_throttled)
{
	struct stack_table *table = &waits->pipeline->table;
	struct labels labels = *stack_table_labels(table, stack);
	AUTO(vec) struct label_list others = {0};
	if (is_throttled) {
		vec_append(&others, labels.others, labels.other_count);
		vec_push(&others, (struct label){"throttled", "yes"});
		labels.others = others.items;
		labels.other_count = others.count;
	}
	labels.state = STATE_RUNNABLE;
	return stack_table_add_stack(table, table->stacks.items[stack].first, &labels);
}

static void weigh_to_end(struct waits *waits, struct wait *wait, struct wait_end end)
{
	weigh(waits, wait, end.time_ns - end.runnable_ns);
	if (end.runnable_ns)
		wait->stack = waits_as_runnable(waits, wait->stack, end.was_throttled);
	weigh(waits, wait, end.time_ns);
}

void waits_end(struct waits *waits, uint32_t tid, struct wait_end end)
{
	struct wait *wait = map_pointer(&waits->by_tid, tid);
	if (!wait || end.time_ns < wait->began_ns)
		return;
	weigh_to_end(waits, wait, end);
	map_remove(&waits->by_tid, tid);
	free(wait);
}

void waits_adopt(struct waits *waits, uint32_t tid, uint32_t stack, uint64_t time_ns)
{
	uint64_t *last = &map_slot(&waits->adopted, tid, NULL)->number;
	if (*last != time_ns)
		waits_begin(waits, tid, stack, time_ns);
	*last = time_ns;
}

void waits_add(struct waits *waits, uint32_t tid, uint32_t stack, uint64_t length_ns,
	       struct wait_end end)
{
	uint64_t began_ns = end.time_ns - length_ns;
	const union map_value *adopted = map_find(&waits->adopted, tid);
	if (adopted && adopted->number == began_ns) {
		map_remove(&waits->adopted, tid);
		return;
	}
	pipeline_note_taken(waits->pipeline, stack);
	weigh_to_end(waits, &(struct wait){stack, began_ns, began_ns}, end);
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
	map_drop(&waits->adopted);
}
