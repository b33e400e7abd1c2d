// stacks/interleave.h: decides which native frame each run of script frames belongs to.
//
// Mostly it is the frame where the hook ran. But a hook that pauses is matched with its frames by
// counting from the innermost, and that is off by one while an interpreter call is half entered or
// half left. The outermost end of a whole stack is always in step, so such a hook is aligned there.
// A hook that looks at a frame's CFA, pc or registers (but for sp) is trusted to have paired
// itself. Script frames that are left over, as a fiber's resumer's are, go at the root.
#pragma once

#include "lang/recipe/script_frames.h"
#include "stacks/bindings.h"
#include "stacks/raw_stack.h"

struct segment {
	uint32_t hook;
	uint32_t depth; // of its native frame; FETCH_BEYOND_DEPTH if that was not reached
	uint32_t inline_depth;
	uint32_t first, count; // in the weave's frames, innermost first
	bool keeps_native;
};

// Set the first two; the rest starts zeroed.
struct weave {
	const struct bindings *bindings;
	struct table_store *tables;

	VEC(struct segment) segments; // outermost first
	struct id_vec frames;
	const char *incomplete;
	VEC(uint64_t) missing_tables; // grows until its user empties it
	bool has_run_live;
	struct script_frames decoded;
};

// Replaces the results with this stack's. Script frames and the reason go into `profile`.
void weave_stack(struct weave *weave, const struct raw_stack *stack, struct profile *profile);
void weave_drop(struct weave *weave);
