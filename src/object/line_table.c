#include "object/line_table.h"

enum { INLINE_DEPTH_MOST = 512 };

struct table {
	struct line_table_header header;
	const struct line_block *blocks;
	const struct line_scope *scopes;
	struct cursor rows;
	const char *strings;
};

struct place {
	uint64_t file, line, scope;
};

static bool read_outline(struct cursor c, struct table *table)
{
	const struct line_table_header *header = (const void *)cursor_take(&c, sizeof(*header));
	if (!header)
		return false;
	table->header = *header;
	table->blocks = (const void *)cursor_take(&c, header->block_count * sizeof(*table->blocks));
	table->scopes = (const void *)cursor_take(&c, header->scope_count * sizeof(*table->scopes));
	table->rows = cursor_slice(&c, header->rows_size);
	table->strings = (const char *)cursor_take(&c, header->strings_size);
	return !c.overrun && header->strings_size && !table->strings[header->strings_size - 1];
}

static const char *string_at(const struct table *table, uint64_t offset)
{
	return offset < table->header.strings_size && table->strings[offset]
		       ? table->strings + offset
		       : NULL;
}

static struct place find_place(const struct table *table, uint64_t address)
{
	uint32_t count = table->header.block_count, next = 0;
	for (uint32_t high = count; next < high;) {
		uint32_t middle = next + (high - next) / 2;
		if (table->blocks[middle].address <= address)
			next = middle + 1;
		else
			high = middle;
	}
	struct place place = {0};
	if (!next)
		return place;
	struct cursor c = table->rows;
	if (next < count)
		c = cursor_slice(&c, table->blocks[next].rows);
	cursor_seek(&c, table->blocks[next - 1].rows);
	for (uint64_t at = table->blocks[next - 1].address; cursor_left(&c);) {
		uint64_t step = cursor_uleb(&c);
		at += step >> ROW_FLAG_BITS;
		if (at > address)
			break;
		place.line += (uint64_t)cursor_sleb(&c);
		if (step & ROW_HAS_SCOPE)
			place.scope += (uint64_t)cursor_sleb(&c);
		if (step & ROW_HAS_FILE)
			place.file = cursor_uleb(&c);
	}
	return place;
}

void line_table_find(struct cursor bytes, uint64_t address, struct source_frames *out)
{
	struct table table;
	if (!read_outline(bytes, &table))
		return;
	struct place place = find_place(&table, address);
	out->frames.count = 0;
	do {
		struct line_scope scope = {0};
		if (place.scope - 1 < table.header.scope_count)
			scope = table.scopes[place.scope - 1];
		vec_push(&out->frames, (struct source_frame){string_at(&table, scope.name),
							     string_at(&table, place.file),
							     (uint32_t)place.line});
		place = (struct place){scope.call_file, scope.call_line,
				       scope.caller ? place.scope - scope.caller : 0};
	} while (place.scope && out->frames.count < INLINE_DEPTH_MOST);

	for (struct source_frame *low = out->frames.items, *high = vec_last(&out->frames);
	     low < high; low++, high--) {
		struct source_frame outer = *high;
		*high = *low;
		*low = outer;
	}
}
