#include "lang/fetch/fetch.h"

#include "base/util.h"

unsigned fetch_traits(enum fetch_opcode op)
{
	switch (op) {
	case FETCH_MOVE:
		return FETCH_WRITES_DST | FETCH_READS_B;
	case FETCH_ADD ... FETCH_SHIFT_RIGHT:
		return FETCH_WRITES_DST | FETCH_READS_A | FETCH_READS_B;
	case FETCH_DIVIDE:
	case FETCH_MODULO:
	case FETCH_INSTRUCTION_LENGTH:
	case FETCH_FIND_POINTER:
		return FETCH_WRITES_DST | FETCH_READS_A | FETCH_READS_B | FETCH_HAS_TARGET;
	case FETCH_EXTEND:
	case FETCH_DIGEST:
		return FETCH_WRITES_DST | FETCH_READS_A;
	case FETCH_JUMP:
	case FETCH_EMIT_REMEMBERED:
		return FETCH_HAS_TARGET;
	case FETCH_JUMP_EQUAL ... FETCH_JUMP_GREATER_EQUAL:
	case FETCH_EMIT_STRING:
	case FETCH_EMIT_TEXT:
		return FETCH_READS_A | FETCH_READS_B | FETCH_HAS_TARGET;
	case FETCH_LOAD:
	case FETCH_IS_IN_FILE:
		return FETCH_WRITES_DST | FETCH_READS_A | FETCH_HAS_TARGET;
	case FETCH_COUNT_LINES:
		return FETCH_WRITES_DST | FETCH_READS_DST | FETCH_READS_A | FETCH_READS_B |
		       FETCH_HAS_TARGET;
	case FETCH_REGISTER:
	case FETCH_INPUT:
	case FETCH_MODULE_BIAS:
		return FETCH_WRITES_DST | FETCH_HAS_TARGET;
	case FETCH_EMIT_NUMBER:
	case FETCH_REWIND:
	case FETCH_SET_CALLER:
		return FETCH_READS_A;
	case FETCH_EMIT_TABLE:
		return FETCH_READS_DST | FETCH_READS_A | FETCH_READS_B | FETCH_HAS_TARGET;
	case FETCH_TELL:
		return FETCH_WRITES_DST;
	default:
		return 0;
	}
}

static bool operands_are_valid(const struct fetch_program *program, const struct fetch_insn *insn)
{
	unsigned traits = fetch_traits(insn->op);
	uint32_t slots = program->slot_count;
	return (!(traits & (FETCH_WRITES_DST | FETCH_READS_DST)) || insn->dst < slots) &&
	       (!(traits & FETCH_READS_A) || insn->a < slots) &&
	       (!(traits & FETCH_READS_B) || insn->b < slots || insn->b == FETCH_CONSTANT) &&
	       (!(traits & FETCH_HAS_TARGET) || insn->target < program->insns.count);
}

static bool emits(const struct fetch_insn *insn, enum fetch_form first, enum fetch_form last)
{
	return insn->field < FETCH_FIELD_RUN && insn->form >= first && insn->form <= last;
}

