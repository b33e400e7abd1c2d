// base/buffer.h: a growable run of bytes or text. A zeroed one is empty.
#pragma once

#include "base/alloc.h"

#include <stdint.h>

struct buffer {
	char *data; // a NUL follows the last byte; NULL until something is added
	size_t size, capacity;
};

NEVER_NULL void *buffer_extend(struct buffer *buffer, size_t size); // the caller fills it
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_puts(struct buffer *buffer, const char *text);
void buffer_putc(struct buffer *buffer, char c);
PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_put_le(struct buffer *buffer, uint64_t value, unsigned size);
void buffer_put_uleb(struct buffer *buffer, uint64_t value);
void buffer_put_sleb(struct buffer *buffer, int64_t value);
void buffer_truncate(struct buffer *buffer, size_t size);
NEVER_NULL char *buffer_take(struct buffer *buffer); // the caller frees it
void buffer_drop(struct buffer *buffer);

static inline const char *buffer_text(const struct buffer *buffer)
{
	return buffer->data ? buffer->data : "";
}
