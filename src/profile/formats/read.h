// profile/formats/read.h: reading a profile that any tool wrote. Its content tells the format.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define PROFILE_MAX_FILE_SIZE (2ULL << 30) // also once it is decompressed

struct read_options {
	const char *name;	 // of the file, for warnings about lines that are skipped
	const char *sample_type; // which of a pprof file's values to take; NULL for its default
};

// Reads pprof, folded stacks, or bpftrace's or SystemTap's output, gzipped or not.
MUST_USE struct error *profile_read(const void *data, size_t size,
				    const struct read_options *options, struct profile **ret);
