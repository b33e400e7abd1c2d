#include "cache/cache_dir.h"

#include "base/notice.h"
#include "base/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

enum { LOCK_TRIES = 100, LOCK_PAUSE_US = 5000 };

static char *file_path(const struct cache_dir *dir, const char *name)
{
	return xasprintf("%s/%s", dir->path, name);
}

static char *staged_path(const struct cache_dir *dir, size_t number)
{
	return xasprintf("%s/.staged-%zu", dir->path, number);
}

static struct error *read_file(int fd, const char *id, struct stored_entry *out)
{
	TRY(file_map_init(&out->map, fd));
	if (geteuid() == 0 && !status_is_trusted(&out->map.status))
		return error_create(ERROR_PERMISSION, "another user can write to it");
	TRY(entry_parse(cursor_over(out->map.data, out->map.size), &out->entry));
	if (!streq(out->entry.id, id))
		return error_create(ERROR_CORRUPT, "it is the entry of another build");
	return NULL;
}

struct error *cache_dir_read(const struct cache_dir *dir, const char *id, bool touch,
			     struct stored_entry *out)
{
	AUTO(heap) char *path = file_path(dir, id);
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
		return error_create(ERROR_NOT_FOUND, "the cache has no entry for %s", id);
	if (fd < 0)
		return error_from_errno(errno, "cannot open the cache entry %s", path);
	struct error *err = read_file(fd, id, out);
	if (err) {
		stored_entry_drop(out);
		return error_wrap(err, "cannot use the cache entry %s", path);
	}
	if (touch)
		futimens(fd, NULL);
	return NULL;
}

void stored_entry_drop(struct stored_entry *stored)
{
	entry_drop(&stored->entry);
	file_map_drop(&stored->map);
	*stored = (struct stored_entry){0};
}

static int compare_uses(const void *left, const void *right)
{
	const struct cache_dir_item *a = left, *b = right;
	int order = COMPARE(a->last_use.tv_sec, b->last_use.tv_sec)
			    ?: COMPARE(a->last_use.tv_nsec, b->last_use.tv_nsec);
	return order ?: strcmp(a->id, b->id);
}

struct error *cache_dir_list(const struct cache_dir *dir, struct cache_dir_items *out)
{
	AUTO(dir) DIR *folder = opendir(dir->path);
	if (!folder)
		return errno == ENOENT ? NULL
				       : error_from_errno(errno, "cannot read %s", dir->path);
	for (const struct dirent *file; (file = readdir(folder));) {
		struct stat status;
		if (!is_valid_id(file->d_name) ||
		    fstatat(dirfd(folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		struct cache_dir_item item = {.size = status.st_size, .last_use = status.st_mtim};
		memcpy(item.id, file->d_name, strlen(file->d_name));
		vec_push(out, item);
	}
	vec_sort(out, compare_uses);
	return NULL;
}

struct error *cache_dir_remove(const struct cache_dir *dir, const char *id)
{
	AUTO(heap) char *path = file_path(dir, id);
	if (unlink(path) < 0 && errno != ENOENT)
		return error_from_errno(errno, "cannot remove %s", path);
	return NULL;
}

static struct error *make_folders(const char *path)
{
	AUTO(heap) char *copy = xasprintf("%s/", path);
	for (char *slash = copy; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (access(copy, F_OK) < 0 && mkdir(copy, S_IRWXU) < 0 && errno != EEXIST)
			return error_from_errno(errno, "cannot make %s", copy);
		*slash = '/';
	}
	// Under a folder such as /tmp, someone else may have made it first.
	return geteuid() == 0 ? path_check_trusted(path) : NULL;
}

static struct error *take_lock(const struct cache_dir *dir, int fd)
{
	for (int tries = 1; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
		if (errno != EWOULDBLOCK || (tries == LOCK_TRIES && !dir->is_durable))
			return error_from_errno(errno, "cannot lock %s", dir->path);
		if (tries == LOCK_TRIES)
			notice(NOTICE_INFO, "waiting for another run that is writing to %s",
			       dir->path);
		usleep(LOCK_PAUSE_US);
	}
	return NULL;
}

// Staged files are numbered from 0 without gaps, so that those of a killed writer can be found.
static void remove_staged(const struct cache_dir *dir)
{
	size_t count = 0;
	for (bool exists = true; exists; count += exists) {
		AUTO(heap) char *path = staged_path(dir, count);
		exists = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
	}
	while (count--) {
		AUTO(heap) char *path = staged_path(dir, count);
		unlink(path);
	}
}

struct error *cache_dir_update_begin(const struct cache_dir *dir, struct cache_dir_update *update)
{
	TRY(make_folders(dir->path));
	AUTO(heap) char *path = file_path(dir, ".lock");
	AUTO(fd) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
	if (fd < 0)
		return error_from_errno(errno, "cannot write to %s", dir->path);
	TRY(take_lock(dir, fd));
	*update = (struct cache_dir_update){dir, TAKE_FD(fd)};
	remove_staged(dir);
	return NULL;
}

static bool write_to_fd(void *fd, const void *data, size_t size)
{
	return file_write_all(*(int *)fd, data, size);
}

struct error *cache_dir_update_put(struct cache_dir_update *update, const struct entry *entry)
{
	const struct cache_dir *dir = update->dir;
	AUTO(heap) char *path = staged_path(dir, update->ids.count);
	AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0 || !file_size_is_allowed(entry_size(entry)) ||
	    !entry_write(entry, write_to_fd, &fd) || (dir->is_durable && fsync(fd) < 0))
		return error_from_errno(errno, "cannot write to %s", dir->path);
	vec_push(&update->ids, xstrdup(entry->id));
	return NULL;
}

struct error *cache_dir_update_commit(struct cache_dir_update *update)
{
	const struct cache_dir *dir = update->dir;
	for (; update->ids.count; free(update->ids.items[--update->ids.count])) {
		AUTO(heap) char *from = staged_path(dir, update->ids.count - 1);
		AUTO(heap) char *to = file_path(dir, *vec_last(&update->ids));
		if (rename(from, to) < 0)
			return error_from_errno(errno, "cannot write %s", to);
	}
	if (!dir->is_durable)
		return NULL;
	AUTO(fd) int folder = open(dir->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0 || fsync(folder) < 0)
		return error_from_errno(errno, "cannot write to %s", dir->path);
	return NULL;
}

void cache_dir_update_drop(struct cache_dir_update *update)
{
	if (update->lock_fd >= 0) {
		remove_staged(update->dir);
		// A child that has been forked and has not yet run its program shares the lock.
		flock(update->lock_fd, LOCK_UN);
		close(update->lock_fd);
	}
	vec_for_each(id, &update->ids)
		free(*id);
	vec_drop(&update->ids);
}
