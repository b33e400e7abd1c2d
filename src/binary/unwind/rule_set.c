#include "binary/unwind/rule_set.h"

enum { MAX_OPS_IN_TABLE = 1 << 20 };

static uint32_t add_rule(struct rule_set *set, const struct unwind_rule *rule)
{
	return intern(&set->rules, rule, sizeof(*rule));
}

uint32_t rule_set_add_kind(struct rule_set *set, enum unwind_rule_kind kind)
{
	return add_rule(set, &(struct unwind_rule){.kind = kind});
}

void rule_set_init(struct rule_set *set, const struct arch *arch)
{
	*set = (struct rule_set){.arch = arch};
	rule_set_add_kind(set, RULE_NONE);
}

void rule_set_drop(struct rule_set *set)
{
	interner_drop(&set->rules);
	interner_drop(&set->programs);
	vec_drop(&set->first_ops);
	vec_drop(&set->ops);
	vec_drop(&set->scratch);
}

struct cfi_row cfi_row_of_call(const struct arch *arch, unsigned cfa_register, int64_t offset)
{
	struct cfi_row row = {
		.cfa = {offset, .how = CFI_IS_REGISTER, .number = (uint8_t)cfa_register},
		.return_column = arch->link == NO_REGISTER ? arch->pc : arch->link,
	};
	if (arch->link == NO_REGISTER)
		row.registers[arch->pc] = (struct cfi_rule){-arch->word_size, .how = CFI_AT_CFA};
	return row;
}

// How many words below CFA + top a register was stored, or 0.
static uint8_t slot_of(const struct arch *arch, const struct cfi_rule *saved, int64_t top)
{
	uint64_t depth = (uint64_t)top - (uint64_t)saved->offset, word = arch->word_size;
	if (saved->how != CFI_AT_CFA || depth & (word - 1) || depth > RULE_MAX_SLOTS * word)
		return 0;
	return (uint8_t)(depth >> __builtin_ctzll(word));
}

// The caller's stack pointer is always the CFA, whatever rule the CFI gives for it.
static bool sp_is_cfa(const struct cfi_rule *sp)
{
	return sp->how <= CFI_SAME_VALUE || (sp->how == CFI_IS_CFA && !sp->offset);
}

static bool has_plain_cfa(const struct arch *arch, const struct cfi_row *row)
{
	return !row->is_signal_frame && row->cfa.how == CFI_IS_REGISTER &&
	       row->cfa.number < MAX_REGISTERS && row->cfa.offset == (int32_t)row->cfa.offset &&
	       sp_is_cfa(&row->registers[arch->sp]);
}

static bool find_slot(const struct arch *arch, const struct cfi_rule *saved, int64_t top,
		      struct unwind_rule *rule, __u8 *ret)
{
	if (saved->how == CFI_UNSTATED || saved->how == CFI_SAME_VALUE)
		return true;
	uint8_t slot = slot_of(arch, saved, top);
	*ret = slot ? slot : RULE_SLOT_LOST;
	rule->deepest_slot = MAX(rule->deepest_slot, slot);
	return slot || saved->how == CFI_UNDEFINED;
}

// A caller cannot rely on scratch registers, so where they were saved does not count.
static bool fits_pushed(struct rule_set *set, const struct cfi_row *row, struct unwind_rule *ret)
{
	const struct arch *arch = set->arch;
	*ret = (struct unwind_rule){.cfa_offset = (int32_t)row->cfa.offset,
				    .kind = RULE_PUSHED,
				    .cfa_register = row->cfa.number,
				    .deepest_slot = 1};
	bool fits = has_plain_cfa(arch, row) &&
		    slot_of(arch, &row->registers[row->return_column], 0) == 1;
	for (unsigned i = 0; fits && i < arch->callee_saved.count; i++)
		fits = find_slot(arch, &row->registers[arch->callee_saved.numbers[i]], 0, ret,
				 &ret->slots[i]);
	return fits;
}

