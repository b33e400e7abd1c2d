// probe/trace/traps.h: the traps of one content of a file, or of the kernel, with their programs
// loaded.
#pragma once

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
	bool share_links;
	VEC(struct trap) list;
};

// The points must outlive *ret. Drop it even if this fails.
MUST_USE struct error *traps_load(struct trap_loader *loader, struct probe_binary *binary,
				  const struct live_points *points, struct traps *ret);
void traps_drop(struct traps *traps);

// Sets them in one process, or with -1 in all. file_fd is any file of their content, or -1 for the
// kernel. A trap that the kernel refuses is left out with a warning, unless that leaves none.
MUST_USE struct error *traps_attach(const struct traps *traps, int file_fd, pid_t pid,
				    struct fd_list *out);
