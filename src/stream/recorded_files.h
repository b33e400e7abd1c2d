// stream/recorded_files.h: finds the files that a recording's processes had mapped.
//
// A file of the same name may be another build, whose tables would give stacks that never were. So
// a file counts only if it has the recorded build id or, where there is none, the recorded inode.
#pragma once

#include "process/address_space.h"
#include "process/event.h"

struct recorded_files {
	int sysroot_fd;	      // -1 if there is none; not owned
	bool is_other_kernel; // than the running one, going by its release
	bool is_other_host;
	struct modules modules;
	struct map found; // from a hash of what a mapping says of its file, to a struct mapped_file
	struct map build_ids; // from a path's hash to what the recording lists for it
	struct map missing;   // from a module's number to why its file is not there
	struct arena arena;
};

// Takes a record of perf.data's list.
void recorded_files_list_build_id(struct recorded_files *files, struct cursor record);
// NULL if the recording does not say.
const char *recorded_files_build_id(const struct recorded_files *files,
				    const struct mapped_code *mapping);

// A file that is not found gives a module without an object.
struct mapped_file recorded_files_find(struct recorded_files *files, int32_t pid,
				       const struct mapped_code *mapping);
// Warns, once, of a module without an object. Most are never needed.
void recorded_files_explain(struct recorded_files *files, const struct module *module);
// Before a file is closed.
void recorded_files_forget(struct recorded_files *files, const struct open_file *file);
void recorded_files_drop(struct recorded_files *files); // also stores their analysis

// perf pads a short id with zeros.
bool build_id_matches(const char *recorded, const char *actual);
