#include "process/files/live_file.h"

#include "base/notice.h"
#include "binary/elf/own_section.h"
#include "process/files/vdso32.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum { MAX_HELD_ROOTS = 64 };
enum { KEY_VDSO = 1, KEY_VDSO_32 };
enum { COMPARED_SAMPLES = 16, COMPARED_SAMPLE_SIZE = 1024 };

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

struct module *live_vdso32(struct modules *modules)
{
	struct module *module = modules_find(modules, KEY_VDSO_32);
	if (module)
		return module;
	AUTO(buffer) struct buffer image = {0};
	if (vdso32_read(&image))
		return add_vdso(modules, KEY_VDSO_32, image.data, image.size);
	notice(NOTICE_WARNING, "stacks will stop in the 32-bit vDSO: it is read from a 32-bit "
			       "program, and none can be started");
	return modules_add(modules, KEY_VDSO_32, VDSO_NAME, NULL);
}

enum likeness live_file_compare(pid_t pid, struct object *object, uint64_t bias)
{
	struct object_section section;
	bool has_id = object_build_id(object) &&
		      object_own_section(object, ".note.gnu.build-id", &section);
	if ((!has_id && !object_own_section(object, ".text", &section)) || !section.data ||
	    !section.size)
		return LIKENESS_UNCLEAR;
	size_t stride = MAX(section.size / COMPARED_SAMPLES, COMPARED_SAMPLE_SIZE);
	for (size_t at = 0; at < section.size; at += stride) {
		uint8_t live[COMPARED_SAMPLE_SIZE];
		size_t size = MIN(section.size - at, sizeof(live));
		if (!procfs_read_memory(pid, bias + section.address + at, live, size))
			return LIKENESS_UNCLEAR;
		// Unlike a build id, code can also differ by a breakpoint.
		if (memcmp(live, section.data + at, size) != 0)
			return has_id ? LIKENESS_OTHER : LIKENESS_UNCLEAR;
	}
	return LIKENESS_SAME;
}

struct live_search {
	struct modules *modules;
	pid_t pid;
	const struct mapped_code *code;
	const char *path;
	int root_fd;
	struct open_file *found;
	struct error *failure;
};

enum route {
	BY_MAP_FILES,	// whatever is at the mapping's address now
	BY_OWN_ROOT,	// whatever has its path now
	BY_LIKELY_ROOT, // the same, under a root that may not be the process's
	BY_HOST_ROOT,
};

static enum likeness compare_with_memory(const struct live_search *search,
					 const struct open_file *file)
{
	struct object *object = file->module->object;
	uint64_t address;
	if (!object || !object_mapping_address(object, search->code->offset, true, &address))
		return LIKENESS_UNCLEAR;
	return live_file_compare(search->pid, object, search->code->start - address);
}

// A time in the future is from another clock, and says nothing.
static bool is_after_mapping(uint64_t real_ns, const struct mapped_code *code)
{
	return clock_ns(CLOCK_REALTIME) - real_ns < monotonic_ns() - code->mapped_ns;
}

