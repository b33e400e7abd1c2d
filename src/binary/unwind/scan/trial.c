#include "binary/unwind/scan/trial.h"

#include "arch/code_reach.h"

enum {
	MAX_BLOCKS = 1 << 16, // each takes 600 bytes
	STEPS_PER_BYTE = 6,
	SPARE_STEPS = 1 << 18,
	STACK_ALIGNMENT = 16,
	NO_BLOCK = INT32_MAX,
};

enum edge { EDGE_NEXT, EDGE_JUMP, EDGE_AFTER_CALL };

void trial_init(struct trial *trial, struct table_builder *builder, const struct code_list *gaps,
		const struct scan_hints *hints)
{
	*trial = (struct trial){builder};
	survey_init(&trial->survey, gaps, hints);
	trial->budget = SPARE_STEPS + STEPS_PER_BYTE * (int64_t)trial->survey.size;
}

void trial_drop(struct trial *trial)
{
	survey_drop(&trial->survey);
	vec_drop(&trial->settled);
	map_drop(&trial->settled_at);
	map_drop(&trial->popped_by);
	map_drop(&trial->written_by);
	vec_drop(&trial->blocks);
	vec_drop(&trial->steps);
	map_drop(&trial->block_at);
	vec_drop(&trial->pending);
	vec_drop(&trial->doubtful);
}

const struct settled_block *trial_settled_at(const struct trial *trial, uint64_t address)
{
	const union map_value *index = map_find(&trial->settled_at, address);
	return index ? &trial->settled.items[index->number] : NULL;
}

// Code is aligned only where something leads to it, and no function returns into another.
static bool seems_never_to_return(const struct survey *survey, const struct trial_block *call)
{
	unsigned marks = survey_byte(survey, call->gap, call->next)->marks;
	return call->next == call->gap->address + call->gap->size ||
	       marks & (CODE_ENTRY | CODE_MENTIONED) ||
	       map_find(&survey->never_return, call->target) ||
	       (call->next > call->end && call->next % STACK_ALIGNMENT == 0 &&
		!(marks & CODE_JUMPED_TO));
}

static void decode_block(struct trial *trial, struct trial_block *block)
{
	const struct code *gap = block->gap;
	uint64_t address = block->start;
	do {
		const struct code_byte *byte = survey_byte(&trial->survey, gap, address);
		struct instruction insn;
		trial->budget--;
		block->last = address;
		if (byte->inert_length) {
			address += byte->inert_length;
			continue;
		}
		if (!instruction_decode(gap, address, &insn)) {
			block->is_broken = true;
			break;
		}
		address += insn.length;
		block->flow = insn.flow;
		block->target = insn.target;
		vec_push(&trial->steps,
			 (struct trial_step){(uint32_t)(address - block->start), insn.effect});
	} while (block->flow == FLOW_NEXT && address < gap->address + gap->size &&
		 !(survey_byte(&trial->survey, gap, address)->marks & (CODE_NAMED | CODE_SETTLED)));
	block->end = block->next = address;
	block->step_count = (uint32_t)trial->steps.count - block->first_step;
	if (block->flow == FLOW_CALL) {
		block->next = survey_skip_padding(&trial->survey, gap, address);
		block->never_returns = seems_never_to_return(&trial->survey, block);
	}
}

// Adding a block moves the others.
static uint32_t block_at(struct trial *trial, const struct code *gap, uint64_t address)
{
	const union map_value *known = map_find(&trial->block_at, address);
	if (known || trial->blocks.count == MAX_BLOCKS)
		return known ? (uint32_t)known->number : NO_BLOCK;
	map_slot(&trial->block_at, address, NULL)->number = trial->blocks.count;
	decode_block(trial,
		     vec_push(&trial->blocks,
			      (struct trial_block){gap, address,
						   .first_step = (uint32_t)trial->steps.count}));
	return (uint32_t)trial->blocks.count - 1;
}

// Reading a callee costs about one step for every four bytes of its code.
static void charge_for(struct trial *trial, const struct code_reach *reach)
{
	vec_for_each(range, &reach->ranges)
		trial->budget -= (int64_t)(range->end - range->start) / 4;
}

