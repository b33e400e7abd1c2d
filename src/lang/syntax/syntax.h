// lang/syntax/syntax.h: a recipe or an expression as it was written. Nodes live in the parser's
// arena.
#pragma once

#include "base/alloc.h"
#include "lang/syntax/source.h"

#include <stdbool.h>

enum { SYNTAX_MAX_NESTING = 200, SYNTAX_MAX_BYTES = 4 << 20 };

// Beside each kind is what it uses. `list` is a chain of nodes through `next`.
enum node_kind {
	NODE_NUMBER,   // number, flags
	NODE_STRING,   // name
	NODE_NAME,     // name
	NODE_REGISTER, // name
	NODE_MEMBER,   // a.name or a->name, which mean the same
	NODE_INDEX,    // a[b]
	NODE_CALL,     // name(list); an argument may have a label
	NODE_UNARY,    // name a
	NODE_BINARY,   // a name b
	NODE_CHOICE,   // a ? b : c
	NODE_CAST,     // (a)b
	NODE_SIZEOF,   // a, a type or an expression
	NODE_ASSIGN,   // a name= b, where name may be ""; NODE_IS_POSTFIX

	NODE_TYPE_NAME, // name
	NODE_STRUCT,	// these three: tag name, size a, list, NODE_HAS_BODY
	NODE_UNION,
	NODE_ENUM,
	NODE_POINTER,	    // to a
	NODE_ARRAY,	    // a[b]
	NODE_FUNCTION_TYPE, // returning a
	NODE_FIELD,	    // a name : b; if NODE_HAS_OFFSET, at byte c or else bit `number`
	NODE_ENUMERATOR,    // name = a

	NODE_BLOCK,   // list
	NODE_LET,     // type a, name = b; either may be absent
	NODE_IF,      // a, then b, else c
	NODE_LOOP,    // for (list; a; b) c; NODE_IS_POSTFIX for do-while
	NODE_RETURN,  // a
	NODE_CONTROL, // name: break, continue, pause, stop, keep or retract

	NODE_RUNTIME,  // name, list
	NODE_MATCH,    // list, NODE_IS_ANY, NODE_IS_TEXT, NODE_IS_FILE
	NODE_RULE,     // name is its keyword, label its subject, list its globs, and a its text
	NODE_FRAMES,   // list, body a; name is its keyword, and label the word after `paired`
	NODE_WHEN,     // a, then the block b, else the block c
	NODE_INCLUDE,  // name
	NODE_CONSTANT, // name = a
	NODE_FUNCTION, // name(list of NODE_LET) a
	NODE_TYPEDEF,  // these two: type a, name
	NODE_EXTERN,
};

enum node_flag {
	NODE_IS_UNSIGNED = 1 << 0,
	NODE_IS_LONG = 1 << 1,
	NODE_IS_LONG_LONG = 1 << 2,
	NODE_IS_DECIMAL = 1 << 3,
	NODE_IS_POSTFIX = 1 << 4,
	NODE_HAS_BODY = 1 << 5,
	NODE_HAS_OFFSET = 1 << 6,
	NODE_IS_ANY = 1 << 7,
	NODE_IS_CHARACTER = 1 << 8,
	NODE_SHARES_TYPE = 1 << 9, // with the field before it, as y does in `int x, y;`
	NODE_IS_TEXT = 1 << 10,
	NODE_IS_FILE = 1 << 11,
};

struct node {
	enum node_kind kind;
	unsigned flags;
	struct span span; // the token that errors point at
	const char *name, *label;
	uint64_t number;
	struct node *a, *b, *c, *list, *next;
};

#define node_for_each(item, first) \
	for (const struct node *item = (first); item; (item) = (item)->next)

static inline bool node_is_type(const struct node *node)
{
	return node->kind >= NODE_TYPE_NAME && node->kind <= NODE_FUNCTION_TYPE;
}

struct buffer;
void node_spell(const struct node *node, struct buffer *out);

// *ret is the first of the file's declarations, or NULL.
MUST_USE struct error *parse_file(struct arena *arena, const struct source *source,
				  const struct node **ret);
// FUNC=EXPR, as the NODE_FRAMES that it is short for.
MUST_USE struct error *parse_frame_flag(struct arena *arena, const struct source *source,
					const struct node **ret);
// KEY=FUNC:EXPR, the same.
MUST_USE struct error *parse_tag_flag(struct arena *arena, const struct source *source,
				      const struct node **ret);
