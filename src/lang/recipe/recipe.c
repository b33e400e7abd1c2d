#include "lang/recipe/recipe.h"

#include "binary/elf/attachment.h"
#include "lang/recipe/frames.h"

#include <fnmatch.h>

enum { MAX_INCLUDE_DEPTH = 16, MAX_INCLUDES = 1024 };
enum { MAX_SEARCHED_BYTES = 32 << 20 };
enum { SHORTEST_SHARED_STRING = 4 }; // gcc writes shorter names in place

static bool is_system_library(struct object *object)
{
	const char *path = object_path(object);
	return (starts_with(path, "/usr/lib") || starts_with(path, "/lib")) &&
	       !object_linkage(object)->is_program;
}

// Every file that is mapped is asked, so the search leaves out what would slow start-up most.
static bool holds_text(struct object *object, const char *text)
{
	struct object_section data;
	uint64_t address;
	return !is_system_library(object) && object_section(object, ".rodata", &data) &&
	       data.size <= MAX_SEARCHED_BYTES &&
	       find_in_rodata(object, text, strlen(text), &address);
}

static bool is_named(struct object *object, const char *glob)
{
	return fnmatch(glob, object_name(object), 0) == 0;
}

static bool match_holds(const struct node *match, struct object *object)
{
	bool wants_any = match->flags & NODE_IS_ANY;
	node_for_each(symbol, match->list)
		if ((match->flags & NODE_IS_TEXT ? holds_text
		     : match->flags & NODE_IS_FILE
			     ? is_named
			     : object_defines)(object, symbol->name) == wants_any)
			return wants_any;
	return !wants_any;
}

// A function that is only ever inlined has no symbol. Indexing DWARF is slow, so first its strings
// are searched, and those of the system's libraries, which are large and compressed, are not.
static bool may_be_inlined(struct object *object, const char *name)
{
	size_t size;
	if (object_attachment(object, ATTACHMENT_DEBUGINFO, &size))
		return true;
	struct object_section strings, shared;
	if (is_system_library(object) || !object_section(object, ".debug_str", &strings) ||
	    !strings.data)
		return false;
	const char *colon = strrchr(name, ':'), *last = colon ? colon + 1 : name;
	size_t length = strcspn(last, "*?[<");
	return length < SHORTEST_SHARED_STRING ||
	       memmem(strings.data, strings.size, last, length + !last[length]) ||
	       object_section(object, ".gnu_debugaltlink", &shared);
}

static bool may_have_function(struct object *object, const char *name)
{
	if (streq(name, "*"))
		return true;
	AUTO(vec) struct symbol_list symbols = {0};
	find_function_symbols(object, name, &symbols);
	return symbols.count || may_be_inlined(object, name);
}

static bool names_a_function_of(const struct node *first, struct object *object)
{
	node_for_each(node, first) {
		if (node->kind == NODE_WHEN &&
		    (names_a_function_of(node->b->list, object) ||
		     (node->c && names_a_function_of(node->c->list, object))))
			return true;
		node_for_each(function, node->kind == NODE_FRAMES ? node->list : NULL)
			if (may_have_function(object, function->name))
				return true;
	}
	return false;
}

static const struct node *first_of_kind(const struct node *first, enum node_kind kind)
{
	node_for_each(node, first)
		if (node->kind == kind)
			return node;
	return NULL;
}

static const struct node *declarations_of(const struct recipe *recipe)
{
	return recipe->origin == RECIPE_FLAG ? recipe->node : recipe->node->list;
}

const char *recipe_option(const struct recipe *recipe)
{
	return recipe->origin != RECIPE_FLAG ? "--recipe" : recipe->is_tag ? "--tag" : "--frame";
}

bool recipe_matches(const struct recipe *recipe, struct object *object)
{
	const struct node *first = first_of_kind(declarations_of(recipe), NODE_MATCH);
	node_for_each(node, first)
		if (node->kind == NODE_MATCH && match_holds(node, object))
			return true;
	return !first && names_a_function_of(declarations_of(recipe), object);
}

struct digest {
	struct recipe_files *files;
	uint64_t hash;
	unsigned includes;
};

// Built-in files change only with the version, which the hash starts from.
static void digest_includes(struct digest *digest, const struct recipe_file *from,
			    const struct node *first, unsigned depth)
{
	node_for_each(node, from->is_builtin ? NULL : first) {
		const struct recipe_file *file;
		if (node->kind == NODE_RUNTIME || node->kind == NODE_BLOCK) {
			digest_includes(digest, from, node->list, depth);
		} else if (node->kind == NODE_WHEN) {
			digest_includes(digest, from, node->b, depth);
			digest_includes(digest, from, node->c, depth);
		} else if (node->kind == NODE_INCLUDE && depth < MAX_INCLUDE_DEPTH &&
			   digest->includes++ < MAX_INCLUDES &&
			   succeeded(recipe_files_include(digest->files, from, node, &file))) {
			digest->hash =
				hash_bytes(file->source.text, file->source.size, digest->hash);
			digest_includes(digest, file, file->first, depth + 1);
		}
	}
}

