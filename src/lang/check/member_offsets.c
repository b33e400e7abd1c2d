// Gives a declared struct, union or enum its members, by their stated offsets or by the ABI.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"

static uint64_t computed_bytes(struct binder *b, const struct node *node, const char *what)
{
	int64_t bytes = evaluate_integer(b, node);
	if (bytes < 0 || bytes > UINT32_MAX)
		binder_fail(b, node->span, "%jd cannot be %s", (intmax_t)bytes, what);
	return b->error ? 0 : (uint64_t)bytes;
}

static uint64_t stated_size(struct binder *b, const struct node *size)
{
	return size->kind == NODE_NUMBER && size->number <= UINT32_MAX
		       ? size->number
		       : computed_bytes(b, size, "a size");
}

static const struct type *lay_out_enum(struct binder *b, const struct node *node, size_t count)
{
	struct type *type = type_create(b->arena, TYPE_ENUM, node->name);
	struct type_enumerator *enumerators = arena_alloc(b->arena, count * sizeof(*enumerators));
	int64_t value = 0;
	type->size = 4;
	node_for_each(member, node->list) {
		value = member->a ? evaluate_integer(b, member->a) : value;
		bool is_int = value == (int32_t)value;
		enumerators[type->count++] = (struct type_enumerator){member->name, value};
		type->is_signed |= value < 0;
		type->size = is_int || value == (uint32_t)value ? type->size : 8;
		struct declaration *declaration = declaration_find(&b->declarations, member->name);
		if (declaration && declaration->node == member)
			declaration->term =
				term_constant(b, integer_type(is_int ? 4 : 8, true), value);
		value = (int64_t)((uint64_t)value + 1);
	}
	type->enumerators = enumerators;
	type->size = node->a ? stated_size(b, node->a) : type->size;
	return type;
}

struct progress {
	uint64_t next_bit, end_bit, alignment;
};

static uint32_t bit_width(struct binder *b, const struct node *field, const struct type *type)
{
	int64_t width = evaluate_integer(b, field->b);
	enum type_kind kind = type_resolve(type)->kind;
	if ((kind == TYPE_INTEGER || kind == TYPE_ENUM) && width >= !!field->name && width <= 64 &&
	    (uint64_t)width <= type_size(type) * 8)
		return width;
	binder_fail(b, field->span, "%s cannot be a bit field of %jd bits", binder_spell(b, type),
		    (intmax_t)width);
	return 1;
}

static struct type_member place_field(struct binder *b, const struct node *field,
				      struct progress *progress)
{
	struct type_member member = {field->name, whole_type(b, field->a), progress->next_bit};
	const struct type *type = type_resolve(member.type);
	if (type->is_incomplete || type->kind == TYPE_VOID || type->kind == TYPE_FUNCTION)
		binder_fail(b, field->span, "the size of %s is not known",
			    binder_spell(b, member.type));
	if (b->error)
		return (struct type_member){.type = &type_void};
	uint64_t bits = type_size(type) * 8;
	uint64_t alignment = MAX(type_alignment(type, b->site.arch->word_size), 1);
	if (field->b)
		member.bit_size = bit_width(b, field, type);
	// A bit field follows the last one, unless it would then cross a unit of its type.
	if (field->flags & NODE_HAS_OFFSET)
		member.bit_offset = field->c ? computed_bytes(b, field->c, "a member's offset") * 8
					     : field->number;
	else if (!member.bit_size || member.bit_offset % (alignment * 8) + member.bit_size > bits)
		member.bit_offset = align_up(member.bit_offset, alignment * 8);
	if (!field->b && member.bit_offset % 8)
		binder_fail(b, field->span, "only a bit field can start within a byte");
	progress->next_bit = member.bit_offset + (field->b ? member.bit_size : bits);
	progress->end_bit = MAX(progress->end_bit, progress->next_bit);
	if (field->name || !field->b)
		progress->alignment = MAX(progress->alignment, alignment);
	return member;
}

static const struct type *lay_out_fields(struct binder *b, const struct node *node, size_t count)
{
	bool is_union = node->kind == NODE_UNION;
	struct type *type = type_create(b->arena, is_union ? TYPE_UNION : TYPE_STRUCT, node->name);
	struct type_member *members = arena_alloc(b->arena, count * sizeof(*members));
	struct progress progress = {.alignment = 1};
	uint64_t size = node->a ? stated_size(b, node->a) : UINT32_MAX;
	node_for_each(field, node->list) {
		progress.next_bit *= !is_union;
		struct type_member member = place_field(b, field, &progress);
		if (!member.name && !field->b &&
		    (field->a->name || !(field->a->flags & NODE_HAS_BODY)))
			binder_fail(b, field->span, "this member needs a name");
		if (member.name || type_is_aggregate(member.type))
			members[type->count++] = member;
		if (progress.end_bit > size * 8)
			binder_fail(b, field->span, "this ends at byte %ju, past the end of its %s",
				    (uintmax_t)(progress.end_bit + 7) / 8,
				    is_union ? "union" : "struct");
	}
	b->term_count += count;
	type->members = members;
	type->alignment = progress.alignment;
	type->size = node->a ? size : align_up((progress.end_bit + 7) / 8, progress.alignment);
	return type;
}

const struct type *lay_out(struct binder *b, const struct node *node)
{
	if (!binder_enter(b, node->span))
		return &type_void;
	size_t count = 0;
	node_for_each(member, node->list)
		count++;
	const struct type *type =
		(node->kind == NODE_ENUM ? lay_out_enum : lay_out_fields)(b, node, count);
	b->depth--;
	return type;
}
