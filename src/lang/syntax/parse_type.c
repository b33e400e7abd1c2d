// The grammar of types, which is C's with stated offsets and sizes.
#include "base/util.h"
#include "lang/check/base_types.h"
#include "lang/syntax/parser.h"

enum word { UNSIGNED, SIGNED, LONG, SHORT, INT, CHAR, DOUBLE, INT128, WORD_COUNT };

static const char *const words[WORD_COUNT] = {"unsigned", "signed", "long",   "short",
					      "int",	  "char",   "double", "__int128"};

static enum word word_of(const struct token *token)
{
	enum word word = 0;
	while (word < WORD_COUNT && !token_is(token, words[word]))
		word++;
	return word;
}

static bool is_qualifier(const struct token *token)
{
	return token_is(token, "const") || token_is(token, "volatile") ||
	       token_is(token, "restrict") || token_is(token, "_Atomic") ||
	       token_is(token, "__thread") || token_is(token, "_Thread_local");
}

static void skip_qualifiers(struct parser *p)
{
	while (is_qualifier(&p->token))
		parser_advance(p);
}

static bool is_tag_keyword(const struct token *token)
{
	return token_is(token, "struct") || token_is(token, "union") || token_is(token, "enum");
}

bool token_starts_type(const struct token *token)
{
	struct span span = token->span;
	return token->kind == TOKEN_NAME &&
	       (is_qualifier(token) || is_tag_keyword(token) || word_of(token) < WORD_COUNT ||
		is_base_type_name(span.source->text + span.start, span.end - span.start));
}

// Gives `long unsigned int` and its like one spelling each.
static const char *parse_words(struct parser *p)
{
	unsigned seen[WORD_COUNT] = {0};
	for (enum word word; (word = word_of(&p->token)) < WORD_COUNT; skip_qualifiers(p)) {
		seen[word]++;
		parser_advance(p);
	}
	if (seen[DOUBLE])
		return seen[LONG] ? "long double" : "double";
	const char *sign = seen[UNSIGNED]		? "unsigned "
			   : seen[SIGNED] && seen[CHAR] ? "signed "
							: "";
	const char *width = seen[CHAR]	     ? "char"
			    : seen[INT128]   ? "__int128"
			    : seen[SHORT]    ? "short"
			    : seen[LONG] > 1 ? "long long"
			    : seen[LONG]     ? "long"
					     : "int";
	return arena_printf(p->arena, "%s%s", sign, width);
}

static uint64_t take_number(struct parser *p, const char *what, uint64_t most)
{
	uint64_t number = p->token.number;
	if (p->token.kind == TOKEN_NUMBER && number > most)
		parser_fail(p, p->token.span, "%s cannot be more than %ju", what, (uintmax_t)most);
	parser_take(p, TOKEN_NUMBER, what);
	return number;
}

// fields = [ "@" ( NUMBER [ "." NUMBER ] | "(" conditional ")" ) ]
//          specifier field { "," field } ";"
// field  = declarator [ ":" conditional ]
static struct node *parse_fields(struct parser *p)
{
	struct node *first = parser_node(p, NODE_FIELD);
	if (parser_accept(p, "@")) {
		first->flags = NODE_HAS_OFFSET;
		if (parser_accept(p, "(")) {
			first->c = parse_conditional(p);
			parser_expect(p, ")");
		} else {
			first->number = take_number(p, "an offset", UINT32_MAX) * 8;
			if (parser_accept(p, "."))
				first->number += take_number(p, "a bit's number", 63);
		}
	}
	struct node *specifier = parse_specifier(p);
	for (struct node *field = first;; field = field->next) {
		parse_declarator(p, specifier, field);
		if (parser_accept(p, ":"))
			field->b = parse_conditional(p);
		if (!parser_accept(p, ","))
			break;
		field->next = parser_node(p, NODE_FIELD);
		field->next->flags = NODE_SHARES_TYPE;
	}
	parser_expect(p, ";");
	return first;
}

// enumerator = NAME [ "=" conditional ] [ "," ]
static struct node *parse_enumerator(struct parser *p)
{
	struct node *node = parser_node(p, NODE_ENUMERATOR);
	node->name = parser_take(p, TOKEN_NAME, "a constant's name");
	if (parser_accept(p, "="))
		node->a = parse_conditional(p);
	if (!parser_at(p, "}"))
		parser_expect(p, ",");
	return node;
}

static bool at_size(const struct parser *p)
{
	if (!parser_at(p, "size"))
		return false;
	struct parser next = *p;
	next.token = parser_after(p, &p->token);
	return next.token.kind == TOKEN_NUMBER || parser_at(&next, "(");
}

