// stream/window.h: the part of a stream that is in memory.
//
// A sample is mostly its stack copy, and has to wait until it is its turn. So bytes are read into
// chunks, where they stay, and a chunk is used again once nothing holds it. A chunk can also stand
// for a piece of a mapped file, of whose stack copies only what the walker reads is then touched.
#pragma once

#include "base/alloc.h"

#include <stdint.h>

enum { WINDOW_MAX_RECORD_SIZE = 1 << 16, CHUNK_SIZE = 1 << 19 };

struct chunk {
	struct window *window;
	struct chunk *next_spare;
	size_t holders;
	const uint8_t *mapped; // in place of the bytes below
	size_t mapped_size;
	uint8_t bytes[];
};

// A zeroed one is empty. It must not move, and must outlive all holders of its chunks.
struct window {
	struct chunk *chunk, *spares;
	const uint8_t *data; // what has arrived and is not yet consumed
	size_t size;
};

// Where the next bytes go; the caller adds their number to size. Only while size is less than
// WINDOW_MAX_RECORD_SIZE.
NEVER_NULL uint8_t *window_room(struct window *window, size_t *room);
// Shows a piece of a read-only mapping of a file.
void window_show(struct window *window, const uint8_t *map, size_t offset, size_t size);
void window_drop(struct window *window);
void chunk_release(struct chunk *chunk); // NULL is fine

static inline void window_consume(struct window *window, size_t size)
{
	window->data += size;
	window->size -= size;
}
