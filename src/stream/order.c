#include "stream/order.h"

#include "base/util.h"
#include "stream/output.h"

enum { MAX_BYTES_IN_ROUNDS = 1 << 30, LIKELY_READ_BYTES = 2048 };

static size_t cost_of(const struct held_record *record)
{
	return record->size + sizeof(*record);
}

static void handle(struct order *order, struct held_record *record)
{
	buffer_truncate(&order->replacement, 0);
	order->handle(order->context, record->data, record->size, &order->replacement);
	record->is_waiting = false;
	if (!order->replacement.size)
		return;
	chunk_release(TAKE(record->chunk));
	order->bytes += order->replacement.size - record->size;
	record->size = order->replacement.size;
	record->data = xmemdup(order->replacement.data, record->size);
}

static void pass_on_finished(struct order *order)
{
	size_t done = 0;
	for (; done < order->queue.count && !order->queue.items[done].is_waiting; done++) {
		struct held_record *record = &order->queue.items[done];
		if (order->output)
			output_write(order->output, record->data, record->size);
		order->bytes -= cost_of(record);
		if (!record->chunk)
			free((void *)record->data);
		chunk_release(record->chunk);
	}
	order->queue.count -= done;
	if (done)
		memmove(order->queue.items, order->queue.items + done,
			order->queue.count * sizeof(struct held_record));
}

static int compare_times(const void *left, const void *right)
{
	const struct held_record *a = *(struct held_record *const *)left;
	const struct held_record *b = *(struct held_record *const *)right;
	return COMPARE(a->time, b->time) ?: COMPARE(a, b);
}

// Only parts of a sample are read: its fields, the top of its stack, and its last word.
static void prefetch_record(const struct held_record *record)
{
	prefetch(record->data, MIN(record->size, LIKELY_READ_BYTES));
	prefetch(record->data + record->size - 1, 1);
}

static void handle_until(struct order *order, uint64_t time)
{
	order->due.count = 0;
	vec_for_each(record, &order->queue)
		if (record->is_waiting && record->time <= time)
			vec_push(&order->due, record);
	vec_sort(&order->due, compare_times);
	vec_for_each(record, &order->due) {
		if (record != vec_last(&order->due))
			prefetch_record(record[1]);
		handle(order, *record);
	}
	pass_on_finished(order);
}

static void handle_older_half(struct order *order)
{
	uint64_t time = 0;
	for (size_t i = 0; i < (order->queue.count + 1) / 2; i++)
		time = MAX(time, order->queue.items[i].time);
	handle_until(order, time);
}

static void enqueue(struct order *order, struct held_record arrived)
{
	struct held_record *record = vec_push(&order->queue, arrived);
	if (record->chunk)
		record->chunk->holders++;
	order->bytes += cost_of(record);
	order->latest = MAX(order->latest, record->time);
	if (record->is_waiting && !record->time)
		handle(order, record);
	pass_on_finished(order);
	if (order->bytes > order->max_bytes)
		handle_older_half(order);
}

void order_pass(struct order *order, struct window *window, size_t size)
{
	enqueue(order, (struct held_record){window->data, size, window->chunk});
}

void order_add(struct order *order, struct window *window, size_t size, uint64_t time)
{
	enqueue(order, (struct held_record){.data = window->data,
					    .size = size,
					    .chunk = window->chunk,
					    .time = time,
					    .is_waiting = true});
}

void order_pass_changed(struct order *order, void *data, size_t size)
{
	enqueue(order, (struct held_record){data, size});
}

void order_end_round(struct order *order)
{
	handle_until(order, order->latest_of_last_round);
	order->latest_of_last_round = order->latest;
	order->max_bytes = MAX_BYTES_IN_ROUNDS;
}

void order_flush(struct order *order)
{
	handle_until(order, UINT64_MAX);
}

void order_drop(struct order *order)
{
	vec_drop(&order->queue);
	vec_drop(&order->due);
	buffer_drop(&order->replacement);
}
