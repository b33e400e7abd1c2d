// probe/trace/attach.h: hangs programs on kprobes and tracepoints.
#pragma once

#include "bpf/perf_event.h"
#include "probe/bind/probe.h"

// address is where the function is now, or 0 to go by its name.
MUST_USE struct error *kernel_point_attach(const struct probe_point *point, uint64_t address,
					   bool at_return, int program_fd, uint64_t cookie,
					   int *ret);
