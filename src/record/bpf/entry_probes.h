// record/bpf/entry_probes.h: the uprobes of --capture entry.
//
// An inherited uprobe event makes the target's fork() fail, and one on the whole file would slow
// every process that maps it. So each process gets its own, as it appears.
#pragma once

#include "bpf/file_links.h"
#include "bpf/kernel.h"
#include "stacks/bindings.h"

// Set maps; the rest starts zeroed.
struct entry_probes {
	const struct kernel_maps *maps;
	struct map programs; // by hook number
	struct file_links links;
};

// Does nothing the second time, or for hooks with no entries.
MUST_USE struct error *entry_probes_attach(struct entry_probes *probes, pid_t pid,
					   struct open_file *file,
					   const struct module_hooks *hooks);
void entry_probes_drop(struct entry_probes *probes);
