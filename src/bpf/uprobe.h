// bpf/uprobe.h: sets uprobes, with a BPF program on each.
//
// Each attachment is a descriptor, so the kernel removes the probe and lowers its semaphore however
// truestack ends.
#pragma once

#include "bpf/perf_event.h"

#include <stdbool.h>

#include <linux/bpf.h>

// How to load a program for a uprobe. From Linux 6.10 many uprobes can share one link, which is
// also far quicker to remove than a perf event.
enum bpf_attach_type uprobe_attach_type(void);

// Linux 6.11 made a return probe a system call, which a seccomp filter can punish. A kernel that
// also has the `uprobe` call (6.18) is known to let both past the filter.
bool uprobe_returns_are_harmless(void);

struct uprobe {
	uint64_t address;		   // link-time
	uint64_t offset, semaphore_offset; // in the file; the second is 0 if there is none
	int program_fd;
	uint64_t cookie; // for bpf_get_attach_cookie()
	const char *label;
	bool is_return; // the kernel's return probe: only for a function that cannot throw
};

// Those of one content of a file. Of two at one address, the later runs first.
struct uprobes {
	VEC(struct uprobe) list;
	unsigned pid_shift; // where the process's id goes in each cookie; 0 for nowhere
};

// Where they go: all threads of a process, and none of its children.
struct uprobe_place {
	int file_fd; // any file of that content
	pid_t pid;   // 0 for every process
	// The kernel finds the process's memory through one thread, and no longer once that has
	// ended. So this is one that is alive: the first, if it is.
	pid_t tid;
};

// Appends the links. A uprobe that the kernel refuses is left out with a warning, unless that
// leaves none.
MUST_USE struct error *uprobes_attach(const struct uprobes *probes, struct uprobe_place place,
				      struct fd_list *out);
// A shared link runs in any thread, but places its breakpoints only through the first. Where that
// has ended, this appends anchors: events with no program, which place them through another.
MUST_USE struct error *uprobes_anchor(const struct uprobes *probes, struct uprobe_place place,
				      struct fd_list *out);
