// stream/profile_sink.h: counts a recording's call chains, with names, in a profile.
#pragma once

#include "stacks/naming.h"
#include "stream/replay.h"

struct profile_sink {
	struct namer namer; // set its profile, which the sink then owns
	struct id_vec frames;
	uint64_t first_time;
	uint64_t kernel_text; // where the recorded kernel began; 0 unless it may be the running one
	enum { KERNEL_UNCHECKED, KERNEL_RUNNING, KERNEL_OTHER } kernel;
};

// Takes every event; chain is that of a sample.
void profile_sink_add(struct profile_sink *sink, struct recorded_files *files,
		      const struct event *event, const struct chain *chain);
void profile_sink_drop(struct profile_sink *sink);
