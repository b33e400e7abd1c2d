#include "stream/files.h"

#include "base/notice.h"
#include "cache/cache.h"
#include "process/live_module.h"
#include "stream/vdso32.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define VDSO "[vdso]"
#define DELETED " (deleted)"

struct file_search {
	const struct recorded_mapping *mapping;
	const char *path, *build_id;
	const char *why_not;
	struct object *object;
};

bool build_id_matches(const char *recorded, const char *actual)
{
	if (!actual || !starts_with(recorded, actual))
		return false;
	const char *rest = recorded + strlen(actual);
	return !rest[strspn(rest, "0")];
}

void recorded_files_list_build_id(struct recorded_files *files, const char *path, const char *id)
{
	if (id[strspn(id, "0")])
		map_slot(&files->build_ids, hash_string(path), NULL)->pointer =
			arena_strdup(&files->arena, id);
}

static bool is_vdso32(const struct recorded_mapping *mapping)
{
	return streq(mapping->path, VDSO) && mapping->end <= UINT32_MAX;
}

const char *recorded_files_build_id(const struct recorded_files *files,
				    const struct recorded_mapping *mapping)
{
	const char *path = starts_with(mapping->path, KERNEL_MAPPING) ? KERNEL_MAPPING
			   : is_vdso32(mapping)			      ? "[vdso32]"
								      : mapping->path;
	return *mapping->build_id ? mapping->build_id
				  : map_pointer(&files->build_ids, hash_string(path));
}

// A file that is built again often gets its old inode number, but not its generation.
static bool is_recorded_inode(const struct recorded_mapping *mapping, int fd)
{
	struct stat status;
	long generation = 0;
	if (!mapping->inode)
		return true;
	if (fstat(fd, &status) < 0 || (uint32_t)status.st_ino != (uint32_t)mapping->inode)
		return false;
	return !mapping->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
	       (uint32_t)generation == (uint32_t)mapping->generation;
}

static bool try_file(struct file_search *search, int root_fd, const char *path, bool is_copy)
{
	AUTO(fd) int fd = -1;
	AUTO(object) struct object *object = NULL;
	if (!succeeded(file_open_regular(root_fd, path, &fd)))
		return false;
	if (!succeeded(object_open_fd(fd, search->path, root_fd, &object)))
		search->why_not = "it is damaged, or is no ELF file";
	else if (search->build_id && !build_id_matches(search->build_id, object_build_id(object)))
		search->why_not = "the file of that name has another build id";
	else if (!search->build_id && !is_copy && !is_recorded_inode(search->mapping, fd))
		search->why_not = "it was replaced, and the recording has no build id for it";
	else
		search->object = TAKE(object);
	return search->object;
}

// perf record keeps a copy of each file that had samples.
static bool try_perf_copy(struct file_search *search)
{
	const char *home = getenv("HOME"), *id = search->build_id;
	if (!home || strlen(id) < 3)
		return false;
	AUTO(heap)
	char *path = xasprintf("%s/.debug/.build-id/%.2s/%s/%s", home, id, id + 2,
			       streq(search->path, VDSO) ? "vdso" : "elf");
	return try_file(search, HOST_ROOT, path, true);
}

static void search_everywhere(struct recorded_files *files, int32_t pid, struct file_search *search)
{
	const char *path = search->path;
	if (*path == '/') {
		if ((files->sysroot_fd >= 0 && try_file(search, files->sysroot_fd, path, true)) ||
		    try_file(search, HOST_ROOT, path, false))
			return;
		AUTO(fd) int root = pid > 0 ? procfs_open_root(pid) : -1; // perhaps a container
		if (root >= 0 && try_file(search, root, path, false))
			return;
	}
	if (search->build_id && !try_perf_copy(search) && files->modules.cache)
		error_destroy(
			cache_find_object(files->modules.cache, search->build_id, &search->object));
}

static struct module *running_vdso(struct recorded_files *files, const struct file_search *search)
{
	if (is_vdso32(search->mapping) && !files->vdso32)
		files->vdso32 = vdso32_module(&files->modules);
	struct module *module =
		is_vdso32(search->mapping) ? files->vdso32 : live_vdso(&files->modules);
	if (!module || !module->object)
		return NULL;
	bool is_same = search->build_id
			       ? build_id_matches(search->build_id, object_build_id(module->object))
			       : !files->is_other_kernel;
	return is_same ? module : NULL;
}

static struct module *open_module(struct recorded_files *files, int32_t pid, uint64_t key,
				  const struct recorded_mapping *mapping)
{
	AUTO(heap) char *path = xstrdup(mapping->path);
	if (ends_with(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';
	struct file_search search = {mapping, path, recorded_files_build_id(files, mapping),
				     "it is gone, or may not be read"};
	struct module *module = streq(path, VDSO) ? running_vdso(files, &search) : NULL;
	if (module)
		return module;
	search_everywhere(files, pid, &search);
	module = modules_add(&files->modules, key, path, search.object);
	if (!search.object)
		map_slot(&files->missing, module->number, NULL)->pointer = arena_printf(
			&files->arena, "%s%s%s", search.why_not,
			search.build_id ? "; wanted: build id " : "", search.build_id ?: "");
	return module;
}

static bool is_generated(const char *path)
{
	static const char *const starts[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
					     "/memfd:"};
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (starts_with(path, starts[i]))
			return true;
	return *path != '/' && !streq(path, VDSO);
}

struct module *recorded_files_find(struct recorded_files *files, int32_t pid,
				   const struct recorded_mapping *mapping)
{
	if (is_generated(mapping->path))
		return NULL;
	const uint64_t identity[] = {hash_string(mapping->path), hash_string(mapping->build_id),
				     mapping->inode, mapping->generation, is_vdso32(mapping)};
	uint64_t key = hash_bytes(identity, sizeof(identity), 0);
	union map_value *known = map_slot(&files->by_identity, key, NULL);
	if (!known->pointer)
		known->pointer = open_module(files, pid, key, mapping);
	return known->pointer;
}

void recorded_files_explain(struct recorded_files *files, const struct module *module)
{
	const char *why = module ? map_pointer(&files->missing, module->number) : NULL;
	if (!why)
		return;
	notice(NOTICE_WARNING,
	       "stacks stop in %s: %s\n"
	       "  name a copy of the recorded files with --sysroot, or put it in the cache",
	       module->path, why);
	map_remove(&files->missing, module->number);
}

void recorded_files_drop(struct recorded_files *files)
{
	map_for_each(entry, &files->modules.by_number) {
		const struct module *module = entry->value.pointer;
		if (module->cache && module->table)
			cache_store(module->cache, module->object);
	}
	modules_drop(&files->modules);
	map_drop(&files->by_identity);
	map_drop(&files->build_ids);
	map_drop(&files->missing);
	arena_drop(&files->arena);
}
