// probe/tracefs/fetcharg.h: a column's fetch program as a tracefs argument, such as +1600(%ax):u64.
//
// The program is run on symbols in place of values, along the path on which nothing fails. So
// `probe` and `trace` share one compiler, and a probe from the cache needs no debuginfo for either.
#pragma once

#include "probe/bind/probe.h"
#include "probe/bind/probe_binary.h"

struct fetcharg {
	const char *text;    // FETCH:TYPE, or NULL if tracefs cannot express it
	const char *problem; // why not, or with a text, how it falls short; else NULL
	// It follows a 32-bit pointer in memory, of which a 64-bit kernel would read 64 bits.
	bool needs_32_bit_kernel;
};

struct fetcharg fetcharg_derive(struct probe_binary *binary, const struct probe_point *point,
				const struct column *column, struct arena *arena);
