// process/process.h: the target's live processes and the code that they map.
#pragma once

#include "process/address_space.h"
#include "process/procfs.h"

struct process {
	pid_t pid, parent;
	struct address_space space;
	uint64_t space_number; // differs for every process, and after an exec
	uint64_t read_ns;      // when its mappings were last read from /proc
	bool may_be_gone;      // its first thread has ended
	bool is_gone;
};

// Any of these may be NULL. `mapped` comes for each piece of code, inherited
// ones too. An exec is `ended` without is_gone, and then `started`.
struct process_listener {
	void (*started)(void *context, struct process *process);
	void (*mapped)(void *context, struct process *process, const struct mapping *mapping);
	void (*ended)(void *context, struct process *process);
	void *context;
};

// Set modules and listener; the rest starts zeroed.
struct processes {
	struct modules *modules;
	struct process_listener listener;
	struct map by_pid;
	uint64_t spaces_begun;
};

struct process *processes_find(const struct processes *all, pid_t pid);
// Starts to follow a process, with no mappings yet. This replaces an earlier one of that pid.
NEVER_NULL struct process *processes_add(struct processes *all, pid_t pid, pid_t parent);
// Reads a process's mappings from /proc, adding the process if it is new.
MUST_USE struct error *processes_read(struct processes *all, pid_t pid);

void processes_fork(struct processes *all, struct process *parent, pid_t child);
void processes_exec(struct processes *all, struct process *process);
void processes_map(struct processes *all, struct process *process, const struct mapped_code *code);
void processes_remove(struct processes *all, struct process *process);
// Removes those that the sweep before found gone: by now their last samples have come.
void processes_sweep(struct processes *all);
void processes_drop(struct processes *all);
