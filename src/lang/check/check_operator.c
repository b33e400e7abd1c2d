// Binary operators.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"

static enum fetch_opcode opcode_of(const char *name)
{
	static const char *const names[] = {
		[FETCH_ADD] = "+",	    [FETCH_SUBTRACT] = "-",
		[FETCH_MULTIPLY] = "*",	    [FETCH_AND] = "&",
		[FETCH_OR] = "|",	    [FETCH_XOR] = "^",
		[FETCH_SHIFT_LEFT] = "<<",  [FETCH_SHIFT_RIGHT] = ">>",
		[FETCH_DIVIDE] = "/",	    [FETCH_MODULO] = "%",
		[FETCH_JUMP_EQUAL] = "==",  [FETCH_JUMP_NOT_EQUAL] = "!=",
		[FETCH_JUMP_LESS] = "<",    [FETCH_JUMP_LESS_EQUAL] = "<=",
		[FETCH_JUMP_GREATER] = ">", [FETCH_JUMP_GREATER_EQUAL] = ">=",
	};
	enum fetch_opcode op = FETCH_ADD;
	while (op < FETCH_JUMP_GREATER_EQUAL && !streq(names[op] ?: "", name))
		op++;
	return op;
}

static const struct term *spells(struct binder *b, const struct term *address, const char *text,
				 size_t length)
{
	return TERM(b, TERM_SPELLS, integer_type(4, true), .a = address, .text = text,
		    .value = length);
}

const struct term *compare_text(struct binder *b, const struct term *text,
				const struct term *literal, bool is_prefix, struct span span)
{
	if (text->kind == TERM_FAIL || literal->kind == TERM_FAIL)
		return term_fail(b);
	if (literal->kind != TERM_LITERAL)
		return binder_fail(b, span, "text can only be compared with a \"literal\"");
	const struct term *holds = is_prefix ? NULL : holds_variant(b, text, literal->text, span);
	if (holds)
		return holds;
	text = unwrap_string_pointer(b, text);
	const char *wanted = literal->text;
	size_t length = strlen(wanted);
	if (text->kind == TERM_LITERAL)
		return term_truth(b, (is_prefix ? starts_with : streq)(text->text, wanted));
	if (text->kind == TERM_COUNTED && text->detail <= FETCH_FORM_LATIN1) {
		enum fetch_opcode op = is_prefix ? FETCH_JUMP_GREATER_EQUAL : FETCH_JUMP_EQUAL;
		return TERM(b, TERM_AND, integer_type(4, true),
			    .a = term_compare(b, op, false, text->b, term_word(b, length)),
			    .b = spells(b, text->a, wanted, length));
	}
	if (!text->type || !type_is_text(text->type))
		return binder_fail(b, span,
				   "only a string or utf8(p, n) can be compared with a literal, "
				   "and this is %s",
				   binder_spell(b, text->type));
	uint64_t room = term_is(text, TYPE_ARRAY) ? type_size(text->type) : 0;
	if (room > 1 && length > room)
		return term_truth(b, false);
	bool fills_array = room > 1 && length == room;
	return spells(b, text, wanted, length + !(is_prefix || fills_array));
}

static const struct term *element_size(struct binder *b, const struct term *pointer,
				       struct span span)
{
	const struct type *target = type_resolve(type_resolve(pointer->type)->target);
	bool is_bytes = target->kind == TYPE_VOID || target->kind == TYPE_FUNCTION;
	return term_word(b, is_bytes ? 1 : check_size(b, target, span));
}

static const struct term *pointer_difference(struct binder *b, const struct term *left,
					     const struct term *right, struct span span)
{
	const struct type *wide = integer_type(8, true);
	const struct term *bytes = term_arithmetic(b, FETCH_SUBTRACT, wide, left, right);
	uint64_t size = element_size(b, left, span)->value;
	if (size != (uint64_t)element_size(b, right, span)->value)
		return binder_fail(b, span, "%s and %s point at things of different sizes",
				   binder_spell(b, left->type), binder_spell(b, right->type));
	if (size & (size - 1))
		return term_arithmetic(b, FETCH_DIVIDE, wide, bytes, term_word(b, size));
	return term_arithmetic(b, FETCH_SHIFT_RIGHT, wide, bytes,
			       term_word(b, __builtin_ctzll(size)));
}

