#include "lang/recipe/recipe_set.h"

#include "base/notice.h"
#include "base/util.h"
#include "binary/dwarf/dwarf.h"
#include "binary/elf/attachment.h"
#include "lang/recipe/recipe.h"
#include "lang/recipe/stored_hooks.h"

#include <inttypes.h>

#define RECIPE_SUFFIX ".recipe"

struct recipe_set {
	struct recipe_files files;
	bool has_flags;
	VEC(struct recipe) recipes;
	struct buffer *report;
};

struct recipe_set *recipe_set_create(void)
{
	return NEW(struct recipe_set);
}

void recipe_set_destroy(struct recipe_set *set)
{
	if (!set)
		return;
	vec_for_each(recipe, &set->recipes)
		error_destroy(recipe->why_unused);
	vec_drop(&set->recipes);
	recipe_files_drop(&set->files);
	free(set);
}

static void add_recipe(struct recipe_set *set, struct recipe recipe)
{
	vec_for_each(old, &set->recipes) {
		if (streq(old->name, recipe.name)) {
			error_destroy(old->why_unused);
			*old = recipe;
			return;
		}
	}
	vec_push(&set->recipes, recipe);
}

static struct error *add_runtimes(struct recipe_set *set, const struct recipe_file *file,
				  enum recipe_origin origin)
{
	size_t count = 0;
	node_for_each(node, file->first) {
		if (node->kind == NODE_FRAMES)
			return span_error(node->span, "frames belongs inside runtime NAME { }");
		count += node->kind == NODE_RUNTIME;
	}
	static const struct node no_runtime = {NODE_RUNTIME};
	if (!count && origin == RECIPE_NAMED_FILE && set->has_flags)
		add_recipe(set, (struct recipe){origin, file->source.name, file, &no_runtime});
	else if (!count)
		return error_create(ERROR_FAILED, "%s has no runtime NAME { } block",
				    file->source.name);
	node_for_each(node, file->first)
		if (node->kind == NODE_RUNTIME)
			add_recipe(set, (struct recipe){origin, node->name, file, node});
	return NULL;
}

static struct error *add_builtin(struct recipe_set *set, const struct source *source)
{
	const struct recipe_file *file;
	TRY(recipe_files_parse(&set->files, *source, true, &file));
	return add_runtimes(set, file, RECIPE_BUILTIN);
}

static struct error *add_path(struct recipe_set *set, const char *path, enum recipe_origin origin)
{
	const struct recipe_file *file;
	TRY(recipe_files_read(&set->files, path, &file));
	return add_runtimes(set, file, origin);
}

static char *user_folder(void)
{
	const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
	if (config && config[0])
		return xasprintf("%s/truestack/recipes", config);
	return home && home[0] ? xasprintf("%s/.config/truestack/recipes", home) : NULL;
}

static int is_recipe(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && ends_with(entry->d_name, RECIPE_SUFFIX);
}

static void add_user_folder(struct recipe_set *set)
{
	AUTO(heap) char *folder = user_folder();
	AUTO(heap) struct dirent **entries = NULL;
	int count = folder ? scandir(folder, &entries, is_recipe, alphasort) : 0;
	for (int i = 0; i < count; i++) {
		AUTO(heap) char *path = xasprintf("%s/%s", folder, entries[i]->d_name);
		AUTO(fd) int fd = -1; // a FIFO there would hang every run
		struct error *err = file_open_regular(HOST_ROOT, path, &fd)
					    ?: add_path(set, path, RECIPE_FOLDER);
		if (err)
			notice_error(error_wrap(err, "skipping a recipe"));
		free(entries[i]);
	}
}

void recipe_set_add_defaults(struct recipe_set *set)
{
	for (const struct source *source = builtin_recipe_files; source->name; source++)
		if (ends_with(source->name, RECIPE_SUFFIX))
			notice_error(add_builtin(set, source));
	add_user_folder(set);
}

struct error *recipe_set_add_file(struct recipe_set *set, const char *path)
{
	return add_path(set, path, RECIPE_NAMED_FILE);
}

struct error *recipe_set_add_text(struct recipe_set *set, const char *path, const char *text,
				  size_t size)
{
	struct arena *arena = &set->files.arena;
	struct source source = {arena_strdup(arena, path),
				memcpy(arena_alloc(arena, size + 1), text, size), size};
	const struct recipe_file *file;
	TRY(recipe_files_parse(&set->files, source, false, &file));
	return add_runtimes(set, file, RECIPE_NAMED_FILE);
}

