// stacks/naming/jit.h: names generated code from its process's perf map.
//
// A JIT reuses addresses, so a frame is named as soon as it is seen. One that the map does not have
// yet is tried again at the end, since Java writes its map only on request or at exit. Then,
// and in a recording, it is too late to choose: an address that has had several names gets none.
#pragma once

#include "process/process.h"
#include "profile/profile.h"
#include "stacks/bindings.h"
#include "stacks/naming/perf_map.h"

struct jit {
	uint32_t number; // from 1
	bool is_sampled, has_ended, is_recorded;
	bool needs_map; // it has had frames that no recipe claimed
	char *advice;	// a recipe's, for when there is no map; or NULL
	int root;	// the process's, until that ends; or -1
	char *path;
	uid_t owner;
	uint64_t started_ns; // since the epoch; an older map is another process's
	uint64_t updated_ns;
	struct perf_map map;
	bool map_is_older; // than the process, so it is not read
	// Since the last flush: look-ups in the map, and whether any failed even at the end.
	uint64_t frames_named, frames_missed;
	bool has_unnamed_code;
	// See stacks/finish/unclaimed.h.
	struct map ways_by_code;
	struct interner ways;
	bool has_frameless_code;
	bool needs_live_walk; // a recipe could not step its code from a copy of the stack
};

// A zeroed one is empty.
struct jits {
	struct map by_space, by_number;
	uint32_t last_number;
	size_t ended_count;
	// For processes that are not known to be running: under which directory their maps are, if
	// any.
	bool are_recorded;
	int recorded_root;
};

// Call it as soon as a process has generated code: its map is found through the live process.
NEVER_NULL struct jit *jits_of(struct jits *jits, const struct process *process);
struct jit *jits_at(const struct jits *jits, uint32_t number);
// Notes a frame that only a perf map can name.
void jit_needs_map(struct jit *jit, const struct process *process, const struct bindings *bindings);
// Adds the frame for an address to the profile, if the map has it.
bool jit_frame(struct jit *jit, uint64_t address, struct profile *profile, uint32_t *ret);
// Reads the maps as they are now, and says which flag to add where one is missing.
void jits_update(struct jits *jits);
// After naming: warns of maps that lack much of the code that ran.
void jits_report_stale_maps(struct jits *jits);
// At an exit or an exec. Its names stay until jits_forget_ended().
void jits_end(struct jits *jits, const struct process *process);
void jits_forget_ended(struct jits *jits);
void jits_drop(struct jits *jits);