static uint64_t written_by(struct trial *trial, uint64_t callee)
{
	bool is_new;
	union map_value *written = map_slot(&trial->written_by, callee, &is_new);
	if (is_new)
		written->number = UINT64_MAX;
	const struct code *code = is_new ? code_list_at(&trial->builder->code, callee) : NULL;
	if (code) {
		AUTO(code_reach) struct code_reach reach = {0};
		code_reach_find(code, callee, REACH_INTO_CALLS, &reach);
		written->number = reach.written;
		charge_for(trial, &reach);
	}
	return written->number;
}

// On i386, a function that returns a struct pops the pointer to it.
static int64_t popped_by(struct trial *trial, uint64_t callee)
{
	bool is_new;
	union map_value *popped = map_slot(&trial->popped_by, callee, &is_new);
	const struct code *code = is_new ? code_list_at(&trial->builder->code, callee) : NULL;
	if (code) {
		AUTO(code_reach) struct code_reach reach = {0};
		code_reach_find(code, callee, REACH_OVER_CALLS, &reach);
		popped->number = reach.popped;
		charge_for(trial, &reach);
	}
	return (int64_t)popped->number;
}

static unsigned run_step(struct trial *trial, const struct trial_block *block, uint32_t index,
			 struct frame_state *state)
{
	const struct arch *arch = block->gap->arch;
	const struct trial_step *step = &trial->steps.items[block->first_step + index];
	struct instruction_effect effect = step->effect;
	enum instruction_flow flow = index + 1 == block->step_count ? block->flow : FLOW_NEXT;
	if (flow == FLOW_RETURN)
		return 0;
	int64_t popped =
		flow == FLOW_CALL && arch->has_regparm ? popped_by(trial, block->target) : 0;
	// Assembly may keep the only way to its CFA in a scratch register that its helper spares.
	if (flow == FLOW_CALL && !frame_state_depth(arch, state) &&
	    state->registers[arch->fp].base != FRAME_CFA) {
		flow = FLOW_NEXT;
		effect.written = written_by(trial, block->target) & arch_scratch_registers(arch);
	}
	// Another trial must give this instruction the same id, for states are carried over.
	uint32_t id = (uint32_t)(block->start + step->end - trial->builder->base) % (1U << 31);
	bool was_popped = state->marks & FRAME_RETURN_POPPED;
	frame_state_run(arch, state, flow, &effect, id);
	if (popped)
		frame_state_run(arch, state, FLOW_NEXT,
				&(struct instruction_effect){.constant = popped,
							     .written = REGISTER_BIT(arch->sp),
							     .action = ACTION_COPY,
							     .destination = arch->sp,
							     .source = arch->sp,
							     .base = NO_REGISTER},
				id);
	if (was_popped ||
	    (state->marks & (FRAME_RETURN_POPPED | FRAME_OUTERMOST)) != FRAME_RETURN_POPPED)
		return 0;
	bool is_held =
		effect.action == ACTION_POP && !arch_is_callee_saved(arch, effect.destination);
	return is_held ? FOUND_ODD : FOUND_IMPOSSIBLE;
}

static unsigned run_block(struct trial *trial, const struct trial_block *block,
			  struct frame_state *state)
{
	unsigned findings = block->is_broken ? FOUND_ODD : 0;
	trial->budget -= 1 + block->step_count;
	for (uint32_t i = 0; i < block->step_count; i++)
		findings |= run_step(trial, block, i, state);
	return findings;
}

struct frame_state trial_state_after(struct trial *trial, const struct trial_block *block)
{
	struct frame_state state = block->before;
	run_block(trial, block, &state);
	return state;
}

// The block ends in a return or a tail call.
static void leave_function(struct trial_block *block, const struct frame_state *state,
			   enum finding otherwise)
{
	const struct arch *arch = block->gap->arch;
	int32_t depth = frame_state_depth(arch, state);
	if (!depth || state->marks & FRAME_OUTERMOST)
		return;
	block->findings |= depth == arch->entry_cfa_offset ? FOUND_BALANCED : otherwise;
	block->excess = block->excess ?: depth - arch->entry_cfa_offset;
}

