// A recipe's own small arrays. The machine cannot index its slots, so each element is a variable,
// and an index that is not constant chooses among them.
#include "lang/check/binder.h"

enum { MAX_ELEMENTS = 64 };

const struct term *array_declare(struct binder *b, const struct node *let, const struct type *type)
{
	const struct type *element = type_resolve(type)->target;
	uint64_t count = type_size(type) / check_size(b, element, let->span);
	if (let->b || !type_is_scalar(element) || !count || count > MAX_ELEMENTS)
		return binder_fail(b, let->span,
				   "an array holds 1 to %d numbers or pointers, which start at 0",
				   MAX_ELEMENTS);
	struct sequence elements = {0}, steps = {0};
	for (uint64_t i = 0; i < count; i++) {
		const struct term *local = scope_add_local(b, b->scope, NULL, element);
		sequence_add(b, &elements, local);
		sequence_add(b, &steps, term_assign(b, local, term_constant(b, element, 0)));
	}
	scope_add(b, b->scope, let->name,
		  TERM(b, TERM_ARRAY, type, .a = elements.first, .value = (int64_t)count));
	return term_block(b, steps, NULL);
}

const struct term *array_named(struct binder *b, const struct node *node)
{
	const struct scoped_name *name =
		node->kind == NODE_NAME ? scope_find(b->scope, node->name) : NULL;
	return name && name->term->kind == TERM_ARRAY ? name->term : NULL;
}

const struct term *term_after(struct binder *b, struct sequence steps, const struct term *result)
{
	sequence_add(b, &steps, TERM(b, TERM_RETURN, &type_void, .a = result));
	return TERM(b, TERM_CALL, result->type, .a = term_block(b, steps, NULL));
}

// Gives a term that has the same value however often it is used.
static const struct term *held(struct binder *b, const struct term *value, struct scope *scope,
			       struct sequence *steps)
{
	if (value->kind == TERM_CONSTANT)
		return value;
	const struct term *local = scope_add_local(b, scope, NULL, value->type);
	sequence_add(b, steps, term_assign(b, local, value));
	return local;
}

// Chooses among values with TERM_CHOICE, or among statements with TERM_IF.
static const struct term *choose(struct binder *b, enum term_kind kind, const struct term *sequence,
				 const struct term *index, int64_t first)
{
	if (!sequence)
		return term_fail(b);
	const struct term *is_it =
		term_compare(b, FETCH_JUMP_EQUAL, false, index, term_word(b, first));
	if (is_it->kind == TERM_CONSTANT && is_it->value)
		return sequence->a;
	const struct term *rest = choose(b, kind, sequence->b, index, first + 1);
	return is_it->kind == TERM_CONSTANT
		       ? rest
		       : TERM(b, kind, kind == TERM_IF ? &type_void : sequence->a->type, .a = is_it,
			      .b = sequence->a, .c = rest);
}

const struct term *term_select(struct binder *b, const struct term *sequence,
			       const struct term *index)
{
	if (index->kind == TERM_CONSTANT || index->kind == TERM_LOCAL)
		return choose(b, TERM_CHOICE, sequence, index, 0);
	struct scope scope = {0};
	struct sequence steps = {0};
	const struct term *value =
		choose(b, TERM_CHOICE, sequence, held(b, index, &scope, &steps), 0);
	sequence_add(b, &steps, TERM(b, TERM_RETURN, &type_void, .a = value));
	return TERM(b, TERM_CALL, value->type, .a = term_block(b, steps, scope.locals));
}

const struct term *array_assign(struct binder *b, const struct term *array,
				const struct node *assignment, bool wants_value)
{
	const struct node *place = assignment->a->b;
	if (wants_value)
		return binder_fail(b, assignment->span,
				   "assign to an array in a statement of its own");
	struct scope scope = {0};
	struct sequence steps = {0}, stores = {0};
	const struct term *index =
		held(b, as_integer(b, check_expression(b, place), place->span), &scope, &steps);
	const struct term *value = check_expression(b, assignment->b);
	if (assignment->name[0])
		value = apply_operator(b, assignment->name, term_select(b, array->a, index), value,
				       assignment->span);
	value = as_assigned(b, value, array->a->a->type, assignment->b->span);
	if (b->error)
		return term_fail(b);
	value = held(b, value, &scope, &steps);
	for (const struct term *element = array->a; element; element = element->b)
		sequence_add(b, &stores, term_assign(b, element->a, value));
	sequence_add(b, &steps, choose(b, TERM_IF, stores.first, index, 0));
	return term_block(b, steps, scope.locals);
}
