// Opening, and the look-ups by name.
#include "arch/frame_flow.h"
#include "base/util.h"
#include "binary/debuginfo/name_table.h"
#include "binary/dwarf/dwarf.h"
#include "binary/elf/attachment.h"
#include "binary/symbols/symbols.h"

#include <errno.h>

#define BTF_MAGIC_BYTES "\x9f\xeb"

enum { MAX_BTF_SIZE = 256 << 20 };

struct error *debuginfo_open(struct object *object, struct debuginfo **ret)
{
	if (object_has_dwarf(object) && object_dwarf(object))
		return debuginfo_from_dwarf(object, ret);
	size_t size;
	const void *data = object_attachment(object, ATTACHMENT_DEBUGINFO, &size);
	if (data)
		return debuginfo_from_index(data, size, object, ret);
	data = object_attachment(object, ATTACHMENT_BTF, &size);
	if (data)
		return debuginfo_from_btf(data, size, object, ret);
	struct object_section section;
	if (object_section(object, ".BTF", &section) && section.data)
		return debuginfo_from_btf(section.data, section.size, object, ret);
	return error_create(ERROR_NOT_FOUND, "%s has no debuginfo", object_path(object));
}

struct error *debuginfo_open_for_entries(struct object *object, struct debuginfo **ret)
{
	size_t size;
	const void *data = object_attachment(object, ATTACHMENT_DEBUGINFO, &size);
	bool has_better = data && index_is_outdated(data, size) && object_has_dwarf(object);
	if (data && !has_better && succeeded(debuginfo_from_index(data, size, object, ret)))
		return NULL;
	return debuginfo_open(object, ret);
}

struct error *debuginfo_open_btf(const char *path, struct object *object, struct debuginfo **ret)
{
	AUTO(buffer) struct buffer data = {0};
	TRY(file_read(path, MAX_BTF_SIZE, &data));
	struct error *err = debuginfo_from_btf(buffer_text(&data), data.size, object, ret);
	return err ? error_wrap(err, "%s", path) : NULL;
}

struct error *debuginfo_open_types(const char *path, struct debuginfo **ret)
{
	AUTO(fd) int fd = -1;
	TRY(file_open_regular(HOST_ROOT, path, &fd));
	Elf32_Ehdr header = {0}; // the fields used here are the same in both classes
	if (pread(fd, &header, sizeof(header), 0) < 0)
		return error_from_errno(errno, "cannot read %s", path);
	if (memcmp(header.e_ident, BTF_MAGIC_BYTES, strlen(BTF_MAGIC_BYTES)) == 0)
		return debuginfo_open_btf(path, NULL, ret);
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_REL)
		return debuginfo_from_relocatable(TAKE_FD(fd), path, ret);
	AUTO(object) struct object *object = NULL;
	TRY(object_open_fd(fd, path, HOST_ROOT, &object));
	TRY(debuginfo_open(object, ret));
	(*ret)->owns_object = TAKE(object);
	return NULL;
}

void debuginfo_destroy(struct debuginfo *info)
{
	if (!info)
		return;
	info->source->destroy(info);
	for (size_t i = 0; i < ARRAY_SIZE(info->with_flows) && info->with_flows[i]; i++)
		frame_flow_destroy(info->with_flows[i]->flow);
	if (info->owns_object)
		object_destroy(info->object);
	arena_drop(&info->arena);
	free(info);
}

enum debuginfo_format debuginfo_format(const struct debuginfo *info)
{
	return info->source->format;
}

const struct arch *debuginfo_arch(const struct debuginfo *info)
{
	return info->arch;
}

struct error *debuginfo_require_dwarf(const struct debuginfo *info, const char *what,
				      const char *flag)
{
	if (debuginfo_format(info) == DEBUGINFO_DWARF)
		return NULL;
	bool is_btf = debuginfo_format(info) == DEBUGINFO_BTF;
	struct error *err = error_create(
		ERROR_NOT_FOUND,
		"%s needs DWARF: %s knows only types, globals and parameters at a function's entry",
		what, is_btf ? "BTF" : "the cache entry");
	const char *path = is_btf || !info->object ? "vmlinux" : object_path(info->object);
	return error_hint(err, "on a host that has the debuginfo, run: truestack cache add %s %s",
			  path, flag);
}

