#include "binary/dwarf/unit_map.h"

#include "binary/elf/internal.h"

#include <dwarf.h>

enum { UNITS_BETWEEN_TRIMS = 64 };

bool object_is_live_code(const struct object *object, uint64_t start, uint64_t end)
{
	if (start >= end)
		return false;
	// The running kernel has no segments to go by.
	if (!object->segments.count)
		return start >= sizeof(Elf32_Ehdr);
	const struct object_segment *segment = object_segment_at(object, start);
	if (!segment || !(segment->flags & PF_X))
		return false;
	// Where the first segment is executable, it starts with the headers. gold gives discarded
	// code its offset in its section.
	const struct elf_file *file = object->file;
	if (segment->address || !file || !file->sections.count)
		return start >= sizeof(Elf32_Ehdr);
	vec_for_each(section, &file->sections)
		if ((section->header.sh_flags & SHF_EXECINSTR) &&
		    start - section->header.sh_addr < section->header.sh_size)
			return true;
	return false;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct unit_range *a = left, *b = right;
	return COMPARE(a->start, b->start) ?: COMPARE(a->unit, b->unit);
}

// Every unit that used an inline function claims the one copy that the linker kept, which is the
// first unit's.
static void separate(struct unit_ranges *ranges)
{
	size_t kept = 0;
	vec_for_each(range, ranges) {
		struct unit_range *last = kept ? &ranges->items[kept - 1] : NULL;
		if (last)
			range->start = MAX(range->start, last->end);
		if (range->start >= range->end)
			continue;
		if (last && last->unit == range->unit && last->end == range->start)
			last->end = range->end;
		else
			ranges->items[kept++] = *range;
	}
	ranges->count = kept;
}

void unit_ranges_read(struct object *object, Dwarf *dwarf, struct unit_ranges *out)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;
	for (size_t count = 1; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;
	     count++) {
		Dwarf_Addr base, start, end;
		for (ptrdiff_t at = 0;
		     die.addr && (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
			if (object_is_live_code(object, start, end))
				vec_push(out,
					 (struct unit_range){start, end, dwarf_dieoffset(&die)});
		if (count % UNITS_BETWEEN_TRIMS == 0)
			object_dwarf_trim(object->dwarf);
	}
	vec_sort(out, compare_ranges);
	separate(out);
}

const struct unit_range *unit_range_find(const struct unit_range *ranges, size_t count,
					 uint64_t address)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (ranges[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count && ranges[low].start <= address ? &ranges[low] : NULL;
}
