// lang/expression.h: one expression, compiled into a program that runs at one known pc.
//
// Parse it once, bind it to each site, and emit it. All that is made lives in the arena given.
#pragma once

#include "binary/debuginfo/debuginfo.h"
#include "lang/fetch/emit.h"
#include "lang/recipe/recipe_set.h"
#include "lang/syntax/source.h"

struct node; // an expression as it was written
struct term; // and with its names bound and its type known

// All of `text` must be the expression.
MUST_USE struct error *expression_parse(struct arena *arena, struct span text,
					const struct node **ret);
// Its last member or its variable, as perf probe names an argument. NULL if it has neither.
const char *expression_last_name(const struct node *node);

// A name that the caller supplies: an SDT argument, $retval, a tracepoint's field.
struct supplied_name {
	const struct type *type;
	// Either a variable, or code that leaves the value, extended to 64 bits, in dst. For an
	// array or a struct, the code leaves its address.
	const struct variable *variable;
	void (*emit)(const struct supplied_name *name, struct emitter *emitter, fetch_slot dst,
		     fetch_label fail);
	void *context;
	uint64_t number;		    // for `emit`
	const struct supplied_name *length; // if set, the name is that many bytes of text
};

struct expression_site {
	const struct arch *arch;
	struct object *object; // these three may be NULL
	struct debuginfo *info;
	const struct function *function; // the innermost one at pc
	struct object_group others;	 // for @var(..., "module"); may be empty
	uint64_t pc;			 // link-time
	bool in_kernel;
	bool is_entry; // of a function, so $argN has a meaning

	// Asked first about every name, with its $ if it has one. It leaves ret->type NULL for a
	// name that is not its own, and may refuse one with an error. Both may be NULL.
	struct error *(*supply)(void *context, const char *name, struct supplied_name *ret);
	void (*offer)(void *context, struct near *near); // its names, for near matches
	void *context;
};

// `pid` and `tid` are the thread's, unless the site has variables of those names. A string can be
// compared with a literal by == and !=.
MUST_USE struct error *expression_bind(struct arena *arena, const struct expression_site *site,
				       const struct node *node, const struct term **ret);
// NULL for text that has no C type, such as a literal.
const struct type *expression_type(const struct term *term);

enum item_style {
	// By its type: text, a signed or unsigned number, a hex pointer, a float (detail is its
	// size) or an enum. A struct, or an array that is not text, is FETCH_FORM_UNAVAILABLE.
	ITEM_NATURAL,
	ITEM_STRING,
	ITEM_USER_STRING, // in the process's memory, even from a kernel probe
	ITEM_UNSIGNED,
	ITEM_SIGNED,
	ITEM_HEX,
};

struct item_format {
	enum item_style style;
	uint8_t bits, shift;  // of a number: `bits` (0 for all) after dropping the lowest `shift`
	uint8_t read_size;    // bytes to read if it is in memory; 0 for its own size
	uint32_t enum_detail; // for a FETCH_FORM_ENUM item
};

// Emits exactly one item: the value, FETCH_FORM_UNAVAILABLE, or for a string that could not be
// read at a plausible address, FETCH_FORM_UNREAD_TEXT.
MUST_USE struct error *expression_emit_item(struct emitter *emitter, const struct term *term,
					    uint8_t field, struct item_format format);
// Falls through if it is true.
MUST_USE struct error *expression_emit_condition(struct emitter *emitter, const struct term *term,
						 fetch_label if_false, fetch_label fail);
// dst = an integer or a pointer, extended to 64 bits.
MUST_USE struct error *expression_emit_value(struct emitter *emitter, const struct term *term,
					     fetch_slot dst, fetch_label fail);
