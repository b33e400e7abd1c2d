#include "binary/unwind/scan/frame_layout.h"

#include <dwarf.h>

enum { MAX_EXPRESSION = 16 };

// sp and callee-saved registers come first, since they outlast calls.
static unsigned register_based_on(const struct arch *arch, const struct frame_state *state,
				  uint32_t base, bool may_be_scratch)
{
	if (state->registers[arch->sp].base == base)
		return arch->sp;
	unsigned scratch = NO_REGISTER;
	for (unsigned number = 0; number < arch->pc; number++) {
		if (state->registers[number].base != base)
			continue;
		if (arch_is_callee_saved(arch, number))
			return number;
		scratch = MIN(scratch, number);
	}
	return may_be_scratch ? scratch : NO_REGISTER;
}

static struct way way_from(const struct frame_state *state, enum way_kind kind, unsigned number,
			   int32_t offset)
{
	int32_t distance;
	if (number == NO_REGISTER ||
	    __builtin_sub_overflow(offset, state->registers[number].offset, &distance))
		return (struct way){0};
	return (struct way){distance, kind, (uint16_t)number};
}

static struct way way_to_slot(const struct arch *arch, const struct frame_state *state,
			      struct frame_value slot, bool may_be_scratch)
{
	if (!slot.base)
		return (struct way){0};
	return way_from(state, WAY_AT_REGISTER,
			register_based_on(arch, state, slot.base, may_be_scratch), slot.offset);
}

static bool is_as_at_entry(const struct arch *arch, const struct frame_state *state)
{
	for (unsigned number = 0; number < arch->pc; number++)
		if (number != arch->sp && !frame_state_is_unchanged(state, number))
			return false;
	return !(state->marks & FRAME_TAKEN_DOWN) &&
	       frame_state_depth(arch, state) == arch->entry_cfa_offset;
}

static void find_cfa(const struct arch *arch, const struct frame_state *state, bool doubts_sp,
		     struct frame_layout *layout)
{
	struct frame_value linked = {FRAME_CFA, -2 * arch->word_size};
	if (state->marks & FRAME_HAS_POINTER &&
	    frame_value_equal(state->registers[arch->fp], linked)) {
		layout->cfa = way_from(state, WAY_IS_REGISTER, arch->fp, 0);
		return;
	}
	if (doubts_sp && !is_as_at_entry(arch, state))
		return;
	for (int may_be_scratch = 0; may_be_scratch < 2 && !layout->cfa.kind; may_be_scratch++) {
		layout->cfa =
			way_from(state, WAY_IS_REGISTER,
				 register_based_on(arch, state, FRAME_CFA, may_be_scratch), 0);
		if (!layout->cfa.kind)
			layout->cfa = way_to_slot(arch, state, state->spill_slot, may_be_scratch);
	}
	if (layout->cfa.kind == WAY_AT_REGISTER)
		layout->cfa_addend = -state->spilled.offset;
}

// The slot is preferred to the register, as assembly's helpers change what their caller has saved.
static struct way find_saved(const struct arch *arch, const struct frame_state *state,
			     unsigned index)
{
	unsigned number = arch_kept_register(arch, index);
	struct frame_value slot = state->saved_at[index], sp = state->registers[arch->sp];
	bool is_unchanged = frame_state_is_unchanged(state, number);
	int64_t below_sp = slot.base == sp.base ? (int64_t)sp.offset - slot.offset : 0;
	struct way way = {0};
	if (state->saved & REGISTER_BIT(number) && below_sp <= (is_unchanged ? 0 : arch->red_zone))
		way = slot.base == FRAME_CFA ? (struct way){slot.offset, WAY_AT_CFA}
					     : way_to_slot(arch, state, slot, true);
	if (way.kind || is_unchanged)
		return way.kind ? way : (struct way){.kind = WAY_UNCHANGED};
	for (uint16_t other = 0; other < arch->pc; other++)
		if (frame_value_equal(state->registers[other],
				      (struct frame_value){FRAME_ENTRY + number}))
			return (struct way){0, WAY_IS_REGISTER, other};
	return way;
}

