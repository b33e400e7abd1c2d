#include "process/live_module.h"

#include "base/notice.h"
#include "base/util.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { KEY_VDSO = 1, KEY_VDSO_32, MAX_VDSO_SIZE = 1 << 20 };
#define VDSO_NAME "[vdso]"
#define DELETED " (deleted)"

// The layers of an overlay and the subvolumes of btrfs share a device, and repeat inode numbers.
static uint64_t key_of_file(uint64_t device, uint64_t inode, const char *path)
{
	return hash_bytes(&inode, sizeof(inode), device) + (major(device) ? 0 : hash_string(path));
}

// A file that was rewritten in place is another module from then on.
static struct module *find_current(const struct modules *modules, uint64_t key)
{
	struct module *module = modules_find(modules, key);
	return module && module->object && object_is_intact(module->object) ? module : NULL;
}

static struct module *add_vdso(struct modules *modules, uint64_t key, const void *image,
			       size_t size)
{
	struct object *object = NULL;
	notice_error(object_open_memory(image, size, VDSO_NAME, &object));
	return modules_add(modules, key, VDSO_NAME, object);
}

struct module *live_vdso(struct modules *modules)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	struct module *module = modules_find(modules, KEY_VDSO);
	if (module || !header)
		return module;
	return add_vdso(modules, KEY_VDSO, header,
			header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
}

// Only a 32-bit process has this one.
static struct module *vdso_32(struct modules *modules, pid_t pid, const struct mapped_code *code)
{
	struct module *module = modules_find(modules, KEY_VDSO_32);
	size_t size = MIN(code->end - code->start, MAX_VDSO_SIZE);
	if (module)
		return module;
	AUTO(heap) void *image = xmalloc(size);
	return procfs_read_memory(pid, code->start, image, size)
		       ? add_vdso(modules, KEY_VDSO_32, image, size)
		       : NULL;
}

// By the time that a mapping's event is read, a build can have put another file in its place, and
// that one often gets the same inode.
static bool is_successor(int fd, const struct mapped_code *code)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return true;
	long generation = 0;
	if (code->generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
	    (uint32_t)generation != (uint32_t)code->generation)
		return true;
	uint64_t written_ns =
		(uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
	uint64_t age_ns =
		clock_ns(CLOCK_REALTIME) - written_ns; // huge if it is dated in the future
	return code->mapped_ns && age_ns < monotonic_ns() - code->mapped_ns;
}

// Overlay and btrfs mounts give stat another device than the mapping's, so inside the process's
// own root the inode has to do. Anywhere else only the same file will.
static int open_if_mapped(int root_fd, const char *path, const struct mapped_code *code,
			  bool is_own)
{
	AUTO(fd) int fd = -1;
	struct stat status;
	if (!succeeded(file_open_regular(root_fd, path, &fd)) || fstat(fd, &status) < 0 ||
	    (uint32_t)status.st_ino != (uint32_t)code->inode ||
	    (!is_own && status.st_dev != code->device))
		return -1;
	return TAKE_FD(fd);
}

static struct error *open_mapped(pid_t pid, pid_t relative, const struct mapped_code *code,
				 const char *path, struct object **ret)
{
	AUTO(heap)
	char *direct =
		xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, code->start, code->end);
	AUTO(fd) int root = procfs_open_root(pid);
	if (root < 0 && relative)
		root = procfs_open_root(relative);
	AUTO(fd) int fd = open_if_mapped(HOST_ROOT, direct, code, true);
	if (fd < 0 && root >= 0)
		fd = open_if_mapped(root, path, code, true);
	if (fd < 0)
		fd = open_if_mapped(HOST_ROOT, path, code, false);
	if (fd < 0)
		return error_create(ERROR_NOT_FOUND,
				    "it was deleted or replaced, or may not be read");
	// A JIT may keep its code in a file.
	char magic[SELFMAG];
	if (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return NULL;
	if (is_successor(fd, code))
		return error_create(ERROR_NOT_FOUND, "it was replaced before it could be read");
	return object_open_fd(fd, path, root < 0 ? HOST_ROOT : root, ret);
}

static bool is_anonymous(const struct mapped_code *code)
{
	return !code->inode || code->path[0] != '/' || starts_with(code->path, "/dev/zero") ||
	       starts_with(code->path, "/anon_hugepage") || starts_with(code->path, "/SYSV");
}

struct module *live_module(struct modules *modules, pid_t pid, pid_t relative,
			   const struct mapped_code *code)
{
	if (streq(code->path, VDSO_NAME))
		return code->end > UINT32_MAX ? live_vdso(modules) : vdso_32(modules, pid, code);
	if (is_anonymous(code))
		return NULL;
	AUTO(heap) char *path = xstrdup(code->path);
	if (ends_with(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';
	uint64_t key = key_of_file(code->device, code->inode, path);
	struct module *module = find_current(modules, key);
	if (module)
		return module;

	struct object *object = NULL;
	struct error *err = open_mapped(pid, relative, code, path, &object);
	if (!err && !object)
		return NULL;
	if (err)
		notice_error(error_wrap(err, "stacks will stop in %s", path));
	module = modules_find(modules, key);
	if (!object && module && !module->object && streq(module->path, path))
		return module;
	return modules_add(modules, key, path, object);
}

struct error *live_module_at_path(struct modules *modules, const char *path, struct module **ret)
{
	AUTO(fd) int fd = -1;
	TRY(file_open_regular(HOST_ROOT, path, &fd));
	AUTO(heap) char *real_path = realpath(path, NULL);
	struct stat status;
	if (!real_path || fstat(fd, &status) < 0)
		return error_from_errno(errno, "cannot open %s", path);
	uint64_t key = key_of_file(status.st_dev, status.st_ino, real_path);
	*ret = find_current(modules, key);
	if (*ret)
		return NULL;
	struct object *object;
	TRY(object_open_fd(fd, real_path, HOST_ROOT, &object));
	*ret = modules_add(modules, key, real_path, object);
	return NULL;
}
