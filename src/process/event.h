// process/event.h: what a record of perf or Sysprof says. Pointers lead into the record.
#pragma once

#include "arch/arch.h"
#include "base/cursor.h"
#include "process/mapped_code.h"

enum event_kind {
	EVENT_NONE, // of no interest to the unwinder
	EVENT_MAP,
	EVENT_STACK_MAP, // of a main thread's stack: only start and end count
	EVENT_NAME,
	EVENT_EXEC,
	EVENT_FORK,
	EVENT_EXIT,
	EVENT_SAMPLE,
	EVENT_DEFERRED_CHAIN, // the user part of a thread's latest samples
	EVENT_LOST,
};

struct sample_weight {
	unsigned source; // one of the recording's events
	uint64_t period; // 0 if unknown
};

struct recorded_sample {
	const struct arch *arch; // NULL if there are no user registers
	struct registers registers;
	struct cursor stack;
	bool stack_is_capped; // there was more than fitted
	struct cursor chain;  // 64-bit addresses and perf's context markers, leaf first
	uint64_t ip;	      // stands in for an empty chain, unless it is 0
	bool ip_is_kernel;
	bool lacks_user_part; // the chain leaves out the thread's own code
	bool is_deferred;     // that part comes later, under the same cookie
	uint64_t cookie;
	struct sample_weight taken; // by which event, and after how many
	// If it has read the counters of a whole group: a value and an id in every counter_size
	// bytes.
	struct cursor counters;
	size_t counter_size;
	// Whoever reads a stream fills these in: `taken`, or how far each counter has advanced.
	const struct sample_weight *weights;
	size_t weight_count;
};

struct event {
	enum event_kind kind;
	uint64_t time; // 0 if unknown
	int32_t pid, tid, cpu;
	union {
		struct mapped_code mapping;
		struct recorded_sample sample;
		const char *name;
		struct {
			int32_t pid, tid;
			bool shares_nothing; // the fork is long past
		} parent;
		struct {
			uint64_t cookie;
			struct cursor chain;
		} deferred;
		uint64_t lost;
	};
};

// `words` has a 64-bit value for each bit of mask, which is in perf's numbering.
// abi is perf's too. Without the pc and the stack pointer, the sample gets no registers.
void sample_set_registers(struct recorded_sample *sample, uint64_t abi, uint64_t mask,
			  struct cursor words);
