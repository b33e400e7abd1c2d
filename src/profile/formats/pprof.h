// profile/formats/pprof.h: what the reader and the writer of pprof files agree on.
//
// Protobuf messages merge when they are joined. So a file is written, and read, as a run of
// Profile messages with one field each, and never lies in memory as a tree.
#pragma once

#include "profile/pprof.pb-c.h"
#include "profile/profile.h"

#include <stdio.h>

enum {
	PPROF_VERSION = 2,
	PPROF_MAX_LOCATION_FRAMES = 100000, // which one byte of a sample can stand for
};

_Static_assert(PPROF__KIND__KIND_NATIVE + FRAME_JIT == PPROF__KIND__KIND_JIT,
	       "the stored kinds follow enum frame_kind");

// Mappings for frames that have no module, so that their kind outlasts a pass through pprof itself.
#define PPROF_SCRIPT_MAPPING "[script]"
#define PPROF_JIT_MAPPING "[jit]"

// Writes the profile, and returns its size before compression.
size_t pprof_encode(const struct profile *profile, const char *title, FILE *out);
