#include "binary/symbols/line_table.h"

enum { MAX_INLINE_DEPTH = 512 };

struct table_view {
	struct line_table_header header;
	const struct line_block *blocks;
	const struct line_scope *scopes;
	struct cursor rows;
	const char *strings;
};

struct line_position {
	uint64_t file, line, scope;
};

static bool read_outline(struct cursor c, struct table_view *table)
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

static const char *string_at(const struct table_view *table, uint64_t offset)
{
	return offset < table->header.strings_size && table->strings[offset]
		       ? table->strings + offset
		       : NULL;
}

static struct line_position find_place(const struct table_view *table, uint64_t address)
{
	uint32_t count = table->header.block_count, next = 0;
	for (uint32_t high = count; next < high;) {
		uint32_t middle = next + (high - next) / 2;
		if (table->blocks[middle].address <= address)
			next = middle + 1;
		else
			high = middle;
	}
	struct line_position position = {0};
	if (!next)
		return position;
	struct cursor c = table->rows;
	if (next < count)
		c = cursor_slice(&c, table->blocks[next].rows);
	cursor_seek(&c, table->blocks[next - 1].rows);
	for (uint64_t at = table->blocks[next - 1].address; cursor_left(&c);) {
		uint64_t step = cursor_uleb(&c);
		at += step >> ROW_FLAG_BITS;
		if (at > address)
			break;
		position.line += (uint64_t)cursor_sleb(&c);
		if (step & ROW_HAS_SCOPE)
			position.scope += (uint64_t)cursor_sleb(&c);
		if (step & ROW_HAS_FILE)
			position.file = cursor_uleb(&c);
	}
	return position;
}

void line_table_find(struct cursor bytes, uint64_t address, struct source_frames *out)
{
	struct table_view table;
	if (!read_outline(bytes, &table))
		return;
	struct line_position position = find_place(&table, address);
	out->frames.count = 0;
	do {
		struct line_scope scope = {0};
		if (position.scope - 1 < table.header.scope_count)
			scope = table.scopes[position.scope - 1];
		vec_push(&out->frames, (struct source_frame){string_at(&table, scope.name),
							     string_at(&table, position.file),
							     (uint32_t)position.line});
		position = (struct line_position){scope.call_file, scope.call_line,
						  scope.caller ? position.scope - scope.caller : 0};
	} while (position.scope && out->frames.count < MAX_INLINE_DEPTH);

	for (struct source_frame *low = out->frames.items, *high = vec_last(&out->frames);
	     low < high; low++, high--) {
		struct source_frame outer = *high;
		*high = *low;
		*low = outer;
	}
}
