#include "binary/unwind/scan/linked.h"

#include "binary/unwind/scan/frame_layout.h"

enum { MAX_FUNCTION_STEPS = 1 << 14, MAX_STEPS = 1 << 21, MAX_BYTES_TO_SCAN = 16 << 20 };

struct reached {
	struct instruction insn;
	struct frame_state before;
};

struct linked_scan {
	const struct arch *arch;
	struct table_builder *builder;
	const struct code *gap;
	struct map entries, never_return;
	bool *is_settled; // by the byte of the gap
	size_t steps;

	// Of the function in hand.
	VEC(struct reached) reached;
	struct map indexes; // by address
	VEC(uint32_t) pending;
	bool is_confirmed, is_refuted;
};

static void linked_scan_drop(struct linked_scan *s)
{
	map_drop(&s->entries);
	map_drop(&s->never_return);
	free(s->is_settled);
	vec_drop(&s->reached);
	map_drop(&s->indexes);
	vec_drop(&s->pending);
}

static bool is_as_it_came(const struct arch *arch, const struct frame_state *state)
{
	return frame_value_equal(state->registers[arch->sp], (struct frame_value){FRAME_CFA}) &&
	       frame_state_is_unchanged(state, arch->link);
}

static bool is_elsewhere(const struct linked_scan *s, uint64_t address)
{
	return address - s->gap->address >= s->gap->size ||
	       s->is_settled[address - s->gap->address] ||
	       (map_find(&s->entries, address) && !map_find(&s->indexes, address));
}

static void arrive(struct linked_scan *s, uint64_t address, const struct frame_state *state)
{
	const union map_value *known = map_find(&s->indexes, address);
	uint32_t index = known ? (uint32_t)known->number : (uint32_t)s->reached.count;
	struct instruction insn;
	if (!known &&
	    (index == MAX_FUNCTION_STEPS || !instruction_decode(s->gap, address, &insn))) {
		s->is_refuted = true;
		return;
	}
	if (!known) {
		map_slot(&s->indexes, address, NULL)->number = index;
		vec_push(&s->reached, (struct reached){insn});
	}
	struct frame_state *before = &s->reached.items[index].before;
	if (frame_state_meet(s->arch, before, state))
		vec_push(&s->pending, index);
}

// What follows a call may be a block that is entered with another frame, if the call never returns.
static bool goes_on_after_call(const struct linked_scan *s, const struct instruction *call,
			       const struct frame_state *after)
{
	const union map_value *next = map_find(&s->indexes, call->address + call->length);
	unsigned sp = s->arch->sp;
	return !map_find(&s->never_return, call->target) &&
	       (!next || frame_value_equal(s->reached.items[next->number].before.registers[sp],
					   after->registers[sp]));
}

static void run(struct linked_scan *s, uint32_t index)
{
	struct instruction insn = s->reached.items[index].insn;
	struct frame_state state = s->reached.items[index].before;
	frame_state_run(s->arch, &state, insn.flow, &insn.effect, index);
	uint64_t next = insn.address + insn.length;
	// A function that switches stacks loads its sp back from memory, which tells nothing.
	if (insn.flow == FLOW_RETURN && state.registers[s->arch->sp].base == FRAME_CFA) {
		s->is_confirmed |= is_as_it_came(s->arch, &state);
		s->is_refuted |= !is_as_it_came(s->arch, &state);
	}
	if (insn.flow <= FLOW_BRANCH && !is_elsewhere(s, next) &&
	    (insn.flow != FLOW_CALL || goes_on_after_call(s, &insn, &state)))
		arrive(s, next, &state);
	if (instruction_jumps_directly(&insn) && !is_elsewhere(s, insn.target))
		arrive(s, insn.target, &state); // last, so that it is run first
}

static void claim(struct table_builder *builder, const struct instruction *insn,
		  const struct frame_state *state)
{
	struct frame_layout layout = frame_layout_of(builder->rules.arch, state, false);
	table_builder_claim(builder, insn->address, insn->length,
			    frame_layout_rule(&layout, &builder->rules));
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct reached *)a)->insn.address,
		       ((const struct reached *)b)->insn.address);
}

static bool explore(struct linked_scan *s, uint64_t entry)
{
	s->reached.count = s->pending.count = 0;
	map_drop(&s->indexes);
	s->is_confirmed = s->is_refuted = false;
	struct frame_state at_entry = frame_state_at_entry(s->arch);
	arrive(s, entry, &at_entry);
	while (s->pending.count && !s->is_refuted && ++s->steps < MAX_STEPS)
		run(s, s->pending.items[--s->pending.count]);
	return !s->is_refuted && !s->pending.count;
}