static void join_settled(struct trial *trial, struct trial_block *from, uint64_t address,
			 const struct frame_state *state, enum edge edge)
{
	const struct settled_block *there = trial_settled_at(trial, address);
	if (!there || !there->cfa.kind || there->cfa.kind == WAY_OUTERMOST ||
	    state->marks & FRAME_OUTERMOST)
		return;
	int32_t depth = frame_state_depth(from->gap->arch, state);
	if (there->depth != from->gap->arch->entry_cfa_offset)
		trial->joined_function = there->function;
	// After a call, it may be by chance that the next block fits.
	if (edge == EDGE_AFTER_CALL && depth == from->gap->arch->entry_cfa_offset)
		return;
	if (way_to_cfa_holds(there->cfa, there->cfa_addend, state)) {
		from->findings |= FOUND_BALANCED;
	} else if (edge != EDGE_AFTER_CALL) {
		from->findings |= FOUND_ODD;
		from->excess = depth && there->depth ? depth - there->depth : 0;
	}
}

// Looks on the way to a block for a call that left sp at that depth, and takes it never to return.
static bool blame_call(struct trial *trial, const struct trial_block *block, int64_t depth)
{
	for (; block->via != NO_BLOCK; block = &trial->blocks.items[block->via]) {
		trial->budget--;
		if (block->follows_call &&
		    frame_state_depth(block->gap->arch, &block->before) == depth)
			return trial->blocks.items[block->via].never_returns = trial->must_restart =
				       true;
	}
	return false;
}

// Where paths meet with different stack pointers, one has mostly come past a call that does not
// return, and whose arguments are still on the stack.
static bool cuts_call(struct trial *trial, struct trial_block *from, const struct trial_block *to,
		      const struct frame_state *state, enum edge edge)
{
	const struct arch *arch = to->gap->arch;
	int32_t ours = frame_state_depth(arch, state),
		theirs = frame_state_depth(arch, &to->before);
	if (!ours || !theirs || ours == theirs)
		return false;
	if (edge == EDGE_AFTER_CALL)
		return from->never_returns = true;
	if (to->follows_call)
		return blame_call(trial, to, theirs);
	return !(state->marks & FRAME_HAS_POINTER) &&
	       blame_call(trial, ours > theirs ? from : to, MAX(ours, theirs));
}

static void enter_block(struct trial *trial, uint32_t index, const struct frame_state *state)
{
	struct trial_block *block = &trial->blocks.items[index];
	if (frame_state_meet(block->gap->arch, &block->before, state) && !block->is_pending) {
		block->is_pending = true;
		vec_push(&trial->pending, index);
	}
}

static void follow_edge(struct trial *trial, uint32_t source, uint64_t address,
			const struct frame_state *state, enum edge edge)
{
	struct trial_block *from = &trial->blocks.items[source];
	const struct code *gap = address - from->gap->address < from->gap->size
					 ? from->gap
					 : code_list_at(&trial->survey.gaps, address);
	if (!gap) {
		if (edge == EDGE_JUMP && code_list_at(&trial->builder->code, address))
			leave_function(from, state, FOUND_ODD);
		else
			from->findings |= FOUND_ODD;
		return;
	}
	unsigned marks = survey_byte(&trial->survey, gap, address)->marks;
	if (marks & CODE_SETTLED) {
		join_settled(trial, from, address, state, edge);
		return;
	}
	if (marks & CODE_ENTRY && address != trial->blocks.items[0].start &&
	    frame_state_depth(gap->arch, state) == gap->arch->entry_cfa_offset) {
		from->findings |= FOUND_BALANCED;
		return;
	}
	if (marks & CODE_CALLED && address != trial->blocks.items[0].start) {
		leave_function(from, state, FOUND_ODD);
		return;
	}
	uint32_t index = block_at(trial, gap, address);
	from = &trial->blocks.items[source];
	if (index == NO_BLOCK) {
		from->findings |= FOUND_UNBALANCED;
		return;
	}
	struct trial_block *to = &trial->blocks.items[index];
	if (!to->before.is_reached) {
		to->via = source;
		to->follows_call = edge == EDGE_AFTER_CALL;
	}
	if (!cuts_call(trial, from, to, state, edge))
		enter_block(trial, index, state);
}

