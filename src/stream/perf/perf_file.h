// stream/perf/perf_file.h: what surrounds the records of perf.data.
//
// File mode has the events before the records and the "features" after them, found by offsets.
// Pipe mode has both as records. A file is written in pipe mode if the output cannot seek.
#pragma once

#include "stream/input.h"
#include "stream/output.h"
#include "stream/perf/perf_rewrite.h"

#define PERF_MAGIC "PERFILE2"

enum {
	PERF_PIPE_HEADER_SIZE = 16,
	PERF_FILE_HEADER_SIZE = 104,
	PERF_FEATURE_COUNT = 256,
};

enum perf_feature {
	FEATURE_TRACING_DATA = 1,
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OS_RELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_EVENT_DESC = 12,
	FEATURE_AUXTRACE = 18,
	FEATURE_DIR_FORMAT = 24,
	FEATURE_COMPRESSED = 27,
};

struct perf_section {
	uint64_t offset, size;
};

struct perf_file_event {
	struct buffer attr, ids;
};

struct perf_file {
	struct perf_file_header {
		char magic[8];
		uint64_t size, attr_size;
		struct perf_section attrs, data, unused;
		uint64_t features[PERF_FEATURE_COUNT / 64];
	} header; // as it was read; then as it is written
	VEC(struct perf_file_event) events;
	struct buffer features[PERF_FEATURE_COUNT];
	struct error *damage; // after the records, which can be used all the same
};

// Reads everything but the records, from a seekable input.
MUST_USE struct error *perf_file_read(const struct input *input, struct perf_file *file);
void perf_file_drop(struct perf_file *file);
bool perf_file_has_feature(const struct perf_file *file, unsigned feature);

// The records go between these two.
MUST_USE struct error *perf_file_write_start(struct perf_file *file, struct output *output);
void perf_file_write_end(struct perf_file *file, struct output *output);

// Changes a feature to suit the output. False if it no longer applies at all.
bool perf_feature_rewrite(uint64_t feature, uint8_t *body, size_t size);
// The next record of FEATURE_BUILD_ID; empty at the end.
struct cursor perf_next_build_id(struct cursor *list);
