#include "lang/recipe/layout_writer.h"

#include "base/map.h"
#include "base/util.h"

#include <ctype.h>
#include <inttypes.h>

enum { MAX_MEMBERS = 1 << 16 }; // in one struct, with those of its anonymous members and bases

// A struct, a union or an enum that is to be written.
struct choice {
	const struct type *type;
	const char *tag; // NULL if it is written in place
	bool is_whole, is_written;
	VEC(const char *) members;
};

struct alias {
	const char *name;
	const struct type *type;
};

struct layout {
	struct debuginfo *info;
	struct buffer *out;
	struct arena arena;
	struct map by_key;
	VEC(struct choice *) choices;
	VEC(struct alias) aliases;
};

struct member_list VEC_OF(struct type_member);

static void layout_drop(struct layout *layout)
{
	vec_for_each(choice, &layout->choices)
		vec_drop(&(*choice)->members);
	vec_drop(&layout->choices);
	vec_drop(&layout->aliases);
	map_drop(&layout->by_key);
	arena_drop(&layout->arena);
}

// Names come from the file, and C++'s have scopes and template arguments.
static const char *identifier(struct layout *layout, const char *name)
{
	char *copy = arena_printf(&layout->arena, "%s%s",
				  isdigit((unsigned char)*name) || !*name ? "_" : "", name);
	for (char *c = copy; *c; c++)
		if (!isascii(*c) || !isalnum(*c))
			*c = '_';
	return copy;
}

// A struct with no tag borrows the name of its typedef.
static const char *tag_of(const struct type *type)
{
	const char *name = NULL;
	for (int i = 0;
	     i < TYPE_MAX_NESTING && (type->kind == TYPE_TYPEDEF || type->kind == TYPE_QUALIFIED);
	     i++) {
		name = type->kind == TYPE_TYPEDEF ? type->name : name;
		type = type->target;
	}
	return type->name ?: name;
}

// Each unit has its own copy of a type, so they go by name.
static uint64_t key_of(const struct type *type)
{
	return tag_of(type) ? hash_string(tag_of(type)) + type_resolve(type)->kind
			    : (uintptr_t)type_resolve(type);
}

static struct choice *choose(struct layout *layout, const struct type *type)
{
	union map_value *known = map_slot(&layout->by_key, key_of(type), NULL);
	if (!known->pointer) {
		struct choice *choice = known->pointer = ARENA_NEW(&layout->arena, struct choice);
		*choice = (struct choice){type_resolve(type),
					  tag_of(type) ? identifier(layout, tag_of(type)) : NULL};
		vec_push(&layout->choices, choice);
	}
	return known->pointer;
}

static const struct type *innermost(const struct type *type, bool through_pointers)
{
	for (int i = 0; i < TYPE_MAX_NESTING; i++) {
		const struct type *resolved = type_resolve(type);
		if (resolved->kind != TYPE_ARRAY &&
		    !(through_pointers && resolved->kind == TYPE_POINTER))
			break;
		type = resolved->target;
	}
	return type;
}

static void choose_whole(struct layout *layout, const struct type *type, int depth)
{
	type = innermost(type, false);
	if (!type_is_aggregate(type) || depth == TYPE_MAX_NESTING)
		return;
	struct choice *choice = choose(layout, type);
	if (choice->is_whole)
		return;
	choice->is_whole = true;
	for (uint64_t i = 0; i < choice->type->count; i++) {
		const struct type_member *member = &choice->type->members[i];
		choose_whole(layout, member->type, depth + 1);
		// Its members are written among these.
		if (!member->name && !tag_of(member->type) && type_is_aggregate(member->type))
			choose(layout, member->type)->is_written = true;
	}
}

static struct error *choose_path(struct layout *layout, const struct type *type, char *path)
{
	for (char *rest, *name = strtok_r(path, ".-> \t\n", &rest); name;
	     name = strtok_r(NULL, ".-> \t\n", &rest)) {
		type = innermost(type, true);
		struct type_member member;
		if (!type_find_member(type, name, &member)) {
			AUTO(near) struct near near = {.wanted = name};
			type_offer_members(type, &near);
			return near_hint(&near,
					 error_create(ERROR_NOT_FOUND, "%s has no member '%s'",
						      type_text(type, &layout->arena), name));
		}
		vec_push(&choose(layout, type)->members, member.name);
		type = member.type;
	}
	choose_whole(layout, type, 0);
	return NULL;
}

