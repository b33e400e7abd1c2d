// process/procfs.h: what /proc says about a live process.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"
#include "process/mapped_code.h"

#include <stdbool.h>
#include <sys/types.h>

struct pid_list VEC_OF(pid_t);

// Calls visit for each executable mapping.
MUST_USE struct error *procfs_read_code(pid_t pid,
					void (*visit)(void *context, const struct mapped_code *),
					void *context);

// The start of the first mapping that has no file on disk and that text in its name, or 0.
uint64_t procfs_find_mapping(pid_t pid, const char *name);

struct task_status {
	char name[16];
	char state; // R, S, Z ...
	pid_t pid, parent;
	pid_t own_pid, own_tid; // in its own PID namespace
	pid_t tracer;
	uid_t uid;	   // effective
	uint64_t switches; // how often it has left its CPU
	bool has_seccomp;
	unsigned seccomp_filters; // 0 in strict mode, and before Linux 5.9
};
// Takes a process or a thread.
MUST_USE struct error *procfs_status(pid_t tid, struct task_status *ret);

// What /proc shows of a thread that is not running.
struct blocked_call {
	int64_t number; // -1 outside any system call
	uint64_t arguments[6], sp, pc;
	uint64_t switches; // tells the same call in a loop from the one before
};

// False if the thread is running, or has gone.
bool blocked_call_read(pid_t tid, struct blocked_call *ret);

// These append to *out. A process that is gone has no threads.
void procfs_processes(struct pid_list *out);
void procfs_threads(pid_t pid, struct pid_list *out);
// Those whose name, or the file name of whose first word, is this. Ours is left out.
void procfs_processes_named(const char *name, struct pid_list *out);
// Appends the descendants of the processes in the list.
void procfs_add_descendants(struct pid_list *pids);

// Where the kernel put the code of the process's program. The range is empty if that is not known.
void procfs_program_code(pid_t pid, uint64_t *start, uint64_t *end);
bool procfs_has_ended(pid_t pid); // all its threads have, even if its parent has not yet been told
// Of all its threads together. A process cannot run newly mapped code without one.
uint64_t procfs_page_faults(pid_t pid);
uint64_t procfs_start_time(pid_t pid); // in nanoseconds since the epoch; 0 if unknown
bool procfs_command_line(pid_t pid, struct buffer *out); // NUL after each word
void procfs_environment(pid_t pid, struct buffer *out);	 // the same, as it was at the exec
const char *environment_find(const struct buffer *environment, const char *name); // or NULL
long procfs_sysctl(const char *name, long otherwise); // its path below /proc/sys
char *procfs_cgroup(pid_t pid);	 // its cgroup v2 path, or NULL; the caller frees it
char *procfs_cgroup_mount(void); // where cgroup v2 is, or NULL; the caller frees it
int procfs_open_root(pid_t pid); // a directory for file_open_regular(), or -1
bool procfs_read_memory(pid_t pid, uint64_t address, void *out, size_t size);
