#include "probe/bind/sdt_argument.h"

#include "base/util.h"

#include <ctype.h>
#include <errno.h>

struct operand_parser {
	const struct arch *arch;
	const char *at;
	struct arena *arena;
	struct sdt_argument *argument;
};

static bool fail(struct operand_parser *p, const char *problem)
{
	if (!p->argument->problem)
		p->argument->problem = problem;
	return false;
}

static bool accept_text(struct operand_parser *p, const char *text)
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

static const char *take_name(struct operand_parser *p)
{
	const char *start = p->at += strspn(p->at, " \t");
	while (is_name_character(*p->at))
		p->at++;
	return arena_strndup(p->arena, start, p->at - start);
}

static bool take_number(struct operand_parser *p, uint64_t *ret)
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

static bool is_vector_register(const struct arch *arch, const char *name)
{
	if (arch == &arch_arm64)
		return *name && strchr("bhsdqv", *name) && isdigit((unsigned char)name[1]);
	return streq(name, "st") || starts_with(name, "mm") ||
	       (*name && starts_with(name + 1, "mm"));
}

static bool name_register(struct operand_parser *p, const char *name, struct register_part *ret)
{
	if (arch_find_register(p->arch, name, ret))
		return true;
	return fail(p, is_vector_register(p->arch, name)
			       ? "probes are not given the floating-point registers"
			       : "it names no register of this architecture");
}

// relocation = [ "@" NAME ]
static bool relocation(struct operand_parser *p)
{
	static const struct {
		const char *name;
		enum sdt_relocation kind;
	} known[] = {
		{"GOTPCREL", SDT_GOT_SLOT},    {"GOT", SDT_GOT_SLOT},
		{"GOTOFF", SDT_GOT_OFFSET},    {"TPOFF", SDT_THREAD_OFFSET},
		{"NTPOFF", SDT_THREAD_OFFSET}, {"DTPOFF", SDT_BLOCK_OFFSET},
	};
	if (!accept_text(p, "@"))
		return true;
	const char *name = take_name(p);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (strcasecmp(name, known[i].name) == 0) {
			p->argument->relocation = known[i].kind;
			return true;
		}
	}
	return fail(p, "its relocation is not one that compilers use here");
}

static bool scale(struct operand_parser *p, uint64_t factor)
{
	p->argument->operand.scale = (uint8_t)factor;
	return factor == 1 || factor == 2 || factor == 4 || factor == 8;
}

// register_term = REGISTER [ "*" NUMBER ], inside Intel's brackets
static bool register_term(struct operand_parser *p, struct register_part part)
{
	struct operand *operand = &p->argument->operand;
	uint64_t factor = 1;
	bool is_scaled = accept_text(p, "*");
	if (!is_scaled && !operand->base.bits) {
		operand->base = part;
		return true;
	}
	if (operand->index.bits || (is_scaled && !take_number(p, &factor)))
		return false;
	operand->index = part;
	return scale(p, factor);
}

// term = NUMBER | SYMBOL relocation | register_term
static bool term(struct operand_parser *p, bool negated, bool takes_registers)
{
	struct operand *operand = &p->argument->operand;
	uint64_t number;
	if (take_number(p, &number)) {
		operand->displacement =
			(int64_t)((uint64_t)operand->displacement + (negated ? -number : number));
		return true;
	}
	const char *name = take_name(p);
	struct register_part part;
	if (!*name || negated)
		return false;
	if (takes_registers && arch_find_register(p->arch, name, &part))
		return register_term(p, part);
	if (p->argument->symbol)
		return false;
	p->argument->symbol = name;
	return relocation(p);
}

// sum = [ "+" | "-" ] term { ( "+" | "-" ) term }
static bool sum(struct operand_parser *p, bool takes_registers)
{
	bool negated = !accept_text(p, "+") && accept_text(p, "-");
	do {
		if (!term(p, negated, takes_registers))
			return false;
		negated = accept_text(p, "-");
	} while (negated || accept_text(p, "+"));
	return true;
}

