// process/live_module.h: finds the very file that a live process has mapped.
//
// The path is the process's to choose and may by now name another file, or none. So a file counts
// only if it is the inode that was mapped, and a path is followed only inside the process's root.
#pragma once

#include "process/module.h"
#include "process/procfs.h"

// NULL if no file is behind the code. A file that cannot be read gives a module with no object.
// `relative` is a process that probably has the same root, for when pid has already gone; or 0.
struct module *live_module(struct modules *modules, pid_t pid, pid_t relative,
			   const struct mapped_code *code);

// The module of a file that a process is expected to map, and which is opened by its path.
MUST_USE struct error *live_module_at_path(struct modules *modules, const char *path,
					   struct module **ret);

// The kernel's vDSO for 64-bit processes, or NULL.
struct module *live_vdso(struct modules *modules);
