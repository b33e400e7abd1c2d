// profile/merge.h: profiles made from others: copied, merged, filtered and scaled.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

// Turns the ids of one profile into those of another. `from` must not change meanwhile.
struct copier {
	struct profile *into;
	const struct profile *from;
	bool drops_addresses;	  // so that frames on one line become one
	uint32_t *frames, *paths; // the new id plus one, or 0
	struct id_vec pending;
	struct moved_stack *moves; // by stack, if there are times
};

struct copier copier_between(struct profile *into, const struct profile *from);
uint32_t copier_frame(struct copier *copier, uint32_t frame);
uint32_t copier_path(struct copier *copier, uint32_t path);
// These give the new id. `path` is one of `into`.
uint32_t copier_add(struct copier *copier, const struct profile_entry *stack, uint64_t weight);
uint32_t copier_add_at(struct copier *copier, const struct profile_entry *stack, uint32_t path,
		       uint64_t weight);
// At the end: copies the times of the stacks that were added.
void copier_add_times(struct copier *copier);
void copier_drop(struct copier *copier);

// Adds the stacks of `from`, with their weights times `scale`. `wanted`, by stack, may be NULL.
void profile_add_all(struct profile *into, const struct profile *from, const bool *wanted,
		     double scale);
// A copy whose weights are that one of its values.
NEVER_NULL struct profile *profile_of_value(const struct profile *profile, size_t index);

// Replaces *profile with one whose weights are `scale` times as large.
void profile_scale(struct profile **profile, double scale);

// Replaces *profile, which has times, with its samples from from_ns up to to_ns, by the clock of
// start_ns. A wait that lies across an end is cut there.
void profile_cut(struct profile **profile, int64_t from_ns, int64_t to_ns);

// Makes two profiles count in one unit, which may replace either. Samples taken at different
// rates become CPU time. Fails if they measure different things.
MUST_USE struct error *profile_reconcile(struct profile **a, struct profile **b);
// Reconciles, then adds *from to *into.
MUST_USE struct error *profile_merge(struct profile **into, struct profile **from);
