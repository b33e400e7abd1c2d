#include "binary/debuginfo/type.h"

#include "base/util.h"

#include <inttypes.h>

// Damaged types can hold themselves many times over, so a walk through members is counted.
enum { MAX_MEMBERS_VISITED = 1 << 18, MAX_SPELLING_LENGTH = 4096 };

const struct type type_void = {.kind = TYPE_VOID, .name = "void"};

static const struct type *completed(const struct type *type)
{
	if (type->complete) {
		struct type *unfinished = (struct type *)type;
		TAKE(unfinished->complete)(unfinished);
	}
	return type;
}

static const struct type *peel(const struct type *type)
{
	for (int depth = 0; type && depth < TYPE_MAX_NESTING; depth++) {
		if (type->kind != TYPE_TYPEDEF && type->kind != TYPE_QUALIFIED)
			return completed(type);
		type = type->target;
	}
	return &type_void;
}

uint64_t type_size(const struct type *type)
{
	uint64_t size = 1;
	for (int depth = 0; depth < TYPE_MAX_NESTING; depth++) {
		type = peel(type);
		bool is_array = type->kind == TYPE_ARRAY;
		if (__builtin_mul_overflow(size, is_array ? type->count : type->size, &size))
			return 0;
		if (!is_array)
			return size;
		type = type->target;
	}
	return 0;
}

const struct type *type_resolve(const struct type *type)
{
	type = peel(type);
	if (type->kind == TYPE_ARRAY && type->size != type_size(type))
		((struct type *)type)->size = type_size(type);
	return type;
}

static uint64_t alignment_of(const struct type *type, unsigned word_size, int depth, int *budget)
{
	type = type_resolve(type);
	if (type->alignment || depth == TYPE_MAX_NESTING)
		return MAX(type->alignment, 1);
	if (type->kind == TYPE_ARRAY && !type->is_vector)
		return alignment_of(type->target, word_size, depth + 1, budget);
	if (!type_is_aggregate(type)) {
		uint64_t size = type->is_complex ? type->size / 2 : type->size;
		return MAX(word_size == 4 && size < 16 ? MIN(size, 4) : size, 1);
	}
	uint64_t most = 1;
	for (uint64_t i = 0; i < type->count && --*budget > 0; i++) {
		const struct type_member *member = &type->members[i];
		uint64_t alignment = alignment_of(member->type, word_size, depth + 1, budget);
		if (!member->bit_size && member->bit_offset / 8 % alignment)
			return 1; // packed
		most = MAX(most, alignment);
	}
	return type->size % most ? 1 : most;
}

uint64_t type_alignment(const struct type *type, unsigned word_size)
{
	int budget = MAX_MEMBERS_VISITED;
	return alignment_of(type, word_size, 0, &budget);
}

bool type_is_aggregate(const struct type *type)
{
	type = peel(type);
	return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}

bool type_is_scalar(const struct type *type)
{
	type = peel(type);
	return type->kind >= TYPE_INTEGER && type->kind <= TYPE_POINTER;
}

bool type_is_text(const struct type *type)
{
	type = peel(type);
	if (type->kind != TYPE_POINTER && type->kind != TYPE_ARRAY)
		return false;
	const struct type *element = peel(type->target);
	return element->is_char && element->size == 1;
}

static bool holds_integer(const struct type *type, int depth, int *budget)
{
	type = peel(type);
	if (depth == TYPE_MAX_NESTING)
		return false;
	if (type->kind == TYPE_ARRAY)
		return type->count && holds_integer(type->target, depth + 1, budget);
	for (uint64_t i = 0; type_is_aggregate(type) && i < type->count && --*budget > 0; i++)
		if (holds_integer(type->members[i].type, depth + 1, budget))
			return true;
	return type_is_scalar(type) && type->kind != TYPE_FLOAT;
}

bool type_holds_integer(const struct type *type)
{
	int budget = MAX_MEMBERS_VISITED;
	return holds_integer(type, 0, &budget);
}

static const struct type_member *only_member(const struct type *type, enum member_role role)
{
	const struct type_member *found = NULL;
	type = peel(type);
	for (uint64_t i = 0; type_is_aggregate(type) && i < type->count; i++) {
		if (type->members[i].role != role)
			continue;
		if (found)
			return NULL;
		found = &type->members[i];
	}
	return found;
}

const struct type_member *type_tag(const struct type *type)
{
	return only_member(type, MEMBER_TAG);
}

const struct type_member *type_default_variant(const struct type *type)
{
	return only_member(type, MEMBER_DEFAULT_VARIANT);
}

struct member_search {
	const char *name; // or NULL, to offer every name to `near`
	struct near *near;
	int budget;
	struct type_member found;
};

// A class's own members hide those of its bases, so each level is searched before the next.
static bool search_members(struct member_search *search, const struct type *type, int depth)
{
	type = peel(type);
	if (!type_is_aggregate(type) || depth == TYPE_MAX_NESTING)
		return false;
	for (uint64_t i = 0; i < type->count && --search->budget > 0; i++) {
		search->found = type->members[i];
		if (search->found.name && !search->name)
			near_offer(search->near, search->found.name);
		else if (search->found.name && streq(search->found.name, search->name))
			return true;
	}
	for (uint64_t i = type->count; i-- > 0 && search->budget > 0;) {
		const struct type_member *member = &type->members[i];
		if (!member->name && search_members(search, member->type, depth + 1)) {
			search->found.bit_offset += member->bit_offset;
			return true;
		}
	}
	return false;
}

