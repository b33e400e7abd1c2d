// The grammar of statements and declarations.
#include "base/near.h"
#include "base/util.h"
#include "lang/syntax/parser.h"

enum nesting { IN_FILE, IN_RUNTIME, IN_WHEN };

static struct node *parse_statement(struct parser *p);
static struct node *parse_declaration(struct parser *p, enum nesting nesting);

// block = "{" { statement } "}"
static struct node *parse_block(struct parser *p)
{
	struct node *node = parser_node(p, NODE_BLOCK);
	parser_expect(p, "{");
	for (struct node **end = &node->list; parser_until(p, "}");)
		end = node_append(end, parse_statement(p));
	return node;
}

static struct node *parse_named(struct parser *p, enum node_kind kind, const char *what)
{
	struct node *node = parser_node(p, kind);
	node->name = parser_take(p, TOKEN_NAME, what);
	return node;
}

// declarations = specifier declarator [ "=" expression ] { "," ... }
static struct node *parse_declarators(struct parser *p, enum node_kind kind, bool takes_several)
{
	struct node *specifier = parse_specifier(p), *first = NULL, **end = &first;
	do {
		struct node *node = parser_node(p, kind);
		parse_declarator(p, specifier, node);
		if (!node->name)
			parser_fail_expected(p, "a name");
		if (kind == NODE_LET && takes_several && parser_accept(p, "="))
			node->b = parse_expression(p);
		end = node_append(end, node);
	} while (takes_several && parser_accept(p, ","));
	return first;
}

// `int x`, `Frame f` or `Frame *f =`. No statement has a use for `a * b` alone.
static bool at_typed_variable(const struct parser *p)
{
	if (token_starts_type(&p->token))
		return true;
	struct token next = parser_after(p, &p->token);
	return p->token.kind == TOKEN_NAME && (next.kind == TOKEN_NAME || token_is(&next, "*"));
}

// simple = "let" NAME "=" expression | declarations | expression { "," expression }
static struct node *parse_simple(struct parser *p)
{
	if (parser_accept(p, "let")) {
		struct node *node = parse_named(p, NODE_LET, "a variable's name");
		parser_expect(p, "=");
		node->b = parse_expression(p);
		return node;
	}
	if (at_typed_variable(p))
		return parse_declarators(p, NODE_LET, true);
	struct node *first = NULL, **end = &first;
	do
		end = node_append(end, parse_expression(p));
	while (parser_accept(p, ","));
	return first;
}

static struct node *parse_condition(struct parser *p)
{
	parser_expect(p, "(");
	struct node *node = parse_expression(p);
	parser_expect(p, ")");
	return node;
}

// A statement can be several nodes, and a body has to be one.
static struct node *parse_body(struct parser *p, struct node *(*parse)(struct parser *p))
{
	struct node *node = parser_node(p, NODE_BLOCK);
	node->list = parse(p);
	return node;
}

// loop = "for" "(" [ simple ] ";" [ expression ] ";" [ simple ] ")" statement
//      | "while" condition statement | "do" statement "while" condition ";"
static struct node *parse_loop(struct parser *p)
{
	struct node *node = parser_node(p, NODE_LOOP);
	if (parser_accept(p, "do")) {
		node->flags = NODE_IS_POSTFIX;
		node->c = parse_body(p, parse_statement);
		parser_expect(p, "while");
		node->a = parse_condition(p);
		parser_expect(p, ";");
		return node;
	}
	if (parser_accept(p, "while")) {
		node->a = parse_condition(p);
	} else {
		parser_expect(p, "for");
		parser_expect(p, "(");
		node->list = parser_at(p, ";") ? NULL : parse_simple(p);
		parser_expect(p, ";");
		node->a = parser_at(p, ";") ? NULL : parse_expression(p);
		parser_expect(p, ";");
		node->b = parser_at(p, ")") ? NULL : parse_body(p, parse_simple);
		parser_expect(p, ")");
	}
	node->c = parse_body(p, parse_statement);
	return node;
}

// if = "if" condition statement [ "else" statement ]
static struct node *parse_if(struct parser *p)
{
	struct node *node = parser_node(p, NODE_IF);
	parser_advance(p);
	node->a = parse_condition(p);
	node->b = parse_body(p, parse_statement);
	if (parser_accept(p, "else"))
		node->c = parse_body(p, parse_statement);
	return node;
}

// The statements that end in ";".
static struct node *parse_short_statement(struct parser *p)
{
	if (parser_at(p, "break") || parser_at(p, "continue") || parser_at(p, "pause") ||
	    parser_at(p, "stop") || parser_at(p, "keep") || parser_at(p, "retract"))
		return parse_named(p, NODE_CONTROL, "a statement");
	if (parser_at(p, ";"))
		return parser_node(p, NODE_BLOCK);
	if (!parser_at(p, "return"))
		return parse_simple(p);
	struct node *node = parse_named(p, NODE_RETURN, "return");
	node->a = parser_at(p, ";") ? NULL : parse_expression(p);
	return node;
}