static struct error *add_flag(struct recipe_set *set, const char *flag, struct recipe recipe)
{
	struct arena *arena = &set->files.arena;
	struct recipe_file *file = ARENA_NEW(arena, struct recipe_file);
	file->source = (struct source){NULL, arena_strdup(arena, flag), strlen(flag)};
	recipe.origin = RECIPE_FLAG;
	recipe.name = file->source.text;
	recipe.file = file;
	struct error *err = (recipe.is_tag ? parse_tag_flag
					   : parse_frame_flag)(arena, &file->source, &recipe.node);
	if (err) {
		err->kind = ERROR_USAGE;
		return error_wrap(err, "%s", recipe_option(&recipe));
	}
	add_recipe(set, recipe);
	return NULL;
}

struct error *recipe_set_add_frame(struct recipe_set *set, const char *flag, bool capture_entry)
{
	return add_flag(set, flag, (struct recipe){.capture_entry = capture_entry});
}

struct error *recipe_set_add_chosen(struct recipe_set *set, const struct string_list *paths,
				    const struct string_list *flags, const struct string_list *tags,
				    bool capture_entry)
{
	set->has_flags = flags->count || tags->count;
	vec_for_each(path, paths)
		TRY(recipe_set_add_file(set, *path));
	vec_for_each(flag, flags)
		TRY(recipe_set_add_frame(set, *flag, capture_entry));
	vec_for_each(tag, tags)
		TRY(add_flag(set, *tag, (struct recipe){.is_tag = true}));
	return NULL;
}

static char *attachment_name(struct recipe_set *set, const struct recipe *recipe)
{
	return xasprintf(ATTACHMENT_HOOKS "%016" PRIx64, recipe_key(&set->files, recipe));
}

static bool may_borrow(const struct recipe *recipe, const struct recipe *lender)
{
	return recipe->origin == RECIPE_FLAG && lender->origin == RECIPE_NAMED_FILE;
}

static const void *stored_form(struct recipe_set *set, const struct recipe *recipe,
			       struct object *object, size_t *size)
{
	if (recipe->origin == RECIPE_BUILTIN)
		return NULL;
	AUTO(heap) char *name = attachment_name(set, recipe);
	const void *stored = object_attachment(object, name, size);
	vec_for_each(lender, &set->recipes) {
		struct recipe borrower = *recipe;
		borrower.lender = lender;
		if (!stored && !recipe->lender && may_borrow(recipe, lender))
			stored = stored_form(set, &borrower, object, size);
	}
	return stored;
}

static bool applies(struct recipe_set *set, const struct recipe *recipe, struct object *object)
{
	size_t size;
	return stored_form(set, recipe, object, &size) || recipe_matches(recipe, object);
}

bool recipe_set_matches(struct recipe_set *set, struct object *object)
{
	vec_for_each(recipe, &set->recipes)
		if (applies(set, recipe, object))
			return true;
	return false;
}

static struct error *describe_mistake(const struct recipe *recipe, struct object *object,
				      struct error *err)
{
	bool is_flag = recipe->origin == RECIPE_FLAG;
	if (object_is_cache_only(object))
		err = object_hint_cache_add(object, err, recipe_option(recipe),
					    is_flag ? recipe->name : recipe->file->source.name);
	return is_flag ? error_wrap(err, "%s", recipe_option(recipe)) : err;
}

static void warn_unbound(const struct recipe *recipe, struct object *object,
			 enum recipe_verdict verdict, const struct error *err)
{
	if (verdict == RECIPE_UNSUPPORTED)
		notice(NOTICE_WARNING, "%s: %s; its frames stay native", object_name(object),
		       err->message);
	else
		notice(NOTICE_WARNING, "%s '%s' does not fit %s, whose frames stay native: %.*s",
		       recipe->origin == RECIPE_FLAG ? recipe_option(recipe) : "the recipe",
		       recipe->name, object_name(object),
		       (int)strcspn(err->message, recipe->origin == RECIPE_BUILTIN ? "\n" : ""),
		       err->message);
}

