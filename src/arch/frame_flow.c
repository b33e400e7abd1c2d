#include "arch/frame_flow.h"

#include "arch/frame_effect.h"
#include "base/map.h"
#include "base/util.h"

enum { MAX_STEPS = 1 << 20 };

struct flow_analysis {
	struct frame_flow *flow;
	VEC(struct frame_effect) effects;
	bool *is_target;			   // of a direct jump
	struct frame_state joins[2];		   // before the cases, and before the handlers
	struct frame_value saved[FRAME_REGISTERS]; // where the caller's value of each is kept
	struct frame_successors pending;
	struct frame_successors doubtful; // calls that may never return
};

static void analysis_drop(struct flow_analysis *a)
{
	frame_flow_destroy(a->flow);
	vec_drop(&a->effects);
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

static bool decode(struct flow_analysis *a, const struct frame_code *code)
{
	for (size_t offset = 0; offset < code->size;) {
		struct frame_step step;
		struct frame_effect effect;
		if (a->effects.count == MAX_STEPS ||
		    !frame_effect_decode(a->flow->arch, code, offset, &step, &effect))
			return false;
		offset += step.length;
		bool goes_on = step.kind <= FRAME_STEP_BRANCH && offset < code->size;
		step.next = goes_on ? a->effects.count + 1 : FRAME_NO_STEP;
		vec_push(&a->flow->steps, step);
		vec_push(&a->effects, effect);
	}
	return true;
}

// A handler starts by taking the exception out of the first result register.
static bool looks_like_handler(const struct flow_analysis *a, uint32_t index)
{
	for (uint32_t i = index; i < a->effects.count && i < index + 2; i++) {
		const struct frame_effect *effect = &a->effects.items[i];
		if (effect->action != ACTION_OTHER)
			return effect->source == a->flow->arch->result &&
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
		bool jumps = step->kind == FRAME_STEP_BRANCH || step->kind == FRAME_STEP_JUMP;
		step->target = jumps ? step_at(flow, a->effects.items[i].target) : FRAME_NO_STEP;
		if (step->target != FRAME_NO_STEP)
			a->is_target[step->target] = true;
		has_switch |= step->kind == FRAME_STEP_SWITCH;
	}
	for (uint32_t i = 0; i < flow->steps.count; i++) {
		const struct frame_step *step = &flow->steps.items[i];
		is_entered |= a->is_target[i] || i == flow->entry;
		if (!is_entered && step->kind == FRAME_STEP_PADDING)
			continue;
		if (!is_entered && has_switch && !looks_like_handler(a, i))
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
	if (step->kind == FRAME_STEP_SWITCH && !step->before.is_leaving)
		vec_push(out, count);
	if (step->kind == FRAME_STEP_CALL)
		vec_push(out, count + 1);
}

static uint16_t callee_saved(const struct arch *arch)
{
	uint16_t mask = 0;
	for (unsigned i = 0; i < arch->callee_saved_count; i++)
		mask |= REGISTER_BIT(arch->callee_saved[i]);
	return mask;
}

static struct frame_value value_of(const struct frame_state *state, unsigned number)
{
	return number < FRAME_REGISTERS ? state->registers[number] : (struct frame_value){0};
}

static void note_store(struct flow_analysis *a, struct frame_value slot, struct frame_value value)
{
	unsigned number = value.base - FRAME_ENTRY;
	if (number < FRAME_REGISTERS && !a->saved[number].base)
		a->saved[number] = slot;
}

static void note_load(struct flow_analysis *a, struct frame_state *state, unsigned number,
		      struct frame_value slot)
{
	if (number < FRAME_REGISTERS && frame_value_equal(slot, a->saved[number]))
		state->untouched |= REGISTER_BIT(number) & callee_saved(a->flow->arch);
}

static void act(struct flow_analysis *a, struct frame_step *step, const struct frame_effect *effect,
		struct frame_state *after)
{
	const struct arch *arch = a->flow->arch;
	struct frame_value source = value_of(&step->before, effect->source);
	struct frame_value top =
		step->before.registers[effect->action == ACTION_LEAVE ? arch->fp : arch->sp];
	unsigned destination = effect->action == ACTION_LEAVE ? arch->fp : effect->destination;
	switch (effect->action) {
	case ACTION_COPY:
		after->registers[destination] = frame_value_plus(source, effect->constant);
		if (destination != arch->sp && effect->source != destination) {
			step->exposed = after->registers[destination];
			step->bases = REGISTER_BIT(effect->source);
		}
		break;
	case ACTION_COPY_PART:
		after->registers[destination] = source.base && !frame_value_is_stack(source)
							? (struct frame_value){source.base, 1}
							: (struct frame_value){0};
		break;
	case ACTION_LOAD:
		if (step->accessed.base)
			note_load(a, after, destination, step->accessed);
		break;
	case ACTION_STORE:
		step->stored = source;
		note_store(a, step->accessed, source);
		break;
	case ACTION_PUSH:
		after->registers[arch->sp] = frame_value_plus(top, -arch->word_size);
		note_store(a, after->registers[arch->sp], source);
		break;
	case ACTION_POP:
	case ACTION_LEAVE:
		after->registers[arch->sp] = frame_value_plus(top, arch->word_size);
		note_load(a, after, destination, top);
		step->restores_frame_pointer = destination == arch->fp;
		break;
	default:
		break;
	}
}

static void track_twins(uint16_t *twins, uint16_t written, const struct frame_effect *copy)
{
	for (unsigned i = 0; i < FRAME_REGISTERS; i++)
		twins[i] = written & REGISTER_BIT(i) ? 0 : twins[i] & ~written;
	if (!copy || copy->source == copy->destination)
		return;
	twins[copy->destination] = twins[copy->source] | REGISTER_BIT(copy->source);
	for (unsigned i = 0; i < FRAME_REGISTERS; i++)
		if (twins[copy->destination] & REGISTER_BIT(i))
			twins[i] |= REGISTER_BIT(copy->destination);
}

// Also records, in the step, what it does to the frame.
static struct frame_state run_step(struct flow_analysis *a, uint32_t index)
{
	const struct arch *arch = a->flow->arch;
	struct frame_step *step = &a->flow->steps.items[index];
	const struct frame_effect *effect = &a->effects.items[index];
	struct frame_state after = step->before;
	uint16_t written = effect->written;
	if (step->kind == FRAME_STEP_CALL)
		written = ~(callee_saved(arch) | REGISTER_BIT(arch->sp));
	for (unsigned i = 0; i < FRAME_REGISTERS; i++)
		if (written & REGISTER_BIT(i))
			after.registers[i] = (struct frame_value){0};
	after.untouched &= ~written;
	bool is_copy = effect->action == ACTION_COPY && !effect->constant;
	bool is_low_copy =
		is_copy || (effect->action == ACTION_COPY_PART && effect->source_size >= 4);
	track_twins(after.twins[0], written, is_copy ? effect : NULL);
	track_twins(after.twins[1], written, is_low_copy ? effect : NULL);
	if (step->accessed_size && effect->base != NO_REGISTER) {
		step->accessed =
			frame_value_plus(value_of(&step->before, effect->base), effect->constant);
		step->bases = REGISTER_BIT(effect->base);
	}
	act(a, step, effect, &after);

	struct frame_value *sp = &after.registers[arch->sp];
	if (written & REGISTER_BIT(arch->sp) && effect->action == ACTION_OTHER)
		*sp = (struct frame_value){FRAME_ALIGNED + index};
	if (written & REGISTER_BIT(arch->sp))
		after.is_leaving = sp->base == FRAME_CFA && sp->offset == -arch->entry_cfa_offset;
	return after;
}

static struct frame_state *state_before(struct flow_analysis *a, uint32_t index)
{
	size_t count = a->flow->steps.count;
	return index < count ? &a->flow->steps.items[index].before : &a->joins[index - count];
}

static void merge(struct flow_analysis *a, uint32_t index, const struct frame_state *arriving)
{
	struct frame_state *state = state_before(a, index);
	bool is_changed = !state->is_reached || arriving->untouched & ~state->untouched ||
			  (state->is_leaving && !arriving->is_leaving);
	if (!state->is_reached)
		*state = *arriving;
	state->untouched |= arriving->untouched;
	state->is_leaving &= arriving->is_leaving;
	for (unsigned i = 0; i < FRAME_REGISTERS; i++) {
		if (state->registers[i].base &&
		    !frame_value_equal(state->registers[i], arriving->registers[i])) {
			state->registers[i] = (struct frame_value){0};
			is_changed = true;
		}
		for (int low = 0; low < 2; low++) {
			is_changed |= (state->twins[low][i] & ~arriving->twins[low][i]) != 0;
			state->twins[low][i] &= arriving->twins[low][i];
		}
	}
	if (is_changed)
		vec_push(&a->pending, index);
}

// The block that a call falls into, if jumps lead there too.
static uint32_t shared_block_after(const struct flow_analysis *a, uint32_t call)
{
	const struct frame_step *steps = a->flow->steps.items;
	uint32_t next = steps[call].next;
	while (next != FRAME_NO_STEP && !a->is_target[next] &&
	       steps[next].kind == FRAME_STEP_PADDING)
		next = steps[next].next;
	return next != FRAME_NO_STEP && a->is_target[next] ? next : FRAME_NO_STEP;
}

// A call never returns if the block after it is otherwise entered with another stack pointer.
static void settle_call(struct flow_analysis *a, uint32_t call)
{
	struct frame_step *step = &a->flow->steps.items[call];
	if (step->next == FRAME_NO_STEP)
		return;
	struct frame_state after = run_step(a, call);
	const struct frame_state *other = state_before(a, shared_block_after(a, call));
	struct frame_value ours = after.registers[a->flow->arch->sp],
			   theirs = other->registers[a->flow->arch->sp];
	if (a->flow->arch == &arch_x86_64 && ours.base == FRAME_CFA && theirs.base == FRAME_CFA &&
	    ours.offset != theirs.offset)
		step->next = FRAME_NO_STEP;
	else
		merge(a, step->next, &after);
}

static void propagate(struct flow_analysis *a)
{
	const struct frame_flow *flow = a->flow;
	struct frame_state start = {.is_reached = true, .untouched = callee_saved(flow->arch)};
	for (unsigned i = 0; i < FRAME_REGISTERS; i++)
		start.registers[i].base = FRAME_ENTRY + i;
	start.registers[flow->arch->sp] =
		(struct frame_value){FRAME_CFA, -flow->arch->entry_cfa_offset};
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
		bool is_doubtful = is_step && flow->steps.items[index].kind == FRAME_STEP_CALL &&
				   shared_block_after(a, index) != FRAME_NO_STEP;
		if (is_doubtful)
			vec_push(&a->doubtful, index);
		frame_flow_successors(flow, index, &successors);
		for (size_t i = is_doubtful; i < successors.count; i++)
			merge(a, successors.items[i], &after);
	}
}

struct frame_flow *frame_flow_create(const struct arch *arch, const struct frame_code *parts,
				     size_t count, uint64_t entry)
{
	if (arch == &arch_arm64)
		return NULL;
	AUTO(analysis) struct flow_analysis a = {NEW(struct frame_flow)};
	a.flow->arch = arch;
	for (size_t i = 0; i < count; i++)
		if (!decode(&a, &parts[i]))
			return NULL;
	a.flow->entry = a.effects.count ? step_at(a.flow, entry) : FRAME_NO_STEP;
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

// Arguments that are pushed for a call move the stack pointer for a while, so this is a vote.
// A frame that nothing addresses is at home where it makes its calls.
struct frame_value frame_flow_home(const struct frame_flow *flow, unsigned number)
{
	enum { ADDRESS_WEIGHT = 1 << 20 };
	AUTO(map) struct map votes = {0};
	struct frame_value home = {0};
	uint64_t most = 0;
	vec_for_each(step, &flow->steps) {
		struct frame_value value = value_of(&step->before, number);
		if (!frame_value_is_stack(value))
			continue;
		uint64_t *count =
			&map_slot(&votes, (uint64_t)value.base << 32 | (uint32_t)value.offset, NULL)
				 ->number;
		*count += step->bases & REGISTER_BIT(number) ? ADDRESS_WEIGHT
							     : step->kind == FRAME_STEP_CALL;
		if (*count > most) {
			most = *count;
			home = value;
		}
	}
	return home;
}
