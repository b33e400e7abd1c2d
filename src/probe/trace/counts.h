// probe/trace/counts.h: hits counted by probe, key and stack, shown as a table or as histograms.
#pragma once

#include "base/map.h"
#include "probe/trace/render.h"
#include "probe/trace/stats.h"

// Set the flags; zero the rest.
struct counts {
	bool json, has_buckets, has_stats, are_durations;
	struct interner texts; // of each group: its label, key and stack, with a NUL after each
	VEC(struct count_group {
		uint32_t id;
		uint64_t total;
		uint64_t *buckets; // BUCKET_COUNT, and one for values that could not be read
		struct stats stats;
	}) groups;
};

// Where a record counts. The sites of one probe count together.
struct count_index {
	uint32_t group, bucket;
};

// `stack` is from render_stack(), or NULL.
struct count_index counts_find(struct counts *counts, const struct live_point *live,
			       const struct hit_record *record, size_t size, const char *stack);
void counts_add(struct counts *counts, struct count_index index, struct tally tally);
// The tally of one hit. Its value is 0 unless its point keeps one.
struct tally tally_of_hit(const struct live_point *live, const struct hit_record *record,
			  size_t size);

// The most frequent come first. Nothing can be added afterwards.
void counts_write(struct counts *counts, FILE *out);
void counts_drop(struct counts *counts);