static struct error *find_type(struct layout *layout, char *text, const struct type **ret)
{
	static const struct {
		const char *word;
		enum type_kind kind;
	} forms[] = {{"", TYPE_TYPEDEF},
		     {"struct", TYPE_STRUCT},
		     {"class", TYPE_STRUCT},
		     {"union", TYPE_UNION},
		     {"enum", TYPE_ENUM}};
	char *rest;
	const char *first = strtok_r(text, " \t\n", &rest) ?: "",
		   *second = strtok_r(NULL, " \t\n", &rest);
	AUTO(near) struct near near = {.wanted = second ?: first};
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		*ret = !second || streq(first, forms[i].word)
			       ? debuginfo_find_type(layout->info, forms[i].kind, near.wanted, NULL)
			       : NULL;
		if (*ret)
			return NULL;
	}
	for (int kind = DEBUGINFO_TYPEDEF; kind <= DEBUGINFO_ENUM; kind++)
		debuginfo_offer_names(layout->info, kind, &near);
	return near_hint(&near, error_create(ERROR_NOT_FOUND, "there is no type '%s%s%s'", first,
					     second ? " " : "", second ?: ""));
}

static struct error *choose_selection(struct layout *layout, const char *selection)
{
	char *name = arena_strdup(&layout->arena, selection), *paths = strrchr(name, ':');
	if (paths && paths > name && paths[-1] == ':')
		paths = NULL;
	if (paths)
		*paths++ = '\0';
	const struct type *type;
	TRY(find_type(layout, name, &type));
	if (type_resolve(type)->is_incomplete)
		return error_create(ERROR_NOT_FOUND, "%s is declared but not defined in this file",
				    type_text(type, &layout->arena));
	if (type->kind == TYPE_TYPEDEF && type->name)
		vec_push(&layout->aliases, (struct alias){identifier(layout, type->name), type});
	if (type_is_aggregate(type) || type_resolve(type)->kind == TYPE_ENUM)
		choose(layout, type);
	if (!paths)
		choose_whole(layout, type, 0);
	for (char *path; (path = strsep(&paths, ","));)
		if (path[strspn(path, " \t\n")])
			TRY(choose_path(layout, type, path));
	return NULL;
}

static void list_members(const struct choice *choice, const struct type *type, uint64_t bit_offset,
			 int depth, struct member_list *out, int *budget)
{
	for (uint64_t i = 0; type_is_aggregate(type) && i < type->count &&
			     depth < TYPE_MAX_NESTING && --*budget > 0;
	     i++) {
		struct type_member member = type->members[i], visible;
		member.bit_offset += bit_offset;
		if (!member.name) {
			list_members(choice, type_resolve(member.type), member.bit_offset,
				     depth + 1, out, budget);
			continue;
		}
		bool is_kept = choice->is_whole;
		vec_for_each(name, &choice->members)
			is_kept |= streq(*name, member.name);
		if (is_kept && type_find_member(choice->type, member.name, &visible) &&
		    visible.bit_offset == member.bit_offset)
			vec_push(out, member);
	}
}

static struct member_list members_of(const struct choice *choice)
{
	struct member_list members = {0};
	int budget = MAX_MEMBERS;
	list_members(choice, choice->type, 0, 0, &members, &budget);
	return members;
}

static const char *keyword_of(const struct type *type)
{
	return type->kind == TYPE_STRUCT ? "struct" : type->kind == TYPE_UNION ? "union" : "enum";
}

static void write_definition(struct layout *layout, struct choice *choice, int depth);

// Returns an array suffix, for what the language has no name for.
static const char *write_scalar(struct layout *layout, const struct type *type)
{
	uint64_t size = type->size;
	bool is_plain =
		type->kind != TYPE_FLOAT && (size == 1 || size == 2 || size == 4 || size == 8);
	if (type->kind == TYPE_FLOAT && !type->is_complex && (size == 4 || size == 8))
		buffer_puts(layout->out, size == 4 ? "float" : "double");
	else if (size == 1 && (type->is_bool || (type->is_char && streq(type->name ?: "", "char"))))
		buffer_puts(layout->out, type->is_bool ? "bool" : "char");
	else if (is_plain)
		buffer_printf(layout->out, "%sint%" PRIu64 "_t", type->is_signed ? "" : "u",
			      size * 8);
	else {
		buffer_puts(layout->out, "uint8_t");
		return arena_printf(&layout->arena, "[%" PRIu64 "]", size);
	}
	return "";
}

