// stream/files.h: finds the files that a recording's processes had mapped.
//
// A file of the same name may be another build, whose tables would give stacks that never were. So
// a file counts only if it has the recorded build id or, where there is none, the recorded inode.
#pragma once

#include "process/module.h"
#include "stream/event.h"

struct recorded_files {
	int sysroot_fd;	      // -1 if there is none; not owned
	bool is_other_kernel; // than the running one, going by its release
	struct modules modules;
	struct map by_identity; // to a module
	struct map build_ids;	// from a path's hash to what the recording lists for it
	struct map missing;	// from a module's number to why its file is not there
	struct module *vdso32;
	struct arena arena;
};

void recorded_files_list_build_id(struct recorded_files *files, const char *path, const char *id);
// NULL if the recording does not say.
const char *recorded_files_build_id(const struct recorded_files *files,
				    const struct recorded_mapping *mapping);

// NULL for generated code. A file that is not found gives a module without an object.
struct module *recorded_files_find(struct recorded_files *files, int32_t pid,
				   const struct recorded_mapping *mapping);
// Warns, once, of a module without an object. Most are never needed.
void recorded_files_explain(struct recorded_files *files, const struct module *module);
void recorded_files_drop(struct recorded_files *files); // also stores their analysis

// perf pads a short id with zeros.
bool build_id_matches(const char *recorded, const char *actual);
