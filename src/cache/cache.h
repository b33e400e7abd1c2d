// cache/cache.h: analysis of files, stored by their id and mapped on later runs.
//
// A run opens the cache, attaches it to each object right after opening that, and calls
// cache_store() for each at its end. None of this can fail the run: with a cache that is missing,
// damaged, full or not to be trusted, everything is computed instead, and a warning says why.
// One thread at a time may use a cache. Objects may outlive it. See docs/cache.md.
#pragma once

#include "binary/elf/object.h"
#include "binary/unwind/table.h"

struct cache;
struct debuginfo;

NEVER_NULL struct cache *cache_open(void);
void cache_destroy(struct cache *cache); // NULL is fine
DEFINE_DROP(cache)

// Gives the object what is stored for its build, as attachments. Where DEBUGINFOD_URLS is set
// and its debuginfo is missing, this starts a download in the background.
void cache_attach(struct cache *cache, struct object *object);
// Waits for that download, if there is one, and gives it to the object. Call it before binding
// an expression or naming addresses. All waits of a run share one time limit.
void cache_await_debuginfo(struct cache *cache, struct object *object);

// The same, but only if it has already finished.
void cache_poll_debuginfo(struct cache *cache, struct object *object);

// Mapped from the cache, else built. The caller owns *ret, which must not outlive the object.
MUST_USE struct error *cache_unwind_table(struct cache *cache, struct object *object,
					  struct unwind_table **ret);

// For a file that is gone: an object with its layout and attachments, and no bytes.
// ERROR_NOT_FOUND if nothing is stored under that id.
MUST_USE struct error *cache_find_object(struct cache *cache, const char *id, struct object **ret);

// Stores what had to be computed for the object in this run, so that the next one can map it.
void cache_store(struct cache *cache, struct object *object);
// After resolving probes: stores the index of functions and types, if `info` had to read DWARF
// that is small enough to index in passing. info may be NULL.
void cache_store_debuginfo(struct cache *cache, struct object *object, struct debuginfo *info);
