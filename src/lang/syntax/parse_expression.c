// The grammar of expressions.
#include "base/util.h"
#include "lang/expression.h"
#include "lang/syntax/parser.h"

// A node that is named after the next token, which it takes.
static struct node *take_node(struct parser *p, enum node_kind kind)
{
	struct node *node = parser_node(p, kind);
	node->name = token_text(&p->token, p->arena);
	parser_advance(p);
	return node;
}

static struct node *parse_number(struct parser *p)
{
	struct token token = p->token;
	struct node *node = take_node(p, NODE_NUMBER);
	node->number = token.number;
	node->flags = (token.is_unsigned ? NODE_IS_UNSIGNED : 0) |
		      (node->name[0] == '\'' ? NODE_IS_CHARACTER : 0) |
		      (token.is_decimal ? NODE_IS_DECIMAL : 0) |
		      (token.longs == 1 ? NODE_IS_LONG : 0) |
		      (token.longs == 2 ? NODE_IS_LONG_LONG : 0);
	if (parser_at(p, ".") && p->token.span.start == token.span.end)
		parser_fail(p, token.span, "only whole numbers can be computed with");
	return node;
}

// Whether a type, and not an expression, starts at a token: `struct x`, `int` or `Name *)`.
static bool is_type_at(const struct parser *p, struct token token)
{
	if (token_starts_type(&token))
		return true;
	if (token.kind != TOKEN_NAME)
		return false;
	size_t stars = 0;
	for (token = parser_after(p, &token); token_is(&token, "*") || token_is(&token, "const");
	     token = parser_after(p, &token))
		stars++;
	return stars && (token_is(&token, ")") || token_is(&token, ","));
}

// argument = [ NAME ":" ] ( type | expression )
static struct node *parse_argument(struct parser *p)
{
	const char *label = NULL;
	struct token second = parser_after(p, &p->token);
	if (p->token.kind == TOKEN_NAME && token_is(&second, ":")) {
		label = parser_take(p, TOKEN_NAME, "a label");
		parser_advance(p);
	}
	struct node *node = is_type_at(p, p->token) ? parse_type(p) : parse_expression(p);
	node->label = label;
	return node;
}

static struct node *parse_arguments(struct parser *p, struct node *call)
{
	call->kind = NODE_CALL;
	parser_expect(p, "(");
	for (struct node **end = &call->list; parser_until(p, ")");) {
		if (call->list && !parser_accept(p, ","))
			parser_fail_expected(p, "',' or ')'");
		end = node_append(end, parse_argument(p));
	}
	return call;
}

static struct node *parse_prefixed(struct parser *p, enum node_kind kind, const char *what)
{
	struct node *node = take_node(p, kind);
	node->span.end = p->token.span.end;
	node->name = parser_take(p, TOKEN_NAME, what);
	return node;
}

// primary = NUMBER | STRING | NAME [ arguments ] | "@var" arguments | "%" NAME | "(" expression ")"
static struct node *parse_primary(struct parser *p)
{
	if (p->token.kind == TOKEN_NUMBER)
		return parse_number(p);
	if (p->token.kind == TOKEN_STRING)
		return take_node(p, NODE_STRING);
	if (p->token.kind == TOKEN_NAME) {
		struct node *node = take_node(p, NODE_NAME);
		return parser_at(p, "(") ? parse_arguments(p, node) : node;
	}
	if (parser_at(p, "%"))
		return parse_prefixed(p, NODE_REGISTER, "a register");
	if (parser_at(p, "@")) {
		struct node *node = parse_prefixed(p, NODE_CALL, "@var");
		node->name = arena_printf(p->arena, "@%s", node->name);
		return parse_arguments(p, node);
	}
	if (!parser_accept(p, "(")) {
		parser_fail_expected(p, "an expression");
		return parser_node(p, NODE_NUMBER);
	}
	struct node *node = parse_expression(p);
	parser_expect(p, ")");
	return node;
}

// ++ and -- are assignments.
static struct node *parse_increment(struct parser *p, struct node *operand)
{
	struct node *one = parser_node(p, NODE_NUMBER), *node = take_node(p, NODE_ASSIGN);
	one->number = 1;
	node->name++;
	node->a = operand;
	node->b = one;
	return node;
}

// postfix = primary { ( "." | "->" ) NAME | "[" expression "]" | "++" | "--" }
static struct node *parse_postfix(struct parser *p)
{
	for (struct node *node = parse_primary(p);; parser_descend(p)) {
		struct node *operand = node;
		if (parser_accept(p, ".") || parser_accept(p, "->")) {
			node = parser_node(p, NODE_MEMBER);
			node->name = parser_take(p, TOKEN_NAME, "a member's name");
		} else if (parser_at(p, "[")) {
			node = take_node(p, NODE_INDEX);
			node->b = parse_expression(p);
			parser_expect(p, "]");
		} else if (parser_at(p, "++") || parser_at(p, "--")) {
			node = parse_increment(p, operand);
			node->flags = NODE_IS_POSTFIX;
		} else {
			return node;
		}
		node->a = operand;
	}
}

static bool is_one_of(const struct token *token, const char *characters)
{
	return token->kind == TOKEN_PUNCTUATION && token->span.end - token->span.start == 1 &&
	       strchr(characters, token->span.source->text[token->span.start]);
}