bool type_find_member(const struct type *type, const char *name, struct type_member *ret)
{
	struct member_search search = {.name = name, .budget = MAX_MEMBERS_VISITED};
	if (!search_members(&search, type, 0))
		return false;
	*ret = search.found;
	return true;
}

void type_offer_members(const struct type *type, struct near *near)
{
	struct member_search search = {.near = near, .budget = MAX_MEMBERS_VISITED};
	search_members(&search, type, 0);
}

static void spell(const struct type *type, const char *declarator, int depth, int *budget,
		  struct buffer *out);

static void spell_named(const struct type *type, const char *declarator, struct buffer *out)
{
	static const char *const keywords[TYPE_KIND_COUNT] = {
		[TYPE_STRUCT] = "struct ", [TYPE_UNION] = "union ", [TYPE_ENUM] = "enum "};
	const char *keyword = type->is_class && type->name ? NULL : keywords[type->kind];
	buffer_printf(out, "%s%s%s%s", keyword ?: "", type->name ?: "{...}",
		      *declarator && *declarator != '[' ? " " : "", declarator);
}

static void spell_parameters(const struct type *type, int depth, int *budget, struct buffer *out)
{
	buffer_puts(out, completed(type)->count ? "(" : "(void");
	for (uint64_t i = 0; *budget > 0 && i < type->count; i++) {
		buffer_puts(out, i ? ", " : "");
		spell(type->members[i].type, "", depth + 1, budget, out);
	}
	buffer_putc(out, ')');
}

// C declarations read inside out: each level wraps the declarator and hands it to its target.
static void spell(const struct type *type, const char *declarator, int depth, int *budget,
		  struct buffer *out)
{
	if (depth == TYPE_MAX_NESTING || --*budget <= 0) {
		buffer_puts(out, "...");
		return;
	}
	const struct type *target = type->target ?: &type_void;
	AUTO(buffer) struct buffer wrapped = {0};
	bool binds_loosely = *declarator == '*' || *declarator == '&';
	if (type->kind == TYPE_ARRAY || type->kind == TYPE_FUNCTION)
		buffer_printf(&wrapped, binds_loosely ? "(%s)" : "%s", declarator);
	switch (type->kind) {
	case TYPE_POINTER:
		buffer_printf(&wrapped, "%c%s", type->is_reference ? '&' : '*', declarator);
		break;
	case TYPE_ARRAY:
		buffer_printf(&wrapped, "[%.0" PRIu64 "]", type->count);
		break;
	case TYPE_FUNCTION:
		spell_parameters(type, depth, budget, &wrapped);
		break;
	case TYPE_QUALIFIED:
		if (target->kind == TYPE_POINTER)
			buffer_printf(&wrapped, "%s%s", type->name ?: "", *declarator ? " " : "");
		else if (target->kind != TYPE_ARRAY || !target->target ||
			 target->target->kind != TYPE_QUALIFIED)
			buffer_printf(out, "%s ", type->name ?: "");
		buffer_puts(&wrapped, declarator);
		break;
	default:
		spell_named(type, declarator, out);
		return;
	}
	spell(target, buffer_text(&wrapped), depth + 1, budget, out);
}

void type_spell(const struct type *type, const char *name, struct buffer *out)
{
	int budget = MAX_SPELLING_LENGTH;
	spell(type, name ?: "", 0, &budget, out);
}

const char *type_text(const struct type *type, struct arena *arena)
{
	AUTO(buffer) struct buffer text = {0};
	type_spell(type, NULL, &text);
	return arena_strdup(arena, buffer_text(&text));
}

struct type *type_create(struct arena *arena, enum type_kind kind, const char *name)
{
	struct type *type = ARENA_NEW(arena, struct type);
	*type = (struct type){.kind = kind, .name = name};
	return type;
}

struct type *type_create_integer(struct arena *arena, const char *name, unsigned size,
				 bool is_signed)
{
	struct type *type = type_create(arena, TYPE_INTEGER, name);
	type->size = size;
	type->is_signed = is_signed;
	type->is_char = size == 1 && name && ends_with(name, "char");
	return type;
}

struct type *type_create_pointer(struct arena *arena, const struct type *target, unsigned size)
{
	struct type *type = type_create(arena, TYPE_POINTER, NULL);
	type->target = target;
	type->size = size;
	return type;
}

struct type *type_create_array(struct arena *arena, const struct type *element, uint64_t count)
{
	struct type *type = type_create(arena, TYPE_ARRAY, NULL);
	type->target = element;
	type->count = count;
	return type;
}

struct type *type_create_typedef(struct arena *arena, const char *name, const struct type *target)
{
	struct type *type = type_create(arena, TYPE_TYPEDEF, name);
	type->target = target;
	return type;
}
