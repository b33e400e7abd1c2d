// --frame and --tag, as the frames blocks that they are short for.
#include "lang/expression.h"
#include "lang/syntax/syntax.h"

#include <ctype.h>
#include <string.h>

static struct span trimmed(struct span span)
{
	const unsigned char *text = (const unsigned char *)span.source->text;
	while (span.start < span.end && isspace(text[span.start]))
		span.start++;
	while (span.start < span.end && isspace(text[span.end - 1]))
		span.end--;
	return span;
}

// frames FUNCTION { CALLEE(arguments); }
static const struct node *block_calling(struct arena *arena, struct span function,
					const char *callee, struct node *arguments,
					struct span span)
{
	enum { FRAMES, FUNCTION, CALL, NODE_COUNT };
	struct node *nodes = arena_alloc(arena, NODE_COUNT * sizeof(*nodes));
	nodes[FRAMES] = (struct node){NODE_FRAMES, .span = function, .list = &nodes[FUNCTION],
				      .a = &nodes[CALL]};
	nodes[FUNCTION] = (struct node){NODE_STRING, .span = function,
					.name = arena_printf(arena, "%.*s", SPAN_TEXT(function))};
	nodes[CALL] = (struct node){NODE_CALL, .span = span, .name = callee, .list = arguments};
	return nodes;
}

struct error *parse_frame_flag(struct arena *arena, const struct source *source,
			       const struct node **ret)
{
	struct span all = {source, 0, source->size};
	const char *equals = memchr(source->text, '=', source->size);
	struct span name = trimmed((struct span){source, 0, equals ? equals - source->text : 0});
	if (name.start == name.end)
		return span_error(all, "expected FUNC=EXPR, as in 'execute_fn=fn->name'");
	const struct node *expression;
	all.start = equals + 1 - source->text;
	TRY(expression_parse(arena, all, &expression));
	struct node *argument = arena_memdup(arena, expression, sizeof(*expression));
	argument->label = "name";
	*ret = block_calling(arena, name, "yield", argument, all);
	return NULL;
}

// The first that is no part of a "::", or NULL.
static const char *lone_colon(const char *text)
{
	while ((text = strchr(text, ':')) && text[1] == ':')
		text += 2;
	return text;
}

struct error *parse_tag_flag(struct arena *arena, const struct source *source,
			     const struct node **ret)
{
	struct span all = {source, 0, source->size};
	const char *text = source->text, *equals = strchr(text, '=');
	const char *colon = equals ? lone_colon(equals) : NULL;
	struct span key = trimmed((struct span){source, 0, colon ? equals - text : 0});
	struct span function =
		colon ? trimmed((struct span){source, equals + 1 - text, colon - text}) : key;
	if (key.start == key.end || function.start == function.end)
		return span_error(
			all, "expected KEY=FUNC:EXPR, as in 'query=PortalRun:debug_query_string'");
	const struct node *expression;
	all.start = colon + 1 - text;
	TRY(expression_parse(arena, all, &expression));
	struct node *arguments = ARENA_NEW(arena, struct node);
	*arguments = (struct node){NODE_STRING, .span = key,
				   .name = arena_printf(arena, "%.*s", SPAN_TEXT(key)),
				   .next = (struct node *)expression};
	*ret = block_calling(arena, function, "label", arguments, all);
	return NULL;
}
