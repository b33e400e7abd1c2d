#include "lang/recipe/line_tables.h"

#include "lang/fetch/fetch_abi.h"

// Pairs: how far the next line's code is, and the change of line.
static int64_t decode_lnotab(struct cursor table, int64_t line, int64_t offset)
{
	for (int64_t address = 0; cursor_left(&table) >= 2;) {
		address += cursor_u8(&table);
		if (address > offset)
			return line;
		line += (int8_t)cursor_u8(&table);
	}
	return table.size < FETCH_MAX_TABLE ? line : 0; // the rest of it may be missing
}

// Pairs: the length of a run of code, and its change of line or -128 for none.
static int64_t decode_cpython_3_10(struct cursor table, int64_t line, int64_t offset)
{
	if (offset < 0)
		return line;
	for (int64_t end = 0; cursor_left(&table) >= 2;) {
		end += cursor_u8(&table);
		int8_t change = (int8_t)cursor_u8(&table);
		line += change == INT8_MIN ? 0 : change;
		if (end > offset)
			return change == INT8_MIN ? 0 : line;
	}
	return 0;
}

// Six bits a byte, lowest first, and then the sign in the lowest bit.
static int64_t read_signed_varint(struct cursor *table)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 36; shift += 6) {
		uint8_t byte = cursor_u8(table);
		value |= (uint64_t)(byte & 63) << shift;
		if (!(byte & 64))
			break;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

// Only an entry's first byte has its top bit set. It holds a code and a count of instructions.
static int64_t decode_cpython_3_11(struct cursor table, int64_t line, int64_t offset)
{
	enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15, INSTRUCTION = 2 };
	if (offset < 0)
		return line;
	for (int64_t end = 0; cursor_left(&table);) {
		uint8_t first = cursor_u8(&table), code = first >> 3 & 15;
		if (!(first & 128))
			continue;
		if (code == NO_COLUMNS || code == LONG_FORM)
			line += read_signed_varint(&table);
		else if (code >= ONE_LINE && code < NO_COLUMNS)
			line += code - ONE_LINE;
		end += ((first & 7) + 1) * INSTRUCTION;
		if (end > offset)
			return code == NO_LINE ? 0 : line;
	}
	return 0;
}

static int64_t decode_signed_deltas(struct cursor table, int64_t line, int64_t offset)
{
	if (offset >= (int64_t)table.size)
		return 0;
	for (int64_t i = 0; i <= offset; i++)
		line += (int8_t)cursor_u8(&table);
	return line;
}

static const struct {
	const char *name;
	line_decoder *decode;
} decoders[] = {
	{"cpython-3.11", decode_cpython_3_11},
	{"cpython-3.10", decode_cpython_3_10},
	{"cpython-lnotab", decode_lnotab},
	{"signed-deltas", decode_signed_deltas},
};

line_decoder *line_decoder_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(decoders); i++)
		if (streq(decoders[i].name, name))
			return decoders[i].decode;
	return NULL;
}

void line_decoders_offer(struct near *near)
{
	for (size_t i = 0; i < ARRAY_SIZE(decoders); i++)
		near_offer(near, decoders[i].name);
}
