// record/bpf/sideband.h: the kernel's reports of forks, execs, exits and newly mapped code, in time
// order.
//
// They are for all processes, as only per-CPU events miss no child. BPF does not wait for them:
// they tell user space which files to open, and what a process looked like at the time of a
// deferred walk. When a ring has overflowed, an EVENT_LOST comes at the time of its last record.
// The same rings tell when a sampling timer is throttled.
#pragma once

#include "base/buffer.h"
#include "bpf/perf_event.h"
#include "process/perf_record.h"

#include <pthread.h>

struct sideband_ring {
	struct perf_event_mmap_page *page; // NULL while its CPU is offline
	uint64_t enabled_ns;		   // how long its event had run at the last check
	uint64_t last_ns;		   // nothing was lost before this
	bool was_full;
};

struct sideband {
	struct cpu_events events; // readable when there is news
	struct buffer online;	  // the kernel's list of CPUs
	uint64_t checked_ns;
	struct perf_events layout;

	pthread_mutex_t lock;		 // over the next three
	VEC(struct sideband_ring) rings; // by CPU
	struct buffer records;
	uint64_t lost_since_ns; // or 0

	VEC(struct event) queue;
	size_t taken;
	uint64_t total;		    // of events handed out
	uint64_t complete_until_ns; // the queue has every event up to here

	struct map throttled; // by timer: when that began, and in which process
	VEC(struct throttling {
		pid_t pid;
		uint64_t duration_ns;
	}) throttlings; // that have ended; the caller empties it
};

MUST_USE struct error *sideband_open(struct sideband *sideband); // which starts zeroed
void sideband_drop(struct sideband *sideband);
struct cpu_list VEC_OF(int);
// Follows the CPUs that have come online since the last call, and appends them.
MUST_USE struct error *sideband_check_cpus(struct sideband *sideband, struct cpu_list *out);
// Makes room in the rings, unless that many bytes are waiting already. Any thread may call it.
void sideband_copy_rings(struct sideband *sideband, size_t limit);
// Whether events have left the rings and are not handed out yet. A poll would miss those.
bool sideband_has_news(struct sideband *sideband);
// The next event that happened by that time, or NULL. It lasts until the next call.
const struct event *sideband_next(struct sideband *sideband, uint64_t until_ns);
// Whether an event that is not handed out yet may have changed the process's code by that time.
bool sideband_has_change(struct sideband *sideband, pid_t pid, uint64_t until_ns,
			 bool counts_mappings);
