// The names that a recipe declares, and the types that it writes.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"

static void add(struct binder *b, struct map *names, const struct node *node,
		const struct node *owner)
{
	struct declaration *declaration = ARENA_NEW(b->arena, struct declaration);
	*declaration = (struct declaration){node, owner};
	map_slot(names, hash_string(node->name), NULL)->pointer = declaration;
}

// As in C, tags and enumerators count wherever they are defined.
static void declare_definitions(struct binder *b, const struct node *type)
{
	while (type->kind >= NODE_POINTER && type->kind <= NODE_FUNCTION_TYPE)
		type = type->a;
	if (!(type->flags & NODE_HAS_BODY))
		return;
	if (type->name)
		add(b, &b->tags, type, NULL);
	node_for_each(member, type->list) {
		if (member->kind == NODE_ENUMERATOR)
			add(b, &b->declarations, member, type);
		else if (!(member->flags & NODE_SHARES_TYPE))
			declare_definitions(b, member->a);
	}
}

void declare(struct binder *b, const struct node *node)
{
	if (node_is_type(node)) {
		declare_definitions(b, node);
		return;
	}
	if (node->kind == NODE_TYPEDEF || node->kind == NODE_EXTERN)
		declare_definitions(b, node->a);
	add(b, &b->declarations, node, NULL);
}

struct declaration *declaration_find(const struct map *names, const char *name)
{
	return map_pointer(names, hash_string(name));
}

void declarations_offer(const struct map *names, struct near *near)
{
	map_for_each(entry, names)
		near_offer(near, ((const struct declaration *)entry->value.pointer)->node->name);
}

const struct term *declared_constant(struct binder *b, struct declaration *declaration)
{
	const struct node *node = declaration->node;
	if (declaration->term)
		return declaration->term;
	if (declaration->is_busy)
		return binder_fail(b, node->span, "'%s' is defined by itself", node->name);
	declaration->is_busy = true;
	if (declaration->owner)
		lay_out(b, declaration->owner); // which gives each of its enumerators a term
	else
		declaration->term = evaluate(b, node->a);
	const struct term *term = declaration->term ?: term_fail(b);
	if (term->kind == TERM_CONSTANT && !declaration->owner)
		binder_explain(b, node->name, "%jd (%#jx)", (intmax_t)term->value,
			       (uintmax_t)term->value);
	else if (term->kind == TERM_LITERAL)
		binder_explain(b, node->name, "\"%s\"", term->text);
	return term;
}

static enum type_kind kind_of(const struct node *node)
{
	return node->kind == NODE_STRUCT  ? TYPE_STRUCT
	       : node->kind == NODE_UNION ? TYPE_UNION
	       : node->kind == NODE_ENUM  ? TYPE_ENUM
					  : TYPE_TYPEDEF;
}

static const struct type *in_debuginfo(struct binder *b, struct bound_module *module,
				       enum type_kind kind, const char *name)
{
	struct debuginfo *info = module_info(module);
	const struct function *context = module == b->modules.items ? binder_function(b) : NULL;
	const struct type *type = info ? debuginfo_find_type(info, kind, name, context) : NULL;
	if (type && b->report)
		binder_explain(b, binder_spell(b, type), "%ju bytes, from the debuginfo of %s",
			       (uintmax_t)type_size(type),
			       module->object ? object_name(module->object) : "the kernel");
	return type;
}

static const struct type *look_up(struct binder *b, enum type_kind kind, const char *name)
{
	bool is_tag = kind != TYPE_TYPEDEF;
	struct declaration *declaration =
		declaration_find(is_tag ? &b->tags : &b->declarations, name);
	if (declaration && (is_tag || declaration->node->kind == NODE_TYPEDEF))
		return declared_type(b, declaration);
	const struct type *base = is_tag ? NULL : binder_base_type(b, name);
	return base ?: in_debuginfo(b, b->modules.items, kind, name);
}

// The other files' debuginfo is opened only for a type that is needed and that this one lacks.
static const struct type *look_everywhere(struct binder *b, enum type_kind kind, const char *name)
{
	const struct type *own = look_up(b, kind, name);
	if (b->is_builtin || (own && (kind == TYPE_TYPEDEF || !type_resolve(own)->is_incomplete)))
		return own;
	for (size_t i = 1; i < b->modules.count; i++) {
		const struct type *type = in_debuginfo(b, &b->modules.items[i], kind, name);
		if (type && !type_resolve(type)->is_incomplete)
			return type;
	}
	return own;
}

const struct type *complete_type(struct binder *b, const struct type *type)
{
	type = type_resolve(type);
	if (!type->is_incomplete || !type->name || b->error)
		return type;
	return type_resolve(look_everywhere(b, type->kind, type->name) ?: type);
}

uint64_t check_size(struct binder *b, const struct type *type, struct span span)
{
	uint64_t size = type_size(complete_type(b, type));
	if (!size)
		binder_fail(b, span, "the size of %s is not known", binder_spell(b, type));
	return size ?: 1;
}

