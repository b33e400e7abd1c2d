// binary/unwind/walker/step_program.h: the stack machine behind RULE_PROGRAM. One source for BPF
// and user space.
#pragma once

#include "binary/unwind/walker/walker.h"

WALKER_INLINE __u64 *operand_at(struct walker *w, __u32 from_top)
{
	__u64 index = w->operand_count - 1 - from_top;
	target_opaque(index);
	return &w->operands[index & (UNWIND_OP_STACK_DEPTH - 1)];
}

WALKER_INLINE void operand_push(struct walker *w, __u64 value)
{
	w->operand_count++;
	*operand_at(w, 0) = value;
}

WALKER_INLINE __u64 operand_pop(struct walker *w)
{
	__u64 value = *operand_at(w, 0);
	w->operand_count--;
	return value;
}

WALKER_INLINE __s64 operand_signed(const struct walker *w, __u64 value)
{
	(void)w;
	return target_word_size(&w->target) == 8 ? (__s64)value : (__s32)value;
}

WALKER_INLINE __u64 operand_divide(__s64 a, __s64 b)
{
	// BPF divides only unsigned numbers.
	__u64 quotient = (a < 0 ? -(__u64)a : (__u64)a) / (b < 0 ? -(__u64)b : (__u64)b);
	return (a < 0) != (b < 0) ? -quotient : quotient;
}

WALKER_INLINE __u64 operands_combine(struct walker *w, __u8 code, __u64 a, __u64 b)
{
	__s64 left = operand_signed(w, a), right = operand_signed(w, b);
	if ((code == UNWIND_OP_DIVIDE || code == UNWIND_OP_MODULO) && !right)
		code = UNWIND_OP_END;
	switch (code) {
	case UNWIND_OP_ADD:
		return a + b;
	case UNWIND_OP_SUBTRACT:
		return a - b;
	case UNWIND_OP_MULTIPLY:
		return a * b;
	case UNWIND_OP_DIVIDE:
		return operand_divide(left, right);
	case UNWIND_OP_MODULO:
		return walker_address(w, a) % walker_address(w, b);
	case UNWIND_OP_AND:
		return a & b;
	case UNWIND_OP_OR:
		return a | b;
	case UNWIND_OP_XOR:
		return a ^ b;
	case UNWIND_OP_SHIFT_LEFT:
		return b < 64 ? a << b : 0;
	case UNWIND_OP_SHIFT_RIGHT:
		return b < 64 ? walker_address(w, a) >> b : 0;
	case UNWIND_OP_SHIFT_RIGHT_SIGNED:
		return (__u64)(left >> (b < 64 ? b : 63));
	case UNWIND_OP_EQUAL:
		return left == right;
	case UNWIND_OP_NOT_EQUAL:
		return left != right;
	case UNWIND_OP_LESS:
		return left < right;
	case UNWIND_OP_LESS_EQUAL:
		return left <= right;
	case UNWIND_OP_GREATER:
		return left > right;
	case UNWIND_OP_GREATER_EQUAL:
		return left >= right;
	default:
		w->fault = WALK_BAD_UNWIND_INFO;
		return 0;
	}
}

WALKER_INLINE void op_register(struct walker *w, __u64 number, __s64 offset)
{
	__u64 value = 0;
	target_opaque(number);
	if (number < TARGET_REGISTERS && (w->frame.known & REGISTER_BIT(number)))
		value = w->frame.value[number];
	else
		w->fault = WALK_REGISTER_LOST;
	operand_push(w, value + (__u64)offset);
}

WALKER_INLINE void op_dereference(struct walker *w, __u64 size)
{
	__u64 address = walker_address(w, operand_pop(w)), value = 0;
	const __u8 *word = NULL;
	target_opaque(size);
	if (size == target_word_size(&w->target))
		word = target_stack(&w->target, address, target_word_size(&w->target));
	if (word)
		value = walker_word(w, word);
	else if (size > sizeof(value) || !target_read(&w->target, address, &value, size))
		w->fault = w->fault ? w->fault : target_read_failure(&w->target);
	operand_push(w, value);
}

