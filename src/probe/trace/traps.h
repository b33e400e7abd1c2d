// probe/trace/traps.h: the traps of one content of a file, or of the kernel, with their programs
// loaded.
#pragma once

#include "bpf/uprobe.h"
#include "probe/trace/attach.h"
#include "probe/trace/program.h"

struct live_points VEC_OF(struct live_point *);

// What all traps of a run share. Set maps and task; zero the rest.
struct trap_loader {
	struct hit_maps maps;
	enum program_task task;
	struct map programs; // a hash of the code -> its descriptor
};
void trap_loader_drop(struct trap_loader *loader);

struct trap {
	struct action first;
	uint64_t offset, semaphore_offset; // in the file; in the kernel, the address now, or 0
	int program_fd;			   // the loader's
	bool touches;			   // its program is a PROGRAM_TOUCHES one
};

struct traps {
	VEC(struct trap) list;
	struct uprobes uprobes; // the same, unless they are the kernel's
};

// The points must outlive *ret. Drop it even if this fails.
MUST_USE struct error *traps_load(struct trap_loader *loader, struct probe_binary *binary,
				  const struct live_points *points, struct traps *ret);
void traps_drop(struct traps *traps);

// A trap that the kernel refuses is left out with a warning, unless that leaves none.
MUST_USE struct error *traps_attach_to_kernel(const struct traps *traps, struct fd_list *out);
