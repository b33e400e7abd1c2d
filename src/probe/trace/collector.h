// probe/trace/collector.h: takes hits and their stacks from the ring, and prints or counts them.
#pragma once

#include "probe/trace/counts.h"
#include "probe/trace/tracer.h"
#include "record/workload_labels.h"

enum collector_task {
	COLLECT_LINES,	 // a line for each hit
	COLLECT_COUNTS,	 // --count, --count-by, --hist and --stats
	COLLECT_NOTHING, // the stacks go to the session's profile
};

// Set the members down to `counts`; zero the rest.
struct collector {
	struct tracer *tracer;
	enum collector_task task;
	bool with_stacks;
	bool weighs;	     // the stacks of COLLECT_NOTHING, by the value that their points keep
	size_t most_slowest; // if not 0, only that many lines are written, at the end
	struct render_style style;
	FILE *out;
	struct counts counts;

	uint64_t hits;
	int write_errno; // why the output takes no more, or 0
	uint64_t last_time_ns;
	struct hit_layout layout;
	struct buffer lines; // not yet written
	// Hits wait here for their stacks, in order. Those before first_waiting are done.
	VEC(struct waiting_hit {
		struct hit_record *record;
		size_t size;
		char *stack; // NULL until it comes, or is known to be lost
	}) waiting;
	size_t first_waiting;
	VEC(struct slow_hit {
		uint64_t duration_ns;
		char *line;
	}) slowest;
	struct workload_labels workloads;
	struct interner labels; // as JSON
	struct map labels_by_pid;
	struct map weights; // by tid: that of its hits since its last stack
	uint64_t unweighed; // hits whose weight was negative, or could not be read
	struct map keys;    // of the kernel's counts -> a struct count_index
};

// Call it just before the session starts.
struct session_listener collector_listen(struct collector *collector);
// Writes the lines that are ready.
void collector_flush(struct collector *collector);
// After the session has stopped: writes all the rest.
void collector_finish(struct collector *collector);
void collector_drop(struct collector *collector);