// Returns the error if it has to stop the run. Consumes err.
static struct error *judge(struct recipe *recipe, struct object *object,
			   enum recipe_verdict verdict, struct error *err)
{
	// Once it has fitted one file, another that has a function of the same name is no mistake.
	bool is_asked_for = recipe->origin >= RECIPE_NAMED_FILE && !recipe->is_used;
	if (verdict == RECIPE_MISTAKEN && is_asked_for)
		return describe_mistake(recipe, object, err);
	if (verdict == RECIPE_MISTAKEN || verdict == RECIPE_UNSUPPORTED) {
		warn_unbound(recipe, object, verdict, err);
		recipe->is_used = true;
	} else if (verdict == RECIPE_WANTS_MODULE || verdict == RECIPE_WANTS_PROCESS ||
		   !recipe->why_unused) {
		error_destroy(recipe->why_unused);
		recipe->why_unused = TAKE(err);
	}
	error_destroy(err);
	return NULL;
}

// A flag that does not bind alone is tried with the declarations of each --recipe.
static struct error *bind_afresh(struct recipe_set *set, struct recipe *recipe,
				 struct recipe_request request, struct hook_list *out,
				 enum recipe_verdict *verdict)
{
	struct error *err = recipe_bind(recipe, request, out, verdict);
	vec_for_each(lender, &set->recipes) {
		if (*verdict != RECIPE_MISTAKEN || !may_borrow(recipe, lender))
			continue;
		error_destroy(err);
		hook_list_drop(out);
		recipe->lender = lender;
		err = recipe_bind(recipe, request, out, verdict);
	}
	return err;
}

static struct error *bind_one(struct recipe_set *set, struct recipe *recipe,
			      struct recipe_request request, struct binding *ret)
{
	AUTO(hook_list) struct hook_list hooks = {0};
	size_t size;
	recipe->lender = NULL;
	// Binding afresh explains more, where the file has the debuginfo for it.
	bool explains = set->report && object_has_dwarf(request.object);
	const void *stored = explains ? NULL : stored_form(set, recipe, request.object, &size);
	if (!stored && !recipe_matches(recipe, request.object))
		return NULL;
	if (set->report)
		buffer_printf(set->report, "runtime %s, in %s\n", recipe->name,
			      object_path(request.object));
	if (set->report && stored)
		buffer_puts(set->report, "  bound earlier, and taken from the cache\n");
	enum recipe_verdict verdict = RECIPE_MISTAKEN;
	AUTO(vec) struct frame_rules rules = {0};
	request.rules = &rules;
	if (stored)
		recipe_list_rules(recipe, &rules);
	struct error *err = stored ? stored_hooks_read(request.object, stored, size, &hooks)
				   : bind_afresh(set, recipe, request, &hooks, &verdict);
	if (verdict == RECIPE_WANTS_PROCESS && request.live.is_last_try)
		verdict = RECIPE_MISTAKEN;
	ret->wants_more_modules |= verdict == RECIPE_WANTS_MODULE;
	ret->wants_process |= verdict == RECIPE_WANTS_PROCESS;
	if (err)
		return judge(recipe, request.object, verdict, err);
	if (stored || verdict == RECIPE_BOUND) {
		recipe->is_used |= hooks.count || rules.count || recipe_has_block(recipe, "tasks");
		if (recipe->origin != RECIPE_FLAG)
			vec_push(&ret->recipes, (uint32_t)(recipe - set->recipes.items));
		vec_append(&ret->rules, rules.items, rules.count);
	}
	vec_append(&ret->hooks, hooks.items, hooks.count);
	hooks.count = 0;
	return NULL;
}

struct error *recipe_set_bind(struct recipe_set *set, struct object *object,
			      struct object_group others, struct live_process live,
			      struct binding *ret)
{
	struct recipe_request request = {.files = &set->files,
					 .object = object,
					 .others = others,
					 .report = set->report,
					 .live = live,
					 .perf_map_advice = &ret->perf_map_advice};
	vec_for_each(recipe, &set->recipes)
		TRY(bind_one(set, recipe, request, ret));
	return NULL;
}

