// lang/check/term.h: a checked expression or statement, with names bound, calls inlined and
// constants folded. Terms live in an arena, never change once made, and may be shared.
//
// A scalar's value is always extended to 64 bits by its type. An array's value is its address.
#pragma once

#include "lang/expression.h"

// A recipe's variable.
struct local {
	const struct type *type;
	struct local *next; // of the same block
	fetch_slot slot;    // while its block is being generated
};

// Beside each kind is what it uses.
enum term_kind {
	TERM_FAIL,     // can never be read; it stands for any type
	TERM_CONSTANT, // value
	TERM_LOCAL,    // local
	TERM_ARRAY, // a recipe's own: the sequence a of `value` TERM_LOCALs. It has no value itself
	TERM_MEMORY,	       // what is at a + value
	TERM_VARIABLE,	       // the part of `variable` at offset `value`, when in `ranges`
	TERM_VARIABLE_ADDRESS, // `detail` is 1 if nothing is known to be read through it
	TERM_SUPPLIED,	       // supplied
	TERM_INPUT,	       // what op (FETCH_REGISTER, FETCH_INPUT) gives for value
	TERM_BIAS,	       // of the module whose id is `text`
	TERM_ARITHMETIC,       // a op b, by is_signed
	TERM_EXTEND,	       // the low `value` bits of a, by is_signed
	TERM_RETYPED,	       // the value of a
	TERM_ASSIGN,	       // local = a
	TERM_CHOICE,	       // a ? b : c
	TERM_FALLBACK,	       // a ?? b
	TERM_CALL,	       // the statement a, up to a TERM_RETURN
	TERM_LINE_COUNT,       // of the TERM_COUNTED a, which b identifies
	TERM_IS_IN_FILE,       // a

	TERM_COMPARE, // a op b, by is_signed; op is a jump
	TERM_NOT,     // a
	TERM_AND,     // a, b
	TERM_OR,
	TERM_READABLE,	// a
	TERM_IN_RANGES, // whether the frame `value` calls out is in `ranges`
	TERM_SPELLS,	// whether the first `value` bytes at a are those of `text`

	TERM_LITERAL, // text
	TERM_COUNTED, // b bytes at a, in the form `detail`
	TERM_CONCAT,  // a, b

	TERM_BLOCK, // the sequence a, with the chain `local` set to zero
	TERM_THEN,  // a sequence: the statement a, and the rest b or NULL
	TERM_IF,    // a, then b, else c or NULL
	TERM_LOOP,  // while a, do c and then b; `value` is 1 if c comes first
	TERM_BREAK,
	TERM_CONTINUE,
	TERM_RETURN, // a or NULL
	TERM_YIELD,  // yield
	TERM_MARK,   // an item with the field `value` and maybe the literal `text`
	TERM_END,    // with the outcome `value`
	TERM_ITEMS,  // emits a under the field `value`, then b in the same way unless it is NULL
	TERM_APPEND, // adds a to the text that the enclosing function returns
	TERM_SET_CALLER, // the caller's register `value` = a; if `detail` is 1, it stays unknown
			 // where a fails
};

struct yield {
	const struct term *name, *file, *line, *start; // all but the name may be NULL
	// A line table, in place of `line`. The keys are a sequence.
	const char *decoder;
	const struct term *data, *size, *offset, *keys;
	uint32_t compared; // how many of its first bytes go into its key
	// From cached(): a better name, which is worked out once for an object and its keys.
	const struct term *cached, *cached_of, *cached_keys;
	const struct term *cached_file; // may be NULL
	bool retries_cached;		// so a failure is not remembered
	// Better frames, which user space works out once for each list of arguments (a sequence).
	const struct term *later_body, *later_arguments;
	const char *later_loss; // why the stack is incomplete if those cannot be had; may be NULL
	const struct term *pc;	// may be NULL. A file's or a perf map's name for it comes first
	bool is_native;		// it names generated code that is no script's
	bool is_builtin;	// it is a function of the runtime's own
	bool is_frameless;	// it is there only for its later call
};

struct range_list {
	const struct code_range *items;
	size_t count;
};

struct term {
	enum term_kind kind;
	const struct type *type; // NULL for text that is no C string; void for a statement
	struct span span;
	const struct term *a, *b, *c;
	int64_t value;
	uint32_t detail;
	enum fetch_opcode op;
	bool is_signed;
	const char *text;
	const char *origin; // of a read: its place and spelling in a user's recipe, or NULL
	struct range_list ranges;
	const struct expression_site *site; // of one that expression_bind() returns
	union {
		struct local *local;
		const struct variable *variable;
		const struct supplied_name *supplied;
		const struct yield *yield;
	};
};

static inline bool term_is(const struct term *term, enum type_kind kind)
{
	return term->type && type_resolve(term->type)->kind == kind;
}

static inline bool term_is_integer(const struct term *term)
{
	return term_is(term, TYPE_INTEGER) || term_is(term, TYPE_ENUM);
}

static inline bool term_is_text(const struct term *term)
{
	return !term->type || type_is_text(term->type);
}
