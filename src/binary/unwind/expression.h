// binary/unwind/expression.h: DWARF expressions in CFI, as ops of the walker's stack machine.
#pragma once

#include "arch/arch.h"
#include "base/cursor.h"
#include "base/vec.h"
#include "binary/unwind/rule.h"

struct unwind_op_list VEC_OF(struct unwind_op);

static inline void unwind_op_add(struct unwind_op_list *ops, enum unwind_opcode code,
				 unsigned argument, int64_t operand)
{
	vec_push(ops, (struct unwind_op){operand, (uint8_t)code, (uint8_t)argument});
}

// Appends to ops, where jumps count from the list's start. Fails, having appended some, if the
// expression is damaged or needs what the walker does not have.
bool expression_translate(const struct arch *arch, struct cursor expression,
			  struct unwind_op_list *ops);
