// record/bpf/probed_process.h: one process of record/bpf/process_probes.h, and whether it may move
// the code that its uprobes are in.
//
// A process is judged by its files, its command line and its age. One that may yet move its code is
// held: it gets no probes until it has done so, or has started up. Any process is also inspected
// now and then, for copies of probed code that nobody foresaw.
#pragma once

#include "record/bpf/process_probes.h"

#define MOVE_NS (200 * NS_PER_MS) // for the rest of a move that has begun
#define CODE_STAYS_VARIABLE "TRUESTACK_CODE_STAYS"
enum { START_UP_SECONDS = 10 }; // code is moved within that time, or not at all

// One file's uprobes in one process.
struct probe_set {
	uint64_t key;
	const struct uprobes *uprobes;
	struct open_file *file;
	uint64_t watch; // 0 while they are not set
	uint64_t owner; // of the links; the next number has the anchors
	uint64_t set_ns, bias;
	bool is_mapped, has_failed;
};

struct probed_process {
	pid_t pid, tid; // the second is a thread that is alive, or 0 if none is known
	VEC(struct probe_set) sets;
	bool has_lost_thread, is_late;

	// These hold until its next exec.
	bool is_uninspected;
	bool is_judged;		// by all that it maps now
	uint64_t mover;		// the content of a file of its own that can move code, or 0
	struct map stayers;	// the contents of those that could, but will not
	uint64_t held_until_ns; // because of that
	uint64_t watched_until_ns;
};

static inline struct process *process_of(const struct process_probes *probes,
					 const struct probed_process *probed)
{
	return processes_find(&probes->recording->processes, probed->pid);
}

// For a program, that includes the small libraries that it will load.
bool module_can_move_code(struct process_probes *probes, const struct module *module);
// Looks for a file of the process's that can move code, and holds the process if there is one.
void probed_process_judge(struct process_probes *probes, struct probed_process *probed);
// Warns of the uprobes that lie in a copy, and takes their breakpoints out of it.
void probed_process_inspect(struct process_probes *probes, struct probed_process *probed);
// Whether the process maps the set's file or, if it is held before its exec, is expected to.
bool probe_set_is_in_use(const struct process_probes *probes, const struct probed_process *probed,
			 const struct probe_set *set);
