// process/cgroup.h: cgroup v2 folders, their members and their names.
#pragma once

#include "base/map.h"
#include "process/procfs.h"

struct cgroup {
	int fd;
	char *name; // as /proc/PID/cgroup has it
};

// path is a folder of the cgroup v2 file system, or a name as /proc/PID/cgroup shows it.
MUST_USE struct error *cgroup_open(const char *path, struct cgroup *ret);
bool cgroup_contains(const struct cgroup *cgroup, pid_t pid); // at any depth
void cgroup_drop(struct cgroup *cgroup);		      // a zeroed one is fine

// A zeroed one is empty.
struct cgroup_names {
	struct map by_id;
	struct interner names;
};

// The name of the cgroup with that id (0 for any), which pid is or was in; "" if it is unknown.
const char *cgroup_name(struct cgroup_names *names, uint64_t id, pid_t pid);
void cgroup_names_drop(struct cgroup_names *names);
