// record/engine.h: what a session shares with the engine that takes its stacks.
#pragma once

#include "arch/host.h"
#include "process/walk.h"
#include "process/workload/cgroup.h"
#include "record/session.h"
#include "record/workload_labels.h"
#include "stacks/pipeline.h"

#include <linux/perf_event.h>
#include <poll.h>

struct pollfd_list VEC_OF(struct pollfd);

struct engine {
	const struct engine_ops *ops;
	const struct kernel *kernel; // these are NULL without BPF
	const struct kernel_maps *maps;
	struct process_probes *probes;
};

struct engine_ops {
	// Finds the processes of a target that is not launched.
	struct error *(*attach)(struct engine *engine);
	struct error *(*start)(struct engine *engine, uint64_t *since_ns); // from when it counts
	// Appends what to wait on, and returns when `collect` is due at the latest.
	uint64_t (*prepare_wait)(struct engine *engine, struct pollfd_list *fds);
	void (*collect)(struct engine *engine);
	void (*stop)(struct engine *engine);
	struct error *(*snapshot)(struct engine *engine);
	// Before a flush: weighs open waits up to now, and appends the stack ids that it holds.
	void (*settle)(struct engine *engine, struct stack_ids *held);
	uint64_t (*lost)(const struct engine *engine);
	void (*destroy)(struct engine *engine);

	// A process maps this code, or is expected to; its hooks may have changed.
	struct error *(*code_in_use)(struct engine *engine, struct process *process,
				     struct mapped_file code);
	// These may be NULL.
	void (*code_generated)(struct engine *engine, struct process *process);
	void (*file_closing)(struct engine *engine, const struct open_file *file);
	void (*module_unused)(struct engine *engine, struct module *module);
	void (*process_ended)(struct engine *engine, struct process *process);
};

struct recording {
	struct target_code *code;
	uint64_t started_ns; // 0 until sampling begins
	struct session_options options;
	struct perf_event_attr event; // that of options.event
	struct session_listener listener;
	struct launch launch;
	struct cgroup cgroup;
	struct modules modules;
	struct processes processes;
	struct bindings bindings;
	struct pipeline pipeline;
	struct workload_labels workloads;
};

struct recording *session_recording(struct session *session);

MUST_USE struct error *bpf_engine_create(struct recording *recording, struct engine **ret);
MUST_USE struct error *ptrace_engine_create(struct recording *recording, struct engine **ret);

static inline bool recording_counts_waits(const struct recording *recording)
{
	return recording->options.kind == PROFILE_OFF_CPU ||
	       recording->options.kind == PROFILE_WALL;
}

// 0 if running threads are not sampled.
static inline unsigned recording_timer_rate(const struct recording *recording)
{
	enum profile_kind kind = recording->options.kind;
	return kind == PROFILE_OFF_CPU || kind == PROFILE_EVENTS ? 0 : recording->options.rate_hz;
}

// Tries again to bind the recipes that wait for more of this process.
void recording_bind_waiting(struct recording *recording, struct process *process);

// Counts a stack that was taken at a timer's tick or at an event.
void recording_add(struct recording *recording, uint32_t stack, uint64_t time_ns);
void recording_add_weight(struct recording *recording, uint32_t stack, uint64_t time_ns,
			  uint64_t weight); // 0 for the usual one

// Walks a live thread while it does not run, and runs its hooks. The caller adds labels and kernel
// frames.
struct raw_stack recording_read_thread(struct recording *recording, const struct process *process,
				       const struct thread_registers *registers,
				       const struct fetch_thread *thread,
				       struct finish_storage *storage);
