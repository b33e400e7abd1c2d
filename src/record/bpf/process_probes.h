// record/bpf/process_probes.h: keeps the uprobes of `trace` and --capture entry in each process
// that is to have them, for as long as they are safe there, and says when they cannot fire.
//
// An inherited uprobe event makes the target's fork() fail, and one on the whole file would slow
// every process that maps it. So each process gets its own, as it appears. They are held back
// while the process may be about to move its code (process/files/code_move.h), and are out while
// their file is open for writing (bpf/link_guard.h).
#pragma once

#include "bpf/link_guard.h"
#include "bpf/uprobe.h"
#include "record/engine.h"

// Set recording; the rest starts zeroed.
struct process_probes {
	struct recording *recording;
	struct link_guard *guard;  // NULL until there is a probe
	struct map by_pid;	   // 0 has those that are in every process
	struct map watches;	   // of the guard, by the address of an open file
	struct map movers;	   // by content: whether it can move code
	const struct event *event; // that is being applied, or NULL
	uint64_t last_owner, deadline_ns, checked_ns, inspected_ns;
	pid_t last_inspected;
	unsigned late_processes;
	uint64_t longest_delay_ns;
	bool is_over;
};

// A pid of 0 means every process, the target's or not. `key` stands for the probes in that inode:
// with one that the process has already, this only notes that they are `file`'s from now on.
// *uprobes must last until process_probes_stop().
MUST_USE struct error *process_probes_add(struct process_probes *probes, pid_t pid, uint64_t key,
					  struct open_file *file, const struct uprobes *uprobes);
// Takes over links to the kernel's own code.
MUST_USE struct error *process_probes_add_kernel(struct process_probes *probes,
						 struct fd_list *links);
// A uprobe holds its file as a descriptor does, even in a process that now runs something else.
void process_probes_remove_file(struct process_probes *probes, const struct open_file *file);
void process_probes_remove_process(struct process_probes *probes, pid_t pid);

// Applies the event to the recording's processes.
void process_probes_apply(struct process_probes *probes, const struct event *event);
void process_probes_check(struct process_probes *probes); // to be called often
void process_probes_set_deadline(struct process_probes *probes, uint64_t monotonic_ns);
void process_probes_stop(struct process_probes *probes); // takes all out, and frees everything