static void write_declaration(struct layout *layout, const struct type *type,
			      const char *declarator, int depth)
{
	const struct type *resolved = type_resolve(type);
	for (int i = 0; i < TYPE_MAX_NESTING &&
			(resolved->kind == TYPE_POINTER || resolved->kind == TYPE_ARRAY);
	     i++) {
		if (resolved->kind == TYPE_POINTER)
			declarator = arena_printf(&layout->arena, "*%s", declarator);
		else
			declarator = arena_printf(&layout->arena,
						  *declarator == '*' ? "(%s)[%.0" PRIu64 "]"
								     : "%s[%.0" PRIu64 "]",
						  declarator, resolved->count);
		type = resolved->target;
		resolved = type_resolve(type);
	}
	bool is_tagged = type_is_aggregate(type) || resolved->kind == TYPE_ENUM;
	struct choice *choice = is_tagged ? map_pointer(&layout->by_key, key_of(type)) : NULL;
	const char *suffix = "";
	if (choice && choice->tag)
		buffer_printf(layout->out, "%s %s", keyword_of(resolved), choice->tag);
	else if (choice && resolved->kind != TYPE_ENUM && !choice->is_written &&
		 depth < TYPE_MAX_NESTING)
		write_definition(layout, choice, depth);
	else if (type_is_scalar(type) || *declarator != '*')
		suffix = write_scalar(layout, resolved);
	else
		buffer_puts(layout->out, "void");
	buffer_printf(layout->out, *suffix && *declarator == '*' ? " (%s)%s" : " %s%s", declarator,
		      suffix);
}

static void write_definition(struct layout *layout, struct choice *choice, int depth)
{
	struct buffer *out = layout->out;
	const struct type *type = choice->type;
	int indent = (depth + 1) * 4;
	choice->is_written = true;
	buffer_printf(out, "%s %s%ssize %" PRIu64 " {\n", keyword_of(type), choice->tag ?: "",
		      choice->tag ? " " : "", type->size);
	for (uint64_t i = 0; type->kind == TYPE_ENUM && i < type->count; i++)
		buffer_printf(out, "%*s%s = %" PRId64 ",\n", indent, "",
			      identifier(layout, type->enumerators[i].name),
			      type->enumerators[i].value);
	AUTO(vec) struct member_list members = members_of(choice);
	vec_for_each(member, &members) {
		buffer_printf(out, "%*s@%" PRIu64, indent, "", member->bit_offset / 8);
		buffer_printf(out, member->bit_size ? ".%u " : " ",
			      (unsigned)(member->bit_offset % 8));
		write_declaration(layout, member->type, identifier(layout, member->name),
				  depth + 1);
		buffer_printf(out, member->bit_size ? " : %u;\n" : ";\n", member->bit_size);
	}
	buffer_printf(out, "%*s}", indent - 4, "");
	choice->is_written = choice->tag; // one without a tag is written at each use
}

// What a struct holds by value has to come before it.
static void write_in_order(struct layout *layout, struct choice *choice, int depth)
{
	if (choice->is_written || depth == TYPE_MAX_NESTING)
		return;
	choice->is_written = true;
	AUTO(vec) struct member_list members = members_of(choice);
	vec_for_each(member, &members) {
		const struct type *held = innermost(member->type, false);
		struct choice *other = map_pointer(&layout->by_key, key_of(held));
		if (other)
			write_in_order(layout, other, depth + 1);
	}
	choice->is_written = choice->tag;
	if (choice->tag) {
		write_definition(layout, choice, 0);
		buffer_puts(layout->out, ";\n");
	}
}

struct error *layout_write(struct debuginfo *info, const char *const *selections, size_t count,
			   struct buffer *out)
{
	AUTO(layout) struct layout layout = {info, out};
	for (size_t i = 0; i < count; i++)
		TRY(choose_selection(&layout, selections[i]));
	vec_for_each(choice, &layout.choices)
		if ((*choice)->tag)
			write_in_order(&layout, *choice, 0);
	AUTO(interner) struct interner written = {0};
	vec_for_each(alias, &layout.aliases) {
		size_t known = written.values.count;
		if (intern_string(&written, alias->name) < known)
			continue;
		buffer_puts(out, "typedef ");
		write_declaration(&layout, alias->type, alias->name, 0);
		buffer_puts(out, ";\n");
	}
	return NULL;
}
