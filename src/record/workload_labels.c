#include "record/workload_labels.h"

#include "base/util.h"
#include "process/workload/cgroup.h"
#include "process/workload/workload.h"

#define KEPT_NS (60 * NS_PER_SECOND)
#define NAMING_NS (5 * NS_PER_SECOND) // from a process's start, until its container has a name
#define FIRST_RETRY_NS (10 * NS_PER_MS)

struct known_workload {
	struct workload workload;
	struct label labels[WORKLOAD_NAMES];
	size_t label_count;
	uint64_t first_ns, used_ns;
	uint64_t retry_ns; // 0 once it is settled
};

static void identify(struct known_workload *known, const char *cgroup, pid_t pid, uint64_t now)
{
	struct workload found = workload_identify(cgroup, pid);
	workload_drop(&known->workload);
	known->workload = found;
	known->label_count = 0;
	for (size_t i = 0; i < WORKLOAD_NAMES; i++)
		if (found.names[i])
			known->labels[known->label_count++] =
				(struct label){workload_keys[i], found.names[i]};
	uint64_t age_ns = now - known->first_ns;
	bool is_young = found.may_get_name && age_ns < NAMING_NS &&
			procfs_start_time(pid) + NAMING_NS > clock_ns(CLOCK_REALTIME);
	known->retry_ns = is_young ? now + MAX(age_ns / 2, FIRST_RETRY_NS) : 0;
}

bool workload_labels_set(struct workload_labels *all, uint64_t cgroup_id, pid_t pid,
			 struct labels *labels)
{
	struct known_workload *known = cgroup_id ? map_pointer(&all->by_cgroup, cgroup_id) : NULL;
	AUTO(heap) char *name = known ? NULL : cgroup_name(cgroup_id, pid);
	if (!known && !name)
		return true;
	uint64_t now = monotonic_ns();
	if (!known) {
		union map_value *slot =
			map_slot(&all->by_cgroup, cgroup_id ?: hash_string(name), NULL);
		known = slot->pointer = slot->pointer ?: NEW(struct known_workload);
		known->first_ns = known->first_ns ?: now;
	}
	if (!known->workload.cgroup || (known->retry_ns && now >= known->retry_ns))
		identify(known, name ?: known->workload.cgroup, pid, now);
	known->used_ns = now;
	labels->cgroup = known->workload.cgroup;
	labels->others = known->labels;
	labels->other_count = known->label_count;
	return !known->retry_ns;
}

void workload_labels_forget_unused(struct workload_labels *all, uint64_t now_ns)
{
	AUTO(vec) VEC(uint64_t) unused = {0};
	map_for_each(entry, &all->by_cgroup) {
		struct known_workload *known = entry->value.pointer;
		if (known->used_ns + KEPT_NS < now_ns) {
			vec_push(&unused, entry->key);
			workload_drop(&known->workload);
			free(known);
		}
	}
	vec_for_each(key, &unused)
		map_remove(&all->by_cgroup, *key);
}

void workload_labels_drop(struct workload_labels *all)
{
	workload_labels_forget_unused(all, UINT64_MAX);
	map_drop(&all->by_cgroup);
}
