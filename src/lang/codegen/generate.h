// lang/codegen/generate.h: from terms to fetch instructions.
#pragma once

#include "lang/check/term.h"

// How text and other values are emitted as items.
struct item_sink {
	uint8_t field;
	uint32_t most_text; // 0 for FETCH_MAX_TEXT
	uint32_t enum_detail;
	bool has_fallback; // a `??` further out has another alternative
	bool may_be_null;  // a NULL string emits nothing, and does not fail
	bool is_user_text; // even in a kernel probe
};

// Set the first group of members and `fail`, and leave the rest zero.
struct generator {
	struct emitter *emitter;
	struct object *object; // may be NULL
	uint64_t pc;	       // for a variable with no ranges
	bool in_kernel;
	uint32_t most_text; // in a yielded name; 0 for FETCH_MAX_TEXT

	fetch_label fail; // where a failed read goes
	bool is_catching; // and the program goes on from there
	fetch_label on_break, on_continue;
	const struct call_exit *call;
	unsigned depth;
	size_t work;
	bool gave_up;
	struct error *later_error; // of the first `later:` call that could not be compiled
	VEC(struct explained_failure {
		fetch_label label;
		const char *origin;
		fetch_slot address; // or FETCH_CONSTANT if there is none
		int64_t offset;
	}) failures; // which generate_program() emits at the end
};

// Where a TERM_RETURN leaves its value: in the sink, else in dst, else nowhere.
struct call_exit {
	fetch_label end;
	const struct item_sink *sink;
	fetch_slot dst;
	bool has_dst;
};

// A value in a slot, or a constant.
struct fetch_operand {
	fetch_slot slot; // or FETCH_CONSTANT
	int64_t value;
	bool is_temporary;
};

void generate_statement(struct generator *g, const struct term *term);
void generate_value(struct generator *g, const struct term *term, fetch_slot dst);
// Falls through if the text of a TERM_SPELLS is its literal.
void generate_spells(struct generator *g, const struct term *term, fetch_label differs);
// Goes to target if the term's truth is `when`.
void generate_branch(struct generator *g, const struct term *term, bool when, fetch_label target);
// One item for each piece of text, or one for a number.
void generate_items(struct generator *g, const struct term *term, struct item_sink sink);
// Ask before emit_finish().
MUST_USE struct error *generator_error(struct generator *g);

// A whole program. It ends with the first outcome, or with the second when a read fails.
MUST_USE struct error *generate_program(struct generator g, const struct term *body,
					enum fetch_outcome at_end, enum fetch_outcome on_failure,
					struct fetch_program *ret);

// The rest is for the parts of the generator.
struct fetch_operand generate_operand(struct generator *g, const struct term *term);
struct fetch_operand generate_slot(struct generator *g,
				   const struct term *term); // never a constant
void operand_release(struct generator *g, struct fetch_operand operand);
void generate_call(struct generator *g, const struct term *call, struct call_exit exit);
void generate_yield(struct generator *g, const struct yield *yield);
void generate_labelled(struct generator *g, const struct term *items);
void generate_mark(struct generator *g, uint8_t field, const char *literal);
// False once the term has proved too large or too deep. Otherwise decrement `depth` afterwards.
bool generator_enter(struct generator *g);

// Where a read goes if it fails: g->fail, by way of an item that says which read it was.
fetch_label explain_failure(struct generator *g, const struct term *read, fetch_slot address,
			    int64_t offset);

// From catch_begin() to catch_end(), failed reads go to `target`.
struct catch
{
	fetch_label outer_fail;
	bool was_catching;
};
struct catch catch_begin(struct generator *g, fetch_label target);
void catch_end(struct generator *g, struct catch catch);
