// bpf/read_cache.h: the code with which translated programs read the target's memory.
//
// A read costs about the same for 8 bytes as for 500, since nearly all of its time goes to
// getting in and out of the helper. So memory is read in aligned blocks, which are kept in a
// direct-mapped cache. The members of a struct, the text after a string's header and a run of
// neighbouring frames then come with one read. A block never crosses a page, so it can be read if
// any of its bytes can.
#pragma once

#include "bpf/assembler.h"
#include "bpf/fetch_state.h"

// The layout of one of the caches in bpf/fetch_state.h.
struct read_cache {
	int at; // from the state, which is in r6
	int blocks, block_size;
};

struct missed_load {
	bpf_label missed, loaded, failed;
	unsigned size;
};

// What the code of one program needs. Set the first three members.
struct cached_reads {
	struct bpf_asm *a;
	struct read_cache cache;
	bool sleepable;
	bpf_label read_value, read_text, read_string;
	VEC(struct missed_load) misses;
};

// Emits code that forgets what the cache holds.
void read_cache_empty(struct bpf_asm *a, struct read_cache cache);

void cached_reads_begin(struct cached_reads *reads);
// r0 = the `size` bytes at the address in r3.
void cached_load(struct cached_reads *reads, unsigned size, bpf_label failed);
// These two copy from the address in r3 to r2, where there is room for FETCH_MAX_TEXT + 8 bytes.
// The first copies r4 bytes, and r0 is 0 if it could. The second copies a string of up to r4 bytes,
// and r0 is its length plus 1, or is not above 0.
void cached_copy_text(struct cached_reads *reads);
void cached_copy_string(struct cached_reads *reads);
// Emits the rare paths, and then functions. It goes after the last exit of the program's own.
void cached_reads_end(struct cached_reads *reads);
