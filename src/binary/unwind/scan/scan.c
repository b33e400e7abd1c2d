// Chooses the guesses, from the best founded to the least.
#include "binary/unwind/scan/linked.h"
#include "binary/unwind/scan/trial.h"

enum {
	MAX_JUMP_STATES = 4, // of one function
	FUNCTION_ALIGNMENT = 16,
	// Code keeps frame pointers if it has one at nine in ten of at least this many calls.
	MIN_CALLS_TO_JUDGE = 16,
};

#define FOUND_AGAINST (FOUND_ODD | FOUND_UNBALANCED | FOUND_IMPOSSIBLE)

// The states in which a function may enter code that no direct jump leads to.
struct jump_states VEC_OF(struct frame_state);

struct call_count {
	uint32_t all, with_frame_pointer;
};

struct scan {
	const struct arch *arch;
	struct trial trial;
	struct frame_state at_entry;
	VEC(struct jump_states) functions;
	// From the address after a call that seemed never to return, to its state if it does.
	struct map after_calls;
	struct arena arena;
	struct call_count *calls; // for each gap
};

// Code that nothing has explained yet, and the functions of the code on either side.
struct hole {
	const struct code *gap;
	uint64_t start;
	uint32_t before, after;
};

static void scan_drop(struct scan *scan)
{
	trial_drop(&scan->trial);
	vec_for_each(states, &scan->functions)
		vec_drop(states);
	vec_drop(&scan->functions);
	map_drop(&scan->after_calls);
	arena_drop(&scan->arena);
	free(scan->calls);
}

static void note_jump(const struct arch *arch, struct jump_states *states,
		      const struct frame_state *state)
{
	if (state->marks & FRAME_TAKEN_DOWN)
		return;
	vec_for_each(known, states) {
		if (frame_value_equal(known->registers[arch->sp], state->registers[arch->sp])) {
			frame_state_meet(arch, known, state);
			return;
		}
	}
	if (states->count < MAX_JUMP_STATES)
		vec_push(states, *state);
}

static void note_call(struct scan *scan, const struct trial_block *call)
{
	const struct survey *survey = &scan->trial.survey;
	struct call_count *count = &scan->calls[call->gap - survey->gaps.items];
	bool is_cut =
		call->never_returns && call->next < call->gap->address + call->gap->size &&
		!(survey_byte(survey, call->gap, call->next)->marks & (CODE_ENTRY | CODE_SETTLED));
	struct frame_state state = trial_state_after(&scan->trial, call);
	count->all++;
	count->with_frame_pointer += (state.marks & FRAME_HAS_POINTER) != 0;
	if (is_cut)
		map_slot(&scan->after_calls, call->next, NULL)->pointer =
			arena_memdup(&scan->arena, &state, sizeof(state));
}

// `function` is NO_FUNCTION for a new one.
static void accept(struct scan *scan, uint32_t function, bool doubts_sp)
{
	if (function == NO_FUNCTION) {
		function = (uint32_t)scan->functions.count;
		vec_push(&scan->functions, (struct jump_states){0});
	}
	trial_settle(&scan->trial, function, doubts_sp);
	vec_for_each(block, &scan->trial.blocks) {
		if (block->before.is_reached && block->flow == FLOW_CALL)
			note_call(scan, block);
		if (!block->before.is_reached || block->flow != FLOW_INDIRECT_JUMP)
			continue;
		struct frame_state state = trial_state_after(&scan->trial, block);
		if (doubts_sp)
			state.registers[scan->arch->sp] = (struct frame_value){0};
		note_jump(scan->arch, &scan->functions.items[function], &state);
	}
}

// A symbol may claim to be a function and yet be jumped to in the middle of a frame, so entries
// that their code confirms are settled first.
static void try_entries(struct scan *scan, bool needs_proof)
{
	const struct survey *survey = &scan->trial.survey;
	vec_for_each(gap, &survey->gaps) {
		const struct code_byte *bytes = survey_byte(survey, gap, gap->address);
		for (size_t i = 0; i < gap->size; i++) {
			if ((bytes[i].marks & (CODE_ENTRY | CODE_SETTLED)) != CODE_ENTRY)
				continue;
			unsigned found = trial_run(&scan->trial, gap->address + i, &scan->at_entry);
			if (needs_proof ? found & (FOUND_BALANCED | FOUND_ALIGNED_CALL) &&
						  !(found & FOUND_AGAINST)
					: !(found & FOUND_IMPOSSIBLE))
				accept(scan, NO_FUNCTION, found & FOUND_UNBALANCED);
		}
	}
}

static bool is_proof(unsigned found)
{
	return found & FOUND_BALANCED && !(found & FOUND_AGAINST);
}