static unsigned judge_call(const struct trial *trial, const struct trial_block *call,
			   const struct frame_state *state)
{
	const struct arch *arch = call->gap->arch;
	int32_t depth = frame_state_depth(arch, state);
	if (depth % STACK_ALIGNMENT == 0)
		return depth ? FOUND_ALIGNED_CALL : 0;
	bool is_compiled = call->target && !code_list_at(&trial->survey.gaps, call->target);
	return is_compiled && depth == arch->entry_cfa_offset && !arch->has_regparm
		       ? FOUND_MISALIGNED_CALL
		       : 0;
}

static void visit_block(struct trial *trial, uint32_t index)
{
	struct trial_block *block = &trial->blocks.items[index];
	struct frame_state state = block->before;
	block->is_pending = false;
	block->excess = 0;
	block->findings = (uint8_t)run_block(trial, block, &state);
	if (block->is_broken || block->findings & FOUND_IMPOSSIBLE)
		return;
	enum instruction_flow flow = block->flow;
	uint64_t next = block->next;
	if (flow == FLOW_CALL) {
		block->findings |= judge_call(trial, block, &state);
		if (block->never_returns)
			return;
		if (survey_byte(&trial->survey, block->gap, next)->marks & CODE_JUMPED_TO)
			vec_push(&trial->doubtful, index);
		else
			follow_edge(trial, index, next, &state, EDGE_AFTER_CALL);
		return;
	}
	if (flow == FLOW_RETURN)
		leave_function(block, &state, FOUND_UNBALANCED);
	// It has built a frame and taken it down again, for a tail call.
	if (flow == FLOW_INDIRECT_JUMP && state.marks & FRAME_TAKEN_DOWN)
		block->findings |= FOUND_BALANCED;
	else if (flow == FLOW_INDIRECT_JUMP && trial->first_case)
		follow_edge(trial, index, trial->first_case, &state, EDGE_JUMP);
	if (flow == FLOW_BRANCH || flow == FLOW_JUMP)
		follow_edge(trial, index, block->target, &state, EDGE_JUMP);
	if (flow <= FLOW_BRANCH)
		follow_edge(trial, index, next, &state, EDGE_NEXT);
}

// Jumps are followed before the calls that fall into their targets, which may never return.
static void propagate(struct trial *trial)
{
	vec_for_each(block, &trial->blocks)
		block->before.is_reached = block->is_pending = block->follows_call = false;
	trial->pending.count = trial->doubtful.count = 0;
	trial->must_restart = false;
	trial->blocks.items[0].via = NO_BLOCK;
	enter_block(trial, 0, &trial->first_state);
	while (!trial->must_restart && trial->budget > 0) {
		if (trial->pending.count) {
			uint32_t index = trial->pending.items[--trial->pending.count];
			visit_block(trial, index);
			if (trial->blocks.items[index].findings & FOUND_IMPOSSIBLE)
				break;
		} else if (trial->doubtful.count) {
			uint32_t index = trial->doubtful.items[--trial->doubtful.count];
			const struct trial_block *call = &trial->blocks.items[index];
			struct frame_state state = trial_state_after(trial, call);
			if (!call->never_returns)
				follow_edge(trial, index, call->next, &state, EDGE_AFTER_CALL);
		} else {
			break;
		}
	}
}

static unsigned run_to_end(struct trial *trial)
{
	unsigned findings;
	do {
		propagate(trial);
		findings = 0;
		vec_for_each(block, &trial->blocks) {
			if (!block->before.is_reached || block->is_pending)
				continue;
			findings |= block->findings;
			// If another function follows a call that never returns, it seems to
			// return with all of our frame still on the stack.
			// Where arguments are on the stack, a word or two are what a callee has
			// popped.
			int32_t least = block->gap->arch->has_regparm ? STACK_ALIGNMENT - 4 : 1;
			if (block->excess >= least && trial->budget > 0)
				blame_call(trial, block,
					   (int64_t)block->excess +
						   block->gap->arch->entry_cfa_offset);
		}
		trial->budget -= (int64_t)trial->blocks.count;
	} while (trial->must_restart && trial->budget > 0);
	return trial->budget > 0 ? findings : FOUND_IMPOSSIBLE;
}

