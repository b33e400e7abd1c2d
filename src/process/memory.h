// process/memory.h: a live process's memory, read a page at a time and kept for one walk.
#pragma once

#include "base/map.h"

#include <sys/types.h>

// Set tid; the rest starts zeroed.
struct remote_memory {
	pid_t tid;
	struct map pages; // NULL for one that cannot be read
	struct arena arena;
};

// A memory_reader, with a struct remote_memory as its context.
bool remote_memory_read(void *memory, uint64_t address, void *out, size_t size);
void remote_memory_drop(struct remote_memory *memory);
