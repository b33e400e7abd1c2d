// process/perf_record.h: the one parser of perf's records, from the kernel's rings or perf.data.
//
// A record has no fixed layout: the attributes of its event say which fields it has.
#pragma once

#include "base/map.h"
#include "process/event.h"

#include <linux/perf_event.h>

#define PERF_STACK_FIELDS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

struct perf_event_attr perf_attr_of(const void *bytes, size_t size); // of any version
bool perf_attr_copies_stacks(const struct perf_event_attr *attr);

// A zeroed one has no events.
struct perf_events {
	VEC(struct perf_event_attr) attrs; // as they came
	struct map by_id;		   // to an index of those
};

// attr is of any version; ids are 64 bits each.
MUST_USE struct error *perf_events_add(struct perf_events *events, struct cursor attr,
				       struct cursor ids);
void perf_events_drop(struct perf_events *events);

// Where the parts of a sample begin that a call chain replaces, and where they end.
struct perf_sample_layout {
	bool has_stack;
	size_t chain, after_chain, registers, after_stack;
};

// record is a whole one of the kernel's, header and all.
MUST_USE struct error *perf_record_decode(const struct perf_events *events, struct cursor record,
					  struct event *event, struct perf_sample_layout *layout);
// A record of perf.data's list of build ids gives only a path and an id.
void perf_build_id_decode(struct cursor record, struct mapped_code *ret);
