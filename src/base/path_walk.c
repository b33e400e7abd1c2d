#include "base/path_walk.h"

#include "base/buffer.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

enum { MAX_LINKS = 40 };

struct path_walker {
	struct path_place *place;
	path_visitor *visit;
	void *context;
	char *rest;	    // of the path
	struct buffer done; // the path of place->folder
	unsigned links;
};

static void path_walker_drop(struct path_walker *walker)
{
	free(walker->rest);
	buffer_drop(&walker->done);
}

static struct error *failure(const char *path)
{
	return error_from_errno(errno, "cannot look at %s", path);
}

static struct error *start_at(struct path_walker *walker, const char *folder)
{
	struct path_place *place = walker->place;
	struct stat status;
	fd_drop(&place->folder);
	place->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (place->folder < 0 || fstat(place->folder, &status) < 0)
		return failure(folder);
	buffer_truncate(&walker->done, 0);
	buffer_puts(&walker->done, *folder == '/' ? "/" : "");
	return walker->visit(walker->context, folder, &status);
}

// Moves the next name from the rest of the path to the place. Only the last leaves no rest.
static void take_name(struct path_walker *walker)
{
	const char *start = walker->rest + strspn(walker->rest, "/");
	size_t length = strcspn(start, "/");
	free(walker->place->name);
	walker->place->name = length ? xstrndup(start, length) : xstrdup(".");
	memmove(walker->rest, start + length, strlen(start + length) + 1);
}

static struct error *follow_link(struct path_walker *walker, int link, const char *path)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(link, "", target, sizeof(target));
	if (length < 0)
		return failure(path);
	if (++walker->links > MAX_LINKS)
		return error_from_errno(ELOOP, "cannot follow %s", path);
	AUTO(heap) char *after = walker->rest;
	walker->rest = xasprintf("%.*s%s", (int)length, target, after);
	return *walker->rest == '/' ? start_at(walker, "/") : NULL;
}

static bool is_in_proc(int fd)
{
	struct statfs system;
	return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static struct error *take_step(struct path_walker *walker, bool *is_last)
{
	struct path_place *place = walker->place;
	take_name(walker);
	AUTO(heap) char *path = xasprintf("%s%s", buffer_text(&walker->done), place->name);
	AUTO(fd) int step = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	place->exists = step >= 0;
	place->lacks_folder = !place->exists && *walker->rest;
	*is_last = !place->exists;
	if (!place->exists)
		return errno == ENOENT ? NULL : failure(path);
	if (fstat(step, &place->status) < 0)
		return failure(path);
	place->is_kernel_link = S_ISLNK(place->status.st_mode) && is_in_proc(step);
	if (place->is_kernel_link) {
		close(step);
		step = openat(place->folder, place->name, O_PATH | O_CLOEXEC);
		if (step < 0 || fstat(step, &place->status) < 0)
			return failure(path);
	}
	TRY(walker->visit(walker->context, path, &place->status));
	if (S_ISLNK(place->status.st_mode))
		return follow_link(walker, step, path);
	*is_last = !*walker->rest;
	if (*is_last)
		return NULL;
	close(place->folder);
	place->folder = TAKE_FD(step);
	buffer_printf(&walker->done, "%s/", place->name);
	return NULL;
}

struct error *path_walk(const char *path, path_visitor *visit, void *context,
			struct path_place *ret)
{
	*ret = (struct path_place){.folder = -1, .name = xstrdup("")};
	AUTO(path_walker)
	struct path_walker walker = {
		.place = ret, .visit = visit, .context = context, .rest = xstrdup(path)};
	TRY(start_at(&walker, *path == '/' ? "/" : "."));
	for (bool is_last = false; !is_last;)
		TRY(take_step(&walker, &is_last));
	return NULL;
}

void path_place_drop(struct path_place *place)
{
	if (place->name)
		fd_drop(&place->folder);
	free(place->name);
	*place = (struct path_place){0};
}
