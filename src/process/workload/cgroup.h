// process/workload/cgroup.h: cgroup v2 folders, their members and their names.
#pragma once

#include "process/procfs.h"

struct cgroup {
	int fd;
	char *name; // as /proc/PID/cgroup has it
};

// path is a folder of the cgroup v2 file system, or a name as /proc/PID/cgroup shows it.
MUST_USE struct error *cgroup_open(const char *path, struct cgroup *ret);
bool cgroup_contains(const struct cgroup *cgroup, pid_t pid); // at any depth
bool cgroup_is_removed(const struct cgroup *cgroup);
void cgroup_drop(struct cgroup *cgroup); // a zeroed one is fine

// The name of the cgroup with that id (0 for any), which pid is or was in, or NULL. The caller
// frees it.
char *cgroup_name(uint64_t id, pid_t pid);