// Code in the midst of a function needs only not to contradict it.
static bool try_as_case(struct scan *scan, const struct hole *hole, uint32_t function)
{
	for (size_t i = 0; function != NO_FUNCTION && i < scan->functions.items[function].count;
	     i++) {
		const struct jump_states *states = &scan->functions.items[function];
		unsigned found = trial_run(&scan->trial, hole->start, &states->items[i]);
		bool is_inside =
			function == hole->before && function == hole->after && states->count == 1;
		uint32_t joined = scan->trial.joined_function;
		if (found & (FOUND_AGAINST | FOUND_MISALIGNED_CALL) ||
		    (joined != NO_FUNCTION && joined != function &&
		     scan->functions.items[joined].count))
			continue;
		if (is_inside || found & FOUND_BALANCED) {
			accept(scan, function, false);
			return true;
		}
	}
	return false;
}

static bool has_indirect_jumps(const struct scan *scan, uint32_t function)
{
	return function != NO_FUNCTION && scan->functions.items[function].count;
}

// A function that only passes its arguments on has no frame to confirm it. But its address is
// taken, and it is no label if the code around it jumps to none.
static bool is_trampoline(const struct scan *scan, const struct hole *hole)
{
	const struct trial *trial = &scan->trial;
	return trial->blocks.count == 1 && trial->blocks.items[0].flow == FLOW_INDIRECT_JUMP &&
	       hole->start % FUNCTION_ALIGNMENT == 0 &&
	       survey_byte(&trial->survey, hole->gap, hole->start)->marks & CODE_MENTIONED &&
	       !has_indirect_jumps(scan, hole->before) && !has_indirect_jumps(scan, hole->after);
}

// Assembly has functions that are one call of a helper, and run on into a tail that others share.
static bool runs_into_tail(const struct scan *scan, const struct hole *hole)
{
	const struct trial *trial = &scan->trial;
	const struct trial_block *call = trial->blocks.items;
	if (trial->blocks.count != 1 || call->flow != FLOW_CALL || call->last != call->start ||
	    call->never_returns || call->next != call->end || hole->start % FUNCTION_ALIGNMENT ||
	    survey_byte(&trial->survey, hole->gap, hole->start)->marks & CODE_JUMPED_TO)
		return false;
	const struct settled_block *tail = trial_settled_at(trial, call->next);
	return tail && tail->depth == scan->arch->entry_cfa_offset &&
	       trial_settled_at(trial, call->target);
}

static bool try_hole(struct scan *scan, const struct hole *hole)
{
	struct trial *trial = &scan->trial;
	unsigned found = trial_run(trial, hole->start, &scan->at_entry);
	bool may_be_function = !(found & (FOUND_AGAINST | FOUND_MISALIGNED_CALL));
	bool is_inside = hole->before == hole->after && has_indirect_jumps(scan, hole->before);
	if (may_be_function && (found & FOUND_BALANCED || (found && !is_inside) ||
				is_trampoline(scan, hole) || runs_into_tail(scan, hole))) {
		accept(scan, is_inside ? hole->before : NO_FUNCTION, false);
		return true;
	}
	uint32_t joined = trial->joined_function;
	if (try_as_case(scan, hole, joined) ||
	    (hole->before != joined && try_as_case(scan, hole, hole->before)) ||
	    (hole->after != joined && hole->after != hole->before &&
	     try_as_case(scan, hole, hole->after)))
		return true;
	const struct frame_state *after_call = map_pointer(&scan->after_calls, hole->start);
	if (after_call && is_proof(trial_run(trial, hole->start, after_call))) {
		accept(scan, hole->before, false);
		return true;
	}
	if (!may_be_function)
		return false;
	trial_run(trial, hole->start, &scan->at_entry);
	found = trial_run_with_case(trial);
	if (!is_proof(found) || found & FOUND_MISALIGNED_CALL)
		return false;
	accept(scan, NO_FUNCTION, false);
	return true;
}

// After a guess has failed: the next place that code does not simply run on to.
static uint64_t next_guess(const struct survey *survey, const struct code *gap, uint64_t address)
{
	struct instruction insn = {.flow = FLOW_NEXT};
	do {
		size_t length = survey_byte(survey, gap, address)->inert_length;
		if (!length && !instruction_decode(gap, address, &insn))
			return MIN((address | (FUNCTION_ALIGNMENT - 1)) + 1,
				   gap->address + gap->size);
		address += length ?: insn.length;
		uint64_t after_padding = survey_skip_padding(survey, gap, address);
		if (after_padding > address + 1 && after_padding % FUNCTION_ALIGNMENT == 0 &&
		    !(survey_byte(survey, gap, after_padding)->marks & CODE_JUMPED_TO))
			break;
	} while (insn.flow <= FLOW_BRANCH && address < gap->address + gap->size &&
		 !(survey_byte(survey, gap, address)->marks &
		   (CODE_ENTRY | CODE_MENTIONED | CODE_SETTLED)));
	return address;
}

static uint32_t function_at(const struct scan *scan, uint64_t address)
{
	const struct settled_block *block = trial_settled_at(&scan->trial, address);
	return block ? block->function : NO_FUNCTION;
}

