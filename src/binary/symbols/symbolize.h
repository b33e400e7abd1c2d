// binary/symbols/symbolize.h: from an address to its function, the calls inlined there, and their
// lines.
#pragma once

#include "base/vec.h"
#include "binary/elf/object.h"

// Strings belong to the object.
struct source_frame {
	const char *function; // as stacks show it; NULL if nothing names the address
	const char *file;     // NULL if unknown
	uint32_t line;	      // being run in this frame; 0 if unknown
};

struct source_frames {
	// Never empty. The real function comes first, then each call inlined into the one before,
	// so an index is a hook's inline_depth.
	VEC(struct source_frame) frames;
	const char *symbol; // the real function's name for the linker; NULL if it has no symbol
	uint64_t start;	    // of the symbol or function part around the address; 0 if unknown
};

// Overwrites *out, which starts zeroed and may be used again. For a caller's frame, pass its
// return address minus 1.
void object_symbolize(struct object *object, uint64_t address, struct source_frames *out);

static inline void source_frames_drop(struct source_frames *frames)
{
	vec_drop(&frames->frames);
}

// Gives back the memory that reading has touched so far. Everything stays valid.
void object_trim(struct object *object);
