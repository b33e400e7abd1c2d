// bpf/link_guard.h: holds the links of all probes, and closes them when that cannot wait for the
// main thread, which may be stuck in its output or a download.
//
// One such time is the end of the run. The other is when a probed file is about to be written: a
// uprobe belongs to an inode and an offset, so it would land in the middle of an instruction of
// whatever is copied there. The guard has a lease on each probed file, which makes the kernel hold
// a writer's open() back until the probes are out. Where there are no leases, inotify tells of the
// first write just after it.
#pragma once

#include "bpf/perf_event.h"

#include <stdbool.h>

struct link_guard;

// All links are closed once stop_fd is readable. It may be -1.
MUST_USE struct error *link_guard_create(int stop_fd, struct link_guard **ret);
void link_guard_destroy(struct link_guard *guard); // NULL is fine; waits until all are closed
void link_guard_set_deadline(struct link_guard *guard, uint64_t monotonic_ns);
bool link_guard_is_over(struct link_guard *guard);

// A watch is a number that is never used again. It lasts until its file is written or it is ended.
enum { WATCH_NO_FILE = 1 }; // for the kernel's own code

// EAGAIN if the file is open for writing. *is_sure tells whether no write can come before the
// guard.
MUST_USE struct error *link_guard_watch(struct link_guard *guard, int file_fd, uint64_t *ret,
					bool *is_sure);
bool link_guard_is_watching(struct link_guard *guard, uint64_t watch);
void link_guard_end_watch(struct link_guard *guard, uint64_t watch);

// Gives the list for an owner's links, and keeps the guard from acting until link_guard_unlock().
// NULL, with nothing to unlock, if the watch or the run is over.
struct fd_list *link_guard_lock(struct link_guard *guard, uint64_t watch, uint64_t owner);
void link_guard_unlock(struct link_guard *guard);
// Begins to close an owner's links.
void link_guard_remove(struct link_guard *guard, uint64_t watch, uint64_t owner);
void link_guard_wait(struct link_guard *guard, uint64_t watch); // until those are closed
