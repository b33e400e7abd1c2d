// Expressions, apart from names, calls and binary operators.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"

static const struct term *check_number(struct binder *b, const struct node *node)
{
	if (node->flags & NODE_IS_CHARACTER)
		return term_constant(b, integer_type(4, true), node->number);
	bool is_long = node->flags & NODE_IS_LONG && b->site.arch->word_size == 8;
	bool is_wide = is_long || node->flags & NODE_IS_LONG_LONG;
	bool is_unsigned = node->flags & NODE_IS_UNSIGNED;
	bool may_be_unsigned = is_unsigned || !(node->flags & NODE_IS_DECIMAL);
	is_wide |= node->number > (may_be_unsigned ? UINT32_MAX : INT32_MAX);
	is_unsigned |= node->number > (uint64_t)(is_wide ? INT64_MAX : INT32_MAX);
	return term_constant(b, integer_type(is_wide ? 8 : 4, !is_unsigned), node->number);
}

static const struct term *check_register(struct binder *b, const struct node *node)
{
	const struct arch *arch = b->site.arch;
	struct register_part part;
	if (!arch_find_register(arch, node->name, &part)) {
		struct near near = {.wanted = node->name};
		for (size_t i = 0; i < arch->register_count; i++)
			near_offer(&near, arch->register_names[i]);
		return binder_fail_near(b, node->span, &near, "%s has no register %%%s", arch->name,
					node->name);
	}
	const struct term *whole = term_input(b, FETCH_REGISTER, part.number);
	whole = term_arithmetic(b, FETCH_SHIFT_RIGHT, whole->type, whole, term_word(b, part.shift));
	return term_extended(b, whole, part.bits,
			     binder_base_type(b, arena_printf(b->arena, "uint%u_t", part.bits)));
}

static const struct term *dereference(struct binder *b, const struct term *pointer,
				      struct span span)
{
	if (term_is(pointer, TYPE_ARRAY))
		return term_part(b, pointer, type_resolve(pointer->type)->target, 0);
	pointer = as_scalar(b, pointer, span);
	if (!term_is(pointer, TYPE_POINTER))
		return pointer->kind == TERM_FAIL
			       ? pointer
			       : binder_fail(b, span, "expected a pointer, but this is %s",
					     binder_spell(b, pointer->type));
	const struct type *target = type_resolve(pointer->type)->target;
	const struct type *whole = complete_type(b, target);
	if (whole->kind == TYPE_VOID)
		return binder_fail(b, span, "this is a void pointer; cast it to say what is there");
	if (type_resolve(target) != whole)
		target = whole;
	return term_memory(b, target, pointer);
}

bool check_find_member(struct binder *b, const struct type *type, const struct node *member,
		       struct type_member *ret)
{
	const struct type *whole = complete_type(b, type);
	const char *spelling = binder_spell(b, type);
	if (!type_is_aggregate(whole)) {
		binder_fail(b, member->span, "%s is not a struct, so it has no member '%s'",
			    spelling, member->name);
	} else if (whole->is_incomplete) {
		binder_fail(b, member->span, "%s is declared, but its members are not known",
			    spelling);
	} else if (!type_find_member(whole, member->name, ret)) {
		struct near near = {.wanted = member->name};
		type_offer_members(whole, &near);
		binder_fail_near(b, member->span, &near, "%s has no member '%s'", spelling,
				 member->name);
	} else if (b->report) {
		binder_explain(
			b, arena_printf(b->arena, "%s.%s", whole->name ?: spelling, member->name),
			"%s at offset %ju", binder_spell(b, ret->type),
			(uintmax_t)ret->bit_offset / 8);
	}
	return !b->error;
}

