// profile/tree.h: a profile as people see it: in one view, with frames that read alike merged.
//
// The nodes lie flat, each before its callees, so nothing recurses however deep a stack is.
// A tree owns its texts, which are printable, and may outlive the profile.
#pragma once

#include "profile/formats/format.h"

// The kinds of frame, and three more.
enum { ENTITY_PROCESS = FRAME_KINDS, ENTITY_INCOMPLETE, ENTITY_LABEL, ENTITY_KINDS };
extern const char *const entity_kind_names[ENTITY_KINDS];
extern const char *const entity_suffixes[ENTITY_KINDS]; // in folded stacks: "_[k]"

struct cost {
	uint64_t self, total;
};

// A function, or a line of one; a process; a label's value; or a reason why stacks are incomplete.
struct entity {
	const char *label; // "name (file)"
	unsigned kind;
	bool is_function;      // also the root of a folded stack, which may be either
	struct cost now, base; // a recursive call counts once
};

struct tree_node {
	uint32_t entity, depth;
	uint32_t caller; // PAIR_NONE for a root
	uint32_t end;	 // the index after its last descendant: that of its next sibling, if any
	struct cost now, base;
};

struct tree {
	VEC(struct entity) entities;
	VEC(struct tree_node) nodes; // siblings are in the order of their labels
	uint32_t depth;		     // of the longest stack
	struct interner labels;
	struct id_vec leaves; // by the profile's stack: the node at which it ends
};

NEVER_NULL struct tree *tree_create(const struct profile *profile,
				    const struct write_options *options);
void tree_destroy(struct tree *tree); // NULL is fine
DEFINE_DROP(tree)

// Appends the ids of the functions, and of whatever else has time of its own, best first.
void tree_rank(const struct tree *tree, enum ranking ranking, struct id_vec *out);

static inline uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}
