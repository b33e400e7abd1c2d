#include "probe/bind/values/argument.h"

#include "base/util.h"
#include "binary/debuginfo/sequence.h"
#include "lang/syntax/syntax.h"

#include <ctype.h>

enum { MAX_FETCH_NESTING = 16 };

static const char *unsigned_type(unsigned bits)
{
	return bits == 8    ? "unsigned char"
	       : bits == 16 ? "unsigned short"
	       : bits == 32 ? "unsigned int"
	       : bits == 64 ? "unsigned long long"
			    : "unsigned long";
}

// The address, in C, of memory that is named in tracefs's way. NULL for any other text.
static const char *address_in_c(const struct probe_scope *scope, const char *text, unsigned depth);

static const char *fetch_in_c(const struct probe_scope *scope, const char *text,
			      struct spec_type type, unsigned depth)
{
	const char *address = address_in_c(scope, text, depth);
	if (!address)
		return streq(text, "$stack") ? "%sp" : *text == '\\' ? text + 1 : text;
	if (type.format == SPEC_STRING && !type.elements)
		return arena_printf(scope->arena, "(char *)(%s)", address);
	return arena_printf(scope->arena, "%s(%s *)(%s)", type.elements ? "" : "*",
			    unsigned_type(type.bits), address);
}

static const char *address_in_c(const struct probe_scope *scope, const char *text, unsigned depth)
{
	struct arena *arena = scope->arena;
	if (starts_with(text, "$stack") && isdigit((unsigned char)text[6]))
		return arena_printf(arena, "%%sp + %d * %s", scope->context.arch->word_size,
				    text + 6);
	if (*text == '@' && !strchr(text, '('))
		return isdigit((unsigned char)text[1])
			       ? text + 1
			       : arena_printf(arena, "(char *)&%s", text + 1);
	if (*text != '+' && *text != '-')
		return NULL;
	const char *digits = text + 1 + (text[1] == 'u');
	char *open;
	unsigned long offset = strtoul(digits, &open, 0);
	if (open == digits || *open != '(' || !ends_with(text, ")") || depth > MAX_FETCH_NESTING)
		return NULL;
	const char *inner = arena_strndup(arena, open + 1, strlen(open) - 2);
	return arena_printf(arena, "(unsigned long)(%s) %c %lu",
			    fetch_in_c(scope, inner, (struct spec_type){0}, depth + 1), *text,
			    offset);
}

static const struct spec_argument *find_alias(const struct spec *aliases, const char *name)
{
	for (size_t i = 0; aliases && i < aliases->arguments.count; i++) {
		const struct spec_argument *argument = &aliases->arguments.items[i];
		if (streq(argument->name ?: argument->expression, name) &&
		    (argument->name || argument->type.format == SPEC_STRING))
			return argument;
	}
	return NULL;
}

// Whether it is a string that has a length, or points at one. A cast would lose that.
static bool is_counted_text(struct probe_scope *scope, const struct written *written)
{
	struct node *node;
	const struct term *term;
	struct sequence_layout layout;
	if (!succeeded(argument_parse(scope, written, &node)) ||
	    !succeeded(argument_bind(scope, node, &term)))
		return false;
	const struct type *type = type_resolve(expression_type(term));
	return type_sequence_layout(type->kind == TYPE_POINTER ? type->target : type,
				    scope->context.arch->word_size, &layout);
}

static struct error *substitute(struct probe_scope *scope, const struct spec *aliases,
				const struct spec_argument *alias, struct node *node)
{
	struct written meant = {aliases, *alias};
	struct spec_type type = alias->type;
	const char *cast = type.format == SPEC_STRING && !is_counted_text(scope, &meant)
				   ? "const char *"
				   : NULL;
	if (type.bits && type.format <= SPEC_HEX)
		cast = unsigned_type(type.bits) + (type.format == SPEC_SIGNED ? strlen("un") : 0);
	if (cast && !type.elements) {
		meant.argument.expression =
			arena_printf(scope->arena, "(%s)(%s)", cast,
				     fetch_in_c(scope, alias->expression, type, 0));
		meant.argument.span.length = 0;
	}
	struct node *replacement, *next = node->next;
	TRY(argument_parse(scope, &meant, &replacement));
	*node = *replacement;
	node->next = next;
	return NULL;
}

static struct error *adapt(struct probe_scope *scope, const struct spec *aliases, struct node *node)
{
	for (; node; node = node->next) {
		const struct spec_argument *alias =
			node->kind == NODE_NAME ? find_alias(aliases, node->name) : NULL;
		if (alias) {
			TRY(substitute(scope, aliases, alias, node));
			continue;
		}
		// At a return, variables are as at the entry, but a register is as it is now.
		if (node->kind == NODE_REGISTER && scope->is_return) {
			node->kind = NODE_NAME;
			node->name = arena_printf(scope->arena, "%%%s",
						  node->name + (*node->name == '%'));
		}
		struct node *children[] = {node->a, node->b, node->c, node->list};
		for (size_t i = 0; i < sizeof(children) / sizeof(void *); i++)
			TRY(adapt(scope, aliases, children[i]));
	}
	return NULL;
}

struct error *argument_parse(struct probe_scope *scope, const struct written *written,
			     struct node **ret)
{
	const struct spec_argument *argument = &written->argument;
	const char *text = fetch_in_c(scope, argument->expression, argument->type, 0);
	bool is_as_typed = text == argument->expression && argument->span.length;
	struct source *source = ARENA_NEW(scope->arena, struct source);
	source->text = is_as_typed ? written->spec->text : text;
	source->size = strlen(source->text);
	uint32_t start = is_as_typed ? argument->span.start : 0;
	const struct node *node;
	TRY(expression_parse(scope->arena, (struct span){source, start, start + strlen(text)},
			     &node));
	*ret = (struct node *)node; // it was just made, in our arena
	return adapt(scope, written->aliases, *ret);
}

// Only casts and members need types, so a marker's plain arguments never open the debuginfo.
static bool needs_debuginfo(const struct node *node)
{
	if (!node)
		return false;
	if (node->kind == NODE_NAME)
		return *node->name != '$' && !starts_with(node->name, "arg");
	return node->kind > NODE_CHOICE || node->kind == NODE_CALL || needs_debuginfo(node->a) ||
	       needs_debuginfo(node->b) || needs_debuginfo(node->c);
}

struct error *argument_bind(struct probe_scope *scope, const struct node *node,
			    const struct term **ret)
{
	struct expression_site *context = &scope->context;
	if (!context->info && needs_debuginfo(node) &&
	    (context->info = probe_binary_debuginfo(scope->binary)) && scope->site->note)
		context->function = probe_binary_function_at(scope->binary, context->pc, true);
	return expression_bind(scope->arena, context, node, ret);
}