uint64_t recipe_key(struct recipe_files *files, const struct recipe *recipe)
{
	const struct source *source = &recipe->file->source;
	struct digest digest = {files, hash_string(recipe->name) + recipe->capture_entry};
	if (recipe->file->is_builtin)
		digest.hash += hash_string(TRUESTACK_VERSION);
	digest.hash = hash_bytes(source->text, source->size, digest.hash);
	digest_includes(&digest, recipe->file, recipe->file->first, 0);
	return digest.hash + (recipe->lender ? recipe_key(files, recipe->lender) : 0);
}

// Goes through a recipe's declarations in order.
struct recipe_reading {
	struct binder *b;
	struct recipe_files *files;
	VEC(const struct node *) blocks, finders;
	struct recipe_request request;
	unsigned depth, includes;
	bool has_other_blocks; // or rules
};

static void read_declarations(struct recipe_reading *r, const struct recipe_file *file,
			      const struct node *first);

static void read_include(struct recipe_reading *r, const struct recipe_file *from,
			 const struct node *node)
{
	if (r->depth >= MAX_INCLUDE_DEPTH || ++r->includes > MAX_INCLUDES) {
		binder_fail(r->b, node->span,
			    "includes are nested more than %d deep or number more than %d; does a "
			    "file include itself?",
			    MAX_INCLUDE_DEPTH, MAX_INCLUDES);
		return;
	}
	const struct recipe_file *file;
	r->b->error = recipe_files_include(r->files, from, node, &file);
	if (r->b->error)
		return;
	binder_explain(r->b, "include", "%s%s", file->source.name,
		       file->is_builtin ? " (built in)" : "");
	r->depth++;
	read_declarations(r, file, file->first);
	r->depth--;
}

// Blocks that the kernel never runs are bound only when they are needed.
static void read_block(struct recipe_reading *r, const struct node *node)
{
	const char *keyword =
		node->name && (streq(node->name, "names") || streq(node->name, "tasks"))
			? node->name
			: NULL;
	if (streq(keyword ?: "", r->request.keyword ?: ""))
		vec_push(&r->blocks, node);
	r->has_other_blocks |= keyword != NULL;
}

static void read_rule(struct recipe_reading *r, const struct node *node)
{
	if (r->request.rules)
		vec_push(r->request.rules, node);
	r->has_other_blocks = true;
}

static void read_when(struct recipe_reading *r, const struct recipe_file *file,
		      const struct node *node)
{
	struct node negated = {NODE_UNARY, .span = node->a->span, .name = "!", .a = node->a};
	const struct node *chosen = evaluate_integer(r->b, &negated) ? node->c : node->b;
	if (chosen)
		read_declarations(r, file, chosen->list);
}

static void read_declarations(struct recipe_reading *r, const struct recipe_file *file,
			      const struct node *first)
{
	for (const struct node *node = first; node && !r->b->error; node = node->next) {
		if (node->kind == NODE_FRAMES)
			read_block(r, node);
		else if (node->kind == NODE_RULE)
			read_rule(r, node);
		else if (node->kind == NODE_INCLUDE)
			read_include(r, file, node);
		else if (node->kind == NODE_WHEN)
			read_when(r, file, node);
		else if (node->kind == NODE_CONSTANT || node->kind >= NODE_FUNCTION ||
			 node_is_type(node))
			declare(r->b, node);
		else if (node->kind != NODE_RUNTIME && node->kind != NODE_MATCH)
			check_expression(r->b, node); // a call such as unsupported()
		if (node->kind == NODE_CONSTANT && node->a->kind == NODE_CALL &&
		    (streq(node->a->name, "find_function") || streq(node->a->name, "find_callee")))
			vec_push(&r->finders, node);
	}
}

static void read_recipe(struct recipe_reading *r, const struct recipe *recipe)
{
	read_declarations(r, recipe->file, recipe->file->first);
	read_declarations(r, recipe->file, declarations_of(recipe));
}

static struct error *missing_function(const struct node *function, struct object_group objects)
{
	AUTO(near) struct near near = {.wanted = function->name};
	for (size_t i = 0; i < objects.count; i++)
		functions_offer(objects.items[i], &near);
	// The program's own debuginfo also has the functions that were inlined.
	AUTO(debuginfo) struct debuginfo *info = NULL;
	if (objects.count && succeeded(debuginfo_open(objects.items[0], &info)))
		debuginfo_offer_names(info, DEBUGINFO_FUNCTION, &near);
	const char *name = objects.count ? object_name(objects.items[0]) : "the target";
	struct error *err =
		error_create(ERROR_NOT_FOUND, "there is no function '%s' in %s%s", function->name,
			     name, objects.count > 1 ? " or its libraries" : "");
	return span_locate(function->span, near_hint(&near, err));
}

