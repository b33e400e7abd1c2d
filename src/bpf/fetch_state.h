// bpf/fetch_state.h: the memory that a translated fetch program works in. Compiled for BPF too.
//
// It lives in a map value, whose contents the verifier does not track. Every path through a program
// then looks the same to it where paths meet, so its work grows only with the program's length.
#pragma once

#include "lang/fetch/fetch_abi.h"

// See bpf/read_cache.h. A probe reads no more than the CPU's cache lines that hold its values.
#define PROBE_CACHE_BLOCKS 8
#define PROBE_BLOCK_SIZE 64
#define HOOK_CACHE_BLOCKS 64
#define HOOK_BLOCK_SIZE 512
#define READ_CACHE_SPARE 128 // the longest text that is copied from a cache
#define READ_CACHE_WORDS(blocks, size) ((blocks) + ((blocks) * (size) + READ_CACHE_SPARE) / 8)

#define FETCH_STATE_SLOTS 400 // for all the programs that share one state

struct fetch_state {
	// The host sets these three first.
	struct fetch_thread thread;
	__u64 steps_left;  // FETCH_MAX_STEPS
	__u64 output_size; // where the next item goes, a multiple of 8
	__u64 outcome;	   // of the last run
	__u64 key[2];	   // for map lookups
	__u64 value;	   // that a read has just brought
	__u64 probe_cache[READ_CACHE_WORDS(PROBE_CACHE_BLOCKS, PROBE_BLOCK_SIZE)];
	// Each program has its resume point (0 to start it), then its slots.
	__u64 slots[FETCH_STATE_SLOTS];
};

// What a function's entry leaves for its frame, under --capture entry.
struct remembered_key {
	__u64 cfa;
	__u32 tid;
	__u32 hook;
};

struct remembered {
	__u64 size; // 0 if the expression could not be read
	__u8 items[FETCH_MAX_REMEMBERED];
};
