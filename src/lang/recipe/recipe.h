// lang/recipe/recipe.h: one runtime or one --frame flag, and the files that recipes are read from.
#pragma once

#include "base/map.h"
#include "lang/recipe/recipe_set.h"
#include "lang/syntax/syntax.h"

// recipes/, as scripts/embed-recipes writes it. The list ends with a NULL name.
extern const struct source builtin_recipe_files[];

struct recipe_file {
	struct source source;
	const struct node *first; // of its declarations
	bool is_builtin;
};

// Files are parsed once, and live in the arena. A zeroed one is empty.
struct recipe_files {
	struct arena arena;
	struct map included; // by the hash of the path
};

// Keeps `source`'s strings.
MUST_USE struct error *recipe_files_parse(struct recipe_files *files, struct source source,
					  bool is_builtin, const struct recipe_file **ret);
MUST_USE struct error *recipe_files_read(struct recipe_files *files, const char *path,
					 const struct recipe_file **ret);
// The file that a NODE_INCLUDE in `from` names.
MUST_USE struct error *recipe_files_include(struct recipe_files *files,
					    const struct recipe_file *from,
					    const struct node *include,
					    const struct recipe_file **ret);
void recipe_files_drop(struct recipe_files *files);

enum recipe_origin { RECIPE_BUILTIN, RECIPE_FOLDER, RECIPE_NAMED_FILE, RECIPE_FLAG };

struct recipe {
	enum recipe_origin origin;
	const char *name; // of the runtime, or the flag as typed
	const struct recipe_file *file;
	const struct node *node; // NODE_RUNTIME, or a flag's NODE_FRAMES
	bool capture_entry, is_tag;
	const struct recipe *lender; // whose declarations a flag uses; may be NULL

	bool is_used;		  // it has given hooks, or said why not
	struct error *why_unused; // the best reason so far; may be NULL
};

// The option that it was given with.
const char *recipe_option(const struct recipe *recipe);
// Whether its `match` lines, or else its functions, fit the file.
bool recipe_matches(const struct recipe *recipe, struct object *object);
// What stored hooks are kept under. It changes with the text of the recipe and its includes.
uint64_t recipe_key(struct recipe_files *files, const struct recipe *recipe);

enum recipe_verdict {
	RECIPE_BOUND,
	RECIPE_MISTAKEN, // this and the next three come with an error
	RECIPE_UNSUPPORTED,
	RECIPE_WANTS_MODULE,
	RECIPE_WANTS_PROCESS,
	RECIPE_LACKS_FUNCTIONS, // with an error if the recipe was named by the user
};

struct recipe_request {
	struct recipe_files *files;
	struct object *object;
	struct object_group others;
	struct buffer *report; // may be NULL
	struct live_process live;
	char **perf_map_advice;	   // may be NULL
	struct frame_rules *rules; // takes its rules; may be NULL
	const char *keyword; // to bind only such blocks of user space's; or NULL for all others
};

// Appends to *out, which the caller drops in any case.
MUST_USE struct error *recipe_bind(const struct recipe *recipe, struct recipe_request request,
				   struct hook_list *out, enum recipe_verdict *verdict);
// Why it matches none of these files, with near matches.
NEW_ERROR struct error *recipe_mismatch(const struct recipe *recipe, struct object_group objects);
// For hooks that were stored, so that nothing is bound: the rules directly inside the runtime.
void recipe_list_rules(const struct recipe *recipe, struct frame_rules *out);
// Whether it has such a block, directly inside the runtime.
bool recipe_has_block(const struct recipe *recipe, const char *keyword);
