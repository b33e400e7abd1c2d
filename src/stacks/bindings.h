// stacks/bindings.h: which recipes and --frame flags run in which module.
#pragma once

#include "lang/recipe/recipe_set.h"
#include "process/launch/predict_modules.h"
#include "process/process.h"

// Never changes: binding a module again makes another.
struct module_hooks {
	uint32_t module;
	uint32_t first_number; // the output of list.items[i] is marked first_number + i
	struct hook_list list;
	bool has_steps, steps_generated, has_samples, pauses; // of any hook in the list
};

// The recipes that fit a module.
struct module_recipes {
	struct recipe_numbers numbers;
	struct frame_rules rules;
};

// Set recipes, which may be NULL; the rest starts zeroed.
struct bindings {
	struct recipe_set *recipes;
	struct map by_module;  // of each module that has been tried: its hooks, or NULL
	struct map waiting;    // modules to try again, as their process loads more or gets ready
	struct map recipes_of; // by module
	struct frame_rules all_rules;	      // of every module so far
	struct map perf_map_advice;	      // by module
	VEC(struct module_hooks *) by_number; // for each hook; NULL once its module is gone
	struct interner global_homes;	      // ids of the modules whose globals hooks read
};

// Whether bindings_bind() has anything to do for this module.
bool bindings_are_due(const struct bindings *bindings, const struct module *module);
// `group` is the modules of a process that has this one. That process may be NULL, if it has yet to
// run.
MUST_USE struct error *bindings_bind(struct bindings *bindings, struct module *module,
				     const struct module_list *group,
				     const struct process *process);
// Whether a recipe is waiting to read constants from a process that has this module.
bool bindings_await_process(const struct bindings *bindings, const struct module *module);
// An error for a flag or a recipe file that none of these modules had a use for.
MUST_USE struct error *bindings_check_used(struct bindings *bindings,
					   const struct module_list *group);
void bindings_forget(struct bindings *bindings, const struct module *module);
void bindings_drop(struct bindings *bindings);

// These give NULL for none.
const struct module_hooks *bindings_of(const struct bindings *bindings,
				       const struct module *module);
const struct hook *bindings_hook(const struct bindings *bindings, uint32_t number);

bool hook_covers(const struct hook *hook, uint64_t pc);
