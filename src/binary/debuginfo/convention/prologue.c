// Follows each byte of the arguments through the copies that a prologue makes.
//
// Unoptimised code moves an argument through registers and spare slots before it reaches the place
// that the debuginfo names, and does so in parts.
#include "base/util.h"
#include "binary/debuginfo/convention/convention.h"
#include "binary/debuginfo/stack_slot.h"

enum { MAX_STEPS = 512, REGISTER_BYTES = 8 };

struct byte_tracker {
	struct origin registers[FRAME_REGISTERS][REGISTER_BYTES];
	struct origin stack[MAX_STEPS * REGISTER_BYTES]; // in the order of the stores
	size_t stored;
	struct map slots; // from a byte of the frame to its place in `stack` plus 1; 0 if unknown
};

static void tracker_drop(struct byte_tracker *t)
{
	map_drop(&t->slots);
}

static uint64_t key_of(struct frame_value address, unsigned byte)
{
	return (uint64_t)address.base << 32 | ((uint32_t)address.offset + byte);
}

static struct origin stack_byte(const struct byte_tracker *t, const struct arch *arch,
				struct frame_value address, unsigned byte)
{
	const union map_value *stored = map_find(&t->slots, key_of(address, byte));
	if (stored)
		return stored->number ? t->stack[stored->number - 1] : (struct origin){0};
	if (address.base != FRAME_CFA || address.offset < 0)
		return (struct origin){0};
	return (struct origin){ORIGIN_STACK,
			       .offset = (int32_t)(address.offset + byte + arch->entry_cfa_offset)};
}

static void run_step(struct byte_tracker *t, const struct arch *arch, const struct frame_step *step)
{
	const struct instruction_effect *effect = &step->effect;
	struct frame_value address =
		effect->is_indexed ? (struct frame_value){0} : frame_step_accessed(step);
	struct origin moved[REGISTER_BYTES] = {0};
	bool is_copy = effect->action == ACTION_COPY_PART || effect->action == ACTION_STORE ||
		       (effect->action == ACTION_COPY && !effect->constant);
	for (unsigned i = 0; i < REGISTER_BYTES; i++) {
		if (is_copy && effect->source < FRAME_REGISTERS && i < effect->source_size)
			moved[i] = t->registers[effect->source][i];
		else if (effect->action == ACTION_LOAD && i < effect->accessed_size)
			moved[i] = stack_byte(t, arch, address, i);
	}
	for (unsigned number = 0; number < FRAME_REGISTERS; number++)
		for (unsigned i = 0; effect->written & REGISTER_BIT(number) && i < REGISTER_BYTES;
		     i++)
			t->registers[number][i] =
				number == effect->destination ? moved[i] : (struct origin){0};
	for (unsigned i = 0;
	     effect->is_store && frame_value_is_stack(address) && i < effect->accessed_size; i++) {
		if (i < REGISTER_BYTES)
			t->stack[t->stored++] = moved[i];
		map_slot(&t->slots, key_of(address, i), NULL)->number =
			i < REGISTER_BYTES ? t->stored : 0;
	}
}

// Only the first store to each byte counts, since a later one is an assignment.
static void note_stores(const struct byte_tracker *t, const struct arch *arch,
			const struct stack_slot *slot, uint64_t *noted, struct origin *out)
{
	for (unsigned i = 0; i < MIN(slot->size, MAX_TRACED_BYTES); i++) {
		if (*noted >> i & 1 || !map_find(&t->slots, key_of(slot->start, i)))
			continue;
		*noted |= 1ULL << i;
		out[i] = stack_byte(t, arch, slot->start, i);
	}
}

void prologue_trace(const struct variable *parameter, struct origin out[MAX_TRACED_BYTES])
{
	memset(out, 0, MAX_TRACED_BYTES * sizeof(*out));
	const struct location *first = parameter->locations;
	const struct frame_flow *flow = parameter->location_count && first->piece_count == 1
						? function_flow(parameter->function)
						: NULL;
	if (!flow || first->pieces->bit_size != LOCATION_WHOLE || !first->pieces->in_memory)
		return;
	const struct location_piece *piece = first->pieces;
	struct stack_slot slot;
	bool is_from_frame = piece->ops->code != LOCATION_REGISTER ||
			     piece->ops->value == flow->arch->sp ||
			     piece->ops->value == function_body(parameter->function)->base_register;
	bool is_in_slot = is_from_frame && slot_of_piece(flow, parameter, piece, &slot);
	bool is_pointer_to_it =
		!is_in_slot || piece->ops[piece->op_count - 1].code == LOCATION_LOAD;
	uint64_t holder = piece->ops->value, noted = 0;
	if (!is_in_slot && (piece->op_count != 1 || piece->ops->code != LOCATION_REGISTER ||
			    holder >= FRAME_REGISTERS))
		return;

	AUTO(tracker) struct byte_tracker t = {0};
	for (unsigned number = 0; number < FRAME_REGISTERS; number++)
		for (int i = 0; i < REGISTER_BYTES; i++)
			t.registers[number][i] = (struct origin){ORIGIN_REGISTER, false, number, i};
	for (uint32_t i = flow->entry, steps = 0; i != FRAME_NO_STEP && steps < MAX_STEPS;
	     i = flow->steps.items[i].next, steps++) {
		const struct frame_step *step = &flow->steps.items[i];
		if (!is_in_slot && step->address == first->start)
			out[0] = t.registers[holder][0];
		if (step->flow != FLOW_NEXT)
			break;
		run_step(&t, flow->arch, step);
		if (is_in_slot)
			note_stores(&t, flow->arch, &slot, &noted, out);
	}
	out[0].is_pointer_to_it = is_pointer_to_it && out[0].kind;
	for (unsigned i = 1; is_pointer_to_it && i < MAX_TRACED_BYTES; i++)
		out[i] = out[0];
}

static bool overlaps(const struct arch *arch, struct frame_value address, uint64_t size,
		     struct origin origin, uint64_t origin_size)
{
	int64_t distance = (int64_t)address.offset + arch->entry_cfa_offset - origin.offset;
	return address.base == FRAME_CFA &&
	       (distance < 0 ? (uint64_t)-distance < size : (uint64_t)distance < origin_size);
}

bool function_uses_origin(const struct function *function, struct origin origin, uint64_t size)
{
	const struct frame_flow *flow = function_flow(function);
	size = origin.is_pointer_to_it ? 1 : size;
	for (size_t i = 0; flow && i < flow->steps.count; i++) {
		const struct frame_step *step = &flow->steps.items[i];
		if (origin.kind == ORIGIN_REGISTER &&
		    frame_state_is_unchanged(&step->before, origin.number) &&
		    step->effect.read & REGISTER_BIT(origin.number))
			return true;
		if (origin.kind == ORIGIN_STACK &&
		    (overlaps(flow->arch, frame_step_accessed(step), step->effect.accessed_size,
			      origin, size) ||
		     overlaps(flow->arch, frame_step_exposed(flow, step), 1, origin, size)))
			return true;
	}
	return false;
}
