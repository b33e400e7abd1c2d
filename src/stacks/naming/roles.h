// stacks/naming/roles.h: marks frames for the app view, by their recipes' rules and names blocks.
#pragma once

#include "binary/elf/data_pointers.h"
#include "profile/profile.h"
#include "stacks/bindings.h"

// Set `bindings`; the rest starts zeroed.
struct roles {
	const struct bindings *bindings;
	struct map namers; // by module
};

// `start` is that of the frame's function. Its new texts last as long as its module.
void roles_mark_native(struct roles *roles, struct module *module, uint64_t start,
		       struct frame *frame);
// For a frame that a recipe has yielded, or a perf map named.
void roles_mark_named(const struct roles *roles, struct frame *frame);
void roles_forget(struct roles *roles, const struct module *module);
void roles_drop(struct roles *roles);
