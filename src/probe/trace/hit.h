// probe/trace/hit.h: what a probe's BPF program sends, and the point that it speaks of.
#pragma once

#include "bpf/kernel_abi.h"
#include "probe/bind/exits.h"
#include "probe/bind/probe.h"

#define GO_STACK_TOP 8 // in runtime.g, which a register points at

enum hit_kind {
	HIT_PLAIN = RECORD_FIRST_FOREIGN,
	HIT_TAIL_CALL, // the function left for code that is not known, so it has no result yet
	HIT_NEW_KEY,   // the columns behind a key of the map of counts, when it is first used
};

// The columns' output follows.
struct hit_record {
	uint32_t kind;
	uint32_t point : 31;
	uint32_t shares_trap : 1; // with the thread's record before this one
	uint64_t time_ns;
	uint32_t pid, tid;
	union {
		uint64_t duration_ns; // 0 if unknown
		uint64_t key;
	};
	char comm[COMM_SIZE];
};

// What went wrong in the kernel.
struct hit_counters {
	uint64_t lost;	    // for lack of room in the ring, or of scratch space
	uint64_t uncounted; // for lack of room in the map of counts
	uint64_t undecided; // the filter could not be evaluated
	uint64_t is_over;   // set from outside: hits no longer count
	uint64_t least_ns;  // the same: those with a shorter duration do not
};

// The value of the map of counts. Only --stats has more than the first member.
struct tally {
	uint64_t hits, sum;
	int64_t least, most;
};
// The value that a point with keeps_value puts out last.
#define KEPT_VALUE_SIZE (sizeof(struct fetch_item) + sizeof(int64_t))

// A value that an entry keeps for its exit: a register, or an argument on the stack.
enum { MAX_KEPT_VALUES = 17 }; // they have to fit on the stack of a BPF program
struct kept_value {
	uint8_t number;
	uint8_t size; // 0 for the register itself, else the bytes to read at it plus offset
	bool is_signed;
	int32_t offset;
};

// A point that is being traced.
struct live_point {
	uint32_t number;
	const struct probe *probe;
	const struct probe_point *point;
	const struct columns *columns; // those that it puts out
	// The filter and then the columns. For %return, register N of HIT_OWN is kept[N].
	struct fetch_program program;
	uint32_t most_output;
	struct kept_value kept[MAX_KEPT_VALUES];
	uint8_t kept_count;
	struct function_exits exits;
};

// With `counts`, it puts out the point's keys, not its arguments. Drop *ret even if this fails.
MUST_USE struct error *live_point_init(struct probe_binary *binary, const struct probe *probe,
				       const struct probe_point *point, bool counts,
				       struct live_point *ret);
void live_point_drop(struct live_point *live);

// A program that ends with FETCH_REJECTED if the jump at an EXIT_MAYBE_LEAVE stays in the function.
MUST_USE struct error *live_point_guard(const struct live_point *live, const struct arch *arch,
					const struct function_exit *exit,
					struct fetch_program *ret);
