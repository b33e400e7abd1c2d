// stream/window.h: the part of a stream that is in memory.
//
// A sample is mostly its stack copy, and has to wait until it is its turn. So bytes are read into
// chunks, where they stay, and a chunk is used again once nothing holds it.
#pragma once

#include "base/alloc.h"

#include <stdint.h>

enum { WINDOW_LARGEST_RECORD = 1 << 16, CHUNK_SIZE = 1 << 19 };

struct chunk {
	struct window *window;
	struct chunk *next_spare;
	size_t holders;
	uint8_t bytes[CHUNK_SIZE];
};

// A zeroed one is empty. It must not move, and must outlive all holders of its chunks.
struct window {
	struct chunk *chunk, *spares;
	uint8_t *data; // what has arrived and is not yet consumed
	size_t size;
};

// Where the next bytes go; the caller adds their number to size. Only while size is less than
// WINDOW_LARGEST_RECORD.
NEVER_NULL uint8_t *window_room(struct window *window, size_t *room);
void window_drop(struct window *window);
void chunk_release(struct chunk *chunk); // NULL is fine

static inline void window_consume(struct window *window, size_t size)
{
	window->data += size;
	window->size -= size;
}
