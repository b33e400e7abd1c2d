#include "arch/frame_state.h"

static uint32_t kept_mask(const struct arch *arch)
{
	uint32_t mask = 0;
	for (unsigned i = 0; i < arch_kept_count(arch); i++)
		mask |= REGISTER_BIT(arch_kept_register(arch, i));
	return mask;
}

struct frame_state frame_state_at_entry(const struct arch *arch)
{
	struct frame_state state = {.untouched = kept_mask(arch), .is_reached = true};
	for (unsigned number = 0; number < arch->pc; number++)
		state.registers[number].base = FRAME_ENTRY + number;
	state.registers[arch->sp] = (struct frame_value){FRAME_CFA, -arch->entry_cfa_offset};
	return state;
}

static bool overlaps(const struct arch *arch, struct frame_value word, struct frame_value start,
		     int64_t size)
{
	int64_t distance = (int64_t)word.offset - start.offset;
	return word.base == start.base && distance < size && distance > -arch->word_size;
}

static void overwrite(const struct arch *arch, struct frame_state *state, struct frame_value start,
		      int64_t size)
{
	if (!frame_value_is_stack(start))
		return;
	for (unsigned i = 0; i < arch_kept_count(arch); i++)
		if (overlaps(arch, state->saved_at[i], start, size))
			state->saved &= ~REGISTER_BIT(arch_kept_register(arch, i));
	if (overlaps(arch, state->spill_slot, start, size))
		state->spill_slot = state->spilled = (struct frame_value){0};
}

// Only the first copy of a caller's register counts as its place, for as long as it lasts.
static void store(const struct arch *arch, struct frame_state *state, struct frame_value slot,
		  struct frame_value value)
{
	overwrite(arch, state, slot, arch->word_size);
	for (unsigned i = 0; frame_value_is_stack(slot) && i < arch_kept_count(arch); i++) {
		unsigned number = arch_kept_register(arch, i);
		if (frame_value_equal(value, (struct frame_value){FRAME_ENTRY + number}) &&
		    !(state->saved & REGISTER_BIT(number))) {
			state->saved_at[i] = slot;
			state->saved |= REGISTER_BIT(number);
		}
	}
	if (value.base == FRAME_CFA && value.offset > INT32_MIN && slot.base >= FRAME_ALIGNED &&
	    slot.base != state->spill_slot.base) {
		state->spill_slot = slot;
		state->spilled = value;
	}
}

// A register that was pushed only to fill a word is no longer there once sp has passed it.
static void release_slots(const struct arch *arch, struct frame_state *state)
{
	struct frame_value sp = state->registers[arch->sp];
	for (unsigned i = 0; i < arch_kept_count(arch); i++) {
		unsigned number = arch_kept_register(arch, i);
		if (state->saved_at[i].base == sp.base && state->saved_at[i].offset < sp.offset &&
		    frame_state_is_unchanged(state, number))
			state->saved &= ~REGISTER_BIT(number);
	}
}

static void note_new_sp(const struct arch *arch, struct frame_state *state, struct frame_value old)
{
	struct frame_value sp = state->registers[arch->sp];
	state->marks &= ~FRAME_TAKEN_DOWN;
	if (sp.base == FRAME_CFA && sp.offset >= -arch->entry_cfa_offset)
		state->marks |= sp.offset == -arch->entry_cfa_offset ? FRAME_TAKEN_DOWN
								     : FRAME_RETURN_POPPED;
	if (sp.base != old.base || sp.offset > old.offset)
		release_slots(arch, state);
}

