#include "base/buffer.h"

#include "base/vec.h"

#include <stdbool.h>

void *buffer_extend(struct buffer *buffer, size_t size)
{
	buffer->data = vec_grown(buffer->data, &buffer->capacity, buffer->size + size + 1, 1);
	buffer->size += size;
	buffer->data[buffer->size] = '\0';
	return buffer->data + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	if (size)
		memcpy(buffer_extend(buffer, size), data, size);
}

void buffer_puts(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

void buffer_putc(struct buffer *buffer, char c)
{
	*(char *)buffer_extend(buffer, 1) = c;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	AUTO(heap) char *text = FORMATTED(format);
	buffer_puts(buffer, text);
}

void buffer_put_le(struct buffer *buffer, uint64_t value, unsigned size)
{
	uint8_t *bytes = buffer_extend(buffer, size);
	for (unsigned i = 0; i < size; i++, value >>= 8)
		bytes[i] = (uint8_t)value;
}

void buffer_put_uleb(struct buffer *buffer, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_putc(buffer, (char)(value | 0x80));
	buffer_putc(buffer, (char)value);
}

void buffer_put_sleb(struct buffer *buffer, int64_t value)
{
	for (; value < -0x40 || value >= 0x40; value >>= 7)
		buffer_putc(buffer, (char)(value | 0x80));
	buffer_putc(buffer, (char)(value & 0x7f));
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
	if (size < buffer->size) {
		buffer->size = size;
		buffer->data[size] = '\0';
	}
}

char *buffer_take(struct buffer *buffer)
{
	char *data = buffer->data ? buffer->data : xstrdup("");
	*buffer = (struct buffer){0};
	return data;
}

void buffer_drop(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}
