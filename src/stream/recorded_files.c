#include "stream/recorded_files.h"

#include "base/notice.h"
#include "cache/cache.h"
#include "process/files/live_file.h"
#include "process/perf_record.h"

struct file_search {
	struct modules *modules;
	const struct mapped_code *mapping;
	const char *path, *build_id;
	const char *why_not;
	struct open_file *file;
	struct object *absent; // what the cache knows of it
};

bool build_id_matches(const char *recorded, const char *actual)
{
	if (!actual || !starts_with(recorded, actual))
		return false;
	const char *rest = recorded + strlen(actual);
	return !rest[strspn(rest, "0")];
}

void recorded_files_list_build_id(struct recorded_files *files, struct cursor record)
{
	struct mapped_code listed;
	perf_build_id_decode(record, &listed);
	if (listed.build_id[strspn(listed.build_id, "0")])
		map_slot(&files->build_ids, hash_string(listed.path), NULL)->pointer =
			arena_strdup(&files->arena, listed.build_id);
}

static bool is_vdso32(const struct mapped_code *mapping)
{
	return streq(mapping->path, VDSO_NAME) && mapping->end <= UINT32_MAX;
}

const char *recorded_files_build_id(const struct recorded_files *files,
				    const struct mapped_code *mapping)
{
	const char *path = starts_with(mapping->path, KERNEL_MAPPING) ? KERNEL_MAPPING
			   : is_vdso32(mapping)			      ? "[vdso32]"
								      : mapping->path;
	return *mapping->build_id ? mapping->build_id
				  : map_pointer(&files->build_ids, hash_string(path));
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
	else if (!search->build_id && !is_copy && search->mapping->inode &&
		 !mapped_code_has_inode(search->mapping, fd))
		search->why_not = "it was replaced, and the recording has no build id for it";
	else
		error_destroy(
			open_file_add(search->modules, fd, search->path, root_fd, &search->file));
	return search->file;
}

// perf record keeps a copy of each file that had samples.
static bool try_perf_copy(struct file_search *search)
{
	const char *home = getenv("HOME"), *id = search->build_id;
	if (!home || strlen(id) < 3)
		return false;
	AUTO(heap)
	char *path = xasprintf("%s/.debug/.build-id/%.2s/%s/%s", home, id, id + 2,
			       streq(search->path, VDSO_NAME) ? "vdso" : "elf");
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
			cache_find_object(files->modules.cache, search->build_id, &search->absent));
}

static struct module *running_vdso(struct recorded_files *files, const struct file_search *search)
{
	struct module *module = is_vdso32(search->mapping) ? live_vdso32(&files->modules)
							   : live_vdso(&files->modules);
	if (!module || !module->object)
		return NULL;
	bool is_same = search->build_id
			       ? build_id_matches(search->build_id, object_build_id(module->object))
			       : !files->is_other_kernel;
	return is_same ? module : NULL;
}

static struct mapped_file find_file(struct recorded_files *files, int32_t pid, uint64_t key,
				    const struct mapped_code *mapping)
{
	AUTO(heap) char *path = mapped_code_path(mapping);
	struct file_search search = {.modules = &files->modules,
				     .mapping = mapping,
				     .path = path,
				     .build_id = recorded_files_build_id(files, mapping),
				     .why_not = "it is gone, or may not be read"};
	struct module *module = streq(path, VDSO_NAME) ? running_vdso(files, &search) : NULL;
	if (module)
		return (struct mapped_file){module};
	search_everywhere(files, pid, &search);
	if (search.file)
		return mapped_open_file(search.file);
	module = modules_add(&files->modules, key, path, search.absent);
	if (!search.absent)
		map_slot(&files->missing, module->number, NULL)->pointer = arena_printf(
			&files->arena, "%s%s%s", search.why_not,
			search.build_id ? "; wanted: build id " : "", search.build_id ?: "");
	return (struct mapped_file){module};
}

void recorded_files_forget(struct recorded_files *files, const struct open_file *file)
{
	map_for_each(entry, &files->found) {
		struct mapped_file *found = entry->value.pointer;
		if (found->file == file)
			*found = (struct mapped_file){0};
	}
}

struct mapped_file recorded_files_find(struct recorded_files *files, int32_t pid,
				       const struct mapped_code *mapping)
{
	if (mapped_code_is_anonymous(mapping) || starts_with(mapping->path, "/memfd:"))
		return (struct mapped_file){0};
	const uint64_t said[] = {hash_string(mapping->path),
				 hash_string(mapping->build_id),
				 mapping->device,
				 mapping->inode,
				 mapping->generation,
				 is_vdso32(mapping)};
	uint64_t key = hash_bytes(said, sizeof(said), 0);
	union map_value *slot = map_slot(&files->found, key, NULL);
	struct mapped_file *found = slot->pointer =
		slot->pointer ?: ARENA_NEW(&files->arena, struct mapped_file);
	if (!found->module || (found->file && !open_file_is_current(found->file)))
		*found = find_file(files, pid, key, mapping);
	return *found;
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
	map_drop(&files->found);
	map_drop(&files->build_ids);
	map_drop(&files->missing);
	arena_drop(&files->arena);
}
