// profile/hot_spots.h: where in the user's own code the time went.
//
// Each stack is charged to its innermost frame of that code, since that is the line which the user
// can change. A stack with none is charged to its innermost script frame, or else to its leaf.
#pragma once

#include "profile/frame_labels.h"

// The texts are labels of frames, and may be "".
struct hot_spot {
	uint64_t weight;
	const char *place; // the function, at its heaviest line
	// What costs most at that line: "zlib.compress", "recv [waiting: socket]".
	const char *callee;
	uint64_t callee_weight;
	const char *callers; // its heaviest two, innermost first
	bool is_own;
};

struct hot_spots {
	VEC(struct hot_spot) list; // the heaviest first
	struct interner texts;
};

// The profile is in the app view.
struct hot_spots hot_spots_of(const struct profile *profile, const struct frame_labels *labels);
void hot_spots_drop(struct hot_spots *spots);
