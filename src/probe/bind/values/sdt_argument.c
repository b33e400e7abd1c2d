#include "probe/bind/values/sdt_argument.h"

#include "arch/operand_parser.h"
#include "base/util.h"

// The length of the `[-]SIZE[f]@` at text, or 0.
static size_t size_length(const char *text)
{
	size_t sign = *text == '-', digits = strspn(text + sign, "0123456789");
	size_t length = sign + digits + (text[sign + digits] == 'f');
	return digits && text[length] == '@' ? length + 1 : 0;
}

static bool size(struct operand_parser *p, struct sdt_argument *argument)
{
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
		return operand_fail(p, "no type has its size");
	argument->size = (uint8_t)bytes;
	return true;
}

static void check_operand(struct operand_parser *p, struct sdt_argument *argument)
{
	struct operand *operand = &p->operand;
	if (operand->kind == OPERAND_MEMORY && operand->base.bits &&
	    operand->base.number == p->arch->pc) {
		operand->base.bits = 0; // symbol(%rip) is just the symbol's address
		if (!p->symbol)
			operand_fail(p, "it is relative to the instruction, but names no symbol");
	}
	if (operand->kind == OPERAND_REGISTER && argument->size > p->arch->word_size)
		operand_fail(p, "the note names only one of the registers that hold it");
	if (argument->size > sizeof(uint64_t))
		operand_fail(p, "it is wider than 64 bits");
}

static void parse_argument(struct operand_parser *p, struct sdt_argument *argument)
{
	if (!size(p, argument) || !*p->at || !p->arch->parse_operand(p) || *p->at)
		operand_fail(p, "it is no operand that is known");
	else
		check_operand(p, argument);
	argument->operand = p->operand;
	argument->symbol = p->symbol;
	argument->relocation = p->relocation;
	argument->problem = p->problem;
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
		parse_argument(&(struct operand_parser){arch, argument->text, arena}, argument);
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
