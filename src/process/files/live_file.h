// process/files/live_file.h: finds the very file that a live process has mapped.
//
// The path is the process's to choose, and may by now name another file, or none. Inode numbers
// repeat between btrfs snapshots, and change when an overlay copies a file up. So a path is
// followed only inside the process's root, and where the inode and the times leave a doubt, the
// file is compared with the process's memory.
#pragma once

#include "process/address_space.h"
#include "process/procfs.h"

// A file that cannot be read gives a module with no object. `relative` is a process that probably
// has the same root, for when pid has already gone; or 0. A short job in a container can end while
// its first library is analysed, so its root is held for the others until modules_release_roots().
struct mapped_file live_file_find(struct modules *modules, pid_t pid, pid_t relative,
				  const struct mapped_code *code);

enum likeness { LIKENESS_SAME, LIKENESS_OTHER, LIKENESS_UNCLEAR };
// Compares an object with what a process has in memory, if it is loaded there with that bias.
enum likeness live_file_compare(pid_t pid, struct object *object, uint64_t bias);

// The kernel's vDSO for the host's own kind of process, or NULL.
struct module *live_vdso(struct modules *modules);
// The one for 32-bit processes. It has no object if it cannot be had.
struct module *live_vdso32(struct modules *modules);
