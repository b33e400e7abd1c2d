// C's rules about which values fit where, and what type they then have.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"

const struct type type_unknown = {TYPE_VOID, .name = "(no type)"};

static bool fits_a_slot(const struct type *type)
{
	uint64_t size = type_size(type);
	return size == 1 || size == 2 || size == 4 || size == 8;
}

static const struct term *refuse(struct binder *b, const struct term *term, struct span span,
				 const char *wanted)
{
	if (term->type == &type_unknown) {
		if (b->error)
			return term_fail(b);
		binder_fail(b, span, "'%s' is a symbol with no type", term->text);
		b->error = error_hint(
			b->error, "cast it, as in (long)%s, or declare it with extern", term->text);
		return term_fail(b);
	}
	if (term_is(term, TYPE_VOID))
		return binder_fail(b, span, "expected %s, but this has no value", wanted);
	return binder_fail(b, span, "expected %s, but this is %s", wanted,
			   binder_spell(b, term->type));
}

const struct term *as_scalar(struct binder *b, const struct term *term, struct span span)
{
	if (term_is(term, TYPE_ARRAY))
		return term_retyped(b, term,
				    binder_pointer_to(b, type_resolve(term->type)->target));
	if (term_is(term, TYPE_FUNCTION))
		return address_of(b, term, span);
	term = unwrap_interface(b, term);
	if (term_is(term, TYPE_FLOAT))
		return binder_fail(b, span, "a %s can be shown, but not computed with",
				   binder_spell(b, term->type));
	if ((term_is_integer(term) || term_is(term, TYPE_POINTER)) && fits_a_slot(term->type))
		return term;
	return refuse(b, term, span, "a number of up to 64 bits or a pointer");
}

const struct term *as_integer(struct binder *b, const struct term *term, struct span span)
{
	return term_is_integer(term) || term_is(term, TYPE_FLOAT)
		       ? as_scalar(b, term, span)
		       : refuse(b, term, span, "a whole number");
}

const struct term *as_showable(struct binder *b, const struct term *term, struct span span)
{
	term = unwrap_string(b, term);
	if (term_is_text(term) || (type_is_scalar(term->type) && fits_a_slot(term->type)))
		return term;
	if (term_is(term, TYPE_ARRAY) || term_is(term, TYPE_FUNCTION))
		return as_scalar(b, term, span);
	return refuse(b, term, span, "text or a number");
}

const struct term *address_of(struct binder *b, const struct term *term, struct span span)
{
	const struct type *pointer =
		binder_pointer_to(b, term->type == &type_unknown ? &type_void : term->type);
	struct term *copy = term_create(b, *term);
	copy->type = pointer;
	switch (term->kind) {
	case TERM_FAIL:
		return term;
	case TERM_MEMORY:
		return term_retyped(b, term_offset(b, term->a, term->value), pointer);
	case TERM_VARIABLE:
		copy->kind = TERM_VARIABLE_ADDRESS;
		return copy;
	case TERM_CHOICE:
		if (!term->type)
			break;
		copy->b = address_of(b, term->b, span);
		copy->c = address_of(b, term->c, span);
		return copy;
	default:
		break;
	}
	return binder_fail(b, span, "this is not in the target's memory, so it has no address");
}

// Whether every value of one type is the same 64 bits in the other.
static bool holds(const struct type *to, const struct type *from)
{
	if (to->size == 8)
		return true;
	return to->is_signed == from->is_signed ? to->size >= from->size
						: to->is_signed && to->size > from->size;
}

const struct term *as_type(struct binder *b, const struct term *term, const struct type *type,
			   struct span span)
{
	const struct type *to = complete_type(b, type);
	if (term->type == &type_unknown && to->kind != TYPE_VOID)
		return term_part(b, term, type, 0);
	if (!type_is_scalar(to) || !fits_a_slot(to) || to->kind == TYPE_FLOAT)
		return binder_fail(b, span, "nothing converts to %s, only to a number or a pointer",
				   binder_spell(b, type));
	term = as_scalar(b, term, span);
	if (term->kind == TERM_FAIL)
		return TERM(b, TERM_FAIL, type);
	if (to->is_bool)
		return term_retyped(b, term_not(b, term_not(b, term)), type);
	if (holds(to, type_resolve(term->type)))
		return term_retyped(b, term, type);
	return term_extended(b, term, to->size * 8, type);
}