static struct node *parse_statement(struct parser *p)
{
	parser_descend(p);
	struct node *node;
	if (parser_at(p, "{")) {
		node = parse_block(p);
	} else if (parser_at(p, "if")) {
		node = parse_if(p);
	} else if (parser_at(p, "for") || parser_at(p, "while") || parser_at(p, "do")) {
		node = parse_loop(p);
	} else {
		node = parse_short_statement(p);
		parser_expect(p, ";");
	}
	p->depth--;
	return node;
}

static struct node *parse_string(struct parser *p, enum node_kind kind, const char *what)
{
	struct node *node = parser_node(p, kind);
	node->name = parser_take(p, TOKEN_STRING, what);
	return node;
}

static void parse_strings(struct parser *p, struct node *node, const char *what)
{
	struct node **end = &node->list;
	do
		end = node_append(end, parse_string(p, NODE_STRING, what));
	while (parser_accept(p, ","));
	parser_expect(p, ";");
}

// match = "match" [ "any" | "all" ] ( "symbol" | "text" | "file" ) STRING { "," STRING } ";"
static struct node *parse_match(struct parser *p)
{
	struct node *node = parser_node(p, NODE_MATCH);
	if (!parser_accept(p, "all") && parser_accept(p, "any"))
		node->flags = NODE_IS_ANY;
	if (parser_accept(p, "text"))
		node->flags |= NODE_IS_TEXT;
	else if (parser_accept(p, "file"))
		node->flags |= NODE_IS_FILE | NODE_IS_ANY;
	else
		parser_expect(p, "symbol");
	parse_strings(p, node,
		      node->flags & ~NODE_IS_ANY ? "text in quotes" : "a symbol's name in quotes");
	return node;
}

static bool at_rule(const struct parser *p)
{
	return parser_at(p, "plumbing") || parser_at(p, "library") || parser_at(p, "activity") ||
	       parser_at(p, "waits");
}

// rule = ( "plumbing" | "library" | ( "activity" | "waits" ) STRING ":" )
//        [ "script" | "file" | "module" ] STRING { "," STRING } ";"
static struct node *parse_rule(struct parser *p)
{
	bool has_text = parser_at(p, "activity") || parser_at(p, "waits");
	struct node *node = parse_named(p, NODE_RULE, "a rule");
	if (has_text) {
		node->a = parse_string(p, NODE_STRING, "what to call it, in quotes");
		parser_expect(p, ":");
	}
	if (parser_at(p, "script") || parser_at(p, "file") || parser_at(p, "module"))
		node->label = parser_take(p, TOKEN_NAME, "a subject");
	parse_strings(p, node, "a glob in quotes");
	return node;
}

// frames = ( "frames" | "step" ) function { "," function }
//          [ "paired" ( "innermost" | "outermost" ) ] block
//        | ( "sample" | "names" | "tasks" ) block
static struct node *parse_frames(struct parser *p)
{
	struct node *node = parse_named(p, NODE_FRAMES, "a block"), **end = &node->list;
	bool has_functions =
		!p->error && (streq(node->name, "frames") || streq(node->name, "step"));
	for (bool goes_on = has_functions; goes_on; goes_on = parser_accept(p, ",")) {
		struct node *function = parser_node(p, NODE_STRING);
		enum token_kind kind = p->token.kind == TOKEN_STRING ? TOKEN_STRING : TOKEN_NAME;
		function->name =
			parser_accept(p, "*") ? "*" : parser_take(p, kind, "a function's name");
		if (parser_accept(p, "+"))
			function->name = arena_printf(p->arena, "%s+%s", function->name,
						      parser_take(p, TOKEN_NUMBER, "an address"));
		end = node_append(end, function);
	}
	if (has_functions && streq(node->name, "frames") && parser_accept(p, "paired")) {
		if (!parser_at(p, "innermost") && !parser_at(p, "outermost"))
			parser_fail(p, p->token.span,
				    "frames are paired from the innermost or the outermost");
		node->label = parser_take(p, TOKEN_NAME, "innermost or outermost");
	}
	node->a = parse_block(p);
	return node;
}

static struct node *parse_declarations(struct parser *p, struct node *node, enum nesting nesting)
{
	parser_expect(p, "{");
	for (struct node **end = &node->list; parser_until(p, "}");)
		end = node_append(end, parse_declaration(p, nesting));
	return node;
}

// when = "when" expression declarations [ "else" ( when | declarations ) ]
static struct node *parse_when(struct parser *p)
{
	struct node *node = parser_node(p, NODE_WHEN);
	node->a = parse_conditional(p);
	node->b = parse_declarations(p, parser_node(p, NODE_BLOCK), IN_WHEN);
	if (!parser_accept(p, "else"))
		return node;
	node->c = parser_node(p, NODE_BLOCK);
	if (parser_at(p, "when"))
		node->c->list = parse_declaration(p, IN_WHEN);
	else
		parse_declarations(p, node->c, IN_WHEN);
	return node;
}

