// process/memory.h: a live process's memory, read a page at a time and kept for one walk.
#pragma once

#include "base/map.h"

#include <sys/types.h>

// Set tid; the rest starts zeroed.
struct remote_memory {
	pid_t tid;
	struct map pages; // NULL for one that cannot be read
	struct remote_page *last, *first_watched;
	bool has_lost_watches; // along with the pages, when there were too many
};

// A memory_reader, with a struct remote_memory as its context.
bool remote_memory_read(void *memory, uint64_t address, void *out, size_t size);
void remote_memory_drop(struct remote_memory *memory);

// Reads as above, and notes the words that it has read, until remote_memory_unwatch().
bool remote_memory_watch(struct remote_memory *memory, uint64_t address, void *out, size_t size);
// Whether the process still has the same in all of those words. This takes one system call.
bool remote_memory_is_unchanged(const struct remote_memory *memory);
void remote_memory_unwatch(struct remote_memory *memory);
