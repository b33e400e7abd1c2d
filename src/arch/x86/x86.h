// arch/x86/x86.h: the operations behind arch_x86_64 and arch_i386. See arch/arch.h.
#pragma once

#include "arch/convention.h"
#include "arch/instruction.h"
#include "arch/operand_parser.h"
#include "arch/plt.h"
#include "arch/x86/registers.h"

bool x86_decode(const struct code *code, uint64_t address, struct instruction *ret);
uint64_t x86_after_go_stack_check(const struct code *function);

size_t x86_padding_length(const struct code *code);
void x86_find_references(const struct code *code, uint64_t target, bool may_be_absolute,
			 struct code_references *out);
uint64_t x86_last_call_target(const struct code *code);
struct plt_stub x86_read_plt_stub(const struct plt_section *plt, size_t offset);
extern const struct library_stubs x86_64_stubs, i386_stubs;

bool x86_parse_operand(struct operand_parser *p);
