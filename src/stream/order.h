// stream/order.h: handles records in the order of their times, and passes them on in the order
// that they came.
//
// Each CPU has a buffer of its own, so a sample can come before the mapping that it needs:
//
//	the stream:	sample at 20 (CPU 0)   mmap at 15 (CPU 1)   end of a round
//	handled:	mmap at 15, sample at 20
//	written:	sample at 20, now with its call chain; mmap at 15
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "stream/window.h"

#include <stdbool.h>

struct held_record {
	const uint8_t *data;
	size_t size;
	struct chunk *chunk; // NULL if data is a replacement, which the queue owns
	uint64_t time;
	bool is_waiting;
};

struct order {
	// What is appended to `replacement` is passed on in place of the record.
	void (*handle)(void *context, const uint8_t *data, size_t size, struct buffer *replacement);
	void *context;
	struct output *output; // NULL if nothing is passed on
	size_t max_bytes;      // beyond which the older half waits no longer

	VEC(struct held_record) queue;
	VEC(struct held_record *) due;
	struct buffer replacement;
	size_t bytes;
	uint64_t latest, latest_of_last_round;
};

// Both take the first size bytes of the window, without consuming them. A record with a time of 0
// is handled at once.
void order_pass(struct order *order, struct window *window, size_t size);
void order_add(struct order *order, struct window *window, size_t size, uint64_t time);
void order_pass_changed(struct order *order, void *data, size_t size); // takes over data

// Every buffer has been emptied, so nothing older than the round before can still come.
void order_end_round(struct order *order);
void order_flush(struct order *order);
void order_drop(struct order *order); // after order_flush()
