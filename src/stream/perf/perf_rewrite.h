// stream/perf/perf_rewrite.h: turns perf's samples with stack copies into samples with call chains.
#pragma once

#include "process/perf_record.h"
#include "stream/replay.h"

// What the perf tool adds to the kernel's records.
enum {
	PERF_FIRST_TOOL_RECORD = 64,
	PERF_HEADER_ATTR = 64,
	PERF_HEADER_TRACING_DATA = 66,
	PERF_HEADER_BUILD_ID = 67,
	PERF_FINISHED_ROUND = 68,
	PERF_AUXTRACE = 71,
	PERF_EVENT_UPDATE = 78,
	PERF_HEADER_FEATURE = 80,
	PERF_COMPRESSED = 81,
	PERF_COMPRESSED2 = 83,
};

// If the event copies stacks, makes it say that it has call chains instead.
void perf_attr_rewrite(void *attr, size_t size);
void perf_sample_rewrite(struct cursor record, const struct perf_sample_layout *layout,
			 const struct chain *chain, struct buffer *out);
