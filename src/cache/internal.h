// cache/internal.h: the inside of struct cache, for the files of this folder.
#pragma once

#include "cache/cache.h"
#include "cache/cache_dir.h"

struct cache {
	struct error *unusable; // why there is no cache; NULL if there is one
	struct cache_dir added, automatic;
	uint64_t size_limit;	 // of the automatic folder
	uint64_t size_estimate;	 // of the same; 0 until it has been listed
	uint64_t spare_ns;	 // left in this run for work that only later runs gain from
	bool has_failed_writing; // so that it is tried, and said, only once
	struct downloads *downloads;
};

// As cache_attach(), but the automatic folder is optional.
void cache_attach_from(struct cache *cache, struct object *object, bool with_automatic);
