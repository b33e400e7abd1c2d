// record/workload_labels.h: labels a live sample with its cgroup, container, pod and unit.
#pragma once

#include "profile/profile.h"

#include <sys/types.h>

// What has been found out about the cgroups that were seen lately. A zeroed one is empty.
struct workload_labels {
	struct map by_cgroup; // its id, or else the hash of its name
};

// Sets the cgroup and the other labels, which last until the next call. `cgroup_id` may be 0 for
// the cgroup that the process is in now. Returns false if a better name may yet turn up.
bool workload_labels_set(struct workload_labels *known, uint64_t cgroup_id, pid_t pid,
			 struct labels *labels);
void workload_labels_forget_unused(struct workload_labels *known, uint64_t now_ns);
void workload_labels_drop(struct workload_labels *known);