bool path_has_tail(const char *path, const char *tail)
{
	while (starts_with(tail, "./"))
		tail += 2;
	size_t before = strlen(path) - strlen(tail);
	return ends_with(path, tail) && (before == 0 || path[before - 1] == '/');
}

// The name that fits best. Of equals, the first.
static bool choose_name(struct debuginfo *info, enum debuginfo_name_kind kind, const char *wanted,
			const char *file, const struct function *context, struct name *ret)
{
	AUTO(vec) struct name_list names = {0};
	info->source->names(info, kind, name_leaf(wanted), &names);
	const char *unit = context ? function_body(context)->unit : NULL;
	unsigned best = 0;
	vec_for_each(name, &names) {
		enum name_match match = name_match(name, wanted);
		if (match == NAME_DIFFERS ||
		    (file && !(name->unit && path_has_tail(name->unit, file))))
			continue;
		bool is_enclosing = context && name->scope &&
				    starts_with(context->name, name->scope) &&
				    context->name[strlen(name->scope)] == ':';
		bool is_near = unit && name->unit && streq(unit, name->unit);
		unsigned score = is_enclosing * 16 + match * 4 + is_near * 2 + name->is_external;
		if (score > best) {
			best = score;
			*ret = *name;
		}
	}
	return best > 0;
}

static const struct type *find_type(struct debuginfo *info, enum debuginfo_name_kind kind,
				    const char *wanted, const struct function *context)
{
	struct name name;
	return choose_name(info, kind, wanted, NULL, context, &name)
		       ? info->source->type(info, name.key)
		       : NULL;
}

const struct type *debuginfo_find_type(struct debuginfo *info, enum type_kind kind,
				       const char *name, const struct function *context)
{
	if (kind != TYPE_TYPEDEF)
		return find_type(info,
				 kind == TYPE_STRUCT  ? DEBUGINFO_STRUCT
				 : kind == TYPE_UNION ? DEBUGINFO_UNION
						      : DEBUGINFO_ENUM,
				 name, context);
	for (int tag = DEBUGINFO_TYPEDEF; tag <= DEBUGINFO_ENUM; tag++) {
		const struct type *type = find_type(info, tag, name, context);
		if (type && (tag == DEBUGINFO_TYPEDEF || type->is_class))
			return type;
	}
	return NULL;
}

const struct type *debuginfo_find_enumerator(struct debuginfo *info, const char *name,
					     const struct function *context, int64_t *ret)
{
	const struct type *found = find_type(info, DEBUGINFO_ENUMERATOR, name, context);
	const struct type *type = type_resolve(found);
	for (uint64_t i = 0; type->kind == TYPE_ENUM && i < type->count; i++) {
		if (streq(type->enumerators[i].name, name_leaf(name))) {
			*ret = type->enumerators[i].value;
			return type;
		}
	}
	return NULL;
}

const struct variable *debuginfo_find_global(struct debuginfo *info, const char *name,
					     const char *file, const struct function *context)
{
	struct name chosen;
	if (!choose_name(info, DEBUGINFO_GLOBAL, name, file, context, &chosen))
		return NULL;
	return info->source->global(info, chosen.key);
}

void debuginfo_offer_names(struct debuginfo *info, enum debuginfo_name_kind kind, struct near *near)
{
	AUTO(vec) struct name_list names = {0};
	info->source->names(info, kind, NULL, &names);
	bool is_qualified = name_leaf(near->wanted) != near->wanted;
	AUTO(buffer) struct buffer text = {0};
	vec_for_each(name, &names) {
		buffer_truncate(&text, 0);
		name_put_qualified(name, &text);
		near_offer(near, is_qualified ? buffer_text(&text) : name->leaf);
	}
}

static void add_function(struct debuginfo *info, const struct name *name, struct function_list *out)
{
	const struct function *function = info->source->function(info, name->key);
	if (function)
		vec_push(out, function);
}

