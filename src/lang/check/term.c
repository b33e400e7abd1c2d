// Makes terms, folding what is constant.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"
#include "lang/fetch/interpret.h"

struct term *term_create(struct binder *b, struct term term)
{
	b->term_count++;
	return arena_memdup(b->arena, &term, sizeof(term));
}

const struct term *term_fail(struct binder *b)
{
	return TERM(b, TERM_FAIL, integer_type(4, true));
}

const struct term *term_constant(struct binder *b, const struct type *type, int64_t value)
{
	return TERM(b, TERM_CONSTANT, type, .value = value);
}

const struct term *term_word(struct binder *b, int64_t value)
{
	return term_constant(b, integer_type(8, true), value);
}

const struct term *term_truth(struct binder *b, bool value)
{
	return term_constant(b, integer_type(4, true), value);
}

const struct term *term_input(struct binder *b, enum fetch_opcode op, int64_t which)
{
	return TERM(b, TERM_INPUT, integer_type(8, false), .op = op, .value = which);
}

// Whether its code depends on its type, and not only on its operands.
static bool is_read_by_type(const struct term *term)
{
	return term->kind == TERM_MEMORY || term->kind == TERM_VARIABLE ||
	       term->kind == TERM_VARIABLE_ADDRESS || term->kind == TERM_CHOICE ||
	       term->kind == TERM_FALLBACK || term->kind == TERM_CALL;
}

const struct term *term_retyped(struct binder *b, const struct term *term, const struct type *type)
{
	if (term->type == type || term->kind == TERM_FAIL)
		return term;
	if (is_read_by_type(term))
		return TERM(b, TERM_RETYPED, type, .a = term);
	struct term *copy = term_create(b, *term);
	copy->type = type;
	return copy;
}

const struct term *term_extended(struct binder *b, const struct term *term, unsigned bits,
				 const struct type *type)
{
	bool is_signed = type_resolve(type)->is_signed;
	if (bits >= 64 || term->kind == TERM_FAIL)
		return term_retyped(b, term, type);
	if (term->kind == TERM_CONSTANT)
		return term_constant(b, type, extend_bits(term->value, bits, is_signed));
	return TERM(b, TERM_EXTEND, type, .a = term, .value = bits, .is_signed = is_signed);
}

static bool is_offset(const struct term *term)
{
	return term->kind == TERM_ARITHMETIC && term->op == FETCH_ADD &&
	       term->b->kind == TERM_CONSTANT;
}

static const struct term *with_constant(struct binder *b, struct term term)
{
	uint64_t value = term.b->value;
	if (term.op == FETCH_SUBTRACT) {
		term.op = FETCH_ADD;
		value = -value;
	}
	if (term.op == FETCH_ADD && is_offset(term.a)) {
		value += term.a->b->value;
		term.a = term.a->a;
	}
	bool scales = term.op == FETCH_MULTIPLY || term.op == FETCH_DIVIDE;
	if (scales ? value == 1 : !value && term.op != FETCH_AND && term.op != FETCH_MODULO)
		return term_retyped(b, term.a, term.type);
	term.b = term_word(b, value);
	return term_create(b, term);
}

const struct term *term_arithmetic(struct binder *b, enum fetch_opcode op, const struct type *type,
				   const struct term *left, const struct term *right)
{
	if (left->kind == TERM_FAIL || right->kind == TERM_FAIL)
		return term_fail(b);
	bool is_signed = type_resolve(type)->is_signed;
	uint64_t value;
	if (left->kind == TERM_CONSTANT && right->kind == TERM_CONSTANT)
		return fetch_compute(op, is_signed, left->value, right->value, &value)
			       ? term_constant(b, type, value)
			       : term_fail(b);
	bool commutes = op == FETCH_ADD || (op >= FETCH_MULTIPLY && op <= FETCH_XOR);
	if (commutes && left->kind == TERM_CONSTANT)
		return term_arithmetic(b, op, type, right, left);
	struct term term = {TERM_ARITHMETIC, type,     .a = left,
			    .b = right,	     .op = op, .is_signed = is_signed};
	return right->kind == TERM_CONSTANT ? with_constant(b, term) : term_create(b, term);
}

const struct term *term_offset(struct binder *b, const struct term *term, int64_t offset)
{
	return term_arithmetic(b, FETCH_ADD, integer_type(8, false), term, term_word(b, offset));
}

const struct term *term_compare(struct binder *b, enum fetch_opcode op, bool is_signed,
				const struct term *left, const struct term *right)
{
	if (left->kind == TERM_CONSTANT && right->kind == TERM_CONSTANT)
		return term_truth(b, fetch_compare(op, is_signed, left->value, right->value));
	return TERM(b, TERM_COMPARE, integer_type(4, true), .a = left, .b = right, .op = op,
		    .is_signed = is_signed);
}

const struct term *term_not(struct binder *b, const struct term *term)
{
	if (term->kind == TERM_CONSTANT)
		return term_truth(b, !term->value);
	return TERM(b, TERM_NOT, integer_type(4, true), .a = term);
}

const struct term *term_marked_unread(struct binder *b, const struct term *address, bool is_unread)
{
	bool is_choice = address->kind == TERM_CHOICE;
	if (address->kind != TERM_VARIABLE_ADDRESS &&
	    !(is_choice && address->a->kind == TERM_IN_RANGES))
		return address;
	struct term *copy = term_create(b, *address);
	if (is_choice) {
		copy->b = term_marked_unread(b, address->b, is_unread);
		copy->c = term_marked_unread(b, address->c, is_unread);
	} else {
		copy->detail = is_unread;
	}
	return copy;
}

const struct term *term_memory(struct binder *b, const struct type *type,
			       const struct term *address)
{
	if (address->kind == TERM_FAIL)
		return address;
	if (address->kind == TERM_RETYPED)
		address = address->a;
	address = term_marked_unread(b, address, false);
	// An array in memory stands for its address.
	if (address->kind == TERM_MEMORY && term_is(address, TYPE_ARRAY))
		return term_part(b, address, type, 0);
	if (is_offset(address))
		return term_part(b, term_memory(b, type, address->a), type, address->b->value);
	return TERM(b, TERM_MEMORY, type, .a = address);
}

const struct term *term_part(struct binder *b, const struct term *whole, const struct type *type,
			     int64_t offset)
{
	if (whole->kind == TERM_FAIL)
		return whole;
	struct term *part = term_create(b, *whole);
	part->type = type;
	if (whole->kind == TERM_CHOICE) {
		part->b = term_part(b, whole->b, type, offset);
		part->c = term_part(b, whole->c, type, offset);
	} else {
		part->value = (int64_t)((uint64_t)whole->value + offset);
	}
	return part;
}

const struct term *term_in_ranges(struct binder *b, struct range_list ranges)
{
	if (!ranges.count)
		return term_truth(b, false);
	return TERM(b, TERM_IN_RANGES, integer_type(4, true), .ranges = ranges);
}

void sequence_add(struct binder *b, struct sequence *sequence, const struct term *term)
{
	struct term *step = TERM(b, TERM_THEN, &type_void, .a = term);
	if (sequence->last)
		sequence->last->b = step;
	else
		sequence->first = step;
	sequence->last = step;
}

const struct term *term_block(struct binder *b, struct sequence sequence, struct local *locals)
{
	if (!locals && sequence.first && sequence.first == sequence.last)
		return sequence.first->a;
	return TERM(b, TERM_BLOCK, &type_void, .a = sequence.first, .local = locals);
}