// size = "size" ( NUMBER | "(" conditional ")" )
static struct node *parse_size(struct parser *p)
{
	parser_advance(p);
	if (parser_accept(p, "(")) {
		struct node *size = parse_conditional(p);
		parser_expect(p, ")");
		return size;
	}
	struct node *size = parser_node(p, NODE_NUMBER);
	size->number = take_number(p, "a size", UINT32_MAX);
	return size;
}

// tagged = ( "struct" | "union" | "enum" ) [ NAME ] [ size ] [ "{" ... "}" ]
static struct node *parse_tagged(struct parser *p)
{
	struct node *node = parser_node(p, parser_at(p, "struct")  ? NODE_STRUCT
					   : parser_at(p, "union") ? NODE_UNION
								   : NODE_ENUM);
	parser_advance(p);
	if (!parser_at(p, "{") && !at_size(p)) {
		node->span = p->token.span;
		node->name = parser_take(p, TOKEN_NAME, "a tag or '{'");
	}
	if (at_size(p)) {
		node->a = parse_size(p);
	} else if (!parser_at(p, "{")) {
		return node;
	}
	node->flags = NODE_HAS_BODY;
	parser_expect(p, "{");
	parser_descend(p);
	for (struct node **end = &node->list; parser_until(p, "}");)
		end = node_append(end,
				  node->kind == NODE_ENUM ? parse_enumerator(p) : parse_fields(p));
	p->depth--;
	return node;
}

// specifier = tagged | WORD { WORD } | NAME, with qualifiers anywhere
struct node *parse_specifier(struct parser *p)
{
	skip_qualifiers(p);
	struct node *node;
	if (is_tag_keyword(&p->token)) {
		node = parse_tagged(p);
	} else {
		node = parser_node(p, NODE_TYPE_NAME);
		node->name = word_of(&p->token) < WORD_COUNT ? parse_words(p)
							     : parser_take(p, TOKEN_NAME, "a type");
	}
	skip_qualifiers(p);
	return node;
}

static void skip_parameters(struct parser *p)
{
	for (size_t open = 1; open && p->token.kind != TOKEN_END; parser_advance(p))
		open += parser_at(p, "(") - parser_at(p, ")");
}

// suffixes = { "[" [ conditional ] "]" | "(" ... ")" }
static struct node *parse_suffixes(struct parser *p, struct node *type)
{
	if (!parser_at(p, "[") && !parser_at(p, "("))
		return type;
	struct node *node = parser_node(p, parser_at(p, "[") ? NODE_ARRAY : NODE_FUNCTION_TYPE);
	parser_advance(p);
	parser_descend(p);
	if (node->kind == NODE_FUNCTION_TYPE) {
		skip_parameters(p);
	} else if (!parser_accept(p, "]")) {
		node->b = parse_conditional(p);
		parser_expect(p, "]");
	}
	node->a = parse_suffixes(p, type);
	return node;
}

// declarator = { "*" } ( "(" declarator ")" | [ NAME ] ) suffixes
void parse_declarator(struct parser *p, struct node *specifier, struct node *declared)
{
	unsigned depth = p->depth;
	struct node *type = specifier;
	for (; parser_at(p, "*"); skip_qualifiers(p)) {
		struct node *pointer = parser_node(p, NODE_POINTER);
		pointer->a = type;
		type = pointer;
		parser_advance(p);
		parser_descend(p);
	}
	struct token second = parser_at(p, "(") ? parser_after(p, &p->token) : p->token;
	if (parser_at(p, "(") && token_is(&second, "*")) {
		// What the inner declarator applies to is known only after it.
		struct node *inner = parser_node(p, NODE_TYPE_NAME);
		parser_advance(p);
		parse_declarator(p, inner, declared);
		parser_expect(p, ")");
		if (!parser_at(p, "[") && !parser_at(p, "("))
			parser_fail_expected(p, "'[' or '('");
		*inner = *parse_suffixes(p, type);
	} else {
		if (p->token.kind == TOKEN_NAME) {
			declared->span = p->token.span;
			declared->name = parser_take(p, TOKEN_NAME, "a name");
		}
		declared->a = parse_suffixes(p, type);
	}
	p->depth = depth;
}

// type = specifier declarator, with no name
struct node *parse_type(struct parser *p)
{
	struct node declared = {0};
	parse_declarator(p, parse_specifier(p), &declared);
	if (declared.name)
		parser_fail(p, declared.span, "expected ')' after the type");
	return declared.a;
}
