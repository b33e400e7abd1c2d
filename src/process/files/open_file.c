#include "process/files/open_file.h"

#include <errno.h>
#include <fcntl.h>

// How long a file stays open with no mapping.
#define UNMAPPED_GRACE_NS (90 * NS_PER_MS)	// a program that is run in a loop is back by then
#define NEVER_MAPPED_GRACE_NS (700 * NS_PER_MS) // a predicted one has started by then
#define HARMLESS_GRACE_NS (20 * NS_PER_SECOND)	// if it is in nobody's way

#define COARSEST_TIMES_NS (2 * NS_PER_SECOND) // of any file system

static struct file_stamp file_stamp_of(const struct stat *status)
{
	return (struct file_stamp){(uint64_t)status->st_size, timespec_ns(status->st_mtim),
				   timespec_ns(status->st_ctim)};
}

static uint64_t mount_of(int fd, const char *path)
{
	struct statx status;
	bool is_known = statx(fd, path, AT_EMPTY_PATH, STATX_MNT_ID, &status) == 0 &&
			status.stx_mask & STATX_MNT_ID;
	return is_known ? status.stx_mnt_id + 1 : 0;
}

// Times come from a clock that ticks only every few milliseconds, and two writes can fall in one.
static bool has_settled(struct file_stamp stamp)
{
	uint64_t now = clock_ns(CLOCK_REALTIME_COARSE);
	uint64_t tick = stamp.changed_ns % NS_PER_SECOND ? 0 : COARSEST_TIMES_NS;
	return now > stamp.changed_ns + tick || stamp.changed_ns > now + COARSEST_TIMES_NS;
}

// NULL unless the file has its module's content.
static struct object *open_again(const struct open_file *file)
{
	AUTO(object) struct object *object = NULL;
	bool is_same =
		succeeded(object_open_fd(file->fd, file->module->path, file->root_fd, &object)) &&
		object_content_hash(object) == file->module->content_hash;
	return is_same ? TAKE(object) : NULL;
}

bool open_file_is_current(struct open_file *file)
{
	struct stat status;
	if (file->is_rewritten || fstat(file->fd, &status) < 0)
		return false;
	if (file->is_settled && file_stamps_equal(file_stamp_of(&status), file->checked))
		return true;
	file->checked = file_stamp_of(&status);
	file->is_settled = has_settled(file->checked);
	AUTO(object) struct object *object = open_again(file);
	file->is_rewritten = !object;
	return object;
}

// Takes over the object.
static void find_module(struct modules *modules, struct open_file *file, struct object *object)
{
	const char *path = object_path(object);
	const uint64_t identity[] = {object_content_hash(object), object_origin(object)};
	uint64_t key = hash_bytes(identity, sizeof(identity), hash_string(path));
	struct module *module = file->module = modules_find(modules, key);
	if (module && module->source && open_file_is_current(module->source)) {
		object_destroy(object);
		return;
	}
	if (module)
		module_replace_object(module, object);
	else
		file->module = modules_add(modules, key, path, object);
	file->module->source = file;
}

struct error *open_file_add(struct modules *modules, int fd, const char *path, int root_fd,
			    struct open_file **ret)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_from_errno(errno, "cannot open %s", path);
	struct file_stamp stamp = file_stamp_of(&status);
	uint64_t mount = mount_of(fd, "");
	const uint64_t marks[] = {mount,      status.st_dev,	 status.st_ino,
				  stamp.size, stamp.modified_ns, stamp.changed_ns};
	uint64_t hint = hash_bytes(marks, sizeof(marks), hash_string(path));
	*ret = map_pointer(&modules->files_by_hint, hint);
	if (*ret && open_file_is_current(*ret))
		return NULL;

	bool is_settled = has_settled(stamp);
	AUTO(object) struct object *object = NULL;
	TRY(object_open_fd(fd, path, root_fd, &object));
	AUTO(fd) int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	int own_root = object_is_on_host(object) ? HOST_ROOT : fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
	if (own_fd < 0 || (own_root < 0 && !object_is_on_host(object))) {
		fd_drop(&own_root);
		return error_from_errno(errno, "cannot open %s", path);
	}
	struct open_file *file = *ret = NEW(struct open_file);
	*file = (struct open_file){.fd = TAKE_FD(own_fd),
				   .root_fd = own_root,
				   .hint = hint,
				   .opened = stamp,
				   .checked = stamp,
				   .is_settled = is_settled,
				   .is_on_own_root = own_root == HOST_ROOT && mount &&
						     mount == mount_of(AT_FDCWD, "/"),
				   .opened_ns = monotonic_ns()};
	find_module(modules, file, TAKE(object));
	file->module->open_files++;
	vec_push(&modules->files, file);
	map_slot(&modules->files_by_hint, hint, NULL)->pointer = file;
	return NULL;
}

struct error *open_file_at_path(struct modules *modules, const char *path, struct open_file **ret)
{
	AUTO(fd) int fd = -1;
	TRY(file_open_regular(HOST_ROOT, path, &fd));
	AUTO(heap) char *real_path = realpath(path, NULL);
	if (!real_path)
		return error_from_errno(errno, "cannot open %s", path);
	return open_file_add(modules, fd, real_path, HOST_ROOT, ret);
}

bool open_file_is_in_the_way(const struct open_file *file)
{
	struct stat status;
	return !file->is_on_own_root || fstat(file->fd, &status) < 0 || !status.st_nlink;
}

bool open_files_due(const struct modules *modules, uint64_t now_ns, bool hurries,
		    struct open_file_list *out)
{
	bool more_are_coming = false;
	vec_for_each(each, &modules->files) {
		const struct open_file *file = *each;
		if (file->mappings)
			continue;
		bool is_in_the_way = hurries || open_file_is_in_the_way(file);
		uint64_t grace = !is_in_the_way	     ? HARMLESS_GRACE_NS
				 : file->unmapped_ns ? UNMAPPED_GRACE_NS
						     : NEVER_MAPPED_GRACE_NS;
		if (now_ns > MAX(file->unmapped_ns, file->opened_ns) + grace)
			vec_push(out, *each);
		else
			more_are_coming |= is_in_the_way;
	}
	return more_are_coming;
}

bool open_file_hand_over(struct modules *modules, struct open_file *file)
{
	struct module *module = file->module;
	for (size_t i = 0; module->source == file && i < modules->files.count; i++) {
		struct open_file *other = modules->files.items[i];
		struct object *object =
			other != file && other->module == module ? open_again(other) : NULL;
		if (object) {
			module_replace_object(module, object);
			module->source = other;
		}
	}
	return module->source != file;
}

void open_file_forget_analysis(struct open_file *file)
{
	struct object *object = file->module->source == file ? open_again(file) : NULL;
	if (object)
		module_replace_object(file->module, object);
}

void open_file_close(struct modules *modules, struct open_file *file)
{
	file->module->open_files--;
	if (!open_file_hand_over(modules, file)) {
		module_replace_object(file->module, NULL);
		file->module->source = NULL;
	}
	if (map_pointer(&modules->files_by_hint, file->hint) == file)
		map_remove(&modules->files_by_hint, file->hint);
	vec_for_each(each, &modules->files)
		if (*each == file)
			*each = modules->files.items[--modules->files.count];
	open_file_destroy(file);
}

void open_file_destroy(struct open_file *file)
{
	fd_drop(&file->fd);
	fd_drop(&file->root_fd);
	free(file);
}