struct frame_layout frame_layout_of(const struct arch *arch, const struct frame_state *state,
				    bool doubts_sp)
{
	struct frame_layout layout = {0};
	if (state->marks & FRAME_OUTERMOST)
		return (struct frame_layout){.cfa.kind = WAY_OUTERMOST};
	if (!(state->marks & FRAME_RETURN_POPPED))
		find_cfa(arch, state, doubts_sp, &layout);
	for (unsigned i = 0; layout.cfa.kind && i < arch_kept_count(arch); i++)
		layout.saved[i] = find_saved(arch, state, i);
	return layout;
}

struct frame_layout frame_layout_at_return(const struct arch *arch)
{
	struct frame_layout layout = {.cfa = {arch->entry_cfa_offset, WAY_IS_REGISTER, arch->sp}};
	for (unsigned i = 0; i < arch_kept_count(arch); i++)
		layout.saved[i].kind = WAY_UNCHANGED;
	return layout;
}

bool way_to_cfa_holds(struct way cfa, int32_t addend, const struct frame_state *state)
{
	struct frame_value sum = frame_value_plus(frame_state_value(state, cfa.number), cfa.offset);
	if (cfa.kind == WAY_AT_REGISTER)
		sum = frame_value_equal(sum, state->spill_slot)
			      ? frame_value_plus(state->spilled, addend)
			      : (struct frame_value){0};
	return frame_value_equal(sum, (struct frame_value){FRAME_CFA});
}

// An operation and its operand, as an SLEB128 of fixed length.
static uint8_t *put_operation(uint8_t *out, unsigned operation, int64_t operand)
{
	*out++ = (uint8_t)operation;
	for (int shift = 0; shift <= 28; shift += 7)
		*out++ = (uint8_t)((operand >> shift & 0x7f) | (shift < 28 ? 0x80 : 0));
	return out;
}

static struct cfi_rule cfi_rule_of(struct way way, uint8_t *expression)
{
	switch (way.kind) {
	case WAY_UNCHANGED:
		return (struct cfi_rule){.how = CFI_UNSTATED};
	case WAY_AT_CFA:
		return (struct cfi_rule){way.offset, .how = CFI_AT_CFA};
	case WAY_IS_REGISTER:
		return (struct cfi_rule){way.offset, .how = CFI_IS_REGISTER,
					 .number = (uint8_t)way.number};
	case WAY_AT_REGISTER: {
		uint8_t *end = put_operation(expression, DW_OP_breg0 + way.number, way.offset);
		return (struct cfi_rule){0, expression, (uint32_t)(end - expression),
					 CFI_AT_EXPRESSION};
	}
	default:
		return (struct cfi_rule){.how = CFI_UNDEFINED};
	}
}

uint32_t frame_layout_rule(const struct frame_layout *layout, struct rule_set *rules)
{
	const struct arch *arch = rules->arch;
	if (layout->cfa.kind == WAY_OUTERMOST)
		return rule_set_add_kind(rules, RULE_OUTERMOST);
	if (!layout->cfa.kind ||
	    (arch->link != NO_REGISTER && !layout->saved[arch->callee_saved.count].kind))
		return rule_set_add_kind(rules, RULE_NO_WAY_OUT);
	uint8_t of_cfa[MAX_EXPRESSION], of_saved[MAX_KEPT][MAX_EXPRESSION];
	struct cfi_row row = cfi_row_of_call(arch, arch->sp, 0);
	row.cfa = cfi_rule_of(layout->cfa, of_cfa);
	if (layout->cfa.kind == WAY_AT_REGISTER) {
		uint8_t *end = of_cfa + row.cfa.expression_size;
		*end++ = DW_OP_deref;
		end = put_operation(end, DW_OP_consts, layout->cfa_addend);
		*end++ = DW_OP_plus;
		row.cfa = (struct cfi_rule){0, of_cfa, (uint32_t)(end - of_cfa), CFI_IS_EXPRESSION};
	}
	for (unsigned i = 0; i < arch_kept_count(arch); i++)
		row.registers[arch_kept_register(arch, i)] =
			cfi_rule_of(layout->saved[i], of_saved[i]);
	return rule_set_add_row(rules, &row, RULE_FROM_PROLOGUE | RULE_INFERRED);
}
