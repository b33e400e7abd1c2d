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
			vec_push(&ret->ranges, (struct code_range){start, end});
	}
	code_ranges_normalize(&ret->ranges);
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

bool code_reach_holds(const struct code_reach *reach, uint64_t address)
{
	return code_ranges_contain(reach->ranges.items, reach->ranges.count, address);
}
