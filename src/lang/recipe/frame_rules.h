// lang/recipe/frame_rules.h: what recipes say of functions, for the app view.
//
//	plumbing module "python*";		// all of that file is hidden,
//	plumbing "!XS_*";			// but for these: the last glob that fits decides
//	activity "garbage collection": "gc_collect*";
#pragma once

#include "base/vec.h"

#include <stdbool.h>

struct node;
struct frame_rules VEC_OF(const struct node *);

// None is NULL.
struct ruled_frame {
	const char *name, *alias, *file, *module;
	bool is_script;
};

// The rule with that keyword that applies, or NULL. The text is "" for a rule that has none.
const char *frame_rules_find(const struct frame_rules *rules, const char *keyword,
			     const struct ruled_frame *frame);
