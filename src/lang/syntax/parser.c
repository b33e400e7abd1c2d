#include "lang/syntax/parser.h"

#include "base/util.h"

struct parser parser_start(struct arena *arena, struct span text)
{
	return (struct parser){arena, text, token_at(text, text.start)};
}

void parser_fail(struct parser *p, struct span span, const char *format, ...)
{
	if (p->error)
		return;
	AUTO(heap) char *message = FORMATTED(format);
	p->error = span_error(span, "%s", message);
	p->token.kind = TOKEN_END;
}

void parser_fail_expected(struct parser *p, const char *what)
{
	if (p->token.kind == TOKEN_BAD)
		parser_fail(p, p->token.span, "%s", p->token.problem);
	else
		parser_fail(p, p->token.span, "expected %s%s", what,
			    p->token.kind == TOKEN_END ? " before the end" : "");
}

struct token parser_after(const struct parser *p, const struct token *token)
{
	return token_at(p->text, token->span.end);
}

void parser_advance(struct parser *p)
{
	if (!p->error)
		p->token = parser_after(p, &p->token);
}

bool parser_accept(struct parser *p, const char *spelling)
{
	if (!parser_at(p, spelling))
		return false;
	parser_advance(p);
	return true;
}

void parser_expect(struct parser *p, const char *spelling)
{
	if (!parser_accept(p, spelling))
		parser_fail_expected(p, arena_printf(p->arena, "'%s'", spelling));
}

const char *parser_take(struct parser *p, enum token_kind kind, const char *what)
{
	if (p->token.kind != kind) {
		parser_fail_expected(p, what);
		return "";
	}
	const char *text = token_text(&p->token, p->arena);
	parser_advance(p);
	return text;
}

bool parser_until(struct parser *p, const char *closing)
{
	if (p->token.kind != TOKEN_END && !parser_at(p, closing))
		return true;
	parser_expect(p, closing);
	return false;
}

void parser_descend(struct parser *p)
{
	if (++p->depth > SYNTAX_MAX_NESTING)
		parser_fail(p, p->token.span, "this is nested more than %d deep",
			    SYNTAX_MAX_NESTING);
}

struct node *parser_node(struct parser *p, enum node_kind kind)
{
	struct node *node = ARENA_NEW(p->arena, struct node);
	*node = (struct node){.kind = kind, .span = p->token.span};
	return node;
}