// Reads the smallest aligned unit that holds it. In a packed struct there may be none.
static const struct term *bit_field(struct binder *b, const struct term *whole,
				    const struct type_member *member, struct span span)
{
	unsigned unit = 8;
	while (unit < 64 && member->bit_offset % unit + member->bit_size > unit)
		unit *= 2;
	uint64_t shift = member->bit_offset % unit;
	if (shift + member->bit_size > unit) {
		shift %= 8;
		for (unit = 16; unit < 64 && shift + member->bit_size > unit;)
			unit *= 2;
	}
	if (shift + member->bit_size > unit)
		return binder_fail(b, span, "this bit field is spread over more than 8 bytes");
	const struct type *holder = binder_base_type(b, arena_printf(b->arena, "uint%u_t", unit));
	const struct term *bits = term_part(b, whole, holder, (member->bit_offset - shift) / 8);
	bits = term_arithmetic(b, FETCH_SHIFT_RIGHT, holder, bits, term_word(b, shift));
	bits = term_extended(b, bits, member->bit_size, member->type);
	const struct type *declared = type_resolve(member->type);
	bool promotes =
		declared->kind == TYPE_INTEGER && !declared->is_bool && member->bit_size < 32;
	return promotes ? term_retyped(b, bits, integer_type(4, true)) : bits;
}

// A C++ reference stands for what it refers to.
static const struct term *referent(struct binder *b, const struct term *term, struct span span)
{
	bool is_reference = term->type && type_resolve(term->type)->is_reference;
	return is_reference ? dereference(b, term, span) : term;
}

static const struct term *check_member(struct binder *b, const struct node *node)
{
	const struct term *whole = check_expression(b, node->a);
	if (!whole->type || whole->type == &type_unknown)
		return as_scalar(b, whole, node->a->span);
	if (term_is(whole, TYPE_POINTER) || term_is(whole, TYPE_ARRAY))
		whole = dereference(b, whole, node->a->span);
	struct type_member member;
	if (whole->kind == TERM_FAIL || !check_find_member(b, whole->type, node, &member))
		return term_fail(b);
	if (member.role != MEMBER_FIELD)
		return variant_of(b, whole, &member, node->span);
	if (member.bit_size)
		return bit_field(b, whole, &member, node->span);
	return referent(b, term_part(b, whole, member.type, member.bit_offset / 8), node->span);
}

static const struct term *check_index(struct binder *b, const struct node *node)
{
	const struct term *base = array_named(b, node->a) ?: check_expression(b, node->a);
	const struct term *index = as_integer(b, check_expression(b, node->b), node->b->span);
	if (base->kind == TERM_ARRAY)
		return term_select(b, base->a, index);
	const struct term *of_slice = slice_element(b, base, index);
	if (of_slice)
		return of_slice;
	if (term_is(base, TYPE_ARRAY) && index->kind == TERM_CONSTANT) {
		const struct type *element = type_resolve(base->type)->target;
		return term_part(b, base, element,
				 (int64_t)(index->value * check_size(b, element, node->span)));
	}
	if (term_is_integer(base) && base->kind != TERM_FAIL)
		return binder_fail(b, node->span, "%s is not an array or a pointer",
				   binder_spell(b, base->type));
	return dereference(b, apply_operator(b, "+", base, index, node->span), node->span);
}

static const struct term *check_unary(struct binder *b, const struct node *node)
{
	const struct term *operand = check_expression(b, node->a);
	switch (node->name[0]) {
	case '*':
		return dereference(b, operand, node->span);
	case '&':
		return term_marked_unread(b, address_of(b, operand, node->span), true);
	case '!':
		return term_not(b, as_scalar(b, operand, node->a->span));
	default:
		operand = as_integer(b, operand, node->a->span);
		if (node->name[0] == '~')
			return apply_operator(b, "^", operand,
					      term_constant(b, integer_type(4, true), -1),
					      node->span);
		return apply_operator(b, node->name, term_truth(b, 0), operand, node->span);
	}
}

static const struct term *check_choice(struct binder *b, const struct node *node)
{
	// In plain C both sides count for the type. Where the recipe decides, one may not bind.
	unsigned recipe_names = b->recipe_names;
	const struct term *condition = check_scalar(b, node->a), *sides[2];
	if (condition->kind == TERM_CONSTANT && b->recipe_names != recipe_names)
		return check_expression(b, condition->value ? node->b : node->c);
	sides[0] = check_expression(b, node->b);
	sides[1] = check_expression(b, node->c);
	const struct type *type = unify(b, sides, 2, node->span);
	if (condition->kind == TERM_CONSTANT)
		return sides[!condition->value];
	return TERM(b, TERM_CHOICE, type, .a = condition, .b = sides[0], .c = sides[1]);
}

