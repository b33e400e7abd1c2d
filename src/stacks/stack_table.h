// stacks/stack_table.h: counts stacks by their addresses, and names them only when a profile is
// wanted.
//
// Reading debuginfo can take seconds, so it must not come between samples. Memory follows the
// number of distinct stacks.
#pragma once

#include "stacks/interleave.h"
#include "stacks/jit.h"
#include "stacks/naming.h"

// Stacks whose native frames are not named yet.
struct unnamed_stacks {
	struct profile *profile; // its paths also hold ids of `addresses`, with the top bit set
	struct interner addresses;
	struct id_vec named_paths; // for each path, its own in the named profile, once worked out
};

struct tally_counts {
	uint64_t samples, complete;
	double frames, named_frames; // by weight
};

struct tally {
	struct modules *modules;
	struct weave weave;
	struct jits jits;
	struct jit *jit; // of the latest stack, if that had generated code, whose names can change
	struct unnamed_stacks unnamed;
	struct namer namer; // has the named profile
	uint64_t weight_unit;
	struct tally_counts counts;
};

// Weights are divided by weight_unit on their way into the profile, which the tally takes over.
void tally_init(struct tally *tally, struct modules *modules, const struct bindings *bindings,
		struct profile *profile, uint64_t weight_unit);
void tally_drop(struct tally *tally);

// An id for the stack, which lasts until the next tally_flush().
uint32_t tally_stack(struct tally *tally, const struct raw_stack *stack);
void tally_count(struct tally *tally, uint32_t stack);
void tally_weigh(struct tally *tally, uint32_t stack, uint64_t weight);
// The same stack in the named profile, tally->namer.profile.
struct profile_entry tally_name(struct tally *tally, uint32_t stack);

struct stack_ids VEC_OF(uint32_t *);
// Names all stacks and moves their weights into the named profile. Modules are not needed after
// that. Of the ids, only those in `held` stay valid, with new values.
void tally_flush(struct tally *tally, const struct stack_ids *held);
// After a flush: hands over the named profile and starts another.
NEVER_NULL struct profile *tally_take(struct tally *tally);
