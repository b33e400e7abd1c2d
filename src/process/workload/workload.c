#include "process/workload/workload.h"

#include "base/file.h"
#include "base/map.h"
#include "base/util.h"
#include "process/workload/container_files.h"

#include <fnmatch.h>

enum { ID_LENGTH = 64, SHORT_ID_LENGTH = 12, SHORTEST_ID_PREFIX = 4, MAX_LISTED = 12 };
#define HEX_DIGITS "0123456789abcdef"

const char *const workload_keys[] = {"container", "container_id", "pod", "namespace", "unit"};

void workload_drop(struct workload *workload)
{
	free(workload->cgroup);
	for (size_t i = 0; i < WORKLOAD_NAMES; i++)
		free(workload->names[i]);
}

static bool matches(const char *pattern, const char *text)
{
	return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

// As in "3f9a...", "docker-3f9a....scope" or "x.slice:cri-containerd:3f9a...". A conmon only
// watches the container whose id it bears.
static char *container_id_in(const char *folder)
{
	for (const char *at = folder; *at && !strstr(folder, "conmon-"); at++) {
		size_t digits = strspn(at, HEX_DIGITS);
		if (digits == ID_LENGTH && (at == folder || strchr("-:", at[-1])) &&
		    (!at[digits] || streq(at + digits, ".scope")))
			return xstrndup(at, digits);
	}
	return NULL;
}

static char *container_name_in(const char *folder)
{
	static const char *const forms[][2] = {{"lxc.payload.", ""},
					       {"systemd-nspawn@", ".service"}};
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		size_t before = strlen(forms[i][0]), around = before + strlen(forms[i][1]);
		if (starts_with(folder, forms[i][0]) && ends_with(folder, forms[i][1]) &&
		    strlen(folder) > around)
			return xstrndup(folder + before, strlen(folder) - around);
	}
	return NULL;
}

static void replace_name(struct workload *workload, enum workload_name which, char *name,
			 size_t cgroup_length)
{
	free(workload->names[which]);
	workload->names[which] = name;
	workload->cgroup_lengths[which] = cgroup_length;
}

// Of nested containers the outermost counts, since it is the one that the host has names for.
static void read_path(struct workload *workload)
{
	AUTO(heap) char *path = xstrdup(workload->cgroup);
	for (char *rest = path, *folder; (folder = strsep(&rest, "/"));) {
		size_t end = (size_t)(folder - path) + strlen(folder);
		if (!workload->cgroup_lengths[WORKLOAD_CONTAINER]) {
			workload->names[WORKLOAD_CONTAINER_ID] = container_id_in(folder);
			workload->names[WORKLOAD_CONTAINER] = container_name_in(folder);
			if (workload->names[WORKLOAD_CONTAINER_ID] ||
			    workload->names[WORKLOAD_CONTAINER]) {
				workload->cgroup_lengths[WORKLOAD_CONTAINER] = end;
				replace_name(workload, WORKLOAD_UNIT, NULL, 0); // its runtime's
				continue;
			}
			if (matches("?(*kubepods*-)pod+([0-9a-f_-])?(.slice)", folder))
				workload->cgroup_lengths[WORKLOAD_POD] = end;
		}
		if (matches("?*.@(service|scope)", folder))
			replace_name(workload, WORKLOAD_UNIT, xstrdup(folder), end);
	}
}

static bool has_own_host_name(pid_t pid)
{
	AUTO(heap) char *path = xasprintf("/proc/%d/ns/uts", pid);
	char own[64] = {0}, hosts[64] = {0};
	return readlink(path, own, sizeof(own) - 1) > 0 &&
	       readlink("/proc/1/ns/uts", hosts, sizeof(hosts) - 1) > 0 && !streq(own, hosts);
}

// What a pod knows of itself. Its host's name is its own, unless it shares the node's.
static void read_from_process(struct workload *workload, pid_t pid)
{
	AUTO(buffer) struct buffer environment = {0}, account = {0};
	procfs_environment(pid, &environment);
	if (!environment_find(&environment, "KUBERNETES_SERVICE_HOST"))
		return;
	const char *pod = environment_find(&environment, "POD_NAME");
	if (!pod && has_own_host_name(pid))
		pod = environment_find(&environment, "HOSTNAME");
	workload_offer(workload, WORKLOAD_POD, pod);
	workload_offer(workload, WORKLOAD_NAMESPACE,
		       environment_find(&environment, "POD_NAMESPACE"));
	AUTO(fd) int root = procfs_open_root(pid);
	if (root >= 0 &&
	    container_file_read(root, "/var/run/secrets/kubernetes.io/serviceaccount/namespace",
				&account))
		workload_offer(workload, WORKLOAD_NAMESPACE, strtok(account.data, "\n"));
}