struct error *recipe_set_bind_blocks(struct recipe_set *set, const struct recipe_numbers *recipes,
				     const char *keyword, struct object *object,
				     struct live_process live, struct hook_list *out)
{
	struct recipe_request request = {
		.files = &set->files, .object = object, .live = live, .keyword = keyword};
	vec_for_each(number, recipes) {
		const struct recipe *recipe = &set->recipes.items[*number];
		enum recipe_verdict verdict;
		if (recipe_has_block(recipe, keyword))
			TRY(recipe_bind(recipe, request, out, &verdict));
	}
	return NULL;
}

static bool is_file_used(const struct recipe_set *set, const struct recipe_file *file)
{
	vec_for_each(recipe, &set->recipes)
		if (recipe->file == file && recipe->is_used)
			return true;
	return false;
}

struct error *recipe_set_check_used(struct recipe_set *set, struct object_group objects)
{
	vec_for_each(recipe, &set->recipes) {
		// A runtime with nothing in it only lends its file's declarations to the flags.
		if (recipe->origin < RECIPE_NAMED_FILE || is_file_used(set, recipe->file) ||
		    (set->has_flags && recipe->origin == RECIPE_NAMED_FILE && !recipe->node->list))
			continue;
		struct error *err = recipe->why_unused ? error_create(ERROR_NOT_FOUND, "%s",
								      recipe->why_unused->message)
						       : recipe_mismatch(recipe, objects);
		return recipe->origin == RECIPE_FLAG ? error_wrap(err, "%s", recipe_option(recipe))
						     : err;
	}
	return NULL;
}

static struct error *export_one(struct recipe_set *set, struct recipe *recipe,
				struct object *object, recipe_attachment_sink *keep, void *context)
{
	AUTO(binding) struct binding binding = {0};
	struct error *err =
		bind_one(set, recipe, (struct recipe_request){&set->files, object}, &binding);
	struct hook_list hooks = binding.hooks;
	if (err || !hooks.count)
		return err;
	AUTO(buffer) struct buffer bytes = {0};
	AUTO(heap) char *name = attachment_name(set, recipe);
	stored_hooks_write(hooks.items, hooks.count, &bytes);
	keep(context, name, recipe->name, bytes.data, bytes.size);
	return NULL;
}

// Whether to capture is decided later, so a flag is stored both ways. It is no error if only one of
// the two ways binds.
static struct error *export_flag(struct recipe_set *set, struct recipe *flag, struct object *object,
				 recipe_attachment_sink *keep, void *context)
{
	struct recipe other = *flag;
	other.capture_entry = !flag->capture_entry;
	other.why_unused = NULL;
	AUTO(error) struct error *err = export_one(set, flag, object, keep, context);
	notice_sink *sink = notice_set_sink(NULL);
	error_destroy(export_one(set, &other, object, keep, context));
	notice_set_sink(sink);
	error_destroy(other.why_unused);
	flag->is_used |= other.is_used;
	return flag->is_used ? NULL : TAKE(err);
}

struct error *recipe_set_export(struct recipe_set *set, struct object *object,
				recipe_attachment_sink *keep, void *context)
{
	vec_for_each(recipe, &set->recipes)
		if (recipe->origin != RECIPE_BUILTIN)
			TRY((recipe->origin == RECIPE_FLAG && !recipe->is_tag
				     ? export_flag
				     : export_one)(set, recipe, object, keep, context));
	return recipe_set_check_used(set, (struct object_group){&object, 1});
}

bool recipe_set_summary(struct recipe_set *set, size_t index, struct recipe_summary *ret)
{
	if (index >= set->recipes.count)
		return false;
	const struct recipe *recipe = &set->recipes.items[index];
	AUTO(buffer) struct buffer symbols = {0};
	node_for_each(node, recipe->node->list) {
		const char *joint = symbols.size ? ", or " : "";
		node_for_each(symbol, node->kind == NODE_MATCH ? node->list : NULL) {
			buffer_printf(&symbols, node->flags & NODE_IS_TEXT ? "%s\"%s\"" : "%s%s",
				      joint, symbol->name);
			joint = node->flags & NODE_IS_ANY ? " or " : " and ";
		}
	}
	*ret = (struct recipe_summary){
		recipe->name, recipe->origin == RECIPE_BUILTIN ? NULL : recipe->file->source.name,
		arena_strdup(&set->files.arena, buffer_text(&symbols))};
	return true;
}

void recipe_set_explain(struct recipe_set *set, struct buffer *report)
{
	set->report = report;
}
