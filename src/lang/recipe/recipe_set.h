// lang/recipe/recipe_set.h: the recipes and --frame flags of one run, and their binding to files.
//
// Syntax errors come when a recipe is added, and errors about names when it is bound. A recipe
// replaces an earlier one with the same runtime name, so add built-ins first, then the user's
// folder, then files. docs/language.md describes the language. One thread uses a set at a time.
#pragma once

#include "base/buffer.h"
#include "lang/recipe/frame_rules.h"
#include "lang/recipe/hook.h"

struct object;
struct recipe_set;

NEVER_NULL struct recipe_set *recipe_set_create(void);
void recipe_set_destroy(struct recipe_set *set); // NULL is fine
DEFINE_DROP(recipe_set)

// The built-in recipes, then each *.recipe in $XDG_CONFIG_HOME/truestack/recipes. One of those
// that does not parse is skipped with a warning.
void recipe_set_add_defaults(struct recipe_set *set);
// What --recipe, --frame and --tag name. The flags can use the files' declarations.
MUST_USE struct error *recipe_set_add_chosen(struct recipe_set *set,
					     const struct string_list *paths,
					     const struct string_list *flags,
					     const struct string_list *tags, bool capture_entry);
MUST_USE struct error *recipe_set_add_file(struct recipe_set *set, const char *path);
// The text is copied. Its includes are looked for beside `path`.
MUST_USE struct error *recipe_set_add_text(struct recipe_set *set, const char *path,
					   const char *text, size_t size);
// flag is "FUNC=EXPR".
MUST_USE struct error *recipe_set_add_frame(struct recipe_set *set, const char *flag,
					    bool capture_entry);

// The files that one process has mapped. It may include the one being bound.
struct object_group {
	struct object *const *items;
	size_t count;
};

// A process that has the file being bound, for live().
struct live_process {
	bool (*read)(void *context, uint64_t address, void *out, size_t size);
	void *context;
	uint64_t bias;
	bool is_last_try; // so a recipe that cannot read it yet gives up, with a warning
};

// Whether binding could give hooks. It costs a few symbol look-ups.
bool recipe_set_matches(struct recipe_set *set, struct object *object);

struct recipe_numbers VEC_OF(uint32_t);

struct binding {
	struct hook_list hooks;
	struct recipe_numbers recipes; // those that fit the file
	struct frame_rules rules;      // of those; they last as long as the set
	// A recipe names a module that is not in the group, and has no hooks here. Bind again once
	// the process has loaded more.
	bool wants_more_modules;
	// A recipe could not read its live() constants, and has no hooks here. Bind again a little
	// later.
	bool wants_process;
	char *perf_map_advice; // how to make this runtime write a perf map, or NULL
};

static inline void binding_drop(struct binding *binding)
{
	hook_list_drop(&binding->hooks);
	vec_drop(&binding->recipes);
	vec_drop(&binding->rules);
	free(binding->perf_map_advice);
}

// Appends to ret->hooks, which the caller drops even after a failure. A mistake in a --frame flag
// or in a file added by name is an error, unless it has fitted another file. Any other recipe that
// does not bind, and any that says `unsupported`, gives one warning and no hooks.
MUST_USE struct error *recipe_set_bind(struct recipe_set *set, struct object *object,
				       struct object_group others, struct live_process live,
				       struct binding *ret);

// Appends the hooks of their blocks with that keyword, which only user space runs.
MUST_USE struct error *recipe_set_bind_blocks(struct recipe_set *set,
					      const struct recipe_numbers *recipes,
					      const char *keyword, struct object *object,
					      struct live_process live, struct hook_list *out);

// An error for the first --frame flag or named file that has given no hooks so far, with near
// matches from these objects. ERROR_NOT_FOUND means that a library loaded later may still have it.
MUST_USE struct error *recipe_set_check_used(struct recipe_set *set, struct object_group objects);

// For the cache. Binds each flag and recipe that matches, and passes `keep` what
// object_attachment(object, name) has to return for the same hooks to come without debuginfo.
// `label` is the flag or the runtime's name.
typedef void recipe_attachment_sink(void *context, const char *name, const char *label,
				    const void *data, size_t size);
MUST_USE struct error *recipe_set_export(struct recipe_set *set, struct object *object,
					 recipe_attachment_sink *keep, void *context);

// For `truestack recipe`.
struct recipe_summary {
	const char *name, *path; // path is NULL for a built-in one
	const char *symbols;	 // those that it is recognised by
};
// False past the last. The strings last as long as the set.
bool recipe_set_summary(struct recipe_set *set, size_t index, struct recipe_summary *ret);
// From now on, binding appends to `report` what each name was bound to.
void recipe_set_explain(struct recipe_set *set, struct buffer *report);