static void claim_explored(struct linked_scan *s, uint64_t entry)
{
	vec_sort(&s->reached, by_address);
	uint64_t end = entry;
	vec_for_each(each, &s->reached) {
		claim(s->builder, &each->insn, &each->before);
		memset(s->is_settled + (each->insn.address - s->gap->address), true,
		       each->insn.length);
		end += each->insn.address == end ? each->insn.length : 0;
	}
	table_builder_add_function(s->builder, entry, end - entry);
}

// A guess is made only where the code before does not run on.
static void try_functions(struct linked_scan *s, bool guesses)
{
	const struct code *gap = s->gap;
	size_t size = strlen(s->arch->nop);
	bool is_run_into = false;
	for (size_t at = -gap->address % size; at < gap->size && s->steps < MAX_STEPS; at += size) {
		struct instruction insn;
		bool is_code =
			!s->is_settled[at] && instruction_decode(gap, gap->address + at, &insn);
		if (is_code &&
		    (guesses ? !is_run_into && !insn.is_padding
			     : map_find(&s->entries, insn.address) != NULL) &&
		    explore(s, insn.address) && (!guesses || s->is_confirmed))
			claim_explored(s, insn.address);
		is_run_into = is_code && !s->is_settled[at] &&
			      (insn.is_padding ? is_run_into : insn.flow <= FLOW_BRANCH);
	}
}

static void note_callees(struct linked_scan *s, const struct code *gap)
{
	struct instruction insn;
	for (size_t at = 0; at < gap->size; at += strlen(s->arch->nop))
		if (instruction_decode(gap, gap->address + at, &insn) && insn.flow == FLOW_CALL)
			map_slot(&s->entries, insn.target, NULL);
}

// A frame record may lie anywhere in its frame, so it cannot give the caller's stack pointer.
static void claim_unexplained(struct linked_scan *s)
{
	uint32_t rule = rule_set_add_kind(&s->builder->rules, RULE_NO_WAY_OUT);
	for (size_t at = 0; at < s->gap->size; at++)
		if (!s->is_settled[at])
			table_builder_claim(s->builder, s->gap->address + at, 1, rule);
}

void scan_linked_gaps(struct table_builder *builder, const struct code_list *gaps,
		      const struct scan_hints *hints)
{
	AUTO(linked_scan) struct linked_scan s = {builder->rules.arch, builder};
	vec_for_each(entry, &hints->entries)
		map_slot(&s.entries, *entry, NULL);
	vec_for_each(callee, &hints->never_return)
		map_slot(&s.never_return, *callee, NULL);
	vec_for_each(gap, gaps)
		if (gap->size <= MAX_BYTES_TO_SCAN)
			note_callees(&s, gap);
	vec_for_each(gap, gaps) {
		if (gap->size > MAX_BYTES_TO_SCAN)
			continue;
		s.gap = gap;
		free(s.is_settled);
		s.is_settled = xcalloc(gap->size, sizeof(bool));
		try_functions(&s, false);
		if (!hints->forbids_guesses) {
			try_functions(&s, true);
			claim_unexplained(&s);
		}
	}
}

bool scan_linked_function(struct table_builder *builder, const struct code *function)
{
	AUTO(linked_scan)
	struct linked_scan s = {builder->rules.arch, builder, function,
				.is_settled = xcalloc(function->size, sizeof(bool))};
	if (!explore(&s, function->address) ||
	    s.reached.count * strlen(s.arch->nop) != function->size)
		return false;
	vec_for_each(each, &s.reached)
		if (!frame_layout_of(s.arch, &each->before, false).cfa.kind)
			return false;
	claim_explored(&s, function->address);
	return true;
}

void scan_linked_plt(struct table_builder *builder, const struct code *plt)
{
	struct frame_state state = frame_state_at_entry(plt->arch);
	struct instruction insn;
	for (uint64_t at = plt->address; instruction_decode(plt, at, &insn); at += insn.length) {
		claim(builder, &insn, &state);
		frame_state_run(plt->arch, &state, insn.flow, &insn.effect, 0);
		if (insn.flow != FLOW_NEXT)
			state = frame_state_at_entry(plt->arch);
	}
}
