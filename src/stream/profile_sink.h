// stream/profile_sink.h: feeds a recording's call chains to the pipeline that makes a profile.
#pragma once

#include "stacks/pipeline.h"
#include "stream/replay.h"

struct profile_sink {
	struct pipeline pipeline;
	struct bindings no_recipes; // what they follow has changed since
	struct finish_storage storage;
	struct address_vec kernel_frames;
	uint64_t kernel_text; // where the recorded kernel began; 0 unless it may be the running one
	enum { KERNEL_UNCHECKED, KERNEL_RUNNING, KERNEL_OTHER } kernel;
	int host_root;
};

// The sink starts zeroed, and must not move.
void profile_sink_start(struct profile_sink *sink, struct recorded_files *files);
// Takes every event; chain is that of a sample.
void profile_sink_add(struct profile_sink *sink, struct recorded_files *files,
		      const struct event *event, const struct chain *chain);
NEVER_NULL struct profile *profile_sink_finish(struct profile_sink *sink); // the caller owns it
void profile_sink_drop(struct profile_sink *sink);
