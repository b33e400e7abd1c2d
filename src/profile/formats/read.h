// profile/formats/read.h: reading a profile that any tool wrote. Its content tells the format.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

#define PROFILE_MAX_FILE_SIZE (2ULL << 30) // also once it is decompressed

struct read_options {
	const char *name;	 // of the file, for warnings about lines that are skipped
	const char *sample_type; // which of its values to take; NULL for its default
	const char *event;	 // which of perf's; see sampled_events_choose()
};

// Reads pprof or any of the text formats, gzipped or not. Other text is refused.
MUST_USE struct error *profile_read(const void *data, size_t size,
				    const struct read_options *options, struct profile **ret);

// Fills an empty buffer, and refuses more than limit bytes.
MUST_USE struct error *gunzip(const void *data, size_t size, size_t limit, struct buffer *out);