// Code that is jumped to is best explained from the jump, so it can be left for later.
static void try_holes(struct scan *scan, const struct code *gap, unsigned marks_to_leave)
{
	const struct survey *survey = &scan->trial.survey;
	struct hole hole = {gap, gap->address, NO_FUNCTION};
	uint64_t end = gap->address + gap->size, hole_end = 0;
	while (hole.start < end && scan->trial.budget > 0) {
		unsigned marks = survey_byte(survey, gap, hole.start)->marks;
		if (marks & CODE_BLOCK)
			hole.before = function_at(scan, hole.start);
		uint64_t next = marks & CODE_SETTLED ? hole.start + 1
						     : survey_skip_padding(survey, gap, hole.start);
		if (next > hole.start) {
			hole.start = next;
			continue;
		}
		hole_end = MAX(hole_end, hole.start);
		while (hole_end < end && !(survey_byte(survey, gap, hole_end)->marks & CODE_BLOCK))
			hole_end++;
		hole.after = function_at(scan, hole_end);
		if (marks & marks_to_leave || !try_hole(scan, &hole) ||
		    !(survey_byte(survey, gap, hole.start)->marks & CODE_SETTLED))
			hole.start = next_guess(survey, gap, hole.start);
	}
}

// A table of constants does not decode in step with the function that follows it.
static void try_aligned_places(struct scan *scan, const struct code *gap)
{
	const struct code_byte *bytes = survey_byte(&scan->trial.survey, gap, gap->address);
	for (size_t i = -gap->address % FUNCTION_ALIGNMENT; i < gap->size;
	     i += FUNCTION_ALIGNMENT) {
		uint64_t address = gap->address + i;
		if (bytes[i].marks & (CODE_SETTLED | CODE_JUMPED_TO) ||
		    survey_skip_padding(&scan->trial.survey, gap, address) > address)
			continue;
		unsigned found = trial_run(&scan->trial, address, &scan->at_entry);
		if (is_proof(found) && !(found & FOUND_MISALIGNED_CALL))
			accept(scan, NO_FUNCTION, false);
	}
}

// Following a frame pointer that the code does not keep would skip its caller unnoticed.
static void claim_unexplained(struct scan *scan, const struct code *gap)
{
	const struct survey *survey = &scan->trial.survey;
	const struct call_count *calls = &scan->calls[gap - survey->gaps.items];
	if (calls->all >= MIN_CALLS_TO_JUDGE && calls->with_frame_pointer * 10 >= calls->all * 9)
		return;
	struct table_builder *builder = scan->trial.builder;
	uint32_t rule = rule_set_add_kind(&builder->rules, RULE_NO_WAY_OUT);
	const struct code_byte *bytes = survey_byte(survey, gap, gap->address);
	for (size_t i = 0; i < gap->size; i++)
		if (!(bytes[i].marks & CODE_SETTLED))
			table_builder_claim(builder, gap->address + i, 1, rule);
}

// Each run of one function's blocks stands for a function, as an FDE does.
static void list_functions(struct scan *scan, const struct code *gap)
{
	const struct code_byte *bytes = survey_byte(&scan->trial.survey, gap, gap->address);
	uint32_t function = NO_FUNCTION;
	size_t start = 0, end = 0;
	for (size_t i = 0; i < gap->size; i++) {
		uint32_t here = bytes[i].marks & CODE_BLOCK ? function_at(scan, gap->address + i)
							    : function;
		if (here != function) {
			table_builder_add_function(scan->trial.builder, gap->address + start,
						   end - start);
			function = here;
			start = i;
		}
		if (bytes[i].marks & CODE_SETTLED)
			end = i + 1;
	}
	table_builder_add_function(scan->trial.builder, gap->address + start, end - start);
}

void scan_gaps(struct table_builder *builder, const struct code_list *gaps,
	       const struct scan_hints *hints)
{
	const struct arch *arch = builder->rules.arch;
	if (arch->link != NO_REGISTER)
		return scan_linked_gaps(builder, gaps, hints);
	AUTO(scan) struct scan scan = {arch, .at_entry = frame_state_at_entry(arch)};
	trial_init(&scan.trial, builder, gaps, hints);
	const struct code_list *surveyed = &scan.trial.survey.gaps;
	scan.calls = xcalloc(surveyed->count + 1, sizeof(*scan.calls));
	try_entries(&scan, true);
	try_entries(&scan, false);
	if (!hints->forbids_guesses) {
		vec_for_each(gap, surveyed)
			try_holes(&scan, gap, CODE_JUMPED_TO);
		vec_for_each(gap, surveyed)
			try_holes(&scan, gap, 0);
		vec_for_each(gap, surveyed)
			try_aligned_places(&scan, gap);
		vec_for_each(gap, surveyed)
			claim_unexplained(&scan, gap);
		vec_for_each(gap, surveyed)
			list_functions(&scan, gap);
	}
}

void scan_function(struct table_builder *builder, const struct code *function)
{
	struct code gap = *function;
	scan_gaps(builder, &(struct code_list){&gap, 1},
		  &(struct scan_hints){.entries = {&gap.address, 1}});
}
