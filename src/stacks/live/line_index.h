// stacks/live/line_index.h: finds the line of an offset in a source text in a live process.
//
// Some runtimes keep only offsets into a script, which can have megabytes. So the text is read
// once, as far as it has been asked about, and the count of lines before each block of it is kept.
// An answer then takes the reading of one block. Lines end as they do in JavaScript.
#pragma once

#include "lang/recipe/table_store.h"
#include "process/memory.h"

struct source_text {
	struct remote_memory *memory;
	uint64_t address;
	unsigned unit; // 1, 2 or 4 bytes
	uint64_t id;   // differs from that of any other text that has been at the address
};

// How many lines end in the first `count` units. A line ends with LF, CR, both, U+2028 or U+2029;
// the last two only if a unit can hold them. Fails past 256 Mi units.
bool line_index_count(struct table_store *store, const struct source_text *text, uint64_t count,
		      uint64_t *ret);
