// lang/recipe/hook.h: a block of a recipe or a --frame flag, bound to the code of one file.
#pragma once

#include "lang/fetch/fetch.h"

struct hook_range {
	uint64_t start, end; // link-time; a caller's frame is at its return address minus 1
};

// From which end of a stack the runs of a hook that pauses are matched with its native frames.
// See stacks/interleave.h.
enum pairing { PAIRING_DEFAULT, PAIRING_INNERMOST, PAIRING_OUTERMOST };

enum hook_kind {
	HOOK_FRAMES, // after the walk, at each frame in its ranges
	HOOK_STEP,   // during the walk, where it may give the caller's registers
	HOOK_SAMPLE, // once for each stack of a process that has the file; it has no ranges
	HOOK_NAMES,  // once for each function that is sampled, on the file's own data
	HOOK_TASKS,  // from time to time, on a live process; each of its later programs reads one
		     // task
};

struct hook {
	enum hook_kind kind;
	bool steps_generated; // it also runs at code that is in no file
	char *runtime;	      // the recipe's name, or the --frame flag as typed
	char *function;	      // as the recipe names it
	// The program runs at every native frame in these ranges, which are sorted and apart.
	VEC(struct hook_range) ranges;
	// Which frame there the script frames replace: 0 is the real function, 1 the call inlined
	// into it, and so on. Copies at different depths are different hooks.
	uint32_t inline_depth;
	enum pairing pairing; // no longer the default, once the hook is in use
	bool pauses;	      // set at that time too
	struct fetch_program program;

	// Under --capture entry: at each of these link-time addresses, a function's first
	// instruction, entry_program runs, and FETCH_EMIT_REMEMBERED later repeats its output.
	VEC(uint64_t) entries;
	struct fetch_program entry_program;
};

struct hook_list VEC_OF(struct hook);

static inline void hook_drop(struct hook *hook)
{
	free(hook->runtime);
	free(hook->function);
	vec_drop(&hook->ranges);
	vec_drop(&hook->entries);
	fetch_program_drop(&hook->program);
	fetch_program_drop(&hook->entry_program);
}

static inline void hook_list_drop(struct hook_list *hooks)
{
	vec_for_each(hook, hooks)
		hook_drop(hook);
	vec_drop(hooks);
}
