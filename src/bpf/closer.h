// bpf/closer.h: closes the descriptors of probes. Each waits for a grace period of the kernel's, so
// it is done on other threads, many at a time.
#pragma once

#include "bpf/perf_event.h"

#include <pthread.h>

// A zeroed one is idle.
struct closer {
	pthread_mutex_t lock;
	pthread_cond_t idle;
	struct fd_list waiting;
	unsigned workers;
};

void closer_take(struct closer *closer, struct fd_list *fds); // leaves the list empty
void closer_drop(struct closer *closer);		      // waits until all are closed