static const struct type *fail_unknown_type(struct binder *b, const struct node *node)
{
	static const struct {
		const char *keyword;
		enum debuginfo_name_kind names;
	} kinds[TYPE_KIND_COUNT] = {
		[TYPE_STRUCT] = {"struct ", DEBUGINFO_STRUCT},
		[TYPE_UNION] = {"union ", DEBUGINFO_UNION},
		[TYPE_ENUM] = {"enum ", DEBUGINFO_ENUM},
		[TYPE_TYPEDEF] = {"", DEBUGINFO_TYPEDEF},
	};
	if (b->error)
		return &type_void;
	enum type_kind kind = kind_of(node);
	struct near near = {.wanted = node->name};
	declarations_offer(kind == TYPE_TYPEDEF ? &b->declarations : &b->tags, &near);
	if (kind == TYPE_TYPEDEF)
		base_types_offer(&near);
	if (module_info(b->modules.items))
		debuginfo_offer_names(b->modules.items->info, kinds[kind].names, &near);
	bool is_tag = kind == TYPE_TYPEDEF && look_up(b, TYPE_STRUCT, node->name);
	binder_fail_near(b, node->span, &near, "there is no type '%s%s' in %s", kinds[kind].keyword,
			 node->name, binder_file_name(b));
	if (is_tag)
		b->error = error_hint(b->error, "did you mean 'struct %s'?", node->name);
	binder_hint_debuginfo(b, "declare the type's layout in a recipe");
	return &type_void;
}

static const struct type *array_type(struct binder *b, const struct node *node)
{
	const struct type *element = whole_type(b, node->a);
	int64_t count = node->b ? evaluate_integer(b, node->b) : 0;
	if (count < 0 || count > UINT32_MAX || type_size(element) * count > UINT32_MAX) {
		binder_fail(b, node->span, "an array has to be from 0 to 4 GiB long");
		count = 0;
	}
	return type_create_array(b->arena, element, count);
}

static const struct type *derived_type(struct binder *b, const struct node *node)
{
	if (node->kind == NODE_POINTER)
		return binder_pointer_to(b, written_type(b, node->a));
	if (node->kind == NODE_ARRAY)
		return array_type(b, node);
	struct type *function = type_create(b->arena, TYPE_FUNCTION, NULL);
	function->target = written_type(b, node->a);
	return function;
}

const struct type *written_type(struct binder *b, const struct node *node)
{
	if (!binder_enter(b, node->span))
		return &type_void;
	const struct type *type;
	if (node->kind >= NODE_POINTER && node->kind <= NODE_FUNCTION_TYPE) {
		type = derived_type(b, node);
	} else if (node->kind == NODE_TYPE_NAME || node->kind == NODE_NAME) {
		type = look_everywhere(b, TYPE_TYPEDEF, node->name) ?: fail_unknown_type(b, node);
	} else if (!node_is_type(node)) {
		type = binder_fail(b, node->span, "expected a type")->type;
	} else if (!node->name) {
		type = lay_out(b, node);
	} else if (node->kind == NODE_ENUM) {
		type = look_everywhere(b, TYPE_ENUM, node->name) ?: fail_unknown_type(b, node);
	} else {
		struct type *tag = type_create(b->arena, kind_of(node), node->name);
		tag->is_incomplete = true;
		type = tag;
	}
	b->depth--;
	return type;
}

const struct type *whole_type(struct binder *b, const struct node *node)
{
	const struct type *type = written_type(b, node), *whole = complete_type(b, type);
	return whole == type_resolve(type) ? type : whole;
}

const struct type *check_type(struct binder *b, const struct node *node)
{
	const struct node *base = node;
	while (base->kind == NODE_POINTER)
		base = base->a;
	bool is_tag = base->kind == NODE_STRUCT || base->kind == NODE_UNION;
	if (is_tag && base->name && !look_everywhere(b, kind_of(base), base->name))
		return fail_unknown_type(b, base);
	return whole_type(b, node);
}

const struct type *find_type(struct binder *b, const struct node *node)
{
	bool is_named = node->kind == NODE_NAME || (node_is_type(node) && node->name);
	return is_named ? look_up(b, kind_of(node), node->name) : check_type(b, node);
}

static const struct type *define_typedef(struct binder *b, struct declaration *declaration)
{
	// It can be pointed at from within its own definition.
	const struct node *node = declaration->node;
	struct type *type = type_create_typedef(b->arena, node->name, &type_void);
	declaration->type = type;
	const struct type *target = written_type(b, node->a);
	for (const struct type *part = target; part && !type_is_aggregate(part);
	     part = part->target)
		if (part == type)
			return binder_fail(b, node->span, "'%s' is defined by itself", node->name)
				->type;
	type->target = target;
	return type;
}

const struct type *declared_type(struct binder *b, struct declaration *declaration)
{
	const struct node *node = declaration->node;
	if (declaration->type)
		return declaration->type;
	if (node->kind == NODE_TYPEDEF)
		return define_typedef(b, declaration);
	if (declaration->is_busy)
		return binder_fail(b, node->span, "'%s' contains itself", node->name)->type;
	declaration->is_busy = true;
	const struct type *type =
		node->kind == NODE_EXTERN ? whole_type(b, node->a) : lay_out(b, node);
	if (node->kind != NODE_EXTERN && b->report)
		binder_explain(b, binder_spell(b, type), "%ju bytes, declared at %s:%u",
			       (uintmax_t)type->size, node->span.source->name,
			       span_line(node->span));
	return declaration->type = type;
}
