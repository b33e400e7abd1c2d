// stream/filter.h: turns a recording of raw stacks into one of call chains, or into a profile.
//
//	input ─► perf_stream or sysprof ─► order ─► replay ─► the same format, Sysprof or a profile
#pragma once

#include "stream/input.h"
#include "stream/order.h"
#include "stream/output.h"
#include "stream/profile_sink.h"
#include "stream/sysprof/sysprof_writer.h"

enum stream_format { STREAM_UNKNOWN, STREAM_PERF, STREAM_SYSPROF, STREAM_PROFILE };
enum stream_filter_mode { STREAM_UNWIND, STREAM_COPY, STREAM_DISCARD };

struct stream_filter_options {
	int input_fd, output_fd;     // a profile needs no output
	int sysroot_fd;		     // -1 if there is none
	struct cache *cache;	     // may be NULL
	enum stream_format from, to; // unknown means: whatever the input is
	enum stream_filter_mode mode;
	struct read_options read; // what a conversion takes
	int (*interrupts)(void);  // may be NULL
	void (*on_sample)(const struct event *event, const struct chain *chain); // may be NULL
};

// It must not move.
struct stream_filter {
	struct stream_filter_options options;
	struct input input;
	struct output output;
	struct order order;
	struct replay replay;
	struct sampled_events events;
	bool has_chosen; // among them
	struct recorded_kernel kernel;
	struct profile_sink profile;
	struct profile *result; // of STREAM_PROFILE
	uint64_t swept_ns;
	struct sysprof_writer sysprof;
	bool has_result; // after an error too: what was whole before it has been written
};

// Whether it fails or not, drop the filter afterwards. A closed output is no error.
MUST_USE struct error *stream_filter_run(struct stream_filter *filter,
					 const struct stream_filter_options *options);
void stream_filter_drop(struct stream_filter *filter);

enum { STREAM_MAGIC_SIZE = 8 };
// By the first bytes of a file. Those of the other byte order count, so that they get a message.
enum stream_format stream_format_of(const void *start, size_t size);

// For the readers of the two formats.
MUST_USE struct error *perf_stream_run(struct stream_filter *filter);
MUST_USE struct error *sysprof_stream_run(struct stream_filter *filter);
// Before each sample is taken in. It fails if a conversion asks for an event that is not there.
MUST_USE struct error *stream_filter_choose_event(struct stream_filter *filter);
// Replays an event and converts it. Gives the chain of a sample.
const struct chain *stream_filter_event(struct stream_filter *filter, const struct event *event);
