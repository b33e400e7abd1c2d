// process/process.h: processes, their threads and the code that they map, live or in a recording.
//
// Events are applied in the order of their times, so the model shows each process as it was at the
// last of them. A live process can also be read from /proc, which shows it as it is now.
#pragma once

#include "process/address_space.h"
#include "process/event.h"
#include "process/procfs.h"

enum { TASK_NAME_SIZE = 64 };

struct thread {
	pid_t pid;
	char name[TASK_NAME_SIZE]; // empty unless an event has told it
	bool has_exited;
};

struct process {
	pid_t pid, parent;
	struct thread first_thread;
	size_t other_threads; // of those that events have told of
	struct address_space space;
	uint64_t space_number; // differs for every process, and after an exec
	uint64_t stack_top;    // of its first thread; 0 if unknown
	// When its mappings were last read from /proc, and how many page faults it had had by then.
	uint64_t read_ns, read_until_ns, read_faults;
	bool may_be_gone; // so it is worth asking
	bool is_gone;
};

// Any of these may be NULL. `mapped` comes for each piece of code, inherited ones too. An exec is
// `ended` without is_gone, and then `started`.
struct process_listener {
	void (*started)(void *context, struct process *process);
	void (*mapped)(void *context, struct process *process, const struct mapping *mapping);
	void (*ended)(void *context, struct process *process);
	void (*closing)(void *context, struct open_file *file); // which nothing maps any more
	void *context;
};

// Set the first three; the rest starts zeroed.
struct processes {
	struct modules *modules;
	struct process_listener listener;
	// Finds the file that an event names, with the listener's context. NULL for live processes.
	struct mapped_file (*find_file)(void *context, pid_t pid, const struct mapped_code *code);

	struct map by_pid, other_threads;
	uint64_t spaces_begun;
};

struct process *processes_find(const struct processes *all, pid_t pid);
struct thread *processes_find_thread(const struct processes *all, pid_t tid);
// Starts to follow a process, with no mappings yet. This replaces an earlier one of that pid.
NEVER_NULL struct process *processes_add(struct processes *all, pid_t pid, pid_t parent);
// These two add what is not known yet.
NEVER_NULL struct process *processes_get(struct processes *all, pid_t pid);
NEVER_NULL struct thread *processes_get_thread(struct processes *all, pid_t pid, pid_t tid);
// Takes any event. A task that exits stays until it is removed, as it is still sampled for a
// moment.
void processes_apply(struct processes *all, const struct event *event);
// Removing a process's first thread removes the process.
void processes_remove_thread(struct processes *all, pid_t tid);
void processes_remove(struct processes *all, struct process *process);
void processes_drop(struct processes *all);

// Live processes only.

// Reads a process's mappings from /proc, adding the process if it is new.
MUST_USE struct error *processes_read(struct processes *all, pid_t pid);
// Adds only what lies where nothing is known yet. Returns whether there was any.
bool processes_read_missing(struct processes *all, struct process *process);
// How many bytes of files' code /proc shows that the last read did not. Other new code counts as 1.
uint64_t process_unread_code(const struct process *process);
// Removes those that the sweep before found gone: by now their last samples have come. Returns
// whether it has found others.
bool processes_sweep(struct processes *all);
