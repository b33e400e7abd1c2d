#include "binary/debuginfo/stack_slot.h"

#include "base/util.h"

// What is known of the slot before a step: a bit for each wanted byte that is stored, and these.
enum {
	ALL_STORED = 0xff,
	EXPOSED = 1 << 8, // its address has been taken, so the next call is to fill it
	UNREACHED = 0xffff,
};

bool slot_of_piece(const struct frame_flow *flow, const struct variable *variable,
		   const struct location_piece *piece, struct stack_slot *ret)
{
	const struct location_op *op = piece->ops, *end = op + piece->op_count;
	struct frame_value start = {FRAME_CFA};
	if (op->code == LOCATION_REGISTER)
		start = frame_flow_home(flow, op->value);
	else if (op->code != LOCATION_CFA)
		return false;
	if (++op < end && op->code == LOCATION_OFFSET)
		start = frame_value_plus(start, op++->value);
	if (!start.base || (op == end ? !piece->in_memory : op->code != LOCATION_LOAD))
		return false;
	uint64_t size = op < end			    ? (uint64_t)op->value
			: piece->bit_size == LOCATION_WHOLE ? type_size(variable->type)
							    : piece->bit_size / 8;
	size = MIN(MAX(size, 1), INT32_MAX);
	*ret = (struct stack_slot){start, size, 0, size};
	return true;
}

bool slot_is_argument(const struct stack_slot *slot)
{
	return slot->start.base == FRAME_CFA && slot->start.offset >= 0;
}

static bool is_inside(const struct stack_slot *slot, struct frame_value address)
{
	return address.base == slot->start.base &&
	       (uint64_t)((int64_t)address.offset - slot->start.offset) < slot->size;
}

// Reading counts as much as writing: a correct program reads only what it has stored.
static unsigned bytes_touched(const struct stack_slot *slot, const struct frame_step *step,
			      bool is_array)
{
	struct frame_value accessed = frame_step_accessed(step);
	if (accessed.base != slot->start.base)
		return 0;
	if (step->effect.is_indexed || step->effect.is_repeated)
		return is_inside(slot, accessed) ? ALL_STORED : 0;
	int64_t first =
		(int64_t)accessed.offset - slot->start.offset - (int64_t)slot->wanted_offset;
	int64_t end = first + step->effect.accessed_size;
	if (is_array)
		return first < (int64_t)slot->wanted_size && end > 0 ? ALL_STORED : 0;
	unsigned touched = 0;
	for (int64_t byte = MAX(first, 0); byte < MIN(end, (int64_t)slot->wanted_size); byte++)
		touched |= 1U << byte;
	return touched ? touched | (ALL_STORED << slot->wanted_size & ALL_STORED) : 0;
}

static bool releases(const struct frame_flow *flow, const struct stack_slot *slot,
		     const struct frame_step *step)
{
	const struct instruction_effect *effect = &step->effect;
	bool pops = effect->action == ACTION_POP || effect->action == ACTION_LOAD_PAIR;
	bool restores_fp =
		effect->action == ACTION_LEAVE || (pops && effect->destination == flow->arch->fp);
	if (restores_fp || step->next == FRAME_NO_STEP)
		return restores_fp;
	struct frame_value before = step->before.registers[flow->arch->sp];
	struct frame_value after = flow->steps.items[step->next].before.registers[flow->arch->sp];
	bool was_above = before.base == slot->start.base && before.offset > slot->start.offset;
	return !was_above && after.base == slot->start.base && after.offset > slot->start.offset;
}

// Blocks and inlined calls share slots, so what is stored outside a variable's own may be
// another's. The parameters of an inlined call are stored just before it starts.
static bool is_outside_block(const struct variable *variable, uint64_t address)
{
	if (!variable->is_blanket || variable->is_parameter)
		return false;
	if (variable->scope_count)
		return !code_ranges_contain(variable->scope, variable->scope_count, address);
	return !function_contains(variable->function, address);
}

static unsigned known_after(const struct frame_flow *flow, const struct variable *variable,
			    const struct stack_slot *slot, uint32_t index, unsigned known,
			    bool is_array)
{
	if (index >= flow->steps.count)
		return known;
	const struct frame_step *step = &flow->steps.items[index];
	if (releases(flow, slot, step) || is_outside_block(variable, step->address))
		return 0;
	if (step->flow == FLOW_CALL && known & EXPOSED)
		known |= ALL_STORED;
	known |= bytes_touched(slot, step, is_array);
	bool is_exposed = is_inside(slot, frame_step_exposed(flow, step)) || known == ALL_STORED;
	return is_exposed ? known | EXPOSED : known;
}

// An array or a wide value is filled by several stores in a row, and is torn in between.
static void clear_between_stores(const struct frame_flow *flow, const struct stack_slot *slot,
				 bool *usable)
{
	bool store_follows = false;
	for (size_t i = flow->steps.count; i-- > 0;) {
		const struct frame_step *step = &flow->steps.items[i];
		if (step->flow > FLOW_NEXT || step->is_padding)
			store_follows = false;
		else if (step->effect.is_store && !step->effect.is_indexed &&
			 bytes_touched(slot, step, true))
			store_follows = true;
		usable[i] &= !store_follows;
	}
}

void slot_keep_stored(const struct frame_flow *flow, const struct variable *variable,
		      const struct stack_slot *slot, bool *usable)
{
	const struct type *type = type_resolve(variable->type);
	bool is_array = slot->wanted_size > 8 ||
			(type->kind == TYPE_ARRAY && slot->wanted_size == slot->size);
	size_t count = flow->steps.count + 2;
	AUTO(heap) uint16_t *known = xcalloc(count, sizeof(*known));
	memset(known, 0xff, count * sizeof(*known));
	known[flow->entry] = 0;
	AUTO(vec) struct frame_successors pending = {0};
	AUTO(vec) struct frame_successors successors = {0};
	vec_push(&pending, flow->entry);
	while (pending.count) {
		uint32_t index = pending.items[--pending.count];
		unsigned after = known_after(flow, variable, slot, index, known[index], is_array);
		frame_flow_successors(flow, index, &successors);
		vec_for_each(next, &successors) {
			if (known[*next] & ~after)
				vec_push(&pending, *next);
			known[*next] &= after;
		}
	}
	for (size_t i = 0; i < flow->steps.count; i++)
		usable[i] &= known[i] != UNREACHED && (known[i] & ALL_STORED) == ALL_STORED;
	if (is_array)
		clear_between_stores(flow, slot, usable);
}

int slot_saved_register(const struct frame_flow *flow, const struct stack_slot *slot)
{
	for (uint32_t i = flow->entry; i != FRAME_NO_STEP; i = flow->steps.items[i].next) {
		const struct frame_step *step = &flow->steps.items[i];
		if (!is_inside(slot, frame_step_accessed(step)))
			continue;
		unsigned source =
			step->effect.action == ACTION_STORE ? step->effect.source : NO_REGISTER;
		unsigned number = frame_state_value(&step->before, source).base - FRAME_ENTRY;
		bool is_whole = frame_value_equal(frame_step_accessed(step), slot->start) &&
				step->effect.accessed_size >= slot->size;
		return is_whole && number < FRAME_REGISTERS ? (int)number : -1;
	}
	return -1;
}
