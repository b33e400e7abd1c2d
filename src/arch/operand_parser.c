#include "arch/operand_parser.h"

#include "base/util.h"

#include <ctype.h>
#include <errno.h>

bool operand_fail(struct operand_parser *p, const char *problem)
{
	if (!p->problem)
		p->problem = problem;
	return false;
}

bool operand_accept(struct operand_parser *p, const char *text)
{
	p->at += strspn(p->at, " \t");
	if (!starts_with(p->at, text))
		return false;
	p->at += strlen(text);
	return true;
}

static bool is_name_character(unsigned char c)
{
	return isalnum(c) || c == '_' || c == '.' || c == '$' || c >= 0x80;
}

const char *operand_take_name(struct operand_parser *p)
{
	const char *start = p->at += strspn(p->at, " \t");
	while (is_name_character(*p->at))
		p->at++;
	return arena_strndup(p->arena, start, p->at - start);
}

bool operand_take_number(struct operand_parser *p, uint64_t *ret)
{
	p->at += strspn(p->at, " \t");
	if (!isdigit((unsigned char)*p->at))
		return false;
	char *end;
	errno = 0;
	*ret = strtoull(p->at, &end, 0);
	p->at = end;
	return !errno;
}

// relocation = [ "@" NAME ]
static bool relocation(struct operand_parser *p)
{
	static const struct {
		const char *name;
		enum symbol_relocation kind;
	} known[] = {
		{"GOTPCREL", RELOCATION_GOT_SLOT},    {"GOT", RELOCATION_GOT_SLOT},
		{"GOTOFF", RELOCATION_GOT_OFFSET},    {"TPOFF", RELOCATION_THREAD_OFFSET},
		{"NTPOFF", RELOCATION_THREAD_OFFSET}, {"DTPOFF", RELOCATION_BLOCK_OFFSET},
	};
	if (!operand_accept(p, "@"))
		return true;
	const char *name = operand_take_name(p);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (strcasecmp(name, known[i].name) == 0) {
			p->relocation = known[i].kind;
			return true;
		}
	}
	return operand_fail(p, "its relocation is not one that compilers use here");
}

bool operand_set_scale(struct operand_parser *p, uint64_t factor)
{
	p->operand.scale = (uint8_t)factor;
	return factor == 1 || factor == 2 || factor == 4 || factor == 8;
}

// register_term = REGISTER [ "*" NUMBER ], inside Intel's brackets
static bool register_term(struct operand_parser *p, struct register_part part)
{
	struct operand *operand = &p->operand;
	uint64_t factor = 1;
	bool is_scaled = operand_accept(p, "*");
	if (!is_scaled && !operand->base.bits) {
		operand->base = part;
		return true;
	}
	if (operand->index.bits || (is_scaled && !operand_take_number(p, &factor)))
		return false;
	operand->index = part;
	return operand_set_scale(p, factor);
}

// term = NUMBER | SYMBOL relocation | register_term
static bool term(struct operand_parser *p, bool negated, bool takes_registers)
{
	struct operand *operand = &p->operand;
	uint64_t number;
	if (operand_take_number(p, &number)) {
		operand->displacement =
			(int64_t)((uint64_t)operand->displacement + (negated ? -number : number));
		return true;
	}
	const char *name = operand_take_name(p);
	struct register_part part;
	if (!*name || negated)
		return false;
	if (takes_registers && arch_find_register(p->arch, name, &part))
		return register_term(p, part);
	if (p->symbol)
		return false;
	p->symbol = name;
	return relocation(p);
}

// sum = [ "+" | "-" ] term { ( "+" | "-" ) term }
bool operand_sum(struct operand_parser *p, bool takes_registers)
{
	bool negated = !operand_accept(p, "+") && operand_accept(p, "-");
	do {
		if (!term(p, negated, takes_registers))
			return false;
		negated = operand_accept(p, "-");
	} while (negated || operand_accept(p, "+"));
	return true;
}

bool operand_register(struct operand_parser *p, const char *name, struct register_part *ret)
{
	if (arch_find_register(p->arch, name, ret))
		return true;
	return operand_fail(p, p->arch->is_vector_register(name)
				       ? "probes are not given the floating-point registers"
				       : "it names no register of this architecture");
}

bool operand_bare(struct operand_parser *p)
{
	if (isalpha((unsigned char)*p->at)) {
		p->operand.kind = OPERAND_REGISTER;
		return operand_register(p, operand_take_name(p), &p->operand.base);
	}
	operand_accept(p, "#");
	return operand_sum(p, false);
}
