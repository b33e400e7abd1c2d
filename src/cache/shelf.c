#include "cache/shelf.h"

#include "base/notice.h"
#include "base/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

enum { LOCK_TRIES = 100, LOCK_PAUSE_US = 5000 };

static char *file_path(const struct shelf *shelf, const char *name)
{
	return xasprintf("%s/%s", shelf->path, name);
}

static char *staged_path(const struct shelf *shelf, size_t number)
{
	return xasprintf("%s/.staged-%zu", shelf->path, number);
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

struct error *shelf_read(const struct shelf *shelf, const char *id, bool touch,
			 struct stored_entry *out)
{
	AUTO(heap) char *path = file_path(shelf, id);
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
	const struct shelf_item *a = left, *b = right;
	int order = COMPARE(a->last_use.tv_sec, b->last_use.tv_sec)
			    ?: COMPARE(a->last_use.tv_nsec, b->last_use.tv_nsec);
	return order ?: strcmp(a->id, b->id);
}

struct error *shelf_list(const struct shelf *shelf, struct shelf_items *out)
{
	AUTO(dir) DIR *folder = opendir(shelf->path);
	if (!folder)
		return errno == ENOENT ? NULL
				       : error_from_errno(errno, "cannot read %s", shelf->path);
	for (const struct dirent *file; (file = readdir(folder));) {
		struct stat status;
		if (!is_valid_id(file->d_name) ||
		    fstatat(dirfd(folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		struct shelf_item item = {.size = status.st_size, .last_use = status.st_mtim};
		memcpy(item.id, file->d_name, strlen(file->d_name));
		vec_push(out, item);
	}
	vec_sort(out, compare_uses);
	return NULL;
}

struct error *shelf_remove(const struct shelf *shelf, const char *id)
{
	AUTO(heap) char *path = file_path(shelf, id);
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

static struct error *take_lock(const struct shelf *shelf, int fd)
{
	for (int tries = 1; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
		if (errno != EWOULDBLOCK || (tries == LOCK_TRIES && !shelf->is_precious))
			return error_from_errno(errno, "cannot lock %s", shelf->path);
		if (tries == LOCK_TRIES)
			notice(NOTICE_INFO, "waiting for another run that is writing to %s",
			       shelf->path);
		usleep(LOCK_PAUSE_US);
	}
	return NULL;
}

// Staged files are numbered from 0 without gaps, so that those of a killed writer can be found.
static void remove_staged(const struct shelf *shelf)
{
	size_t count = 0;
	for (bool exists = true; exists; count += exists) {
		AUTO(heap) char *path = staged_path(shelf, count);
		exists = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
	}
	while (count--) {
		AUTO(heap) char *path = staged_path(shelf, count);
		unlink(path);
	}
}

struct error *shelf_update_begin(const struct shelf *shelf, struct shelf_update *update)
{
	TRY(make_folders(shelf->path));
	AUTO(heap) char *path = file_path(shelf, ".lock");
	AUTO(fd) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
	if (fd < 0)
		return error_from_errno(errno, "cannot write to %s", shelf->path);
	TRY(take_lock(shelf, fd));
	*update = (struct shelf_update){shelf, TAKE_FD(fd)};
	remove_staged(shelf);
	return NULL;
}

static bool write_to_fd(void *fd, const void *data, size_t size)
{
	return file_write_all(*(int *)fd, data, size);
}

struct error *shelf_update_put(struct shelf_update *update, const struct entry *entry)
{
	const struct shelf *shelf = update->shelf;
	AUTO(heap) char *path = staged_path(shelf, update->ids.count);
	AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0 || !file_size_is_allowed(entry_size(entry)) ||
	    !entry_write(entry, write_to_fd, &fd) || (shelf->is_precious && fsync(fd) < 0))
		return error_from_errno(errno, "cannot write to %s", shelf->path);
	vec_push(&update->ids, xstrdup(entry->id));
	return NULL;
}

struct error *shelf_update_commit(struct shelf_update *update)
{
	const struct shelf *shelf = update->shelf;
	for (; update->ids.count; free(update->ids.items[--update->ids.count])) {
		AUTO(heap) char *from = staged_path(shelf, update->ids.count - 1);
		AUTO(heap) char *to = file_path(shelf, *vec_last(&update->ids));
		if (rename(from, to) < 0)
			return error_from_errno(errno, "cannot write %s", to);
	}
	if (!shelf->is_precious)
		return NULL;
	AUTO(fd) int folder = open(shelf->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0 || fsync(folder) < 0)
		return error_from_errno(errno, "cannot write to %s", shelf->path);
	return NULL;
}

void shelf_update_drop(struct shelf_update *update)
{
	if (update->lock_fd >= 0) {
		remove_staged(update->shelf);
		// A child that has been forked and has not yet run its program shares the lock.
		flock(update->lock_fd, LOCK_UN);
		close(update->lock_fd);
	}
	vec_for_each(id, &update->ids)
		free(*id);
	vec_drop(&update->ids);
}