static void load(const struct arch *arch, struct frame_state *state, unsigned number,
		 struct frame_value slot)
{
	if (number >= FRAME_REGISTERS)
		return;
	if (slot.base && frame_value_equal(slot, state->spill_slot)) {
		state->registers[number] = state->spilled;
		return;
	}
	bool is_link = number == arch->link;
	int i = is_link ? arch->callee_saved.count : arch_callee_saved_index(arch, number);
	if (i < 0 || !slot.base || !frame_value_equal(slot, state->saved_at[i]))
		return;
	state->untouched |= REGISTER_BIT(number);
	if (state->saved & REGISTER_BIT(number))
		state->registers[number] = (struct frame_value){FRAME_ENTRY + number};
	state->saved &= ~REGISTER_BIT(number);
}

static void make_twins(uint8_t *labels, const struct instruction_effect *copy)
{
	if (copy->source == copy->destination)
		return;
	for (uint8_t label = 1; !labels[copy->source]; label++)
		if (!memchr(labels, label, FRAME_REGISTERS))
			labels[copy->source] = label;
	labels[copy->destination] = labels[copy->source];
}

static void forget(const struct arch *arch, struct frame_state *state, uint64_t written)
{
	for (uint64_t left = written & (REGISTER_BIT(arch->pc) - 1); left; left &= left - 1) {
		int number = __builtin_ctzll(left);
		state->registers[number] = (struct frame_value){0};
		state->twins[0][number] = state->twins[1][number] = 0;
	}
	state->untouched &= ~written;
	if (written & REGISTER_BIT(arch->fp))
		state->marks &= ~FRAME_HAS_POINTER;
}

void frame_state_run(const struct arch *arch, struct frame_state *state, enum instruction_flow flow,
		     const struct instruction_effect *effect, uint32_t id)
{
	bool leaves = effect->action == ACTION_LEAVE;
	unsigned destination = leaves ? arch->fp : effect->destination;
	struct frame_value source = frame_state_value(state, effect->source);
	struct frame_value base = frame_state_value(state, effect->base);
	struct frame_value top = state->registers[leaves ? arch->fp : arch->sp];
	struct frame_value slot = frame_state_accessed(state, effect);
	bool is_word = effect->accessed_size == arch->word_size && !effect->is_indexed;
	// A frame pointer is set only once the caller's is safe.
	bool fp_is_free =
		state->saved & REGISTER_BIT(arch->fp) && frame_state_is_unchanged(state, arch->fp);

	uint64_t written = effect->written;
	if (flow == FLOW_CALL || flow == FLOW_SYSTEM_CALL)
		written = arch_scratch_registers(arch);
	if (flow == FLOW_SYSTEM_CALL && arch->link != NO_REGISTER)
		written &= ~REGISTER_BIT(arch->link);
	struct frame_value old_sp = state->registers[arch->sp];
	forget(arch, state, written);
	if (effect->is_store && !effect->is_indexed)
		overwrite(arch, state, slot, effect->accessed_size);
	struct frame_value *sp = &state->registers[arch->sp];
	switch (effect->action) {
	case ACTION_COPY:
		// The new sp was worked out in another register, which then points into the frame
		// too.
		if (destination == arch->sp && !source.base && effect->source != arch->sp &&
		    effect->source < FRAME_REGISTERS)
			source = state->registers[effect->source] =
				(struct frame_value){FRAME_ALIGNED + id};
		state->registers[destination] = frame_value_plus(source, effect->constant);
		for (int half = 0; half < 2 && !effect->constant; half++)
			make_twins(state->twins[half], effect);
		if (destination == arch->fp && effect->source == arch->sp && fp_is_free)
			state->marks |= FRAME_HAS_POINTER;
		break;
	case ACTION_COPY_PART:
		if (source.base && !frame_value_is_stack(source))
			state->registers[destination] = (struct frame_value){source.base, 1};
		if (effect->source_size >= 4)
			make_twins(state->twins[1], effect);
		break;
	case ACTION_LOAD:
		if (is_word)
			load(arch, state, destination, slot);
		break;
	case ACTION_STORE:
		if (is_word)
			store(arch, state, slot, source);
		break;
	case ACTION_LOAD_PAIR:
		load(arch, state, destination, slot);
		load(arch, state, effect->second, frame_value_plus(slot, arch->word_size));
		break;
	case ACTION_STORE_PAIR:
		store(arch, state, slot, source);
		store(arch, state, frame_value_plus(slot, arch->word_size),
		      frame_state_value(state, effect->second));
		break;
	case ACTION_PUSH:
		*sp = frame_value_plus(top, -arch->word_size);
		store(arch, state, *sp, source);
		break;
	case ACTION_POP:
	case ACTION_LEAVE:
		if (destination != arch->sp)
			*sp = frame_value_plus(top, arch->word_size);
		load(arch, state, destination, top);
		break;
	case ACTION_CLEAR: // of fp after clone(), it is the ABI's mark of a thread's first frame
		if (destination == arch->fp && state->marks & FRAME_AFTER_SYSTEM_CALL &&
		    (arch->system_calls_use_fp || !(state->saved & REGISTER_BIT(arch->fp))))
			state->marks |= FRAME_OUTERMOST;
		break;
	default:
		if (written & REGISTER_BIT(arch->sp))
			*sp = (struct frame_value){FRAME_ALIGNED + id};
	}
	if (effect->writeback)
		state->registers[effect->base] = frame_value_plus(base, effect->writeback);
	if (flow == FLOW_SYSTEM_CALL)
		state->marks |= FRAME_AFTER_SYSTEM_CALL;
	if (written & REGISTER_BIT(arch->sp))
		note_new_sp(arch, state, old_sp);
}

