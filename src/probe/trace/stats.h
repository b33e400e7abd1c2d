// probe/trace/stats.h: what --stats knows of one key's values.
//
// The kernel counts values in buckets, 32 to each power of two, and keeps the sum and the extremes
// of each. So a percentile is right to about 3%, and all else is exact.
#pragma once

#include "base/map.h"
#include "probe/trace/hit.h"

#include <stdio.h>

#define STATS_UNKNOWN UINT32_MAX // the bucket of values that could not be read

// A zeroed one is empty.
struct stats {
	struct map by_bucket;
	VEC(struct tally) tallies;
	uint64_t unknown;
};

void stats_add(struct stats *stats, uint32_t bucket, struct tally tally);
// Nothing can be added after either. The first writes members of an object, and the second a line.
void stats_write_json(struct stats *stats, FILE *out);
void stats_write_text(struct stats *stats, bool are_durations, FILE *out);
void stats_drop(struct stats *stats);
