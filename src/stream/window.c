#include "stream/window.h"

#include <string.h>

void chunk_release(struct chunk *chunk)
{
	if (!chunk || --chunk->holders)
		return;
	chunk->next_spare = chunk->window->spares;
	chunk->window->spares = chunk;
}

static void start_chunk(struct window *window)
{
	struct chunk *chunk = window->spares;
	if (chunk)
		window->spares = chunk->next_spare;
	else
		chunk = xmalloc(sizeof(*chunk));
	chunk->window = window;
	chunk->holders = 1;
	if (window->size)
		memcpy(chunk->bytes, window->data, window->size);
	chunk_release(window->chunk);
	window->chunk = chunk;
	window->data = chunk->bytes;
}

uint8_t *window_room(struct window *window, size_t *room)
{
	if (!window->chunk || window->data + window->size == window->chunk->bytes + CHUNK_SIZE)
		start_chunk(window);
	*room = (size_t)(window->chunk->bytes + CHUNK_SIZE - window->data) - window->size;
	return window->data + window->size;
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
