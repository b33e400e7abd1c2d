#include "binary/symbols/line_index.h"

#include "binary/dwarf/unit_map.h"
#include "binary/elf/attachment.h"
#include "binary/elf/internal.h"
#include "binary/symbols/line_table.h"

struct line_unit {
	struct cursor table;
	bool is_tried, is_owned, is_poor;
};

struct line_index {
	const struct unit_range *ranges; // in the attachment, or the same as own_ranges
	size_t range_count;
	struct unit_ranges own_ranges;
	VEC(struct line_unit) units;
	bool is_new;
	unsigned debug_generation;
};

void line_index_destroy(struct line_index *index)
{
	if (!index)
		return;
	vec_for_each(unit, &index->units)
		if (unit->is_owned)
			free((void *)unit->table.data);
	vec_drop(&index->units);
	vec_drop(&index->own_ranges);
	free(index);
}

static void use_attachment(struct line_index *index, struct object *object)
{
	struct cursor c = {0};
	c.data = object_attachment(object, ATTACHMENT_LINES, &c.size);
	uint32_t range_count = cursor_le32(&c), unit_count = cursor_le32(&c);
	const void *ranges = cursor_take(&c, range_count * sizeof(struct unit_range));
	struct cursor sizes = cursor_slice(&c, unit_count * sizeof(uint64_t));
	while (cursor_left(&sizes)) {
		uint64_t size = cursor_le64(&sizes);
		c.overrun |= size % sizeof(uint64_t) != 0;
		vec_push(&index->units,
			 (struct line_unit){cursor_slice(&c, size), .is_tried = size});
	}
	if (c.overrun || !range_count) {
		index->units.count = 0;
		return;
	}
	index->ranges = ranges;
	index->range_count = range_count;
}

// Units are numbered, since their offsets differ between copies of the DWARF, as after dwz.
static void use_dwarf(struct line_index *index, struct object *object)
{
	const struct unit_ranges *ranges = object_unit_ranges(object);
	if (!ranges)
		return;
	AUTO(map) struct map numbers = {0};
	vec_for_each(range, ranges) {
		bool is_new;
		union map_value *number = map_slot(&numbers, range->unit, &is_new);
		if (is_new) {
			number->number = index->units.count;
			vec_push(&index->units, (struct line_unit){0});
		}
		vec_push(&index->own_ranges,
			 (struct unit_range){range->start, range->end, number->number});
	}
	index->ranges = index->own_ranges.items;
	index->range_count = index->own_ranges.count;
	index->is_new = index->range_count > 0;
}

static struct line_index *index_of(struct object *object)
{
	struct line_index *index = object->lines;
	if (index && index->debug_generation == object->debug_generation)
		return index;
	if (!index)
		object->lines = index = NEW(struct line_index);
	if (!index->range_count)
		use_attachment(index, object);
	index->debug_generation = object->debug_generation;
	vec_for_each(unit, &index->units)
		unit->is_tried = unit->table.size > 0;
	if (!index->range_count)
		use_dwarf(index, object);
	return index;
}

static void read_unit(struct object *object, uint64_t address, struct line_unit *unit)
{
	unit->is_tried = true;
	Dwarf_Die die;
	if (!object_skeleton_at(object, address, &die))
		return;
	AUTO(buffer) struct buffer table = {0};
	unit->is_poor = !line_table_build(object, &die, &table);
	object_dwarf_trim(object->dwarf);
	// It is gone now if the file changed while it was read.
	if (!object_unit_ranges(object))
		return;
	unit->table = cursor_over(xmemdup(table.data, table.size), table.size);
	unit->is_owned = true;
	object->lines->is_new |= !unit->is_poor;
}

static struct cursor table_of(struct object *object, const struct unit_range *range)
{
	struct line_index *index = object->lines;
	if (!range || range->unit >= index->units.count)
		return cursor_over(NULL, 0);
	struct line_unit *unit = &index->units.items[range->unit];
	if (!unit->is_tried)
		read_unit(object, range->start, unit);
	return unit->table;
}

struct cursor object_line_table_at(struct object *object, uint64_t address)
{
	const struct line_index *index = index_of(object);
	return table_of(object, unit_range_find(index->ranges, index->range_count, address));
}

bool object_lines_are_new(struct object *object)
{
	return object->lines && object->lines->is_new;
}

void object_lines_complete(struct object *object, uint64_t deadline_ns)
{
	const struct line_index *index = index_of(object);
	for (size_t i = 0; i < index->range_count && monotonic_ns() < deadline_ns; i++)
		table_of(object, &index->ranges[i]);
}

void object_lines_serialize(struct object *object, bool include_poor, struct buffer *out)
{
	const struct line_index *index = index_of(object);
	if (!index->range_count)
		return;
	buffer_put_le(out, index->range_count, sizeof(uint32_t));
	buffer_put_le(out, index->units.count, sizeof(uint32_t));
	buffer_append(out, index->ranges, index->range_count * sizeof(*index->ranges));
	vec_for_each(unit, &index->units)
		buffer_put_le(out, include_poor || !unit->is_poor ? unit->table.size : 0,
			      sizeof(uint64_t));
	vec_for_each(unit, &index->units)
		if (include_poor || !unit->is_poor)
			buffer_append(out, unit->table.data, unit->table.size);
}
