// bpf/file_links.h: the uprobes that are set in each process, by the file that they are in.
//
// A uprobe holds its file as an open descriptor does, even in a process that has gone on to run
// something else. So it has to go when the file is closed.
#pragma once

#include "bpf/closer.h"
#include "process/open_file.h"

// A zeroed one is empty.
struct file_links {
	struct map by_pid;
	struct closer closer;
};

// The list for the links that `key` stands for in that process, or NULL if it has them already.
// Either way they are `file`'s from now on.
struct fd_list *file_links_add(struct file_links *links, pid_t pid, uint64_t key,
			       const struct open_file *file);
void file_links_remove_process(struct file_links *links, pid_t pid);
void file_links_remove_file(struct file_links *links, const struct open_file *file);
void file_links_drop(struct file_links *links); // waits until all are closed
