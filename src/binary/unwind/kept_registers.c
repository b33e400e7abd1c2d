#include "binary/unwind/kept_registers.h"

#include "arch/code_reach.h"

enum { MAX_BYTES_TO_READ = 4 << 20 };

struct kept_range {
	uint32_t start, end; // from the base
	uint64_t registers;
};

struct helper_search {
	struct table_builder *builder;
	struct map asked; // from a callee to the registers that callers have wanted of it
	VEC(struct kept_range) kept;
	uint64_t bytes_read;
};

static void examine_helper(struct helper_search *search, uint64_t callee, uint64_t wanted)
{
	const struct code *code = code_list_at(&search->builder->code, callee);
	uint64_t *asked = &map_slot(&search->asked, callee, NULL)->number;
	if (!code || !(wanted & ~*asked))
		return;
	*asked |= wanted;
	AUTO(code_reach) struct code_reach reach = {0};
	code_reach_find(code, callee, REACH_INTO_CALLS, &reach);
	uint64_t base = search->builder->base;
	vec_for_each(range, &reach.ranges) {
		search->bytes_read += range->end - range->start;
		if (wanted & ~reach.written)
			vec_push(&search->kept, (struct kept_range){(uint32_t)(range->start - base),
								    (uint32_t)(range->end - base),
								    wanted & ~reach.written});
	}
}

static void find_calls(struct helper_search *search, uint64_t start, uint64_t end, uint64_t wanted)
{
	const struct code *code = code_list_at(&search->builder->code, start);
	struct instruction insn;
	for (uint64_t address = start; code && address < end; address += insn.length) {
		if (search->bytes_read > MAX_BYTES_TO_READ ||
		    !instruction_decode(code, address, &insn))
			return;
		search->bytes_read += insn.length;
		if (insn.flow == FLOW_CALL)
			examine_helper(search, insn.target, wanted);
	}
}

static int compare_kept(const void *a, const void *b)
{
	return COMPARE(((const struct kept_range *)a)->start,
		       ((const struct kept_range *)b)->start);
}

// Where ranges overlap, as when two callers share a helper, the result has the registers of all.
static void rewrite_rows(struct helper_search *search, struct row_list *rows)
{
	vec_sort(&search->kept, compare_kept);
	const struct kept_range *first = search->kept.items, *last = vec_last(&search->kept);
	struct row_list out = {0};
	size_t index = 0;
	for (uint32_t at = 0, next; at != RANGE_UNUSED; at = next) {
		index += index + 1 < rows->count && rows->items[index + 1].start == at;
		next = index + 1 < rows->count ? rows->items[index + 1].start : RANGE_UNUSED;
		while (first <= last && first->end <= at)
			first++;
		uint64_t registers = 0;
		const struct kept_range *range = first;
		for (; range <= last && range->start <= at; range++) {
			registers |= range->end > at ? range->registers : 0;
			next = range->end > at ? MIN(next, range->end) : next;
		}
		next = range <= last ? MIN(next, range->start) : next;
		uint32_t rule = rows->items[index].value;
		if (registers)
			rule = rule_set_add_keeping(&search->builder->rules, rule, registers);
		if (!out.count || vec_last(&out)->value != rule)
			vec_push(&out, (struct range_row){at, rule});
	}
	vec_drop(rows);
	*rows = out;
}

void keep_registers_for_callers(struct table_builder *builder, struct row_list *rows)
{
	struct helper_search search = {builder};
	for (size_t i = 0; i + 1 < rows->count; i++) {
		uint64_t wanted = rule_set_scratch_needed(&builder->rules, rows->items[i].value);
		if (wanted)
			find_calls(&search, builder->base + rows->items[i].start,
				   builder->base + rows->items[i + 1].start, wanted);
	}
	if (search.kept.count)
		rewrite_rows(&search, rows);
	map_drop(&search.asked);
	vec_drop(&search.kept);
}
