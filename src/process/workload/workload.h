// process/workload/workload.h: the container, pod and systemd unit that a cgroup stands for.
//
// No daemon is asked. The cgroup's path gives ids, and the files that container runtimes leave on
// the host give the names for those:
//
//	/kubepods.slice/.../cri-containerd-3f9a....scope	the id 3f9a...
//	/var/log/containers/web-0_shop_nginx-3f9a....log	pod web-0, namespace shop, nginx
#pragma once

#include "process/procfs.h"

enum workload_name {
	WORKLOAD_CONTAINER,
	WORKLOAD_CONTAINER_ID,
	WORKLOAD_POD,
	WORKLOAD_NAMESPACE,
	WORKLOAD_UNIT,
	WORKLOAD_NAMES
};
extern const char *const workload_keys[WORKLOAD_NAMES]; // of their labels

struct workload {
	char *cgroup;
	char *names[WORKLOAD_NAMES]; // NULL where there is none
	// How much of `cgroup` is the own cgroup of the container, the pod and the unit; or 0.
	size_t cgroup_lengths[WORKLOAD_NAMES];
	bool may_get_name; // a runtime writes its files a moment after the first process starts
};

// `pid` is a process that is or was in the cgroup.
struct workload workload_identify(const char *cgroup, pid_t pid);
void workload_drop(struct workload *workload);

// The cgroup of the one running container, pod or unit of that name. A container may also be given
// as POD/CONTAINER, or by the start of its id. The caller frees *ret.
MUST_USE struct error *workload_find_container(const char *name, char **ret);
MUST_USE struct error *workload_find_unit(const char *name, char **ret);
