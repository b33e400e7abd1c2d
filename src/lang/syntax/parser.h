// lang/syntax/parser.h: what the parts of the parser share.
//
// The first error is kept, and from then on the input seems to have ended. So every rule returns
// a node, and only the outermost caller asks whether it can be believed.
#pragma once

#include "lang/syntax/lexer.h"
#include "lang/syntax/syntax.h"

struct parser {
	struct arena *arena;
	struct span text;
	struct token token; // the next one
	unsigned depth;
	struct error *error;
};

struct parser parser_start(struct arena *arena, struct span text);
PRINTF_LIKE(3, 4) void parser_fail(struct parser *p, struct span span, const char *format, ...);
void parser_fail_expected(struct parser *p, const char *what);
void parser_advance(struct parser *p);
struct token parser_after(const struct parser *p, const struct token *token);
bool parser_accept(struct parser *p, const char *spelling);
void parser_expect(struct parser *p, const char *spelling);
const char *parser_take(struct parser *p, enum token_kind kind, const char *what);
// Whether a list goes on. If not, its closing token has been taken.
bool parser_until(struct parser *p, const char *closing);
// Counts one more level of nesting. The caller puts `depth` back.
void parser_descend(struct parser *p);
struct node *parser_node(struct parser *p, enum node_kind kind); // at the next token

static inline bool parser_at(const struct parser *p, const char *spelling)
{
	return token_is(&p->token, spelling);
}

// Adds a chain of nodes to a list, and returns the list's new end.
static inline struct node **node_append(struct node **end, struct node *nodes)
{
	for (*end = nodes; *end;)
		end = &(*end)->next;
	return end;
}

struct node *parse_expression(struct parser *p);
struct node *parse_conditional(struct parser *p);

bool token_starts_type(const struct token *token); // a keyword or a built-in type's name
struct node *parse_specifier(struct parser *p);
// Fills in the name, span and type (`a`) of `declared`. The name may be absent.
void parse_declarator(struct parser *p, struct node *specifier, struct node *declared);
struct node *parse_type(struct parser *p);
