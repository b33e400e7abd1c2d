#include "arch/frame_flow.h"

#include "base/map.h"
#include "base/util.h"

enum { MAX_STEPS = 1 << 20 };

struct flow_analysis {
	struct frame_flow *flow;
	VEC(uint64_t) targets;	     // for each step
	bool *is_target;	     // of a direct jump
	struct frame_state joins[2]; // before the cases, and before the handlers

	struct frame_successors pending;
	struct frame_successors doubtful; // calls that may never return
};

static void analysis_drop(struct flow_analysis *a)
{
	frame_flow_destroy(a->flow);
	vec_drop(&a->targets);
	free(a->is_target);
	vec_drop(&a->pending);
	vec_drop(&a->doubtful);
}

static int compare_address_to_step(const void *key, const void *element)
{
	return COMPARE(*(const uint64_t *)key, ((const struct frame_step *)element)->address);
}

static uint32_t step_at(const struct frame_flow *flow, uint64_t address)
{
	const struct frame_step *step = bsearch(&address, flow->steps.items, flow->steps.count,
						sizeof(*step), compare_address_to_step);
	return step ? step - flow->steps.items : FRAME_NO_STEP;
}

static bool decode(struct flow_analysis *a, const struct code *code)
{
	struct instruction insn;
	for (size_t offset = 0; offset < code->size;) {
		if (a->targets.count == MAX_STEPS ||
		    !instruction_decode(code, code->address + offset, &insn))
			return false;
		offset += insn.length;
		bool goes_on = (insn.flow <= FLOW_BRANCH || insn.flow == FLOW_BREAKPOINT) &&
			       offset < code->size;
		vec_push(&a->targets, insn.target);
		vec_push(&a->flow->steps,
			 (struct frame_step){.address = insn.address,
					     .length = insn.length,
					     .is_padding = insn.is_padding,
					     .flow = insn.flow,
					     .next = goes_on ? a->targets.count : FRAME_NO_STEP,
					     .effect = insn.effect});
	}
	return true;
}

// A handler starts by taking the exception out of the first result register.
static bool looks_like_handler(const struct frame_flow *flow, uint32_t index)
{
	for (uint32_t i = index; i < flow->steps.count && i < index + 2; i++) {
		const struct instruction_effect *effect = &flow->steps.items[i].effect;
		if (effect->action != ACTION_OTHER && effect->action != ACTION_CLEAR)
			return effect->action != ACTION_PUSH &&
			       effect->source == flow->arch->result &&
			       effect->destination != effect->source;
	}
	return false;
}

static void connect(struct flow_analysis *a)
{
	struct frame_flow *flow = a->flow;
	a->is_target = xcalloc(flow->steps.count, sizeof(bool));
	bool has_switch = false, is_entered = false;
	for (uint32_t i = 0; i < flow->steps.count; i++) {
		struct frame_step *step = &flow->steps.items[i];
		bool jumps = step->flow == FLOW_BRANCH || step->flow == FLOW_JUMP;
		step->target = jumps ? step_at(flow, a->targets.items[i]) : FRAME_NO_STEP;
		if (step->target != FRAME_NO_STEP)
			a->is_target[step->target] = true;
		has_switch |= step->flow == FLOW_INDIRECT_JUMP;
	}
	for (uint32_t i = 0; i < flow->steps.count; i++) {
		const struct frame_step *step = &flow->steps.items[i];
		is_entered |= a->is_target[i] || i == flow->entry;
		if (!is_entered && step->is_padding)
			continue;
		if (!is_entered && has_switch && !looks_like_handler(flow, i))
			vec_push(&flow->cases, i);
		else if (!is_entered)
			vec_push(&flow->handlers, i);
		is_entered = step->next != FRAME_NO_STEP;
	}
}

void frame_flow_successors(const struct frame_flow *flow, uint32_t index,
			   struct frame_successors *out)
{
	uint32_t count = flow->steps.count;
	out->count = 0;
	if (index == count)
		vec_append(out, flow->cases.items, flow->cases.count);
	if (index > count)
		vec_append(out, flow->handlers.items, flow->handlers.count);
	if (index >= count)
		return;
	const struct frame_step *step = &flow->steps.items[index];
	if (step->next != FRAME_NO_STEP)
		vec_push(out, step->next);
	if (step->target != FRAME_NO_STEP)
		vec_push(out, step->target);
	if (step->flow == FLOW_INDIRECT_JUMP && !(step->before.marks & FRAME_TAKEN_DOWN))
		vec_push(out, count);
	if (step->flow == FLOW_CALL)
		vec_push(out, count + 1);
}

static struct frame_state run_step(const struct flow_analysis *a, uint32_t index)
{
	const struct frame_step *step = &a->flow->steps.items[index];
	struct frame_state after = step->before;
	frame_state_run(a->flow->arch, &after, step->flow, &step->effect, index);
	return after;
}

static struct frame_state *state_before(struct flow_analysis *a, uint32_t index)
{
	size_t count = a->flow->steps.count;
	return index < count ? &a->flow->steps.items[index].before : &a->joins[index - count];
}

