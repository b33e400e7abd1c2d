// probe/trace/attach.h: hangs programs on uprobes, kprobes and tracepoints.
//
// Each attachment is a descriptor, so the kernel removes the probe and lowers its semaphore however
// truestack ends.
#pragma once

#include "bpf/perf_event.h"
#include "probe/bind/probe.h"

#include <linux/bpf.h>

// Whether many uprobes can share one link (Linux 6.10), and how to load a program for that.
bool uprobes_can_share_links(void);
#define ATTACH_UPROBE_MULTI ((enum bpf_attach_type)48)

// All must have the same file, process and program.
MUST_USE struct error *uprobes_attach_shared(const struct uprobe *probes, size_t count, int *ret);

// address is where the function is now, or 0 to go by its name.
MUST_USE struct error *kernel_point_attach(const struct probe_point *point, uint64_t address,
					   bool at_return, int program_fd, uint64_t cookie,
					   int *ret);