static struct error *missing_symbol(const struct recipe *recipe, const struct node *match,
				    struct object_group objects)
{
	const struct node *symbol = match->list;
	if (match->flags & (NODE_IS_TEXT | NODE_IS_FILE))
		return span_error(
			symbol->span, "runtime %s does not match: no file %s", recipe->name,
			match->flags & NODE_IS_TEXT ? "holds this text" : "has such a name");
	for (size_t i = 0; i < objects.count; i++)
		while (symbol->next && object_defines(objects.items[i], symbol->name))
			symbol = symbol->next;
	AUTO(near) struct near near = {.wanted = symbol->name};
	for (size_t i = 0; i < objects.count; i++)
		for (size_t j = 0, count = object_symbol_count(objects.items[i]); j < count; j++)
			near_offer(&near, object_symbol(objects.items[i], j).name);
	const char *name = objects.count ? object_name(objects.items[0]) : "the target";
	struct error *err = error_create(
		ERROR_NOT_FOUND, "runtime %s does not match: there is no symbol '%s' in %s%s",
		recipe->name, symbol->name, name, objects.count > 1 ? " or its libraries" : "");
	return span_locate(symbol->span, near_hint(&near, err));
}

static struct error *no_blocks(const struct recipe *recipe)
{
	return span_error(recipe->node->span, "runtime %s has no frames block that applies",
			  recipe->name);
}

struct error *recipe_mismatch(const struct recipe *recipe, struct object_group objects)
{
	const struct node *match = first_of_kind(declarations_of(recipe), NODE_MATCH);
	const struct node *frames = first_of_kind(declarations_of(recipe), NODE_FRAMES);
	return match			? missing_symbol(recipe, match, objects)
	       : frames && frames->list ? missing_function(frames->list, objects)
					: no_blocks(recipe);
}

static enum recipe_verdict verdict_of(const struct binder *b)
{
	return b->is_unsupported       ? RECIPE_UNSUPPORTED
	       : b->wants_more_modules ? RECIPE_WANTS_MODULE
	       : b->wants_process      ? RECIPE_WANTS_PROCESS
	       : b->error	       ? RECIPE_MISTAKEN
				       : RECIPE_BOUND;
}

struct error *recipe_bind(const struct recipe *recipe, struct recipe_request request,
			  struct hook_list *out, enum recipe_verdict *verdict)
{
	AUTO(arena) struct arena arena = {0};
	AUTO(binder) struct binder b = {0};
	binder_init(&b, &arena,
		    &(struct expression_site){object_arch(request.object), request.object,
					      .others = request.others});
	b.is_builtin = recipe->origin == RECIPE_BUILTIN;
	b.is_flag = recipe->origin == RECIPE_FLAG;
	b.report = request.report;
	b.live = request.live;

	struct recipe_reading reading = {&b, request.files, .request = request};
	if (recipe->lender) {
		read_recipe(&reading, recipe->lender);
		reading.blocks.count = 0;
	}
	read_recipe(&reading, recipe);
	// Constants are worked out on first use, but these give a function its name.
	vec_for_each(finder, &reading.finders)
		if (!b.error)
			find_name(&b, (*finder)->name, (*finder)->span);
	vec_drop(&reading.finders);
	vec_for_each(block, &reading.blocks)
		if (!b.error)
			bind_frames(&b, *block, recipe->name, recipe->capture_entry, out);
	const struct node *first = reading.blocks.count ? reading.blocks.items[0] : NULL;
	vec_drop(&reading.blocks);
	if (b.is_unsupported && !*b.error->message) { // the file is left to another recipe
		error_destroy(TAKE(b.error));
		*verdict = RECIPE_LACKS_FUNCTIONS;
		return NULL;
	}
	*verdict = verdict_of(&b);
	if (b.perf_map_advice && request.perf_map_advice && !*request.perf_map_advice)
		*request.perf_map_advice = xstrdup(b.perf_map_advice);
	if (b.error || out->count || b.perf_map_advice || request.keyword ||
	    (reading.has_other_blocks && !first))
		return TAKE(b.error);
	*verdict = RECIPE_LACKS_FUNCTIONS;
	if (recipe->origin != RECIPE_NAMED_FILE)
		return NULL; // nobody asks why
	return first && first->list
		       ? missing_function(first->list, (struct object_group){&request.object, 1})
		       : no_blocks(recipe);
}

void recipe_list_rules(const struct recipe *recipe, struct frame_rules *out)
{
	node_for_each(node, declarations_of(recipe))
		if (node->kind == NODE_RULE)
			vec_push(out, node);
}

bool recipe_has_block(const struct recipe *recipe, const char *keyword)
{
	node_for_each(node, declarations_of(recipe))
		if (node->kind == NODE_FRAMES && streq(node->name ?: "", keyword))
			return true;
	return false;
}