// Types are not known yet, so `(name)` is a cast if an operand follows. The spacing tells
// `(T)-1` from `(a) - 1`.
static bool at_cast(const struct parser *p)
{
	if (!parser_at(p, "("))
		return false;
	struct token name = parser_after(p, &p->token), closing = parser_after(p, &name);
	if (is_type_at(p, name))
		return true;
	if (name.kind != TOKEN_NAME || !token_is(&closing, ")") ||
	    name.span.source->text[name.span.start] == '$')
		return false;
	struct token next = parser_after(p, &closing);
	if (is_one_of(&next, "*&-+%"))
		return parser_after(p, &next).span.start == next.span.end;
	return next.kind == TOKEN_NAME || next.kind == TOKEN_NUMBER || is_one_of(&next, "(~!@");
}

// unary = ( "-" | "+" | "!" | "~" | "*" | "&" | "++" | "--" | "(" type ")" ) unary
//       | "sizeof" ( "(" argument ")" | unary ) | postfix
static struct node *parse_unary(struct parser *p)
{
	unsigned depth = p->depth;
	parser_descend(p);
	struct node *node;
	if (is_one_of(&p->token, "-+!~*&")) {
		node = take_node(p, NODE_UNARY);
		node->a = parse_unary(p);
	} else if (parser_at(p, "++") || parser_at(p, "--")) {
		node = parse_increment(p, NULL);
		node->a = parse_unary(p);
	} else if (parser_at(p, "sizeof")) {
		node = take_node(p, NODE_SIZEOF);
		bool has_parentheses = parser_accept(p, "(");
		node->a = has_parentheses ? parse_argument(p) : parse_unary(p);
		if (has_parentheses)
			parser_expect(p, ")");
	} else if (at_cast(p)) {
		node = take_node(p, NODE_CAST);
		node->a = parse_type(p);
		parser_expect(p, ")");
		node->b = parse_unary(p);
	} else {
		node = parse_postfix(p);
	}
	p->depth = depth;
	return node;
}

// 0 if it is no binary operator.
static unsigned precedence_of(const struct token *token)
{
	static const char *const levels[][5] = {
		{"??"},	      {"||"},	  {"&&"},	   {"|"},
		{"^"},	      {"&"},	  {"==", "!="},	   {"<", "<=", ">", ">="},
		{"<<", ">>"}, {"+", "-"}, {"*", "/", "%"},
	};
	if (token->kind != TOKEN_PUNCTUATION || is_one_of(token, ";,)]"))
		return 0;
	for (unsigned level = 0; level < ARRAY_SIZE(levels); level++)
		for (const char *const *spelling = levels[level]; *spelling; spelling++)
			if (token_is(token, *spelling))
				return level + 1;
	return 0;
}

// binary = unary { OPERATOR unary }, for the operators above a precedence
static struct node *parse_binary(struct parser *p, unsigned above)
{
	unsigned depth = p->depth;
	struct node *left = parse_unary(p);
	for (unsigned precedence; (precedence = precedence_of(&p->token)) > above;) {
		struct node *node = take_node(p, NODE_BINARY);
		parser_descend(p);
		node->a = left;
		node->b = parse_binary(p, precedence);
		left = node;
	}
	p->depth = depth;
	return left;
}

// conditional = binary [ "?" expression ":" conditional ]
struct node *parse_conditional(struct parser *p)
{
	struct node *condition = parse_binary(p, 0);
	if (!parser_at(p, "?"))
		return condition;
	struct node *node = take_node(p, NODE_CHOICE);
	parser_descend(p);
	node->a = condition;
	node->b = parse_expression(p);
	parser_expect(p, ":");
	node->c = parse_conditional(p);
	p->depth--;
	return node;
}

// expression = conditional [ ( "=" | "+=" | ... ) expression ]
struct node *parse_expression(struct parser *p)
{
	struct node *target = parse_conditional(p);
	struct span span = p->token.span;
	if (p->token.kind != TOKEN_PUNCTUATION || span.source->text[span.end - 1] != '=')
		return target;
	struct node *node = take_node(p, NODE_ASSIGN);
	parser_descend(p);
	node->name = arena_strndup(p->arena, node->name, strlen(node->name) - 1);
	node->a = target;
	node->b = parse_expression(p);
	p->depth--;
	return node;
}

struct error *expression_parse(struct arena *arena, struct span text, const struct node **ret)
{
	struct parser p = parser_start(arena, text);
	const struct node *node = parse_conditional(&p);
	if (parser_at(&p, "="))
		parser_fail(&p, p.token.span, "nothing can be assigned here; to compare, write ==");
	if (p.token.kind != TOKEN_END)
		parser_fail_expected(&p, "an operator, or the end of the expression");
	TRY(p.error);
	*ret = node;
	return NULL;
}

const char *expression_last_name(const struct node *node)
{
	switch (node->kind) {
	case NODE_NAME:
	case NODE_MEMBER:
	case NODE_REGISTER:
		return node->name;
	case NODE_INDEX:
		return expression_last_name(node->a);
	case NODE_CAST:
		return expression_last_name(node->b);
	default:
		return NULL;
	}
}
