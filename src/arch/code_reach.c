#include "arch/code_reach.h"

#include "base/map.h"

enum { MAX_INSTRUCTIONS = 1 << 15 };

struct reach_search {
	const struct code *code;
	enum reach_calls calls;
	struct map seen;
	VEC(uint64_t) pending;
	struct code_reach *reach;
};

// Follows a straight run of instructions, and gives its end.
static uint64_t follow_run(struct reach_search *search, uint64_t address)
{
	struct code_reach *reach = search->reach;
	for (struct instruction insn = {.flow = FLOW_NEXT}; insn.flow <= FLOW_BRANCH;) {
		if (map_find(&search->seen, address))
			break;
		if (search->seen.count == MAX_INSTRUCTIONS ||
		    !instruction_decode(search->code, address, &insn)) {
			reach->is_open = true;
			break;
		}
		map_slot(&search->seen, address, NULL);
		address += insn.length;
		bool enters = insn.flow == FLOW_CALL && search->calls == REACH_INTO_CALLS;
		if (enters || instruction_jumps_directly(&insn))
			vec_push(&search->pending, insn.target);
		reach->has_indirect_jump |= insn.flow == FLOW_INDIRECT_JUMP;
		if (insn.flow == FLOW_RETURN && !reach->returns) {
			reach->returns = true;
			reach->popped = insn.popped;
		}
		reach->written |= insn.effect.written;
		if (insn.flow == FLOW_SYSTEM_CALL || (insn.flow == FLOW_CALL && !enters))
			reach->written = UINT64_MAX;
	}
	return address;
}

static int compare_ranges(const void *a, const void *b)
{
	return COMPARE(((const struct reached_range *)a)->start,
		       ((const struct reached_range *)b)->start);
}

static void merge_ranges(struct code_reach *reach)
{
	vec_sort(&reach->ranges, compare_ranges);
	struct reached_range *ranges = reach->ranges.items;
	size_t kept = 0;
	vec_for_each(range, &reach->ranges) {
		if (kept && range->start <= ranges[kept - 1].end)
			ranges[kept - 1].end = MAX(ranges[kept - 1].end, range->end);
		else
			ranges[kept++] = *range;
	}
	reach->ranges.count = kept;
}

void code_reach_find(const struct code *code, uint64_t entry, enum reach_calls calls,
		     struct code_reach *ret)
{
	*ret = (struct code_reach){0};
	struct reach_search search = {code, calls, .reach = ret};
	vec_push(&search.pending, entry);
	while (search.pending.count) {
		uint64_t start = search.pending.items[--search.pending.count];
		uint64_t end = follow_run(&search, start);
		if (end > start)
			vec_push(&ret->ranges, (struct reached_range){start, end});
	}
	merge_ranges(ret);
	ret->is_open |= ret->has_indirect_jump;
	if (ret->is_open)
		ret->written = UINT64_MAX;
	map_drop(&search.seen);
	vec_drop(&search.pending);
}

void code_reach_drop(struct code_reach *reach)
{
	vec_drop(&reach->ranges);
}

static int compare_with_range(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct reached_range *range = element;
	return address < range->start ? -1 : address >= range->end;
}

bool code_reach_holds(const struct code_reach *reach, uint64_t address)
{
	return reach->ranges.count && bsearch(&address, reach->ranges.items, reach->ranges.count,
					      sizeof(struct reached_range), compare_with_range);
}