static bool fits_linked(struct rule_set *set, const struct cfi_row *row, struct unwind_rule *ret)
{
	const struct arch *arch = set->arch;
	int64_t highest = INT32_MIN;
	for (unsigned number = 0; number < arch->register_count; number++)
		if (row->registers[number].how == CFI_AT_CFA)
			highest = MAX(highest, MIN(row->registers[number].offset, INT32_MAX / 2));
	struct save_area area = {.top = (int32_t)highest + arch->word_size};
	*ret = (struct unwind_rule){.cfa_offset = (int32_t)row->cfa.offset,
				    .kind = RULE_LINKED,
				    .cfa_register = row->cfa.number};
	bool fits = has_plain_cfa(arch, row) && row->return_column == arch->link &&
		    find_slot(arch, &row->registers[arch->link], area.top, ret, &area.return_slot);
	for (unsigned i = 0; fits && i < arch->callee_saved.count; i++)
		fits = find_slot(arch, &row->registers[arch->callee_saved.numbers[i]], area.top,
				 ret, &area.slots[i]);
	if (fits)
		ret->save_area = intern(&set->rules, &area, sizeof(area));
	return fits;
}

// Leaves the caller's value of register `number` on the machine's stack. MAX_REGISTERS is the CFA.
static bool add_value(struct rule_set *set, const struct cfi_rule *saved, unsigned number)
{
	struct unwind_op_list *ops = &set->scratch;
	switch (saved->how) {
	case CFI_SAME_VALUE:
		unwind_op_add(ops, UNWIND_OP_REGISTER, number, 0);
		return number != set->arch->pc;
	case CFI_IS_REGISTER:
		unwind_op_add(ops, UNWIND_OP_REGISTER, saved->number, saved->offset);
		return saved->number < MAX_REGISTERS;
	case CFI_AT_CFA:
	case CFI_IS_CFA:
		unwind_op_add(ops, UNWIND_OP_CFA, 0, saved->offset);
		break;
	case CFI_AT_EXPRESSION:
	case CFI_IS_EXPRESSION:
		if (number < MAX_REGISTERS)
			unwind_op_add(ops, UNWIND_OP_CFA, 0, 0);
		if (!expression_translate(
			    set->arch, cursor_over(saved->expression, saved->expression_size), ops))
			return false;
		break;
	default:
		return false;
	}
	if (saved->how == CFI_AT_CFA || saved->how == CFI_AT_EXPRESSION)
		unwind_op_add(ops, UNWIND_OP_DEREF, set->arch->word_size, 0);
	return true;
}

static bool add_register(struct rule_set *set, const struct cfi_row *row, unsigned number)
{
	const struct arch *arch = set->arch;
	unsigned column = number == arch->pc ? row->return_column : number;
	struct cfi_rule saved = row->registers[column];
	if (number == arch->pc && saved.how == CFI_UNSTATED)
		saved.how = CFI_SAME_VALUE; // a link register
	if (saved.how == CFI_UNSTATED || (number == arch->sp && sp_is_cfa(&saved)))
		return true;
	size_t before = set->scratch.count;
	bool is_known = add_value(set, &saved, column);
	if (!is_known)
		set->scratch.count = before;
	unwind_op_add(&set->scratch, is_known ? UNWIND_OP_SET_REGISTER : UNWIND_OP_LOSE_REGISTER,
		      number, 0);
	return is_known || (number != arch->pc && number != arch->sp);
}

static bool write_program(struct rule_set *set, const struct cfi_row *row)
{
	set->scratch.count = 0;
	if (!add_value(set, &row->cfa, MAX_REGISTERS) || !set->scratch.count)
		return false;
	unwind_op_add(&set->scratch, UNWIND_OP_SET_CFA, 0, 0);
	for (unsigned number = 0; number < set->arch->register_count; number++)
		if (!add_register(set, row, number) || set->scratch.count >= UNWIND_OP_MAX_STEPS)
			return false;
	unwind_op_add(&set->scratch, UNWIND_OP_END, 0, 0);
	return true;
}

// Gives the first op of the program that was just written.
static uint32_t keep_program(struct rule_set *set)
{
	const struct unwind_op_list *program = &set->scratch;
	uint32_t id =
		intern(&set->programs, program->items, program->count * sizeof(struct unwind_op));
	if (id < set->first_ops.count)
		return set->first_ops.items[id];
	uint32_t first = *vec_push(&set->first_ops, (uint32_t)set->ops.count);
	vec_for_each(op, program) {
		bool jumps = op->code == UNWIND_OP_JUMP || op->code == UNWIND_OP_BRANCH;
		unwind_op_add(&set->ops, op->code, op->argument, op->operand + (jumps ? first : 0));
	}
	return first;
}

