// stream/profile_sink.h: feeds a recording's call chains to the pipeline that makes a profile.
#pragma once

#include "profile/formats/sampled_events.h"
#include "stacks/pipeline.h"
#include "stream/recorded_kernel.h"
#include "stream/replay.h"

struct profile_sink {
	struct pipeline pipeline;
	struct bindings no_recipes; // a stack copy lacks the heap that recipes read
	struct finish_storage storage;
	struct address_vec kernel_frames;
	struct recorded_files *files;
	struct recorded_kernel *kernel;
	int host_root;
};

// The sink starts zeroed, and must not move.
void profile_sink_start(struct profile_sink *sink, struct recorded_files *files,
			struct recorded_kernel *kernel);
// labels and sample have what sampled_events gave them.
void profile_sink_add(struct profile_sink *sink, const struct event *event,
		      const struct chain *chain, struct labels labels, struct sample sample);
// The profile of all events, which the caller owns. This uses up the kernel's symbols.
NEVER_NULL struct profile *profile_sink_finish(struct profile_sink *sink);
void profile_sink_drop(struct profile_sink *sink);
