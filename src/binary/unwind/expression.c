#include "binary/unwind/expression.h"

#include <dwarf.h>

enum { MAX_EXPRESSION_BYTES = 1024 };

// DWARF operations that have no operands, and map to one op of the walker's machine.
static const struct {
	uint8_t code, argument;
} plain_ops[] = {
	[DW_OP_dup] = {UNWIND_OP_PICK, 0},
	[DW_OP_over] = {UNWIND_OP_PICK, 1},
	[DW_OP_drop] = {UNWIND_OP_DROP},
	[DW_OP_swap] = {UNWIND_OP_SWAP},
	[DW_OP_rot] = {UNWIND_OP_ROTATE},
	[DW_OP_and] = {UNWIND_OP_AND},
	[DW_OP_div] = {UNWIND_OP_DIVIDE},
	[DW_OP_minus] = {UNWIND_OP_SUBTRACT},
	[DW_OP_mod] = {UNWIND_OP_MODULO},
	[DW_OP_mul] = {UNWIND_OP_MULTIPLY},
	[DW_OP_or] = {UNWIND_OP_OR},
	[DW_OP_plus] = {UNWIND_OP_ADD},
	[DW_OP_shl] = {UNWIND_OP_SHIFT_LEFT},
	[DW_OP_shr] = {UNWIND_OP_SHIFT_RIGHT},
	[DW_OP_shra] = {UNWIND_OP_SHIFT_RIGHT_SIGNED},
	[DW_OP_xor] = {UNWIND_OP_XOR},
	[DW_OP_eq] = {UNWIND_OP_EQUAL},
	[DW_OP_ge] = {UNWIND_OP_GREATER_EQUAL},
	[DW_OP_gt] = {UNWIND_OP_GREATER},
	[DW_OP_le] = {UNWIND_OP_LESS_EQUAL},
	[DW_OP_lt] = {UNWIND_OP_LESS},
	[DW_OP_ne] = {UNWIND_OP_NOT_EQUAL},
	[DW_OP_call_frame_cfa] = {UNWIND_OP_CFA},
};

static void combine_with(struct unwind_op_list *ops, enum unwind_opcode code, int64_t constant)
{
	unwind_op_add(ops, UNWIND_OP_CONSTANT, 0, constant);
	unwind_op_add(ops, code, 0, 0);
}

// x * (x >> 63 | 1)
static void add_absolute(struct unwind_op_list *ops)
{
	unwind_op_add(ops, UNWIND_OP_PICK, 0, 0);
	combine_with(ops, UNWIND_OP_SHIFT_RIGHT_SIGNED, 63);
	combine_with(ops, UNWIND_OP_OR, 1);
	unwind_op_add(ops, UNWIND_OP_MULTIPLY, 0, 0);
}

static bool add_register(const struct arch *arch, struct unwind_op_list *ops, uint64_t number,
			 int64_t offset)
{
	unwind_op_add(ops, UNWIND_OP_REGISTER, (unsigned)number, offset);
	return number < arch->register_count;
}

static bool translate_with_operands(const struct arch *arch, uint8_t opcode, struct cursor *c,
				    struct unwind_op_list *ops)
{
	switch (opcode) {
	case DW_OP_lit0 ... DW_OP_lit31:
		unwind_op_add(ops, UNWIND_OP_CONSTANT, 0, opcode - DW_OP_lit0);
		return true;
	case DW_OP_const1u ... DW_OP_const8s: {
		unsigned form = opcode - DW_OP_const1u, size = 1U << (form / 2);
		unwind_op_add(ops, UNWIND_OP_CONSTANT, 0,
			      (int64_t)extend_bits(cursor_le(c, size), size * 8, form % 2));
		return true;
	}
	case DW_OP_constu:
	case DW_OP_consts:
		unwind_op_add(ops, UNWIND_OP_CONSTANT, 0,
			      (int64_t)cursor_leb(c, opcode == DW_OP_consts));
		return true;
	case DW_OP_reg0 ... DW_OP_reg31:
		return add_register(arch, ops, opcode - DW_OP_reg0, 0);
	case DW_OP_breg0 ... DW_OP_breg31:
		return add_register(arch, ops, opcode - DW_OP_breg0, cursor_sleb(c));
	case DW_OP_regx:
	case DW_OP_bregx: {
		uint64_t number = cursor_uleb(c);
		return add_register(arch, ops, number, opcode == DW_OP_bregx ? cursor_sleb(c) : 0);
	}
	case DW_OP_deref:
	case DW_OP_deref_size: {
		unsigned size = opcode == DW_OP_deref ? arch->word_size : cursor_u8(c);
		unwind_op_add(ops, UNWIND_OP_DEREF, size, 0);
		return size && size <= sizeof(uint64_t);
	}
	case DW_OP_pick:
		unwind_op_add(ops, UNWIND_OP_PICK, cursor_u8(c), 0);
		return vec_last(ops)->argument < UNWIND_OP_STACK_DEPTH;
	case DW_OP_plus_uconst:
		combine_with(ops, UNWIND_OP_ADD, (int64_t)cursor_uleb(c));
		return true;
	case DW_OP_neg:
	case DW_OP_not:
		combine_with(ops, opcode == DW_OP_neg ? UNWIND_OP_MULTIPLY : UNWIND_OP_XOR, -1);
		return true;
	case DW_OP_abs:
		add_absolute(ops);
		return true;
	case DW_OP_skip:
	case DW_OP_bra: { // for now, to an offset in the expression
		int16_t distance = (int16_t)cursor_le16(c);
		unwind_op_add(ops, opcode == DW_OP_bra ? UNWIND_OP_BRANCH : UNWIND_OP_JUMP, 0,
			      (int64_t)c->pos + distance);
		return true;
	}
	default:
		return opcode == DW_OP_nop;
	}
}

bool expression_translate(const struct arch *arch, struct cursor expression,
			  struct unwind_op_list *ops)
{
	struct cursor *c = &expression;
	if (c->size > MAX_EXPRESSION_BYTES)
		return false;
	int32_t op_at[MAX_EXPRESSION_BYTES + 1]; // by offset; -1 inside an instruction
	memset(op_at, 0xff, (c->size + 1) * sizeof(*op_at));
	size_t first = ops->count;
	while (cursor_left(c)) {
		op_at[c->pos] = (int32_t)ops->count;
		uint8_t opcode = cursor_u8(c);
		if (opcode < ARRAY_SIZE(plain_ops) && plain_ops[opcode].code)
			unwind_op_add(ops, plain_ops[opcode].code, plain_ops[opcode].argument, 0);
		else if (!translate_with_operands(arch, opcode, c, ops))
			return false;
	}
	op_at[c->size] = (int32_t)ops->count;
	for (size_t i = first; i < ops->count; i++) {
		struct unwind_op *op = &ops->items[i];
		if (op->code != UNWIND_OP_JUMP && op->code != UNWIND_OP_BRANCH)
			continue;
		if ((uint64_t)op->operand > c->size || op_at[op->operand] < 0)
			return false;
		op->operand = op_at[op->operand];
	}
	return !c->overrun;
}
