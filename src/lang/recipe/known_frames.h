// lang/recipe/known_frames.h: script frames that have been decoded before, by a hash of their
// items.
//
// Whole stacks of a real program seldom repeat, but nearly all of their frames do.
#pragma once

#include "base/alloc.h"
#include "base/map.h"
#include "base/vec.h"

struct script_frame {
	const char *name, *file; // the file may be ""
	uint32_t line, start;	 // start is the function's first line; 0 if unknown
	bool is_native, is_builtin;
	uint64_t pc; // a run-time address, or 0. With one, the name may be ""
	// Of a known frame: where its user may keep a number for it, which starts at 0. Else NULL.
	uint32_t *note;
};

struct script_frame_list VEC_OF(struct script_frame);

// A zeroed one is empty.
struct known_frames {
	struct map by_key;
	struct arena arena;
	size_t bytes;
};

// Appends those of the key, if it is known.
bool known_frames_recall(const struct known_frames *known, uint64_t key,
			 struct script_frame_list *out);
// `text` has the name and the file of each in turn, each followed by a NUL.
void known_frames_add(struct known_frames *known, uint64_t key, const struct script_frame *frames,
		      size_t count, const char *text, size_t text_size);
// Forgets them all if they have outgrown their bound. None may be in use.
void known_frames_trim(struct known_frames *known);
void known_frames_drop(struct known_frames *known);

// Sets the name and the file of those that have none, from such a text.
void script_frames_point_at(struct script_frame *frames, size_t count, const char *text);
