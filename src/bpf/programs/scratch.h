// bpf/programs/scratch.h: the memory in which one stack is taken, across the tail calls.
#pragma once

#include "binary/unwind/walker/step.h"
#include "bpf/programs/mappings.h"

#define CACHED_RULES 8192
#define MAX_HOOKED_MODULES 8
#define MAX_TAIL_CALLS 31 // the kernel allows 33, and the way here has taken up to two

struct cached_rule {
	__u64 frame;
	struct unwind_rule rule;
	__u32 site, version;
};

struct hooked_module {
	__u64 bias;
	__u32 number;
	__u32 program;
};

enum phase { PHASE_WALK, PHASE_STEP, PHASE_HOOKS };

// A CPU's, for bpf/programs/waits.h. Each `until` is when its budget will have paid for the walks.
struct wait_budget {
	__u64 walk_ns; // what one takes
	__u64 wanted_until_ns, spent_until_ns;
	__u64 threshold_ns;
	__u64 one_in; // of a probe's hits is walked
};

struct scratch {
	struct hook_scratch hooks;
	struct wait_budget budget;
	__u64 resting_until_ns, last_took_ns, walked_ns;
	__u32 phase, tail_calls;
	__u32 frames_end; // in words of data
	__u32 saved_count, callers_wanted;
	__u32 hooked_count, hooked_done;
	__u32 step_program, next_runtime;
	bool entry_is_remembered;
	bool frame_is_recorded, frame_is_saved, is_in_unclaimed_code;
	struct process_runtimes runtimes; // of this process, once a walk has needed them
	struct hooked_module hooked[MAX_HOOKED_MODULES];
	struct file_key stopped_in;
	__u64 copy_from, copy_end;
	__u64 searched_until;			// for runtimes, among the mappings
	__u64 return_probes, return_trampoline; // see return_probes.h; 0 if the thread has none
	struct walker walker;
	struct mapping_finder finder;
	struct cached_rule rules[CACHED_RULES];
};

struct sampler_controls controls;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 15);
	__type(key, __u32);
	__type(value, struct process_runtimes);
} runtimes SEC(".maps");

// Returns false if user space has not listed the process's yet.
static __always_inline bool load_runtimes(struct scratch *s)
{
	__u32 pid = s->hooks.state.thread.pid;
	const struct process_runtimes *listed = bpf_map_lookup_elem(&runtimes, &pid);
	if (listed)
		s->runtimes = *listed;
	return listed;
}
