// stream/perf/deferred_chains.h: joins perf's samples with the user part of their call chains.
//
// With `perf record --call-graph fp,defer`, the kernel walks a thread's user stack only when the
// thread leaves the kernel. Until then its samples end in a cookie, which several may share:
//
//	sample: vfs_read ksys_read (cookie 7)
//	sample: copy_to_user vfs_read ksys_read (cookie 7)
//	deferred chain of cookie 7: read main _start
//
// A sample whose chain never comes goes on without it, and keeps its lacks_user_part.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "process/event.h"

// Set the first two; the rest starts zeroed.
struct deferred_chains {
	void (*deliver)(void *context, const struct event *event);
	void *context;
	struct map by_thread;
	size_t bytes;
	struct buffer joined;
};

// Takes every event in time order, and delivers it now or later.
void deferred_chains_add(struct deferred_chains *chains, const struct event *event);
// Delivers all that wait, and frees everything.
void deferred_chains_finish(struct deferred_chains *chains);