static const struct term *pointer_arithmetic(struct binder *b, enum fetch_opcode op,
					     const struct term *left, const struct term *right,
					     struct span span)
{
	if (op == FETCH_ADD && term_is_integer(left))
		return pointer_arithmetic(b, op, right, left, span);
	if (op == FETCH_SUBTRACT && term_is(left, TYPE_POINTER) && term_is(right, TYPE_POINTER))
		return pointer_difference(b, left, right, span);
	if (op > FETCH_SUBTRACT || !term_is_integer(right))
		return binder_fail(b, span, "'%.*s' cannot take %s and %s; cast to uintptr_t first",
				   SPAN_TEXT(span), binder_spell(b, left->type),
				   binder_spell(b, right->type));
	const struct term *bytes = term_arithmetic(b, FETCH_MULTIPLY, integer_type(8, true), right,
						   element_size(b, left, span));
	return term_arithmetic(b, op, left->type, left, bytes);
}

static const struct term *integer_arithmetic(struct binder *b, enum fetch_opcode op,
					     const struct term *left, const struct term *right,
					     struct span span)
{
	bool is_shift = op == FETCH_SHIFT_LEFT || op == FETCH_SHIFT_RIGHT;
	const struct type *type =
		is_shift ? promoted_type(left->type) : arithmetic_type(left->type, right->type);
	left = as_type(b, left, type, span);
	right = is_shift ? right : as_type(b, right, type, span);
	if (op >= FETCH_JUMP_EQUAL)
		return term_compare(b, op, type->is_signed, left, right);
	if (op >= FETCH_DIVIDE && right->kind == TERM_CONSTANT && !right->value)
		return binder_fail(b, span, "this divides by zero");
	const struct term *result = term_arithmetic(b, op, type, left, right);
	bool can_overflow = op <= FETCH_MULTIPLY || op == FETCH_SHIFT_LEFT;
	return can_overflow ? term_extended(b, result, type->size * 8, type) : result;
}

const struct term *apply_operator(struct binder *b, const char *name, const struct term *left,
				  const struct term *right, struct span span)
{
	enum fetch_opcode op = opcode_of(name);
	if ((op == FETCH_JUMP_EQUAL || op == FETCH_JUMP_NOT_EQUAL) &&
	    (!left->type || !right->type)) {
		const struct term *same = left->kind == TERM_LITERAL
						  ? compare_text(b, right, left, false, span)
						  : compare_text(b, left, right, false, span);
		return op == FETCH_JUMP_EQUAL ? same : term_not(b, same);
	}
	left = as_scalar(b, left, span);
	right = as_scalar(b, right, span);
	if (left->kind == TERM_FAIL || right->kind == TERM_FAIL)
		return term_fail(b);
	if (term_is_integer(left) && term_is_integer(right))
		return integer_arithmetic(b, op, left, right, span);
	if (op < FETCH_JUMP_EQUAL)
		return pointer_arithmetic(b, op, left, right, span);
	const struct type *word = binder_base_type(b, "uintptr_t");
	return term_compare(b, op, false, as_type(b, left, word, span),
			    as_type(b, right, word, span));
}

static const struct term *check_logical(struct binder *b, const struct node *node, bool is_or)
{
	const struct term *left = check_scalar(b, node->a);
	if (left->kind == TERM_CONSTANT && (left->value != 0) == is_or)
		return term_truth(b, is_or);
	const struct term *right = check_scalar(b, node->b);
	if (left->kind == TERM_CONSTANT)
		return term_not(b, term_not(b, right));
	return TERM(b, is_or ? TERM_OR : TERM_AND, integer_type(4, true), .a = left, .b = right);
}

const struct term *check_binary(struct binder *b, const struct node *node)
{
	if (streq(node->name, "&&") || streq(node->name, "||"))
		return check_logical(b, node, node->name[0] == '|');
	const struct term *sides[2];
	sides[0] = check_expression(b, node->a);
	sides[1] = check_expression(b, node->b);
	if (!streq(node->name, "??"))
		return apply_operator(b, node->name, sides[0], sides[1], node->span);
	const struct type *type = unify(b, sides, 2, node->span);
	if (sides[0]->kind == TERM_FAIL)
		return sides[1];
	return TERM(b, TERM_FALLBACK, type, .a = sides[0], .b = sides[1]);
}