// segment = [ [ "%" ] ( "fs" | "gs" | "ds" ) ":" ]
static void segment(struct operand_parser *p)
{
	const char *start = p->at;
	accept_text(p, "%");
	if (accept_text(p, p->arch == &arch_i386 ? "gs:" : "fs:"))
		p->argument->operand.in_thread = true;
	else if (!accept_text(p, "ds:"))
		p->at = start;
}

// att_registers = "(" [ "%" BASE ] [ "," "%" INDEX [ "," SCALE ] ] ")"
static bool att_registers(struct operand_parser *p)
{
	struct operand *operand = &p->argument->operand;
	uint64_t factor = 1;
	if (accept_text(p, "%") && !name_register(p, take_name(p), &operand->base))
		return false;
	if (accept_text(p, ",") &&
	    (!accept_text(p, "%") || !name_register(p, take_name(p), &operand->index) ||
	     (accept_text(p, ",") && !take_number(p, &factor))))
		return false;
	return scale(p, factor) && accept_text(p, ")");
}

// att = "$" sum | "%" REGISTER | segment [ sum ] [ att_registers ]
static bool att_operand(struct operand_parser *p)
{
	struct operand *operand = &p->argument->operand;
	if (accept_text(p, "$")) {
		operand->kind = OPERAND_CONSTANT;
		return sum(p, false);
	}
	segment(p);
	if (!operand->in_thread && accept_text(p, "%")) {
		operand->kind = OPERAND_REGISTER;
		const char *name = take_name(p);
		if (!name_register(p, name, &operand->base))
			return false;
		// To the assembler, %di and %ax are 16 bits.
		if (streq(name, p->arch->register_names[operand->base.number]) && *name != 'r')
			operand->base.bits = 16;
		return true;
	}
	operand->kind = OPERAND_MEMORY;
	if (*p->at != '(' && !sum(p, false))
		return false;
	return !accept_text(p, "(") || att_registers(p);
}

// intel_memory = WIDTH "PTR" segment [ sum ] [ "[" sum "]" ]
static bool intel_memory(struct operand_parser *p)
{
	p->argument->operand.kind = OPERAND_MEMORY;
	p->at = strstr(p->at, " PTR ") + strlen(" PTR ");
	segment(p);
	if (*p->at != '[' && !sum(p, false))
		return false;
	return !accept_text(p, "[") || (sum(p, true) && accept_text(p, "]"));
}

// In Intel syntax, as on arm64, registers and constants have no sigil.
static bool bare_operand(struct operand_parser *p)
{
	struct operand *operand = &p->argument->operand;
	if (isalpha((unsigned char)*p->at)) {
		const char *name = take_name(p);
		if (streq(name, "xzr") || streq(name, "wzr"))
			return true;
		operand->kind = OPERAND_REGISTER;
		return name_register(p, name, &operand->base);
	}
	accept_text(p, "#");
	return sum(p, false);
}

static bool x86_operand(struct operand_parser *p)
{
	struct register_part part;
	const char *rest = p->at + (*p->at == '-');
	if (strstr(p->at, " PTR "))
		return intel_memory(p);
	if (accept_text(p, "OFFSET FLAT:"))
		return sum(p, false);
	if (arch_find_register(p->arch, p->at, &part) || starts_with(p->at, "xmm") ||
	    !rest[strspn(rest, "0123456789")])
		return bare_operand(p);
	return att_operand(p);
}

// arm64_index = REGISTER [ "," ( "lsl" | "uxtw" | "sxtw" ) [ [ "#" ] NUMBER ] ]
static bool arm64_index(struct operand_parser *p)
{
	struct operand *operand = &p->argument->operand;
	uint64_t shift = 0;
	if (!name_register(p, take_name(p), &operand->index))
		return false;
	if (accept_text(p, ",")) {
		operand->index_is_signed = accept_text(p, "sxtw");
		if (!operand->index_is_signed && !accept_text(p, "uxtw") && !accept_text(p, "lsl"))
			return false;
		accept_text(p, "#");
		take_number(p, &shift);
	}
	return shift < 8 && scale(p, 1U << shift);
}

