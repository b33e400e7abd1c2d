// arch/x86/operand_syntax.c: operands in AT&T's and Intel's syntax. See arch/operand_parser.h.
#include "arch/x86/x86.h"

// segment = [ [ "%" ] ( "fs" | "gs" | "ds" ) ":" ]
static void segment(struct operand_parser *p)
{
	const char *start = p->at;
	operand_accept(p, "%");
	if (operand_accept(p, p->arch->word_size == 4 ? "gs:" : "fs:"))
		p->operand.in_thread = true;
	else if (!operand_accept(p, "ds:"))
		p->at = start;
}

// att_registers = "(" [ "%" BASE ] [ "," "%" INDEX [ "," SCALE ] ] ")"
static bool att_registers(struct operand_parser *p)
{
	struct operand *operand = &p->operand;
	uint64_t factor = 1;
	if (operand_accept(p, "%") && !operand_register(p, operand_take_name(p), &operand->base))
		return false;
	if (operand_accept(p, ",") &&
	    (!operand_accept(p, "%") ||
	     !operand_register(p, operand_take_name(p), &operand->index) ||
	     (operand_accept(p, ",") && !operand_take_number(p, &factor))))
		return false;
	return operand_set_scale(p, factor) && operand_accept(p, ")");
}

// att = "$" sum | "%" REGISTER | segment [ sum ] [ att_registers ]
static bool att_operand(struct operand_parser *p)
{
	struct operand *operand = &p->operand;
	if (operand_accept(p, "$")) {
		operand->kind = OPERAND_CONSTANT;
		return operand_sum(p, false);
	}
	segment(p);
	if (!operand->in_thread && operand_accept(p, "%")) {
		operand->kind = OPERAND_REGISTER;
		const char *name = operand_take_name(p);
		if (!operand_register(p, name, &operand->base))
			return false;
		// To the assembler, %di and %ax are 16 bits.
		if (streq(name, p->arch->register_names[operand->base.number]) && *name != 'r')
			operand->base.bits = 16;
		return true;
	}
	operand->kind = OPERAND_MEMORY;
	if (*p->at != '(' && !operand_sum(p, false))
		return false;
	return !operand_accept(p, "(") || att_registers(p);
}

// intel_memory = WIDTH "PTR" segment [ sum ] [ "[" sum "]" ]
static bool intel_memory(struct operand_parser *p)
{
	p->operand.kind = OPERAND_MEMORY;
	p->at = strstr(p->at, " PTR ") + strlen(" PTR ");
	segment(p);
	if (*p->at != '[' && !operand_sum(p, false))
		return false;
	return !operand_accept(p, "[") || (operand_sum(p, true) && operand_accept(p, "]"));
}

bool x86_parse_operand(struct operand_parser *p)
{
	struct register_part part;
	const char *rest = p->at + (*p->at == '-');
	if (strstr(p->at, " PTR "))
		return intel_memory(p);
	if (operand_accept(p, "OFFSET FLAT:"))
		return operand_sum(p, false);
	if (arch_find_register(p->arch, p->at, &part) || starts_with(p->at, "xmm") ||
	    !rest[strspn(rest, "0123456789")])
		return operand_bare(p);
	return att_operand(p);
}
