// bpf/perf_event.h: opening perf events, and hanging BPF programs on them.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/types.h>

struct fd_list VEC_OF(int);
void fd_list_drop(struct fd_list *fds); // closes them

// -1 and errno on failure. A pid or cpu of -1 means any.
int perf_event_open(struct perf_event_attr *attr, pid_t pid, int cpu);

// One event on each CPU that is online. The kernel turns an event off for good when its CPU goes
// offline, so they have to be opened again.
struct cpu_events {
	struct perf_event_attr attr;
	const char *what;
	struct fd_list fds; // by CPU; -1 where there is none
};

// Closes the CPU's event, if it has one, and opens another unless the CPU is offline.
MUST_USE struct error *cpu_events_open(struct cpu_events *events, int cpu);
int cpu_count(void); // of those that may ever be online
