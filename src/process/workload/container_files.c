#include "process/workload/container_files.h"

#include "base/file.h"
#include "base/util.h"

#include <jansson.h>

enum { MAX_FILE_SIZE = 16 << 20, MAX_NAME_LENGTH = 255 };

static void json_drop(json_t **json)
{
	json_decref(*json);
}

void workload_offer(struct workload *workload, enum workload_name which, const char *name)
{
	if (!workload->names[which] && name && *name && strlen(name) <= MAX_NAME_LENGTH)
		workload->names[which] = xstrdup(name);
}

bool container_file_read(int root_fd, const char *path, struct buffer *out)
{
	AUTO(fd) int fd = -1;
	return succeeded(file_open_regular(root_fd, path, &fd)) &&
	       succeeded(file_read_fd(fd, path, MAX_FILE_SIZE, out)) && out->size;
}

// NULL, which every json_ function takes, if it is missing or half written.
static PRINTF_LIKE(2, 3) json_t *read_json(int root, const char *format, ...)
{
	AUTO(heap) char *path = FORMATTED(format);
	AUTO(buffer) struct buffer text = {0};
	// runc writes limits of 2^64 - 1.
	return container_file_read(root, path, &text)
		       ? json_loadb(text.data, text.size, JSON_DECODE_INT_AS_REAL, NULL)
		       : NULL;
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

// An OCI bundle's annotations, or Docker's labels.
static void take_annotations(struct workload *workload, const json_t *annotations)
{
	static const struct {
		const char *key;
		enum workload_name gives;
	} known[] = {
		{"io.kubernetes.cri.container-name", WORKLOAD_CONTAINER},
		{"io.kubernetes.cri.sandbox-name", WORKLOAD_POD},
		{"io.kubernetes.cri.sandbox-namespace", WORKLOAD_NAMESPACE},
		{"io.kubernetes.container.name", WORKLOAD_CONTAINER},
		{"io.kubernetes.pod.name", WORKLOAD_POD},
		{"io.kubernetes.pod.namespace", WORKLOAD_NAMESPACE},
		{"nerdctl/name", WORKLOAD_CONTAINER},
	};
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		workload_offer(workload, known[i].gives, text_of(annotations, known[i].key));
}

static void take_bundle(struct workload *workload, int root, const char *folder)
{
	AUTO(json) json_t *config = read_json(root, "%s/config.json", folder);
	take_annotations(workload, json_object_get(config, "annotations"));
}

// containerd has a folder for each of its own namespaces, such as k8s.io.
static void read_containerd(struct workload *workload, int root, const char *id)
{
	static const char *const homes[] = {"/run/containerd", "/run/k3s/containerd"};
	for (size_t i = 0; i < ARRAY_SIZE(homes); i++) {
		AUTO(heap) char *tasks = xasprintf("%s/io.containerd.runtime.v2.task", homes[i]);
		AUTO(dir) DIR *spaces = file_open_folder(root, tasks);
		for (const struct dirent *space; spaces && (space = readdir(spaces));) {
			AUTO(heap) char *bundle = xasprintf("%s/%s/%s", tasks, space->d_name, id);
			take_bundle(workload, root, bundle);
		}
	}
}

static void read_cri_o(struct workload *workload, int root, const char *id)
{
	AUTO(heap)
	char *bundle = xasprintf("/run/containers/storage/overlay-containers/%s/userdata", id);
	take_bundle(workload, root, bundle);
}

static void read_docker(struct workload *workload, int root, const char *id)
{
	AUTO(json)
	json_t *config = read_json(root, "/var/lib/docker/containers/%s/config.v2.json", id);
	take_annotations(workload, json_object_get(json_object_get(config, "Config"), "Labels"));
	const char *name = text_of(config, "Name");
	workload_offer(workload, WORKLOAD_CONTAINER, name ? path_basename(name) : NULL);
}

static void read_podman(struct workload *workload, int root, const char *id)
{
	static const char *const lists[] = {"containers", "volatile-containers"};
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		AUTO(json)
		json_t *all = read_json(
			root, "/var/lib/containers/storage/overlay-containers/%s.json", lists[i]);
		for (size_t at = 0; at < json_array_size(all); at++) {
			const json_t *one = json_array_get(all, at);
			const json_t *name = json_array_get(json_object_get(one, "names"), 0);
			if (streq(text_of(one, "id") ?: "", id))
				workload_offer(workload, WORKLOAD_CONTAINER,
					       json_string_value(name));
		}
	}
}

// Whatever the runtime, the kubelet links to each log as POD_NAMESPACE_CONTAINER-ID.log.
static void read_kubelet(struct workload *workload, int root, const char *id)
{
	AUTO(heap) char *ending = xasprintf("-%s.log", id);
	AUTO(dir) DIR *logs = file_open_folder(root, "/var/log/containers");
	for (struct dirent *log; logs && (log = readdir(logs));) {
		if (!ends_with(log->d_name, ending))
			continue;
		AUTO(heap)
		char *names = xstrndup(log->d_name, strlen(log->d_name) - strlen(ending));
		char *rest = names;
		workload_offer(workload, WORKLOAD_POD, strsep(&rest, "_"));
		workload_offer(workload, WORKLOAD_NAMESPACE, strsep(&rest, "_"));
		workload_offer(workload, WORKLOAD_CONTAINER, rest);
	}
}

// runc's path begins with the mount of the cgroup tree, and crun's does not.
static size_t length_in_cgroup(const char *own, const char *cgroup)
{
	if (own && starts_with(own, "/sys/fs/cgroup/"))
		own += strlen(starts_with(own, "/sys/fs/cgroup/unified/") ? "/sys/fs/cgroup/unified"
									  : "/sys/fs/cgroup");
	size_t length = own ? strlen(own) : 0;
	return length > 1 && starts_with(cgroup, own) && strchr("/", cgroup[length]) ? length : 0;
}

// A container that crun or runc runs directly has any cgroup, and its state says which.
static void read_bare_runtime(struct workload *workload, int root, const char *home,
			      const char *state_name)
{
	AUTO(dir) DIR *all = file_open_folder(root, home);
	workload->may_get_name |= all != NULL;
	for (const struct dirent *one; all && (one = readdir(all));) {
		AUTO(json)
		json_t *state = read_json(root, "%s/%s/%s", home, one->d_name, state_name);
		size_t length = length_in_cgroup(
			text_of(state, "cgroup-path")
				?: text_of(json_object_get(state, "cgroup_paths"), ""),
			workload->cgroup);
		if (!length)
			continue;
		if (text_of(state, "bundle"))
			take_bundle(workload, root, text_of(state, "bundle"));
		workload_offer(workload, WORKLOAD_CONTAINER, one->d_name);
		workload->cgroup_lengths[WORKLOAD_CONTAINER] = length;
		return;
	}
}

void container_files_read(struct workload *workload)
{
	static void (*const readers[])(struct workload *, int, const char *) = {
		read_containerd, read_cri_o, read_docker, read_kubelet, read_podman};
	AUTO(fd) int root = procfs_open_root(1); // a failure gives HOST_ROOT
	const char *id = workload->names[WORKLOAD_CONTAINER_ID];
	workload->may_get_name = id;
	for (size_t i = 0; id && i < ARRAY_SIZE(readers); i++)
		if (!workload->names[WORKLOAD_CONTAINER])
			readers[i](workload, root, id);
	if (id)
		return;
	read_bare_runtime(workload, root, "/run/crun", "status");
	read_bare_runtime(workload, root, "/run/runc", "state.json");
}
