// base/alloc.h: allocation that does not fail.
//
// These abort when memory runs out, so check a size that came from outside before passing it.
#pragma once

#include "base/cleanup.h"

#include <stdarg.h>
#include <stddef.h>

#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *ptr, size_t count, size_t size);
NEVER_NULL void *xmemdup(const void *data, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL PRINTF_LIKE(1, 2) char *xasprintf(const char *format, ...);
NEVER_NULL PRINTF_LIKE(1, 0) char *xvasprintf(const char *format, va_list args);

// In a function that takes `format, ...`: the text that they make. The caller frees it.
#define FORMATTED(format)                                \
	({                                               \
		va_list args_;                           \
		va_start(args_, format);                 \
		char *text_ = xvasprintf(format, args_); \
		va_end(args_);                           \
		text_;                                   \
	})

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

// Many allocations with one lifetime. A zeroed arena is empty.
struct arena {
	struct arena_block *newest;
};

NEVER_NULL void *arena_alloc(struct arena *arena, size_t size); // zeroed, aligned to 8
NEVER_NULL void *arena_memdup(struct arena *arena, const void *data, size_t size);
NEVER_NULL char *arena_strndup(struct arena *arena, const char *text, size_t length);
NEVER_NULL char *arena_strdup(struct arena *arena, const char *text);
NEVER_NULL PRINTF_LIKE(2, 3) char *arena_printf(struct arena *arena, const char *format, ...);
void arena_drop(struct arena *arena); // leaves it empty

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