static bool details_are_valid(const struct fetch_program *program, const struct fetch_insn *insn)
{
	uint64_t value = (uint64_t)insn->value;
	switch (insn->op) {
	case FETCH_EXTEND:
		return insn->size >= 1 && insn->size <= 64;
	case FETCH_LOAD:
		return insn->size == 1 || insn->size == 2 || insn->size == 4 || insn->size == 8;
	case FETCH_REGISTER:
		return value < MAX_REGISTERS && insn->detail <= FETCH_MAX_CALLERS;
	case FETCH_INPUT:
		return value < FETCH_INPUT_COUNT && insn->detail <= FETCH_MAX_CALLERS;
	case FETCH_MODULE_BIAS:
		return value < program->modules.count;
	case FETCH_EMIT_NUMBER:
		return emits(insn, FETCH_FORM_UNSIGNED, FETCH_FORM_UNREAD_TEXT);
	case FETCH_EMIT_MARK:
		return emits(insn, FETCH_FORM_MARK, FETCH_FORM_UNAVAILABLE) &&
		       (insn->form != FETCH_FORM_LITERAL || insn->detail < program->strings.count);
	case FETCH_EMIT_STRING:
	case FETCH_EMIT_TEXT:
	case FETCH_COUNT_LINES:
		return emits(insn, FETCH_FORM_UTF8, FETCH_FORM_BYTES) ||
		       emits(insn, FETCH_FORM_DIGITS, FETCH_FORM_DIGITS);
	case FETCH_EMIT_TABLE:
		return emits(insn, FETCH_FORM_TABLE, FETCH_FORM_TABLE);
	case FETCH_END:
		return value <= FETCH_FAILED || (value >= FETCH_STEPPED && value <= FETCH_AT_ROOT);
	case FETCH_SET_CALLER:
		return value < MAX_REGISTERS;
	default:
		return insn->op < FETCH_OPCODE_COUNT;
	}
}

static bool is_pause(const struct fetch_insn *insn)
{
	return insn->op == FETCH_END && insn->value == FETCH_PAUSED;
}

struct error *fetch_program_check(const struct fetch_program *program)
{
	size_t count = program->insns.count;
	if (!count || count > FETCH_MAX_INSNS || program->slot_count > FETCH_MAX_SLOTS)
		return error_create(ERROR_CORRUPT,
				    "a fetch program has %zu instructions and %u slots; the limits "
				    "are %d and %d",
				    count, program->slot_count, FETCH_MAX_INSNS, FETCH_MAX_SLOTS);
	for (size_t i = 0; i < count; i++) {
		const struct fetch_insn *insn = &program->insns.items[i];
		if (!operands_are_valid(program, insn) || !details_are_valid(program, insn))
			return error_create(ERROR_CORRUPT,
					    "instruction %zu of a fetch program is invalid", i);
	}
	const struct fetch_insn *last = vec_last(&program->insns);
	if ((last->op != FETCH_END && last->op != FETCH_JUMP) || is_pause(last))
		return error_create(ERROR_CORRUPT, "a fetch program runs past its end");
	return NULL;
}

bool fetch_program_uses(const struct fetch_program *program, enum fetch_opcode op)
{
	vec_for_each(insn, &program->insns)
		if (insn->op == op)
			return true;
	return false;
}

bool fetch_program_pauses(const struct fetch_program *program)
{
	vec_for_each(insn, &program->insns)
		if (is_pause(insn))
			return true;
	return false;
}

unsigned fetch_program_reach(const struct fetch_program *program)
{
	unsigned reach = 0;
	vec_for_each(insn, &program->insns)
		if (insn->op == FETCH_REGISTER || insn->op == FETCH_INPUT)
			reach = MAX(reach, insn->detail);
	return reach;
}

void fetch_program_drop(struct fetch_program *program)
{
	vec_for_each(string, &program->strings)
		free(*string);
	vec_for_each(module, &program->modules)
		free(*module);
	vec_for_each(later, &program->later)
		fetch_program_drop(later);
	vec_drop(&program->later);
	vec_drop(&program->insns);
	vec_drop(&program->strings);
	vec_drop(&program->modules);
}

bool fetch_output_next(struct fetch_output *output, struct fetch_item *item,
		       const uint8_t **payload)
{
	size_t left = output->size - output->pos;
	if (left < sizeof(*item))
		return false;
	memcpy(item, output->data + output->pos, sizeof(*item));
	size_t whole = sizeof(*item) + align_up(item->size, 8);
	bool is_number = item->form <= FETCH_FORM_UNREAD_TEXT || item->form == FETCH_FORM_TABLE;
	if (whole > left || (is_number && item->size < sizeof(uint64_t)))
		return false;
	*payload = output->data + output->pos + sizeof(*item);
	output->pos += whole;
	return true;
}
