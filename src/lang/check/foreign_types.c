// Values that C does not have: strings and slices with a length, Go's interfaces and Rust's enums.
#include "binary/debuginfo/sequence.h"
#include "lang/check/base_types.h"
#include "lang/check/binder.h"

static bool is_struct(const struct term *term)
{
	return term->kind != TERM_FAIL && term_is(term, TYPE_STRUCT);
}

static const struct term *pointee_of(struct binder *b, const struct term *pointer)
{
	return term_memory(b, type_resolve(pointer->type)->target, pointer);
}

static const struct term *past_reference(struct binder *b, const struct term *term)
{
	return term->type && type_behind_rust_reference(term->type) != term->type
		       ? pointee_of(b, term)
		       : term;
}

static const struct term *word_at(struct binder *b, const struct term *whole, int64_t offset)
{
	return term_part(b, whole, binder_base_type(b, "size_t"), offset);
}

static const struct term *choice(struct binder *b, const struct term *condition,
				 const struct term *then, const struct term *otherwise)
{
	return TERM(b, TERM_CHOICE, then->type, .a = condition, .b = then, .c = otherwise);
}

static const struct term *counted(struct binder *b, const struct term *data,
				  const struct term *length)
{
	return TERM(b, TERM_COUNTED, .a = data, .b = length, .detail = FETCH_FORM_UTF8);
}

// A long one is {capacity | 1, length, data}. A short one is twice its length, and then its text.
static const struct term *short_or_long(struct binder *b, const struct term *string)
{
	int64_t word = b->site.arch->word_size;
	const struct type *wide = integer_type(8, false), *byte = binder_base_type(b, "u8");
	const struct term *first = term_part(b, string, byte, 0), *one = term_word(b, 1);
	const struct term *is_long = term_arithmetic(b, FETCH_AND, wide, first, one);
	const struct term *inside = term_part(b, string, type_create_array(b->arena, byte, 1), 1);
	return counted(b, choice(b, is_long, word_at(b, string, 2 * word), inside),
		       choice(b, is_long, word_at(b, string, word),
			      term_arithmetic(b, FETCH_SHIFT_RIGHT, wide, first, one)));
}

static const struct term *text_in(struct binder *b, const struct term *term)
{
	int64_t word = b->site.arch->word_size;
	struct sequence_layout layout;
	if (!is_struct(term) || !type_sequence_layout(term->type, word, &layout) ||
	    (layout.element && !(type_size(layout.element) == 1 && type_is_scalar(layout.element))))
		return NULL;
	if (layout.form == SEQUENCE_SHORT_OR_LONG)
		return short_or_long(b, term);
	const struct term *data = word_at(b, term, layout.data_offset);
	if (layout.form == SEQUENCE_LENGTH_AHEAD)
		return counted(b, data, word_at(b, term_memory(b, data->type, data), -3 * word));
	return counted(b, data, word_at(b, term, layout.length_offset));
}

const struct term *unwrap_string(struct binder *b, const struct term *term)
{
	return text_in(b, past_reference(b, term)) ?: term;
}

const struct term *unwrap_string_pointer(struct binder *b, const struct term *term)
{
	return text_in(b, term_is(term, TYPE_POINTER) ? pointee_of(b, term) : term) ?: term;
}

const struct term *unwrap_interface(struct binder *b, const struct term *term)
{
	const char *name = is_struct(term) ? type_resolve(term->type)->name : NULL;
	if (!name || !(streq(name, "runtime.iface") || streq(name, "runtime.eface")))
		return term;
	return term_part(b, term, binder_pointer_to(b, &type_void), 0);
}

const struct term *slice_element(struct binder *b, const struct term *slice,
				 const struct term *index)
{
	struct sequence_layout layout;
	slice = past_reference(b, slice);
	if (!is_struct(slice) ||
	    !type_sequence_layout(slice->type, b->site.arch->word_size, &layout) || !layout.element)
		return NULL;
	const struct type *wide = integer_type(8, false);
	const struct term *offset = term_arithmetic(b, FETCH_MULTIPLY, wide, index,
						    term_word(b, type_size(layout.element)));
	const struct term *address =
		term_arithmetic(b, FETCH_ADD, wide, word_at(b, slice, layout.data_offset), offset);
	const struct term *is_inside = term_compare(b, FETCH_JUMP_GREATER, false,
						    word_at(b, slice, layout.length_offset), index);
	return term_memory(b, layout.element, choice(b, is_inside, address, term_fail(b)));
}

// Whether the tag is one of the `count` values from `first` on, which may wrap around.
static const struct term *is_tag_among(struct binder *b, const struct term *whole,
				       const struct type_member *tag, uint64_t first,
				       uint64_t count)
{
	uint64_t size = type_size(tag->type), offset = tag->bit_offset / 8;
	if (!size || size > 16 || size & (size - 1))
		return term_fail(b);
	unsigned bits = MIN(size, 8) * 8;
	const struct type *wide = integer_type(8, false);
	const struct term *low = term_part(
		b, whole, binder_base_type(b, arena_printf(b->arena, "u%u", bits)), offset);
	const struct term *distance = term_extended(
		b, term_arithmetic(b, FETCH_SUBTRACT, wide, low, term_word(b, first)), bits, wide);
	const struct term *is_among =
		term_compare(b, FETCH_JUMP_LESS_EQUAL, false, distance,
			     term_word(b, extend_bits(count - 1, bits, false)));
	if (size <= 8)
		return is_among;
	return TERM(b, TERM_AND, is_among->type, .a = is_among,
		    .b = term_not(b, term_part(b, whole, wide, offset + 8)));
}

static const struct term *is_active(struct binder *b, const struct term *whole,
				    const struct type_member *variant)
{
	const struct type *type = type_resolve(whole->type);
	const struct type_member *tag = type_tag(type), *first = NULL, *last = NULL;
	if (variant->role == MEMBER_VARIANT)
		return tag ? is_tag_among(b, whole, tag, variant->tag, 1) : term_fail(b);
	if (!type_default_variant(type))
		return term_fail(b);
	// The other variants' tags are a run of values that this one's field cannot have.
	for (uint64_t i = 0; i < type->count; i++) {
		last = type->members[i].role == MEMBER_VARIANT ? &type->members[i] : last;
		first = first ?: last;
	}
	if (!first || !tag)
		return first ? term_fail(b) : term_truth(b, true);
	return term_not(b, is_tag_among(b, whole, tag, first->tag, last->tag - first->tag + 1));
}

const struct term *holds_variant(struct binder *b, const struct term *term, const char *name,
				 struct span span)
{
	term = past_reference(b, term);
	if (!is_struct(term) || !type_resolve(term->type)->has_variants)
		return NULL;
	struct type_member variant;
	if (!check_find_member(b, term->type, &(struct node){.span = span, .name = name}, &variant))
		return term_fail(b);
	return is_active(b, term, &variant);
}

const struct term *variant_of(struct binder *b, const struct term *whole,
			      const struct type_member *variant, struct span span)
{
	return choice(b, holds_variant(b, whole, variant->name, span) ?: term_fail(b),
		      term_part(b, whole, variant->type, variant->bit_offset / 8), term_fail(b));
}
