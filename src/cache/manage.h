// cache/manage.h: what the user does to the cache on purpose. Unlike a run, these can fail.
#pragma once

#include "cache/cache.h"
#include "cache/cache_dir.h"

// Fails if there is no cache to manage. The other calls need one.
MUST_USE struct error *cache_require(const struct cache *cache);

// Gets the object ready to have frames and probes bound and attached, and then to be added.
void cache_prepare_to_add(struct cache *cache, struct object *object);
// Stores a full entry, with all that object_attach() has given the object. What an earlier entry
// had is kept, unless this makes it as well or better.
MUST_USE struct error *cache_add(struct cache *cache, struct object *object);

struct cache_item {
	struct cache_dir_item file;
	bool is_added;
	struct stored_entry stored; // zeroed if there is a problem
	struct error *problem;
};

struct cache_items VEC_OF(struct cache_item);

// Added entries come first, and the most recently used first among them.
MUST_USE struct error *cache_list(const struct cache *cache, struct cache_items *out);
void cache_items_drop(struct cache_items *items);
uint64_t cache_size_limit(const struct cache *cache);
MUST_USE struct error *cache_remove(const struct cache *cache, const struct cache_item *item);

// Appends a bundle of the added entries with these ids.
MUST_USE struct error *cache_export(const struct cache *cache, const char *const *ids, size_t count,
				    struct buffer *out);

// Checks a bound hook or probe. The object has the file's layout and no bytes.
typedef struct error *binding_check(struct object *object, const char *name, const void *data,
				    size_t size);

// Adds all entries of a bundle, or none. Each is announced in a notice.
MUST_USE struct error *cache_import(struct cache *cache, struct cursor bundle,
				    binding_check *check);
// The checks alone.
MUST_USE struct error *cache_check_bundle(struct cursor bundle, binding_check *check);
