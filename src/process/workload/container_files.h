// process/workload/container_files.h: the names that container runtimes and the kubelet leave on
// disk.
#pragma once

#include "process/workload/workload.h"

// Fills in the names that the workload lacks. It looks in the root of process 1, which is the
// host's even where truestack itself runs in a container.
void container_files_read(struct workload *workload);

// Sets a name that is not set yet. NULL, "" and one of over 255 bytes are ignored.
void workload_offer(struct workload *workload, enum workload_name which, const char *name);
// A regular file of at most 16 MiB, which is not empty.
bool container_file_read(int root_fd, const char *path, struct buffer *out);
