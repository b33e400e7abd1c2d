// stacks/naming/perf_map.h: the names that a JIT gives its code, in /tmp/perf-PID.map.
//
// Each line is "START SIZE name", in hex. A later line replaces what it overlaps.
#pragma once

#include "base/map.h"

enum {
	PERF_MAP_LIMIT = 1 << 30,
	PERF_MAP_MAX_LINE_LENGTH = 4096,
	PERF_MAP_MAX_CODE_SIZE = 64 << 20
};

// A zeroed one is empty.
struct perf_map {
	VEC(struct perf_map_link {
		uint64_t start;
		uint32_t size;
		uint32_t name;
		uint32_t older; // on the same page, plus 1
	}) links;
	struct map newest; // by page of 4 KiB
	struct interner names;
	uint64_t consumed, tail_hash; // of the file
};

// Takes in whole lines, skipping those that make no sense, and returns how many bytes they were.
size_t perf_map_parse(struct perf_map *map, const char *text, size_t size);
// Reads what the file has gained since the last call, or all of it if it was written anew.
void perf_map_update(struct perf_map *map, int fd);
const char *perf_map_find(const struct perf_map *map, uint64_t address); // or NULL
bool perf_map_was_reused(const struct perf_map *map, uint64_t address);	 // under another name
void perf_map_drop(struct perf_map *map);
