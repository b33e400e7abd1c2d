#include "arch/code_range.h"

#include "base/util.h"

static int compare_ranges(const void *left, const void *right)
{
	const struct code_range *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

void code_ranges_normalize(struct code_ranges *ranges)
{
	vec_sort(ranges, compare_ranges);
	size_t kept = 0;
	vec_for_each(range, ranges) {
		if (range->start >= range->end)
			continue;
		if (kept && range->start <= ranges->items[kept - 1].end)
			ranges->items[kept - 1].end = MAX(ranges->items[kept - 1].end, range->end);
		else
			ranges->items[kept++] = *range;
	}
	ranges->count = kept;
}

static int compare_address_to_range(const void *key, const void *element)
{
	const uint64_t *address = key;
	const struct code_range *range = element;
	return *address < range->start ? -1 : *address >= range->end;
}

bool code_ranges_contain(const struct code_range *ranges, size_t count, uint64_t address)
{
	return count && bsearch(&address, ranges, count, sizeof(*ranges), compare_address_to_range);
}
