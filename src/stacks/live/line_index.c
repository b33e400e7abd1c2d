#include "stacks/live/line_index.h"

#include "base/util.h"

enum { BLOCK_UNITS = 2048, MAX_UNITS = 1 << 28, LINE_SEPARATOR = 0x2028, PARAGRAPH_SEPARATOR };

// CR LF counts at its CR, so this looks one unit back and never past the end.
static bool add_lines(const struct source_text *text, uint64_t start, uint64_t end, uint32_t *lines)
{
	uint8_t bytes[(BLOCK_UNITS + 1) * sizeof(uint32_t)];
	uint64_t first = start ? start - 1 : 0;
	if (!remote_memory_read(text->memory, text->address + first * text->unit, bytes,
				(end - first) * text->unit))
		return false;
	uint32_t previous = 0;
	for (uint64_t i = first; i < end; i++) {
		const uint8_t *at = bytes + (i - first) * text->unit;
		uint32_t unit = *at;
		for (unsigned byte = 1; byte < text->unit; byte++)
			unit |= (uint32_t)at[byte] << 8 * byte;
		*lines += i >= start && (unit == '\r' || (unit == '\n' && previous != '\r') ||
					 unit == LINE_SEPARATOR || unit == PARAGRAPH_SEPARATOR);
		previous = unit;
	}
	return true;
}

// The index holds the count at the end of each block.
static bool count_before_block(struct table_store *store, const struct source_text *text,
			       size_t block, uint32_t *ret)
{
	uint64_t key = hash_bytes(&text->address, sizeof(text->address), text->id + text->unit);
	const struct stored_table *stored = table_store_find(store, key);
	size_t known = stored ? MIN(stored->size / sizeof(*ret), block) : 0;
	*ret = 0;
	if (known)
		memcpy(ret, stored->data + (known - 1) * sizeof(*ret), sizeof(*ret));
	if (known == block)
		return true;
	AUTO(heap) uint32_t *counts = xcalloc(block, sizeof(*counts));
	if (known)
		memcpy(counts, stored->data, known * sizeof(*counts));
	for (; known < block; counts[known++] = *ret)
		if (!add_lines(text, known * BLOCK_UNITS, (known + 1) * BLOCK_UNITS, ret))
			return false;
	table_store_add(store, key, (const uint8_t *)counts, block * sizeof(*counts));
	return true;
}

bool line_index_count(struct table_store *store, const struct source_text *text, uint64_t count,
		      uint64_t *ret)
{
	uint32_t lines;
	if (count > MAX_UNITS || !count_before_block(store, text, count / BLOCK_UNITS, &lines) ||
	    !add_lines(text, count - count % BLOCK_UNITS, count, &lines))
		return false;
	*ret = lines;
	return true;
}
