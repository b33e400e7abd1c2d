// binary/debuginfo/convention.h: where C passes arguments, going by their types.
//
// What travels in floating-point registers gets no piece.
#pragma once

#include "binary/debuginfo/provider.h"

// Fills in a location for each parameter, as of the function's first instruction. On i386,
// `in_registers` is regparm(3), which the kernel and some static functions use.
void convention_place_arguments(struct debuginfo *info, const struct function_signature *signature,
				bool in_registers, struct location *out);
// A value, or a pointer to it, at an offset from the stack pointer or in a register.
struct location convention_on_stack(struct debuginfo *info, uint64_t offset, bool is_pointer_to_it);
struct location convention_in_register(struct debuginfo *info, unsigned number,
				       bool is_pointer_to_it);
