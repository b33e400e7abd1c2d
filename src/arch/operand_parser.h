// arch/operand_parser.h: reads an operand in assembler syntax, as SDT notes hold them.
//
// arch->parse_operand() has each CPU's grammar, and builds it from the steps below. Each step
// returns false if the text is not what it wants.
#pragma once

#include "arch/operand.h"
#include "base/alloc.h"

// Set the first three; the rest starts zeroed and is the result.
struct operand_parser {
	const struct arch *arch;
	const char *at;
	struct arena *arena;

	struct operand operand;
	const char *symbol; // if not NULL, its value is still to be added to the displacement
	enum symbol_relocation relocation;
	const char *problem; // NULL, or why the operand cannot be read
};

bool operand_fail(struct operand_parser *p, const char *problem); // the first problem stays
bool operand_accept(struct operand_parser *p, const char *text);
const char *operand_take_name(struct operand_parser *p);
bool operand_take_number(struct operand_parser *p, uint64_t *ret);
bool operand_set_scale(struct operand_parser *p, uint64_t factor);
bool operand_register(struct operand_parser *p, const char *name, struct register_part *ret);
bool operand_sum(struct operand_parser *p, bool takes_registers);
// A register or a constant with no sigil, as in Intel's syntax and on arm64.
bool operand_bare(struct operand_parser *p);
