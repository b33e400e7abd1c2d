// record/bpf/sideband.h: the kernel's reports of forks, execs, exits and newly mapped code, in time
// order.
//
// They are for all processes, as only per-CPU events miss no child. BPF does not wait for them:
// they tell user space which files to open, and what a process looked like at the time of a
// deferred walk.
#pragma once

#include "bpf/perf_event.h"
#include "process/procfs.h"

enum change_kind { CHANGE_FORK, CHANGE_EXEC, CHANGE_MAP, CHANGE_EXIT, CHANGE_SOME_LOST };

struct process_change {
	enum change_kind kind;
	uint64_t time_ns;
	pid_t pid;
	pid_t parent;		 // of a fork
	struct mapped_code code; // of a map; its path lasts until the next call
};

struct sideband {
	struct fd_list fds; // readable when there is news
	VEC(struct perf_event_mmap_page *) rings;
	VEC(struct process_change) queue;
	size_t taken;
	uint64_t total;		    // of changes handed out
	uint64_t complete_until_ns; // the queue has every change up to here
};

MUST_USE struct error *sideband_open(struct sideband *sideband); // which starts zeroed
void sideband_drop(struct sideband *sideband);
// The next change that happened by that time, or NULL.
const struct process_change *sideband_next(struct sideband *sideband, uint64_t until_ns);