static void merge(struct flow_analysis *a, uint32_t index, const struct frame_state *arriving)
{
	if (frame_state_meet(a->flow->arch, state_before(a, index), arriving))
		vec_push(&a->pending, index);
}

// The block that a call falls into, if jumps lead there too.
static uint32_t shared_block_after(const struct flow_analysis *a, uint32_t call)
{
	const struct frame_step *steps = a->flow->steps.items;
	uint32_t next = steps[call].next;
	while (next != FRAME_NO_STEP && !a->is_target[next] && steps[next].is_padding)
		next = steps[next].next;
	return next != FRAME_NO_STEP && a->is_target[next] ? next : FRAME_NO_STEP;
}

// A call never returns if the block after it is otherwise entered with another stack pointer.
// Where arguments are on the stack, though, the callee may have popped them.
static void settle_call(struct flow_analysis *a, uint32_t call)
{
	struct frame_step *step = &a->flow->steps.items[call];
	if (step->next == FRAME_NO_STEP)
		return;
	struct frame_state after = run_step(a, call);
	const struct frame_state *other = state_before(a, shared_block_after(a, call));
	struct frame_value ours = after.registers[a->flow->arch->sp],
			   theirs = other->registers[a->flow->arch->sp];
	if (!a->flow->arch->has_regparm && ours.base == FRAME_CFA && theirs.base == FRAME_CFA &&
	    ours.offset != theirs.offset)
		step->next = FRAME_NO_STEP;
	else
		merge(a, step->next, &after);
}

static void propagate(struct flow_analysis *a)
{
	const struct frame_flow *flow = a->flow;
	struct frame_state start = frame_state_at_entry(flow->arch);
	merge(a, flow->entry, &start);
	AUTO(vec) struct frame_successors successors = {0};
	while (a->pending.count || a->doubtful.count) {
		if (!a->pending.count) {
			settle_call(a, a->doubtful.items[--a->doubtful.count]);
			continue;
		}
		uint32_t index = a->pending.items[--a->pending.count];
		bool is_step = index < flow->steps.count;
		struct frame_state after = is_step ? run_step(a, index) : *state_before(a, index);
		bool is_doubtful = is_step && flow->steps.items[index].flow == FLOW_CALL &&
				   shared_block_after(a, index) != FRAME_NO_STEP;
		if (is_doubtful)
			vec_push(&a->doubtful, index);
		frame_flow_successors(flow, index, &successors);
		for (size_t i = is_doubtful; i < successors.count; i++)
			merge(a, successors.items[i], &after);
	}
}

struct frame_flow *frame_flow_create(const struct arch *arch, const struct code *parts,
				     size_t count, uint64_t entry)
{
	AUTO(analysis) struct flow_analysis a = {NEW(struct frame_flow)};
	a.flow->arch = arch;
	for (size_t i = 0; i < count; i++)
		if (!decode(&a, &parts[i]))
			return NULL;
	a.flow->entry = a.targets.count ? step_at(a.flow, entry) : FRAME_NO_STEP;
	if (a.flow->entry == FRAME_NO_STEP)
		return NULL;
	connect(&a);
	propagate(&a);
	return TAKE(a.flow);
}

void frame_flow_destroy(struct frame_flow *flow)
{
	if (!flow)
		return;
	vec_drop(&flow->steps);
	vec_drop(&flow->cases);
	vec_drop(&flow->handlers);
	free(flow);
}

static bool copies_address(const struct frame_flow *flow, const struct instruction_effect *effect)
{
	return effect->action == ACTION_COPY && effect->destination != flow->arch->sp &&
	       effect->source != effect->destination;
}

struct frame_value frame_step_exposed(const struct frame_flow *flow, const struct frame_step *step)
{
	unsigned source = copies_address(flow, &step->effect) ? step->effect.source : NO_REGISTER;
	return frame_value_plus(frame_state_value(&step->before, source), step->effect.constant);
}

static bool forms_address_from(const struct frame_flow *flow, const struct frame_step *step,
			       unsigned number)
{
	const struct instruction_effect *effect = &step->effect;
	return copies_address(flow, effect) ? effect->source == number
					    : effect->accessed_size && effect->base == number;
}

// Arguments that are pushed for a call move the stack pointer for a while, so this is a vote.
// A frame that nothing addresses is at home where it makes its calls.
struct frame_value frame_flow_home(const struct frame_flow *flow, unsigned number)
{
	enum { ADDRESS_WEIGHT = 1 << 20 };
	AUTO(map) struct map votes = {0};
	struct frame_value home = {0};
	uint64_t most = 0;
	vec_for_each(step, &flow->steps) {
		struct frame_value value = frame_state_value(&step->before, number);
		if (!frame_value_is_stack(value))
			continue;
		uint64_t *count =
			&map_slot(&votes, (uint64_t)value.base << 32 | (uint32_t)value.offset, NULL)
				 ->number;
		*count += forms_address_from(flow, step, number) ? ADDRESS_WEIGHT
								 : step->flow == FLOW_CALL;
		if (*count > most) {
			most = *count;
			home = value;
		}
	}
	return home;
}
