#include "process/workload/cgroup.h"

#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

enum { KERNFS_HANDLE = 0xfe };

static int open_folder(const char *path)
{
	AUTO(fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs system;
	return fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC
		       ? TAKE_FD(fd)
		       : -1;
}

static char *name_of_folder(int fd, const char *mount)
{
	AUTO(heap) char *link = xasprintf("/proc/self/fd/%d", fd), *path = realpath(link, NULL);
	if (!path || !starts_with(path, mount))
		return NULL;
	return xstrdup(path[strlen(mount)] ? path + strlen(mount) : "/");
}

struct error *cgroup_open(const char *path, struct cgroup *ret)
{
	AUTO(heap) char *mount = procfs_cgroup_mount();
	if (!mount)
		return error_create(ERROR_UNSUPPORTED,
				    "--cgroup needs cgroup v2, which is not mounted");
	AUTO(heap) char *under_mount = xasprintf("%s/%s", mount, path);
	AUTO(fd) int fd = open_folder(path);
	if (fd < 0)
		fd = open_folder(under_mount);
	char *name = fd < 0 ? NULL : name_of_folder(fd, mount);
	if (!name)
		return error_hint(error_create(ERROR_NOT_FOUND, "no such cgroup: %s", path),
				  "give a folder of the cgroup v2 tree, which is at %s", mount);
	*ret = (struct cgroup){TAKE_FD(fd), name};
	return NULL;
}

bool cgroup_contains(const struct cgroup *cgroup, pid_t pid)
{
	AUTO(heap) char *name = procfs_cgroup(pid);
	size_t length = strlen(cgroup->name);
	return name && starts_with(name, cgroup->name) &&
	       (length == 1 || name[length] == '\0' || name[length] == '/');
}

bool cgroup_is_removed(const struct cgroup *cgroup)
{
	return faccessat(cgroup->fd, "cgroup.procs", F_OK, 0) < 0 && errno == ENOENT;
}

void cgroup_drop(struct cgroup *cgroup)
{
	if (cgroup->name)
		close(cgroup->fd);
	free(TAKE(cgroup->name));
}

// A cgroup's id is its file handle, which works after its processes have gone.
static char *name_by_handle(uint64_t id)
{
	AUTO(heap) char *mount = procfs_cgroup_mount();
	AUTO(fd) int root = mount ? open_folder(mount) : -1;
	AUTO(heap) struct file_handle *handle = xmalloc(sizeof(*handle) + sizeof(id));
	handle->handle_bytes = sizeof(id);
	handle->handle_type = KERNFS_HANDLE;
	memcpy(handle->f_handle, &id, sizeof(id));
	AUTO(fd) int fd = root < 0 ? -1 : open_by_handle_at(root, handle, O_PATH | O_CLOEXEC);
	return fd < 0 ? NULL : name_of_folder(fd, mount);
}

char *cgroup_name(uint64_t id, pid_t pid)
{
	return (id ? name_by_handle(id) : NULL) ?: procfs_cgroup(pid);
}
