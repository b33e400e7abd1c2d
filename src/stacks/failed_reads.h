// stacks/failed_reads.h: counts the reads that failed in a user's recipes, to tell their author.
#pragma once

#include "base/map.h"
#include "lang/recipe/script_frames.h"

// A zeroed one is empty.
struct failed_reads {
	struct interner origins;
	VEC(struct failed_read_count {
		struct failed_read first;
		uint64_t count;
	}) counts; // by origin
};

void failed_reads_add(struct failed_reads *reads, struct failed_read read);
void failed_reads_report(const struct failed_reads *reads,
			 uint64_t samples); // the commonest, as warnings
void failed_reads_drop(struct failed_reads *reads);