unsigned trial_run(struct trial *trial, uint64_t start, const struct frame_state *state)
{
	vec_for_each(block, &trial->blocks)
		map_remove(&trial->block_at, block->start);
	trial->blocks.count = trial->steps.count = 0;
	trial->first_state = *state;
	trial->first_case = 0;
	trial->joined_function = NO_FUNCTION;
	if (trial->budget <= 0)
		return FOUND_IMPOSSIBLE;
	block_at(trial, code_list_at(&trial->survey.gaps, start), start);
	return run_to_end(trial);
}

unsigned trial_run_with_case(struct trial *trial)
{
	const struct trial_block *jump = NULL;
	vec_for_each(block, &trial->blocks)
		if (block->before.is_reached && block->flow == FLOW_INDIRECT_JUMP &&
		    (!jump || block->end > jump->end))
			jump = block;
	if (!jump)
		return 0;
	uint64_t address = survey_skip_padding(&trial->survey, jump->gap, jump->end);
	if (address == jump->gap->address + jump->gap->size ||
	    survey_byte(&trial->survey, jump->gap, address)->marks & (CODE_ENTRY | CODE_SETTLED))
		return 0;
	trial->first_case = address;
	return run_to_end(trial);
}

static void claim_block(struct trial *trial, const struct trial_block *block,
			struct frame_layout layout, bool doubts_sp)
{
	struct table_builder *builder = trial->builder;
	const struct arch *arch = block->gap->arch;
	struct frame_state state = block->before;
	uint64_t start = block->start;
	uint64_t end = block->flow == FLOW_RETURN ? block->last : block->next;
	for (uint32_t i = 0; i < block->step_count; i++) {
		uint64_t after = block->start + trial->steps.items[block->first_step + i].end;
		if (after >= end)
			break;
		run_step(trial, block, i, &state);
		struct frame_layout next = frame_layout_of(arch, &state, doubts_sp);
		if (memcmp(&next, &layout, sizeof(layout)) == 0)
			continue;
		table_builder_claim(builder, start, after - start,
				    frame_layout_rule(&layout, &builder->rules));
		layout = next;
		start = after;
	}
	table_builder_claim(builder, start, end - start,
			    frame_layout_rule(&layout, &builder->rules));
	if (block->flow == FLOW_RETURN) {
		// A helper that has changed its caller's registers returns with them so.
		state = trial_state_after(trial, block);
		layout = frame_layout_of(arch, &state, doubts_sp);
		if (layout.cfa.kind != WAY_IS_REGISTER || layout.cfa.number != arch->sp ||
		    layout.cfa.offset != arch->entry_cfa_offset)
			layout = frame_layout_at_return(arch);
		table_builder_claim(builder, end, block->end - end,
				    frame_layout_rule(&layout, &builder->rules));
	}
}

void trial_settle(struct trial *trial, uint32_t function, bool doubts_sp)
{
	vec_for_each(block, &trial->blocks) {
		if (!block->before.is_reached || block->end == block->start)
			continue;
		const struct arch *arch = block->gap->arch;
		struct frame_layout layout = frame_layout_of(arch, &block->before, doubts_sp);
		claim_block(trial, block, layout, doubts_sp);
		map_slot(&trial->settled_at, block->start, NULL)->number = trial->settled.count;
		vec_push(&trial->settled,
			 (struct settled_block){layout.cfa, layout.cfa_addend,
						frame_state_depth(arch, &block->before), function});
		struct code_byte *bytes = survey_byte(&trial->survey, block->gap, block->start);
		bytes->marks |= CODE_BLOCK;
		for (uint64_t i = 0; i < block->next - block->start; i++)
			bytes[i].marks |= CODE_SETTLED;
	}
}
