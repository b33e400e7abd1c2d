#include "base/alloc.h"

#include "base/util.h"

enum { SMALLEST_BLOCK = 2048, MAX_BLOCK_SIZE = 256 * 1024 };

struct arena_block {
	struct arena_block *older;
	size_t size, used;
	char data[];
};

static void *checked(void *ptr)
{
	if (!ptr) {
		fputs("truestack: out of memory\n", stderr);
		abort();
	}
	return ptr;
}

void *xmalloc(size_t size)
{
	return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *ptr, size_t count, size_t size)
{
	return checked(reallocarray(ptr, count ? count : 1, size ? size : 1));
}

void *xmemdup(const void *data, size_t size)
{
	void *copy = xmalloc(size);
	return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
	return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *xvasprintf(const char *format, va_list args)
{
	char *text;
	return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	return FORMATTED(format);
}

void *arena_alloc(struct arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		checked(NULL);
	size = align_up(size, 8);
	struct arena_block *block = arena->newest;
	if (!block || size > block->size - block->used) {
		size_t usual = block ? MIN(block->size * 2, MAX_BLOCK_SIZE) : SMALLEST_BLOCK;
		block = xcalloc(1, sizeof(*block) + MAX(size, usual));
		block->size = MAX(size, usual);
		block->older = arena->newest;
		arena->newest = block;
	}
	block->used += size;
	return block->data + block->used - size;
}

void *arena_memdup(struct arena *arena, const void *data, size_t size)
{
	void *copy = arena_alloc(arena, size);
	return size ? memcpy(copy, data, size) : copy;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
	char *copy = arena_alloc(arena, length + 1);
	return length ? memcpy(copy, text, length) : copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
	return arena_strndup(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	AUTO(heap) char *text = FORMATTED(format);
	return arena_strdup(arena, text);
}

void arena_drop(struct arena *arena)
{
	while (arena->newest) {
		struct arena_block *older = arena->newest->older;
		free(arena->newest);
		arena->newest = older;
	}
}
