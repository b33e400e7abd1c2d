// record/bpf/entry_probes.h: the uprobes of --capture entry.
#pragma once

#include "bpf/kernel.h"
#include "record/bpf/process_probes.h"
#include "stacks/bindings.h"

// Set the first two; the rest starts zeroed.
struct entry_probes {
	const struct kernel_maps *maps;
	struct process_probes *processes;
	struct map uprobes; // by the number of a module's first hook: a struct uprobes
	struct fd_list programs;
};

// Does nothing the second time, or for hooks with no entries.
MUST_USE struct error *entry_probes_attach(struct entry_probes *probes, pid_t pid,
					   struct open_file *file,
					   const struct module_hooks *hooks);
void entry_probes_drop(struct entry_probes *probes); // after process_probes_stop()
