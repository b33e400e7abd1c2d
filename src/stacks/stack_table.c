#include "stacks/stack_table.h"

#include "base/util.h"

#define STEP_IS_ADDRESS (1U << 31)
#define NOT_TRANSLATED (PROFILE_ROOT - 1)

void stack_table_init(struct stack_table *table, const struct profile *model)
{
	*table = (struct stack_table){.parts = profile_create_like(model)};
}

void stack_table_drop(struct stack_table *table)
{
	profile_destroy(table->parts);
	interner_drop(&table->addresses);
	pairs_drop(&table->paths);
	pairs_drop(&table->stacks);
	vec_drop(&table->sums);
	timeline_drop(&table->timeline);
}

uint32_t stack_table_add_address(struct stack_table *table, uint32_t path, struct address address)
{
	uint32_t id = intern(&table->addresses, &address, sizeof(address));
	return pairs_intern_child(&table->paths, path, id | STEP_IS_ADDRESS);
}

uint32_t stack_table_add_frame(struct stack_table *table, uint32_t path, uint32_t frame)
{
	return pairs_intern_child(&table->paths, path, frame);
}

uint32_t stack_table_add_stack(struct stack_table *table, uint32_t path,
			       const struct labels *labels)
{
	uint32_t stack = pairs_intern(&table->stacks, path, profile_labels(table->parts, labels));
	while (table->sums.count < table->stacks.count * table->parts->value_count)
		vec_push(&table->sums, 0);
	return stack;
}

void stack_table_count(struct stack_table *table, const struct sample *sample)
{
	size_t count = table->parts->value_count;
	uint64_t *sums = table->sums.items + sample->stack * count;
	for (size_t i = 0; i < count; i++)
		sums[i] = add_weights(sums[i], sample->values[i]);
	if (!sample->time_ns)
		return;
	timeline_add(&table->timeline, (int64_t)sample->time_ns, sample->stack, sample->values[0]);
	table->first_time_ns = MIN(table->first_time_ns ?: UINT64_MAX, sample->time_ns);
	table->last_time_ns = MAX(table->last_time_ns, sample->time_ns);
}

const struct labels *stack_table_labels(const struct stack_table *table, uint32_t stack)
{
	return profile_labels_at(table->parts, table->stacks.items[stack].second);
}

struct sample stack_table_sum(const struct stack_table *table, uint32_t stack)
{
	struct sample sum = {.stack = stack};
	size_t count = table->parts->value_count;
	memcpy(sum.values, table->sums.items + stack * count, count * sizeof(uint64_t));
	return sum;
}

uint32_t stack_table_translate(const struct stack_table *table, uint32_t stack,
			       struct path_translation *translation)
{
	const struct pair *paths = table->paths.items;
	while (translation->done.count < table->paths.count)
		vec_push(&translation->done, NOT_TRANSLATED);
	uint32_t *done = translation->done.items, known = table->stacks.items[stack].first;
	AUTO(vec) struct id_vec pending = {0};
	for (; known != PROFILE_ROOT && done[known] == NOT_TRANSLATED; known = paths[known].first)
		vec_push(&pending, known);

	uint32_t path = known == PROFILE_ROOT ? PROFILE_ROOT : done[known];
	while (pending.count) {
		uint32_t own = pending.items[--pending.count], step = paths[own].second;
		if (step & STEP_IS_ADDRESS)
			path = translation->address(
				translation->context, path,
				interned_data(&table->addresses, step & ~STEP_IS_ADDRESS));
		else
			path = translation->frame(translation->context, path,
						  profile_frame_at(table->parts, step));
		done[own] = path;
	}
	return path;
}