// Two registers stay twins if they are in both. Returns whether any pair has come apart.
static bool meet_twins(uint8_t *ours, const uint8_t *theirs, unsigned count)
{
	uint8_t met[FRAME_REGISTERS] = {0};
	bool is_changed = false;
	for (unsigned i = 0; i < count; i++) {
		for (unsigned j = 0; ours[i] && j < i; j++) {
			if (ours[j] != ours[i])
				continue;
			if (theirs[i] && theirs[j] == theirs[i])
				met[i] = met[j] = met[j] ?: (uint8_t)(j + 1);
			else
				is_changed = true;
		}
	}
	memcpy(ours, met, sizeof(met));
	return is_changed;
}

bool frame_state_meet(const struct arch *arch, struct frame_state *state,
		      const struct frame_state *arriving)
{
	if (!state->is_reached) {
		*state = *arriving;
		return true;
	}
	bool is_changed = false;
	for (unsigned number = 0; number < arch->pc; number++) {
		struct frame_value *value = &state->registers[number];
		if (value->base && !frame_value_equal(*value, arriving->registers[number])) {
			*value = (struct frame_value){0};
			is_changed = true;
		}
	}
	for (int half = 0; half < 2; half++)
		is_changed |= meet_twins(state->twins[half], arriving->twins[half], arch->pc);
	uint32_t saved = state->saved & arriving->saved;
	for (unsigned i = 0; i < arch_kept_count(arch); i++) {
		if (!frame_value_equal(state->saved_at[i], arriving->saved_at[i]))
			saved &= ~REGISTER_BIT(arch_kept_register(arch, i));
		if (!state->saved_at[i].base && arriving->saved_at[i].base) {
			state->saved_at[i] = arriving->saved_at[i];
			is_changed = true;
		}
	}
	if (state->spill_slot.base &&
	    !(frame_value_equal(state->spill_slot, arriving->spill_slot) &&
	      frame_value_equal(state->spilled, arriving->spilled))) {
		state->spill_slot = state->spilled = (struct frame_value){0};
		is_changed = true;
	}
	uint8_t marks = (state->marks & arriving->marks) |
			((state->marks | arriving->marks) & FRAME_RETURN_POPPED);
	is_changed |= saved != state->saved || arriving->untouched & ~state->untouched ||
		      marks != state->marks;
	state->saved = saved;
	state->untouched |= arriving->untouched;
	state->marks = marks;
	return is_changed;
}
