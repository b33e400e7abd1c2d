// probe/trace/hit_maps.h: the BPF maps that the programs of all traps share.
#pragma once

#include "base/map.h"
#include "bpf/kernel.h"
#include "probe/trace/hit.h"

// Pairs the entry of a call with its exit.
struct call_key {
	uint64_t owner; // the thread; in Go, the goroutine
	uint64_t depth; // by its stack pointer; in Go, how full its stack is
	uint32_t point, pid;
};

// The maps of one run, made as they are needed. Set the first four members; zero the rest.
struct hit_maps {
	const struct kernel_maps *shared;
	uint32_t ring_size;
	uint64_t seed;	// of the keys' hashes
	bool has_stats; // so a count is a whole struct tally
	struct map fds; // by kind and size
};
void hit_maps_drop(struct hit_maps *maps);
MUST_USE struct error *hit_maps_counters(struct hit_maps *maps, int *ret); // a struct hit_counters
MUST_USE struct error *hit_maps_counts(struct hit_maps *maps, int *ret);   // key -> a tally
#define MAX_COUNTED_KEYS (1 << 18)

// There is one of these for each size of value: calls in progress, and scratch space.
MUST_USE struct error *hit_maps_calls(struct hit_maps *maps, uint32_t size, int *ret);
MUST_USE struct error *hit_maps_scratches(struct hit_maps *maps, uint32_t size, int *ret);
uint32_t hit_scratch_count(void);
