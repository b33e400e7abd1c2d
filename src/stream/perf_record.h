// stream/perf_record.h: the records of perf.data, whose layouts its events' attributes decide.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "stream/replay.h"

#include <linux/perf_event.h>

// What the perf tool adds to the kernel's records.
enum {
	PERF_FIRST_TOOL_RECORD = 64,
	PERF_HEADER_ATTR = 64,
	PERF_HEADER_TRACING_DATA = 66,
	PERF_HEADER_BUILD_ID = 67,
	PERF_FINISHED_ROUND = 68,
	PERF_AUXTRACE = 71,
	PERF_HEADER_FEATURE = 80,
	PERF_COMPRESSED = 81,
	PERF_COMPRESSED2 = 83,
};

// A zeroed one has no events.
struct perf_events {
	VEC(struct perf_event_attr) attrs; // as they came
	struct map by_id;		   // to an index of those
};

// attr is of any version; ids are 64 bits each.
MUST_USE struct error *perf_events_add(struct perf_events *events, struct cursor attr,
				       struct cursor ids);
void perf_events_drop(struct perf_events *events);

// If the event copies stacks, makes it say that it has call chains instead.
void perf_attr_rewrite(void *attr, size_t size);

// Where the parts of a sample begin that a call chain replaces, and where they end.
struct perf_sample_layout {
	bool has_stack;
	size_t chain, after_chain, registers, after_stack;
};

// record is a whole one of the kernel's, header and all.
MUST_USE struct error *perf_record_decode(const struct perf_events *events, struct cursor record,
					  struct event *event, struct perf_sample_layout *layout);
void perf_sample_rewrite(struct cursor record, const struct perf_sample_layout *layout,
			 const struct chain *chain, struct buffer *out);
// Takes a record of the list of build ids.
void perf_record_list_build_id(struct cursor record, struct recorded_files *files);
