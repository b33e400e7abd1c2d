// base/cursor.h: a checked reader of untrusted bytes.
//
// A read past the end gives 0 and is remembered. Read a record's fields, then call cursor_error()
// before any of them drives a loop, an index or an allocation.
#pragma once

#include "base/error.h"
#include "base/util.h"

struct cursor {
	const uint8_t *data;
	size_t size, pos; // pos <= size
	bool overrun;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){.data = data, .size = size};
}

static inline size_t cursor_left(const struct cursor *c)
{
	return c->overrun ? 0 : c->size - c->pos;
}

static inline const uint8_t *cursor_take(struct cursor *c, uint64_t n)
{
	c->overrun |= n > c->size - c->pos;
	if (c->overrun || !c->data)
		return NULL; // pos stays at the first bad read, for the message
	c->pos += n;
	return c->data + c->pos - n;
}

static inline void cursor_seek(struct cursor *c, uint64_t pos)
{
	c->overrun |= pos > c->size;
	if (!c->overrun)
		c->pos = pos;
}

// The next n bytes, as a cursor of their own.
static inline struct cursor cursor_slice(struct cursor *c, uint64_t n)
{
	const uint8_t *data = cursor_take(c, n);
	return (struct cursor){.data = data, .size = data ? n : 0, .overrun = c->overrun};
}

// A little-endian number of up to 8 bytes.
static inline uint64_t cursor_le(struct cursor *c, unsigned size)
{
	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "hosts are little-endian");
	uint64_t value = 0;
	c->overrun |= size > sizeof(value);
	const uint8_t *bytes = cursor_take(c, size);
	if (bytes)
		memcpy(&value, bytes, MIN(size, sizeof(value)));
	return value;
}

static inline uint8_t cursor_u8(struct cursor *c)
{
	return (uint8_t)cursor_le(c, 1);
}

static inline uint16_t cursor_le16(struct cursor *c)
{
	return (uint16_t)cursor_le(c, 2);
}

static inline uint32_t cursor_le32(struct cursor *c)
{
	return (uint32_t)cursor_le(c, 4);
}

static inline uint64_t cursor_le64(struct cursor *c)
{
	return cursor_le(c, 8);
}

static inline uint64_t cursor_leb(struct cursor *c, bool is_signed)
{
	uint64_t value = 0;
	unsigned bits = 0;
	uint8_t byte;
	do {
		byte = cursor_u8(c);
		if (bits < 64) {
			value |= (uint64_t)(byte & 0x7f) << bits;
			bits += 7;
		}
	} while (byte & 0x80);
	return extend_bits(value, MIN(bits, 64), is_signed);
}

static inline uint64_t cursor_uleb(struct cursor *c)
{
	return cursor_leb(c, false);
}

static inline int64_t cursor_sleb(struct cursor *c)
{
	return (int64_t)cursor_leb(c, true);
}

// A NUL-terminated string in place, or "" if it does not end.
static inline const char *cursor_string(struct cursor *c)
{
	size_t left = cursor_left(c);
	size_t length = left ? strnlen((const char *)c->data + c->pos, left) : 0;
	const uint8_t *text = cursor_take(c, length + 1);
	return text ? (const char *)text : "";
}

MUST_USE static inline struct error *cursor_error(const struct cursor *c, const char *what)
{
	if (!c->overrun)
		return NULL;
	return error_create(ERROR_CORRUPT, "%s: truncated at offset %#zx", what, c->pos);
}
