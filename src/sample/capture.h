// sample/capture.h: the uprobes of --capture entry.
//
// An inherited uprobe event makes the target's fork() fail, and one on the whole file would slow
// every process that maps it. So each process gets its own, as it appears.
#pragma once

#include "sample/bindings.h"
#include "sample/kernel.h"

// Set maps; the rest starts zeroed.
struct captures {
	const struct kernel_maps *maps;
	struct map programs; // by hook number
	struct map by_pid;
};

// Does nothing the second time, or for hooks with no entries.
MUST_USE struct error *captures_attach(struct captures *captures, pid_t pid, struct module *module,
				       const struct module_hooks *hooks);
void captures_detach(struct captures *captures, pid_t pid);
void captures_drop(struct captures *captures);