static bool is_on_overlay(int fd)
{
	struct statfs system;
	return fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

// Whether the file is worth opening as an object.
static bool may_be_mapped(const struct mapped_code *code, int fd, enum route route)
{
	struct stat status;
	if (fstat(fd, &status) < 0 || (route == BY_HOST_ROOT && status.st_dev != code->device))
		return false;
	// By the time that an event is read, another build can be there, often with the same inode.
	if (code->mapped_ns && is_after_mapping(timespec_ns(status.st_mtim), code))
		return false;
	bool is_at_its_place = route == BY_OWN_ROOT || (route == BY_MAP_FILES && !code->mapped_ns);
	return mapped_code_has_inode(code, fd) || (is_at_its_place && is_on_overlay(fd));
}

static bool is_mapped(const struct live_search *search, const struct open_file *file)
{
	const struct mapped_code *code = search->code;
	if (code->mapped_ns)
		return !is_after_mapping(file->opened.changed_ns, code) ||
		       compare_with_memory(search, file) == LIKENESS_SAME;
	// /proc does not say when. Only a real device numbers its inodes uniquely.
	bool is_overlaid = is_on_overlay(file->fd);
	if (major(code->device) && !is_overlaid)
		return true;
	enum likeness likeness = compare_with_memory(search, file);
	if (likeness != LIKENESS_UNCLEAR)
		return likeness == LIKENESS_SAME;
	return !is_overlaid ||
	       file->opened.changed_ns < procfs_start_time(search->pid) +
						 NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
}

static bool try_route(struct live_search *search, enum route route, int root_fd, const char *path)
{
	AUTO(fd) int fd = -1;
	AUTO(error) struct error *err = file_open_regular(root_fd, path, &fd);
	if (err) {
		if (!search->failure && (err->errno_value == EMFILE || err->errno_value == ENFILE))
			search->failure = TAKE(err);
		return false;
	}
	// A JIT may keep its code in a file, and go on writing to that.
	char magic[SELFMAG];
	if (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return route != BY_HOST_ROOT && mapped_code_has_inode(search->code, fd) &&
		       (route == BY_MAP_FILES || may_be_mapped(search->code, fd, route));
	if (!may_be_mapped(search->code, fd, route))
		return false;
	struct open_file *file;
	error_destroy(search->failure);
	search->failure = open_file_add(search->modules, fd, search->path, search->root_fd, &file);
	if (!search->failure && is_mapped(search, file))
		search->found = file;
	return search->found;
}

// A file that has lost its name may still be open, from when another process ran it.
static bool try_open_files(struct live_search *search)
{
	const struct mapped_code *code = search->code;
	vec_for_each(each, &search->modules->files) {
		struct open_file *file = *each;
		struct stat status;
		if (!streq(file->module->path, search->path) || fstat(file->fd, &status) < 0)
			continue;
		bool is_same_inode = major(code->device) && status.st_dev == code->device &&
				     mapped_code_has_inode(code, file->fd) &&
				     !(code->mapped_ns && file->opened_ns > code->mapped_ns &&
				       is_after_mapping(file->opened.modified_ns, code));
		// What is in memory now need not be what an event was about.
		if ((is_same_inode ||
		     (!code->mapped_ns && compare_with_memory(search, file) == LIKENESS_SAME)) &&
		    open_file_is_current(file))
			search->found = file;
	}
	return search->found;
}

// What is mounted below a root stays only as long as its namespace.
static void hold_root(struct modules *modules, pid_t pid, int root_fd)
{
	struct held_root *slot = NULL;
	vec_for_each(held, &modules->held_roots)
		if (held->pid == pid)
			slot = held;
	if (!slot && modules->held_roots.count == MAX_HELD_ROOTS)
		return;
	AUTO(heap) char *path = xasprintf("/proc/%d/ns/mnt", pid);
	int namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
	if (namespace_fd < 0)
		return;
	slot = slot ?: vec_push(&modules->held_roots, (struct held_root){pid, -1, -1});
	fd_drop(&slot->root_fd);
	fd_drop(&slot->namespace_fd);
	*slot = (struct held_root){pid, fcntl(root_fd, F_DUPFD_CLOEXEC, 0), namespace_fd};
}

static int open_likely_root(const struct modules *modules, pid_t pid, pid_t relative)
{
	vec_for_each(held, &modules->held_roots)
		if (held->pid == pid)
			return fcntl(held->root_fd, F_DUPFD_CLOEXEC, 0);
	return relative ? procfs_open_root(relative) : -1;
}

struct mapped_file live_file_find(struct modules *modules, pid_t pid, pid_t relative,
				  const struct mapped_code *code)
{
	if (streq(code->path, VDSO_NAME))
		return (struct mapped_file){code->end > UINT32_MAX ? live_vdso(modules)
								   : live_vdso32(modules)};
	if (!code->inode || mapped_code_is_anonymous(code))
		return (struct mapped_file){0};
	AUTO(heap) char *path = mapped_code_path(code);
	AUTO(heap)
	char *direct =
		xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, code->start, code->end);
	AUTO(fd) int root = procfs_open_root(pid);
	enum route by_root = root < 0 ? BY_LIKELY_ROOT : BY_OWN_ROOT;
	if (root < 0)
		root = open_likely_root(modules, pid, relative);
	else if (code->mapped_ns)
		hold_root(modules, pid, root);
	struct live_search search = {.modules = modules,
				     .pid = pid,
				     .code = code,
				     .path = path,
				     .root_fd = root < 0 ? HOST_ROOT : root};
	if (try_route(&search, BY_MAP_FILES, HOST_ROOT, direct) ||
	    (root >= 0 && try_route(&search, by_root, root, path)) ||
	    try_route(&search, BY_HOST_ROOT, HOST_ROOT, path) || try_open_files(&search)) {
		error_destroy(search.failure);
		return search.found ? mapped_open_file(search.found) : (struct mapped_file){0};
	}
	struct error *err =
		search.failure
			?: error_create(ERROR_NOT_FOUND,
					"it was deleted or replaced, or may not be read");
	notice_error(error_wrap(err, "stacks will stop in %s", path));
	return (struct mapped_file){modules_unreadable(modules, path)};
}