// arm64 = bare | "[" REGISTER [ "," ( [ "#" ] sum | "#:lo12:" sum | arm64_index ) ] "]"
static bool arm64_operand(struct operand_parser *p)
{
	struct operand *operand = &p->argument->operand;
	if (!accept_text(p, "["))
		return bare_operand(p);
	operand->kind = OPERAND_MEMORY;
	if (!name_register(p, take_name(p), &operand->base))
		return false;
	if (accept_text(p, ",")) {
		accept_text(p, "#");
		// The register holds the symbol's page, so together they are just its address.
		bool is_symbol = accept_text(p, ":lo12:");
		if (is_symbol)
			operand->base.bits = 0;
		if (!is_symbol && isalpha((unsigned char)*p->at) ? !arm64_index(p) : !sum(p, false))
			return false;
	}
	return accept_text(p, "]");
}

// The length of the `[-]SIZE[f]@` at text, or 0.
static size_t size_length(const char *text)
{
	size_t sign = *text == '-', digits = strspn(text + sign, "0123456789");
	size_t length = sign + digits + (text[sign + digits] == 'f');
	return digits && text[length] == '@' ? length + 1 : 0;
}

static bool size(struct operand_parser *p)
{
	struct sdt_argument *argument = p->argument;
	size_t length = size_length(p->at);
	argument->size = p->arch->word_size;
	if (!length)
		return true;
	argument->is_signed = *p->at == '-';
	argument->is_float = p->at[length - 2] == 'f';
	unsigned long bytes = strtoul(p->at + argument->is_signed, NULL, 10);
	p->at += length;
	if (bytes > 16 || (bytes != 12 && __builtin_popcountl(bytes) != 1) ||
	    (argument->is_float && bytes < 4))
		return fail(p, "no type has its size");
	argument->size = (uint8_t)bytes;
	return true;
}

static void check_operand(struct operand_parser *p)
{
	struct sdt_argument *argument = p->argument;
	struct operand *operand = &argument->operand;
	if (operand->kind == OPERAND_MEMORY && operand->base.bits &&
	    operand->base.number == p->arch->pc) {
		operand->base.bits = 0; // symbol(%rip) is just the symbol's address
		if (!argument->symbol)
			fail(p, "it is relative to the instruction, but names no symbol");
	}
	if (operand->kind == OPERAND_REGISTER && argument->size > p->arch->word_size)
		fail(p, "the note names only one of the registers that hold it");
	if (argument->size > sizeof(uint64_t))
		fail(p, "it is wider than 64 bits");
}

static void parse_argument(struct operand_parser *p)
{
	if (!size(p) || !*p->at || !(p->arch == &arch_arm64 ? arm64_operand(p) : x86_operand(p)) ||
	    *p->at)
		fail(p, "it is no operand that is known");
	else
		check_operand(p);
}

// Some operands hold spaces, so an argument ends where the next one's size is. In hand-written
// notes with no sizes, any space outside brackets ends it.
static size_t argument_length(const char *text)
{
	bool in_brackets = false, is_intel = false;
	size_t i = 0;
	for (; text[i]; i++) {
		in_brackets = strchr("([", text[i]) || (in_brackets && !strchr(")]", text[i]));
		if (text[i] != ' ' || !(size_length(text + i + 1) || !in_brackets))
			continue;
		bool goes_on = is_intel;
		is_intel = starts_with(text + i, " PTR ");
		if (!goes_on && !is_intel && !starts_with(text + i, " FLAT:"))
			break;
	}
	return i;
}

void sdt_arguments_parse(const struct arch *arch, const char *text, struct arena *arena,
			 struct sdt_arguments *ret)
{
	*ret = (struct sdt_arguments){0};
	for (text += strspn(text, " "); *text && ret->count < SDT_MAX_ARGUMENTS;
	     text += strspn(text, " ")) {
		struct sdt_argument *argument = &ret->items[ret->count++];
		size_t length = argument_length(text);
		argument->text = arena_strndup(arena, text, length);
		parse_argument(&(struct operand_parser){arch, argument->text, arena, argument});
		text += length;
	}
	ret->has_more = *text;
}

const char *sdt_argument_type(const struct sdt_argument *argument, struct arena *arena)
{
	return arena_printf(arena, "%c%d",
			    argument->is_float	  ? 'f'
			    : argument->is_signed ? 's'
						  : 'u',
			    argument->size * 8);
}