static const struct term *check_cast(struct binder *b, const struct node *node)
{
	const struct node *name = node->a;
	if (name->kind == NODE_TYPE_NAME && node->b->kind == NODE_UNARY && !find_type(b, name) &&
	    find_name(b, name->name, name->span))
		return binder_fail(b, name->span,
				   "'%s' is not a type; drop its parentheses, or put a space after "
				   "the operator",
				   name->name);
	const struct type *type = check_type(b, name);
	return as_type(b, check_expression(b, node->b), type, node->b->span);
}

static bool names_type(struct binder *b, const struct node *node)
{
	if (node->kind != NODE_NAME)
		return node_is_type(node);
	const struct declaration *declaration = declaration_find(&b->declarations, node->name);
	if (declaration)
		return declaration->node->kind == NODE_TYPEDEF;
	return !find_name(b, node->name, node->span) && find_type(b, node);
}

static const struct term *check_sizeof(struct binder *b, const struct node *node)
{
	const struct type *type =
		names_type(b, node) ? check_type(b, node) : check_expression(b, node)->type;
	if (!type)
		return binder_fail(b, node->span, "text has no size");
	return term_constant(b, binder_base_type(b, "size_t"), check_size(b, type, node->span));
}

static const struct term *check_by_kind(struct binder *b, const struct node *node)
{
	switch (node->kind) {
	case NODE_NUMBER:
		return check_number(b, node);
	case NODE_STRING:
		return TERM(b, TERM_LITERAL, .text = node->name);
	case NODE_NAME:
		if (array_named(b, node))
			return binder_fail(b, node->span, "'%s' is an array, so it needs an index",
					   node->name);
		return referent(b, check_name(b, node), node->span);
	case NODE_REGISTER:
		return check_register(b, node);
	case NODE_MEMBER:
		return check_member(b, node);
	case NODE_INDEX:
		return check_index(b, node);
	case NODE_CALL:
		return check_call(b, node);
	case NODE_UNARY:
		return check_unary(b, node);
	case NODE_BINARY:
		return check_binary(b, node);
	case NODE_CHOICE:
		return check_choice(b, node);
	case NODE_CAST:
		return check_cast(b, node);
	case NODE_SIZEOF:
		return check_sizeof(b, node->a);
	case NODE_ASSIGN:
		return check_assignment(b, node, true);
	default:
		return binder_fail(b, node->span, "expected a value, but this is a type");
	}
}

// Notes where a read was written, so that its failure can be explained. That takes instructions,
// which the built-in recipes do without.
static const struct term *with_origin(struct binder *b, const struct node *node,
				      const struct term *term)
{
	bool reads = term->kind == TERM_MEMORY || term->kind == TERM_VARIABLE ||
		     term->kind == TERM_COUNTED ||
		     (term->kind == TERM_INPUT && term->op == FETCH_REGISTER);
	if (!reads || term->origin || !b->instances || b->is_builtin || b->is_flag ||
	    b->is_constant)
		return term;
	AUTO(buffer) struct buffer text = {0};
	node_spell(node, &text);
	struct term *noted = term_create(b, *term);
	noted->origin =
		arena_printf(b->arena, "%s:%u: `%s`", path_basename(node->span.source->name ?: ""),
			     span_line(node->span), buffer_text(&text));
	return noted;
}

const struct term *check_expression(struct binder *b, const struct node *node)
{
	if (!binder_enter(b, node->span))
		return term_fail(b);
	const struct term *term = with_origin(b, node, check_by_kind(b, node));
	b->depth--;
	return term;
}

const struct term *check_scalar(struct binder *b, const struct node *node)
{
	return as_scalar(b, check_expression(b, node), node->span);
}

const struct term *check_shown(struct binder *b, const struct node *node)
{
	return as_showable(b, check_expression(b, node), node->span);
}
