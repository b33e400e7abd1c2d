// stream/summary.h: what the filter tells of its work, in the words of elfutils' eu-stacktrace
// where that had some.
#pragma once

#include "base/buffer.h"
#include "stream/replay.h"

// Both append whole lines.
void summary_put_sample(const struct event *event, const struct chain *chain, bool with_frames,
			struct buffer *out);
void summary_put(const struct replay *replay, struct buffer *out);