uint32_t rule_set_add_row(struct rule_set *set, const struct cfi_row *row, uint8_t flags)
{
	struct unwind_rule rule;
	if (row->registers[row->return_column].how == CFI_UNDEFINED)
		return rule_set_add_kind(set, RULE_OUTERMOST);
	if (!(set->arch->link == NO_REGISTER ? fits_pushed : fits_linked)(set, row, &rule)) {
		if (set->ops.count >= MAX_OPS_IN_TABLE || !write_program(set, row))
			return rule_set_add_kind(set, RULE_UNSUPPORTED);
		rule = (struct unwind_rule){.first_op = keep_program(set), .kind = RULE_PROGRAM};
	}
	rule.flags = flags | (row->is_signal_frame ? RULE_SIGNAL_FRAME : 0) |
		     (row->is_return_signed ? RULE_SIGNED_RETURN : 0);
	return add_rule(set, &rule);
}

static struct cfi_row row_of_pushed(const struct arch *arch, const struct unwind_rule *rule)
{
	struct cfi_row row = cfi_row_of_call(arch, rule->cfa_register, rule->cfa_offset);
	for (unsigned i = 0; i < arch->callee_saved.count; i++)
		if (rule->slots[i] != RULE_SLOT_UNCHANGED)
			row.registers[arch->callee_saved.numbers[i]] = (struct cfi_rule){
				-(int64_t)rule->slots[i] * arch->word_size,
				.how = rule->slots[i] == RULE_SLOT_LOST ? CFI_UNDEFINED
									: CFI_AT_CFA};
	return row;
}

// Writes a rule's program again. False if it has none, or one that jumps.
static bool rewrite_program(struct rule_set *set, const struct unwind_rule *rule)
{
	if (rule->kind == RULE_PUSHED) {
		struct cfi_row row = row_of_pushed(set->arch, rule);
		return write_program(set, &row);
	}
	set->scratch.count = 0;
	for (size_t i = rule->first_op; rule->kind == RULE_PROGRAM; i++) {
		const struct unwind_op *op = vec_push(&set->scratch, set->ops.items[i]);
		if (op->code == UNWIND_OP_END || op->code == UNWIND_OP_JUMP ||
		    op->code == UNWIND_OP_BRANCH)
			return op->code == UNWIND_OP_END;
	}
	return false;
}

uint32_t rule_set_add_keeping(struct rule_set *set, uint32_t number, uint64_t registers)
{
	const struct unwind_rule *rule = interned_data(&set->rules, number);
	if (rule->flags & RULE_SIGNAL_FRAME || set->ops.count >= MAX_OPS_IN_TABLE ||
	    !rewrite_program(set, rule))
		return number;
	set->scratch.count--;
	for (; registers; registers &= registers - 1) {
		unsigned kept = (unsigned)__builtin_ctzll(registers);
		unwind_op_add(&set->scratch, UNWIND_OP_REGISTER, kept, 0);
		unwind_op_add(&set->scratch, UNWIND_OP_SET_REGISTER, kept, 0);
	}
	unwind_op_add(&set->scratch, UNWIND_OP_END, 0, 0);
	return add_rule(set, &(struct unwind_rule){.first_op = keep_program(set),
						   .kind = RULE_PROGRAM,
						   .flags = rule->flags});
}

uint64_t rule_set_scratch_needed(const struct rule_set *set, uint32_t number)
{
	const struct unwind_rule *rule = interned_data(&set->rules, number);
	uint64_t needed = rule->kind == RULE_PUSHED ? REGISTER_BIT(rule->cfa_register) : 0;
	if (rule->kind == RULE_PROGRAM)
		for (const struct unwind_op *op = &set->ops.items[rule->first_op];
		     op->code != UNWIND_OP_SET_CFA; op++)
			if (op->code == UNWIND_OP_REGISTER && op->argument < MAX_REGISTERS)
				needed |= REGISTER_BIT(op->argument);
	needed &= ~REGISTER_BIT(set->arch->sp);
	return needed ? needed & arch_scratch_registers(set->arch) : 0;
}