// function = "function" NAME "(" [ parameter { "," parameter } ] ")" block
static struct node *parse_function(struct parser *p)
{
	struct node *node = parse_named(p, NODE_FUNCTION, "a function's name");
	parser_expect(p, "(");
	for (struct node **end = &node->list; parser_until(p, ")");) {
		if (node->list)
			parser_expect(p, ",");
		end = node_append(end, at_typed_variable(p)
					       ? parse_declarators(p, NODE_LET, false)
					       : parse_named(p, NODE_LET, "a parameter"));
	}
	node->a = parse_block(p);
	return node;
}

static struct node *parse_runtime(struct parser *p)
{
	struct node *node = parser_node(p, NODE_RUNTIME);
	enum token_kind kind = p->token.kind == TOKEN_STRING ? TOKEN_STRING : TOKEN_NAME;
	node->name = parser_take(p, kind, "the runtime's name");
	return parse_declarations(p, node, IN_RUNTIME);
}

static void fail_unknown_declaration(struct parser *p)
{
	static const char *const keywords[] = {
		"runtime", "match",    "frames",   "when",     "include",  "unsupported",
		"version", "const",    "function", "typedef",  "extern",   "struct",
		"union",   "enum",     "step",	   "sample",   "perf_map", "name_code",
		"names",   "plumbing", "library",  "activity", "waits",	   "tasks",
	};
	if (p->error)
		return;
	AUTO(near) struct near near = {.wanted = token_text(&p->token, p->arena)};
	for (size_t i = 0; p->token.kind == TOKEN_NAME && i < ARRAY_SIZE(keywords); i++)
		near_offer(&near, keywords[i]);
	parser_fail_expected(p, "a declaration, such as runtime, match, frames or struct");
	p->error = near_hint(&near, p->error);
}

// The declarations that end in ";".
static struct node *parse_short_declaration(struct parser *p)
{
	if (parser_accept(p, "include"))
		return parse_string(p, NODE_INCLUDE, "a file's name in quotes");
	if (parser_accept(p, "typedef"))
		return parse_declarators(p, NODE_TYPEDEF, true);
	if (parser_accept(p, "extern"))
		return parse_declarators(p, NODE_EXTERN, true);
	if (parser_at(p, "struct") || parser_at(p, "union") || parser_at(p, "enum"))
		return parse_specifier(p);
	struct token second = parser_after(p, &p->token);
	if ((parser_at(p, "unsupported") || parser_at(p, "perf_map") ||
	     parser_at(p, "name_code")) &&
	    token_is(&second, "("))
		return parse_conditional(p);
	if (!parser_at(p, "version") && !parser_accept(p, "const"))
		fail_unknown_declaration(p);
	struct node *node = parse_named(p, NODE_CONSTANT, "a constant's name");
	parser_expect(p, "=");
	node->a = parse_conditional(p);
	return node;
}

static struct node *parse_declaration(struct parser *p, enum nesting nesting)
{
	if (parser_at(p, "runtime") && nesting != IN_FILE)
		parser_fail(p, p->token.span, "a runtime cannot be inside another block");
	if (parser_at(p, "match") && nesting != IN_RUNTIME)
		parser_fail(p, p->token.span, "match belongs directly inside runtime NAME { }");
	bool is_for_user_space = parser_at(p, "names") || parser_at(p, "tasks");
	if (is_for_user_space && nesting != IN_RUNTIME)
		parser_fail(p, p->token.span, "%s belongs directly inside runtime NAME { }",
			    token_text(&p->token, p->arena));
	parser_descend(p);
	struct node *node;
	if (parser_accept(p, "runtime")) {
		node = parse_runtime(p);
	} else if (parser_accept(p, "match")) {
		node = parse_match(p);
	} else if (parser_at(p, "frames") || parser_at(p, "step") || parser_at(p, "sample") ||
		   is_for_user_space) {
		node = parse_frames(p);
	} else if (at_rule(p)) {
		node = parse_rule(p);
	} else if (parser_accept(p, "when")) {
		node = parse_when(p);
	} else if (parser_accept(p, "function")) {
		node = parse_function(p);
	} else {
		node = parse_short_declaration(p);
		parser_expect(p, ";");
	}
	p->depth--;
	return node;
}

struct error *parse_file(struct arena *arena, const struct source *source, const struct node **ret)
{
	if (source->size > SYNTAX_MAX_BYTES)
		return error_create(ERROR_FAILED, "%s: a recipe cannot be larger than %d MiB",
				    source->name, SYNTAX_MAX_BYTES >> 20);
	if (memchr(source->text, 0, source->size))
		return error_create(ERROR_FAILED,
				    "%s has NUL bytes; a recipe is text in UTF-8, not UTF-16",
				    source->name);
	struct parser p = parser_start(arena, (struct span){source, 0, source->size});
	struct node *first = NULL;
	for (struct node **end = &first; p.token.kind != TOKEN_END;)
		end = node_append(end, parse_declaration(&p, IN_FILE));
	TRY(p.error);
	*ret = first;
	return NULL;
}