static const struct type *pointee(const struct type *pointer)
{
	return type_resolve(type_resolve(pointer)->target);
}

static bool point_alike(const struct type *left, const struct type *right)
{
	const struct type *x = pointee(left), *y = pointee(right);
	if (x == y || x->kind == TYPE_VOID || y->kind == TYPE_VOID)
		return true;
	if (type_is_aggregate(x) || type_is_aggregate(y))
		return x->kind == y->kind && streq(x->name ?: "", y->name ?: "");
	return type_size(x) == type_size(y);
}

const struct term *as_assigned(struct binder *b, const struct term *term, const struct type *type,
			       struct span span)
{
	if (term->type != &type_unknown)
		term = as_scalar(b, term, span);
	if (term_is(term, TYPE_POINTER) && type_resolve(type)->kind == TYPE_POINTER &&
	    !point_alike(term->type, type))
		return binder_fail(b, span, "expected %s, but this is %s; that needs a cast",
				   binder_spell(b, type), binder_spell(b, term->type));
	return as_type(b, term, type, span);
}

const struct type *promoted_type(const struct type *type)
{
	type = type_resolve(type);
	return integer_type(type->size, type->is_signed || type->size < 4);
}

const struct type *arithmetic_type(const struct type *left, const struct type *right)
{
	left = promoted_type(left);
	right = promoted_type(right);
	if (left->size != right->size)
		return left->size > right->size ? left : right;
	return left->is_signed ? right : left;
}

static bool is_null(const struct term *term)
{
	return term->kind == TERM_CONSTANT && !term->value;
}

static bool is_void_pointer(const struct type *type)
{
	return type_resolve(type)->kind == TYPE_POINTER && pointee(type)->kind == TYPE_VOID;
}

// NULL if they can only be shown as text.
static const struct type *common_type(struct binder *b, const struct term *x, const struct term *y,
				      struct span span)
{
	if (!x->type || !y->type)
		return NULL;
	if (term_is(x, TYPE_FLOAT) || term_is(y, TYPE_FLOAT))
		return type_resolve(x->type) == type_resolve(y->type) ? x->type : NULL;
	x = as_scalar(b, x, span);
	y = as_scalar(b, y, span);
	if (term_is_integer(x) && term_is_integer(y))
		return term_is(x, TYPE_ENUM) && type_resolve(x->type) == type_resolve(y->type)
			       ? x->type
			       : arithmetic_type(x->type, y->type);
	if (term_is_integer(x) || term_is_integer(y))
		return is_null(x) && term_is_integer(x)	  ? y->type
		       : is_null(y) && term_is_integer(y) ? x->type
							  : NULL;
	if (!point_alike(x->type, y->type))
		return term_is_text(x) || term_is_text(y) ? NULL : binder_pointer_to(b, &type_void);
	return is_void_pointer(x->type) ? y->type : x->type;
}

// As text, a char array keeps its bound, and NULL is no number.
static const struct term *as_alternative(struct binder *b, const struct term *term,
					 const struct type *type, struct span span)
{
	if (!type && is_null(term) && term_is(term, TYPE_POINTER))
		return term_retyped(b, term, binder_pointer_to(b, binder_base_type(b, "char")));
	if (!type || term->type == type || (type_is_text(type) && term_is_text(term)) ||
	    term_is(term, TYPE_FLOAT))
		return term;
	return as_type(b, term, type, span);
}

const struct type *unify(struct binder *b, const struct term **terms, size_t count,
			 struct span span)
{
	const struct term *sample = NULL;
	for (size_t i = 0; i < count; i++) {
		const struct term *term = terms[i] = as_showable(b, terms[i], span);
		if (term->kind == TERM_FAIL)
			continue;
		if (!sample) {
			sample = term_is(term, TYPE_ARRAY) ? as_scalar(b, term, span) : term;
			continue;
		}
		const struct type *type = common_type(b, sample, term, span);
		sample = term_constant(b, type, !is_null(sample) || !is_null(term));
	}
	const struct type *type = sample ? sample->type : integer_type(4, true);
	for (size_t i = 0; i < count; i++)
		terms[i] = as_alternative(b, terms[i], type, span);
	return type;
}
