// stacks/interleave.h: the second stage, which decides where in the native stack each run of script
// frames belongs.
//
// Take a script whose main() sorts a list with a key function. The native stack has two calls of
// the interpreter, and the interpreter's own list of frames has a mark where each of them began:
//
//	native frames		script frames		segments
//	0 eval			key  (mark)		depth 0: key
//	1 list_sort
//	2 eval			load, main  (mark)	depth 2: load, main
//	3 _start
//
// The hook runs at frame 0, yields up to a mark and pauses, and goes on at frame 2. So each run is
// a segment, which takes the place of the frame where it ran. That pairs them from the innermost.
//
// It is wrong for the few instructions in which eval is on the stack and its script frame is not,
// or the reverse: then `load, main` would land on frame 0. The root of a whole stack is always in
// step, so by default segments are paired from the outermost. A hook that reads its native frame's
// CFA, pc or registers (but for sp) can tell for itself which frames are its own, so its default is
// the innermost. A recipe can declare either. Script frames that are left over go at the root.
//
// The frames of a step block need no pairing, as the walk went through them.
#pragma once

#include "lang/recipe/script_frames.h"
#include "stacks/bindings.h"
#include "stacks/raw_stack.h"

struct segment {
	uint32_t hook;
	uint32_t depth; // of its native frame; FETCH_BEYOND_DEPTH if that was not reached
	uint32_t inline_depth;
	uint32_t first, count; // in the list of frames
	bool keeps_native;
	bool is_step; // a step block gave it, so it is where it ran
};

// An address in a module, or else a frame with its name.
struct yielded_frame {
	uint32_t module; // or 0
	uint32_t frame;	 // in the profile
	uint64_t pc;	 // without a module: of generated code that a perf map may name, or 0
};

// A zeroed one is ready, and it may be used again.
struct interleaving {
	VEC(struct segment) segments;	  // outermost first
	VEC(struct yielded_frame) frames; // each segment's, innermost first
	const char *incomplete;		  // why script frames are missing, or NULL
	VEC(uint64_t) missing_tables;	  // see struct script_frames
	struct label_list labels;
	struct arena label_texts;
	struct buffer printed;
	struct failed_read failed; // the first
	// The innermost frame of generated code that no step block has claimed, or the stack's
	// length.
	size_t unclaimed_depth;
	bool was_not_offered; // the kernel walked that frame before its step block was loaded
	bool has_run_later;   // for a key that was new
	struct script_frames scratch;
	// They hold their numbers in the profile, so drop them when that changes.
	struct known_frames known;
};

struct interleave_context {
	const struct bindings *bindings;
	struct table_store *tables;
	struct profile *profile; // takes the script frames and the reason
};

void interleave(const struct raw_stack *stack, const struct interleave_context *context,
		struct interleaving *out);
void interleaving_drop(struct interleaving *interleaving);