struct workload workload_identify(const char *cgroup, pid_t pid)
{
	struct workload workload = {.cgroup = xstrdup(cgroup)};
	read_path(&workload);
	const char *id = workload.names[WORKLOAD_CONTAINER_ID];
	if (!workload.names[WORKLOAD_CONTAINER] && strlen(cgroup) > 1)
		container_files_read(&workload);
	workload.may_get_name &= !workload.names[WORKLOAD_CONTAINER];
	if (id && !workload.names[WORKLOAD_CONTAINER])
		workload.names[WORKLOAD_CONTAINER] = xstrndup(id, SHORT_ID_LENGTH);
	if (workload.names[WORKLOAD_CONTAINER] && !workload.names[WORKLOAD_POD])
		read_from_process(&workload, pid);
	if (workload.cgroup_lengths[WORKLOAD_UNIT] <= workload.cgroup_lengths[WORKLOAD_CONTAINER])
		replace_name(&workload, WORKLOAD_UNIT, NULL, 0);
	return workload;
}

// Finding by name

struct workload_search {
	struct interner cgroups; // of what fits the name
	struct interner found, others;
};

static void workload_search_drop(struct workload_search *search)
{
	interner_drop(&search->cgroups);
	interner_drop(&search->found);
	interner_drop(&search->others);
}

// Gives how much of the workload's cgroup the name stands for, or 0. *shown is how to name it.
typedef size_t workload_matcher(const struct workload *workload, const char *name, char **shown);

static size_t match_container(const struct workload *workload, const char *name, char **shown)
{
	const char *own = workload->names[WORKLOAD_CONTAINER], *pod = workload->names[WORKLOAD_POD],
		   *id = workload->names[WORKLOAD_CONTAINER_ID];
	if (!own)
		return 0;
	AUTO(heap) char *whole = xasprintf("%s%s%s", pod ?: "", pod ? "/" : "", own);
	*shown = id ? xasprintf("%s (%.*s)", whole, SHORT_ID_LENGTH, id) : xstrdup(whole);
	if (streq(name, own) || streq(name, whole) ||
	    (id && strlen(name) >= SHORTEST_ID_PREFIX && starts_with(id, name)))
		return workload->cgroup_lengths[WORKLOAD_CONTAINER];
	return pod && streq(name, pod) ? workload->cgroup_lengths[WORKLOAD_POD]
						 ?: workload->cgroup_lengths[WORKLOAD_CONTAINER]
				       : 0;
}

static size_t match_unit(const struct workload *workload, const char *name, char **shown)
{
	const char *own = workload->names[WORKLOAD_UNIT];
	if (!own)
		return 0;
	*shown = xstrdup(own);
	bool fits = starts_with(own, name) &&
		    (!own[strlen(name)] || streq(own + strlen(name), ".service"));
	return fits ? workload->cgroup_lengths[WORKLOAD_UNIT] : 0;
}

static char *listed(const struct interner *names)
{
	AUTO(buffer) struct buffer text = {0};
	size_t count = names->values.count;
	for (uint32_t i = 0; i < MIN(count, MAX_LISTED); i++)
		buffer_printf(&text, "%s%s", i ? ", " : "", (const char *)interned_data(names, i));
	if (count > MAX_LISTED)
		buffer_printf(&text, " and %zu more", count - MAX_LISTED);
	return xstrdup(count ? text.data : "none");
}

static struct error *find(const char *name, const char *noun, workload_matcher *match, char **ret)
{
	AUTO(workload_search) struct workload_search search = {0};
	AUTO(interner) struct interner seen = {0};
	AUTO(vec) struct pid_list pids = {0};
	procfs_processes(&pids);
	vec_for_each(pid, &pids) {
		AUTO(heap) char *cgroup = procfs_cgroup(*pid), *shown = NULL;
		size_t known = seen.values.count;
		if (!cgroup || intern_string(&seen, cgroup) < known)
			continue;
		AUTO(workload) struct workload workload = workload_identify(cgroup, *pid);
		size_t length = match(&workload, name, &shown);
		if (length)
			intern(&search.cgroups, cgroup, length);
		if (shown)
			intern_string(length ? &search.found : &search.others, shown);
	}
	if (search.cgroups.values.count == 1) {
		*ret = xstrdup(interned_data(&search.cgroups, 0));
		return NULL;
	}
	bool is_missing = !search.cgroups.values.count;
	AUTO(heap) char *names = listed(is_missing ? &search.others : &search.found);
	AUTO(heap) char *cgroups = listed(&search.cgroups);
	if (is_missing)
		return error_hint(
			error_create(ERROR_NOT_FOUND, "no running %s is named %s", noun, name),
			"running here: %s", names);
	return error_hint(
		error_create(ERROR_FAILED, "%s is more than one %s: %s", name, noun, names),
		"name one more exactly, or give --cgroup one of %s", cgroups);
}

struct error *workload_find_container(const char *name, char **ret)
{
	return find(name, "container", match_container, ret);
}

struct error *workload_find_unit(const char *name, char **ret)
{
	return find(name, "unit", match_unit, ret);
}
