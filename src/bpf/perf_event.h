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
// Appends one event for each CPU that is online.
MUST_USE struct error *perf_event_open_per_cpu(struct perf_event_attr *attr, const char *what,
					       struct fd_list *out);

struct uprobe {
	int file_fd;
	uint64_t offset;	   // in the file
	uint64_t semaphore_offset; // 0 if there is none
	pid_t pid;		   // all its threads and no children; -1 for every process
	int program_fd;
	uint64_t cookie; // for bpf_get_attach_cookie()
};

// The probe lasts until *ret is closed, which the kernel does if truestack is killed.
MUST_USE struct error *uprobe_attach(const struct uprobe *probe, int *ret);