WALKER_INLINE void op_set(struct walker *w, __u8 code, __u64 number)
{
	__u64 value = walker_address(w, *operand_at(w, 0));
	if (code == UNWIND_OP_SET_CFA) {
		w->cfa = w->fault ? 0 : value;
		number = target_sp(&w->target);
	}
	target_opaque(number);
	if (number >= TARGET_REGISTERS) {
		w->outcome = WALK_BAD_UNWIND_INFO;
	} else if (code == UNWIND_OP_LOSE_REGISTER || w->fault) {
		w->caller.known &= ~REGISTER_BIT(number);
		if (number == target_sp(&w->target) || number == target_pc(&w->target))
			w->outcome = w->fault ? w->fault : WALK_REGISTER_LOST;
	} else {
		w->caller.value[number] = value;
		w->caller.known |= REGISTER_BIT(number);
	}
	w->operand_count = w->fault = 0;
}

WALKER_INLINE void operands_swap(__u64 *a, __u64 *b)
{
	__u64 held = *a;
	*a = *b;
	*b = held;
}

// Returns 1 when the program is over.
WALKER_FUNCTION int walker_run_op(struct walker *w)
{
	if (!w)
		return 1;
	const struct unwind_op *op =
		walker_element(w, w->target.layout.first_op_page, w->next_op++, sizeof(*op));
	if (!op || w->operand_count > UNWIND_OP_STACK_DEPTH)
		return 1;
	switch (op->code) {
	case UNWIND_OP_END:
		w->outcome = WALK_GOING_ON;
		return 1;
	case UNWIND_OP_CONSTANT:
		operand_push(w, (__u64)op->operand);
		return 0;
	case UNWIND_OP_REGISTER:
		op_register(w, op->argument, op->operand);
		return 0;
	case UNWIND_OP_CFA:
		operand_push(w, w->cfa + (__u64)op->operand);
		return 0;
	case UNWIND_OP_DEREF:
		op_dereference(w, op->argument);
		return 0;
	case UNWIND_OP_PICK:
		operand_push(w, *operand_at(w, op->argument));
		return 0;
	case UNWIND_OP_DROP:
		w->operand_count--;
		return 0;
	case UNWIND_OP_SWAP:
	case UNWIND_OP_ROTATE:
		operands_swap(operand_at(w, 0), operand_at(w, 1));
		if (op->code == UNWIND_OP_ROTATE)
			operands_swap(operand_at(w, 1), operand_at(w, 2));
		return 0;
	case UNWIND_OP_JUMP:
	case UNWIND_OP_BRANCH:
		if (op->code == UNWIND_OP_JUMP || walker_address(w, operand_pop(w)))
			w->next_op = (__u32)op->operand;
		return 0;
	case UNWIND_OP_SET_CFA:
	case UNWIND_OP_SET_REGISTER:
	case UNWIND_OP_LOSE_REGISTER:
		op_set(w, op->code, op->argument);
		return w->outcome != WALK_BAD_UNWIND_INFO;
	default: {
		__u64 b = operand_pop(w), a = operand_pop(w);
		operand_push(w, operands_combine(w, op->code, a, b));
		return 0;
	}
	}
}

static inline long walker_next_op(__u32 index, struct walker **w)
{
	(void)index;
	return walker_run_op(*w) != 0;
}

WALKER_FUNCTION enum walk_status walker_step_program(struct walker *w)
{
	if (!w)
		return WALK_BAD_UNWIND_INFO;
	registers_copy(&w->caller, &w->frame, TARGET_REGISTERS);
	w->caller.known = walker_preserved(w);
	w->operand_count = w->fault = 0;
	w->next_op = w->rule.first_op;
	w->outcome = WALK_BAD_UNWIND_INFO; // unless it reaches its end
	struct walker *context = w;
	target_repeat(UNWIND_OP_MAX_STEPS, walker_next_op, &context);

	__u64 needed = REGISTER_BIT(target_sp(&w->target)) | REGISTER_BIT(target_pc(&w->target));
	if (w->outcome != WALK_GOING_ON)
		return w->outcome;
	if ((w->caller.known & needed) != needed)
		return WALK_BAD_UNWIND_INFO;
	registers_copy(&w->frame, &w->caller, TARGET_REGISTERS);
	return WALK_GOING_ON;
}
