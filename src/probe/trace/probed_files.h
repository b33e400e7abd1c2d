// probe/trace/probed_files.h: the files that have uprobes, so that each process gets them in time.
//
// A uprobe belongs to the inode below any overlay, which containers of one image share. Setting it
// through each of them would count every hit several times.
#pragma once

#include "record/bpf/process_probes.h"

// Set session; the rest starts zeroed.
struct probed_files {
	struct session *session;
	struct map by_inode;
};

bool probed_files_have(const struct probed_files *files, const struct open_file *file);

// Notes the file, and sets its probes in that process unless pid is 0. *uprobes must outlast them.
MUST_USE struct error *probed_files_add(struct probed_files *files, struct open_file *file,
					const struct uprobes *uprobes, pid_t pid);
// The same for every process, the target's or not.
MUST_USE struct error *probed_files_add_everywhere(struct probed_files *files,
						   struct open_file *file,
						   const struct uprobes *uprobes);
// A new process gets all that are known, each of which is set the moment that its file is mapped.
MUST_USE struct error *probed_files_start(struct probed_files *files, pid_t pid);
void probed_files_close(struct probed_files *files, const struct open_file *file);
void probed_files_drop(struct probed_files *files);