static void find_by_name(struct debuginfo *info, const char *wanted, struct function_list *out)
{
	AUTO(vec) struct name_list names = {0};
	info->source->names(info, DEBUGINFO_FUNCTION, name_leaf(wanted), &names);
	for (int match = NAME_IS; match != NAME_DIFFERS && !out->count; match--)
		vec_for_each(name, &names)
			if ((int)name_match(name, wanted) == match)
				add_function(info, name, out);
}

static void find_by_glob(struct debuginfo *info, const char *glob, struct function_list *out)
{
	AUTO(vec) struct name_list names = {0};
	info->source->names(info, DEBUGINFO_FUNCTION, NULL, &names);
	vec_for_each(name, &names)
		if (name_match_glob(name, glob))
			add_function(info, name, out);
}

static void find_by_linkage_name(struct debuginfo *info, const char *wanted,
				 struct function_list *out)
{
	AUTO(heap) char *shown = symbol_display_name(wanted);
	if (streq(shown, wanted))
		return;
	AUTO(vec) struct name_list names = {0};
	info->source->names(info, DEBUGINFO_FUNCTION, name_leaf(shown), &names);
	vec_for_each(name, &names)
		if (name->linkage && streq(name->linkage, wanted))
			add_function(info, name, out);
}

// For a clone, or an alias: libc's `malloc` is `__libc_malloc` in the source.
static void find_by_symbol(struct debuginfo *info, const char *wanted, struct function_list *out)
{
	AUTO(vec) struct symbol_list symbols = {0};
	object_find_symbols(info->object, wanted, &symbols);
	if (!symbols.count)
		object_find_function(info->object, wanted, &symbols);
	vec_for_each(symbol, &symbols) {
		AUTO(vec) struct function_list there = {0};
		if (symbol->kind == SYMBOL_FUNCTION)
			debuginfo_functions_at(info, symbol->address, &there);
		if (there.count && there.items[0]->entry == symbol->address)
			vec_push(out, there.items[0]);
	}
}

static int compare_copies(const struct function *a, const struct function *b)
{
	return COMPARE(a->entry, b->entry) ?: COMPARE(a->inline_depth, b->inline_depth) ?: strcmp(a->name, b->name)
		?: COMPARE(b->range_count, a->range_count) ?: (a->range_count ? COMPARE(a->ranges[0].start, b->ranges[0].start) : 0);
}

static int compare_found(const void *left, const void *right)
{
	const struct function *const *a = left, *const *b = right;
	return compare_copies(*a, *b); // glibc's qsort keeps the order of equals
}

static bool has_real_function(const struct function_list *functions)
{
	vec_for_each(function, functions)
		if ((*function)->inline_depth == 0)
			return true;
	return false;
}

void debuginfo_find_functions(struct debuginfo *info, const char *pattern,
			      struct function_list *out)
{
	AUTO(vec) struct function_list found = {0};
	find_by_name(info, pattern, &found); // first, since `operator*` is no glob
	bool is_glob = !found.count && strpbrk(pattern, "*?[");
	if (is_glob)
		find_by_glob(info, pattern, &found);
	else if (!found.count)
		find_by_linkage_name(info, pattern, &found);
	if (!is_glob && info->object && !has_real_function(&found))
		find_by_symbol(info, pattern, &found);

	// Each unit that had a C++ inline function describes the one copy that the linker kept.
	vec_sort(&found, compare_found);
	for (size_t i = 0; i < found.count; i++)
		if (i == 0 || compare_copies(found.items[i - 1], found.items[i]) != 0)
			vec_push(out, found.items[i]);
}

void debuginfo_functions_at(struct debuginfo *info, uint64_t address, struct function_list *out)
{
	AUTO(vec) struct function_list near = {0};
	info->source->functions_near(info, address, &near);
	const struct function *outer = NULL;
	for (uint32_t depth = 0;; depth++) {
		const struct function *found = NULL;
		vec_for_each(candidate, &near)
			if (!found && (*candidate)->inline_depth == depth &&
			    (!outer || (*candidate)->real == outer->real) &&
			    function_contains(*candidate, address))
				found = *candidate;
		if (!found)
			return;
		outer = *vec_push(out, found);
	}
}
