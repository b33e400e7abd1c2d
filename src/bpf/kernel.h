// bpf/kernel.h: the BPF programs of bpf/programs, loaded into the kernel.
//
// Nothing is pinned, so everything leaves the kernel with truestack, however that ends.
#pragma once

#include "bpf/kernel_abi.h"
#include "bpf/perf_event.h"
#include "process/procfs.h"

#include <linux/bpf.h>

#define PROG_TYPE_BIT(prog_type) (1U << (prog_type))

struct kernel_options {
	unsigned prog_types; // PROG_TYPE_BIT of each walker that is needed
	uint32_t ring_size;  // a power of two
	bool off_cpu;
	bool counts_runnable;		     // the waits for a CPU too
	unsigned budget_percent;	     // of each CPU, for walking waits; 0 for no limit
	const struct perf_event_attr *event; // to sample on, in place of the timer; or NULL
	bool at_probes;			     // stacks are taken where programs can be preempted
	bool at_uprobes;		     // PROG_TYPE_PROBE is for uprobes, not for kprobes
	bool at_allocators;		     // those uprobes are on an allocator
	bool takes_one;			     // only one stack of each thread, for a snapshot
	bool capture_entry;		     // --capture entry
	bool takes_all;			     // every process of the PID namespace
	int cgroup_fd;			     // if not -1, only while they are in this cgroup
	const struct pid_list *seeds;	     // these, with their descendants
	pid_t launched;			     // this one from its exec on, with its descendants
	// Gets each record of the ring, and returns whether it has room for more.
	bool (*receive)(void *context, const void *record, size_t size);
	void *context;
};

// The descriptors of maps, for generated programs and for publishing modules. Not owned.
struct kernel_maps {
	int ring, threads, cgroup, scratches, entry_scratches, files, table_pages, runtimes;
	int biases, tables, remembered;		// see struct translation
	int programs[PROG_TYPE_COUNT];		// -1 for a type that is not loaded
	enum bpf_attach_type probe_attach_type; // which all programs that call each other share
	uint32_t scratches_per_cpu;
	bool has_cgroup;
	struct task_offsets offsets;
};

struct kernel;

// The set of threads is kept from now on. Without privileges the error is an ERROR_PERMISSION.
MUST_USE struct error *kernel_create(const struct kernel_options *options, struct kernel **ret);
void kernel_destroy(struct kernel *kernel); // NULL is fine
DEFINE_DROP(kernel)

const struct kernel_maps *kernel_maps(const struct kernel *kernel);
enum bpf_prog_type prog_type_for_kernel(enum prog_type prog_type);

// Replaces *out with a struct task_record for each of the target's threads. The first call also
// finds the ones that were there before.
MUST_USE struct error *kernel_list_tasks(struct kernel *kernel, struct buffer *out);

MUST_USE struct error *kernel_follow_switches(struct kernel *kernel);
// When waits last came too fast for their budget, or 0.
uint64_t kernel_waits_over_budget(const struct kernel *kernel);
// Replaces any timer that the CPU has had. When the kernel throttles it, it writes a
// PERF_RECORD_THROTTLE with a thread and a time to the ring of output_fd, an event on that CPU.
MUST_USE struct error *kernel_start_timer(struct kernel *kernel, unsigned rate_hz, int cpu,
					  int output_fd);
void kernel_stop(struct kernel *kernel);
// Passes on what is in the ring, on one thread at a time. Returns false if it ran out of room.
bool kernel_drain(struct kernel *kernel);
uint64_t kernel_stacks_lost(const struct kernel *kernel);
uint64_t kernel_time_walking_ns(const struct kernel *kernel); // at probes and waits

// For the uprobes on an allocator: see bpf/programs/allocations.h.
int kernel_allocator_program(const struct kernel *kernel);
struct allocation_counters kernel_allocation_counters(const struct kernel *kernel);
void kernel_forget_block(const struct kernel *kernel, struct block_key key);

struct sampler_controls *kernel_controls(struct kernel *kernel);

// What the kernel calls an open file. Fails if BPF cannot read this kernel's tree of mappings.
bool kernel_identify(const struct kernel *kernel, int fd, struct file_key *ret);
// Makes every CPU forget what it remembers of modules.
void kernel_files_changed(struct kernel *kernel);
