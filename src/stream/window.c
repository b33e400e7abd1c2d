#include "stream/window.h"

#include "base/util.h"

#include <sys/mman.h>

enum { MAX_FAULT_SIZE = 2 << 20 };

void chunk_release(struct chunk *chunk)
{
	if (!chunk || --chunk->holders)
		return;
	if (chunk->mapped) {
		madvise((void *)chunk->mapped, chunk->mapped_size, MADV_DONTNEED);
		free(chunk);
		return;
	}
	chunk->next_spare = chunk->window->spares;
	chunk->window->spares = chunk;
}

static void start_chunk(struct window *window)
{
	struct chunk *chunk = window->spares;
	if (chunk)
		window->spares = chunk->next_spare;
	else
		chunk = xmalloc(sizeof(*chunk) + CHUNK_SIZE);
	*chunk = (struct chunk){window, .holders = 1};
	if (window->size)
		memcpy(chunk->bytes, window->data, window->size);
	chunk_release(window->chunk);
	window->chunk = chunk;
	window->data = chunk->bytes;
}

uint8_t *window_room(struct window *window, size_t *room)
{
	if (!window->chunk || window->chunk->mapped ||
	    window->data + window->size == window->chunk->bytes + CHUNK_SIZE)
		start_chunk(window);
	*room = (size_t)(window->chunk->bytes + CHUNK_SIZE - window->data) - window->size;
	return window->chunk->bytes + CHUNK_SIZE - *room;
}

void window_show(struct window *window, const uint8_t *map, size_t offset, size_t size)
{
	// A fault also maps the pages around it, which an earlier chunk may already have given up.
	size_t first = (MAX(offset / MAX_FAULT_SIZE, 1) - 1) * MAX_FAULT_SIZE;
	chunk_release(window->chunk);
	window->chunk = xmalloc(sizeof(struct chunk));
	*window->chunk = (struct chunk){.window = window,
					.next_spare = NULL,
					.holders = 1,
					.mapped = map + first,
					.mapped_size = offset + size - first};
	window->data = map + offset;
	window->size = size;
}

void window_drop(struct window *window)
{
	chunk_release(TAKE(window->chunk));
	while (window->spares) {
		struct chunk *chunk = window->spares;
		window->spares = chunk->next_spare;
		free(chunk);
	}
}
