#include "profile/export/rotation.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "base/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#define DIGIT "[0-9]"
#define THREE_DIGITS DIGIT DIGIT DIGIT
#define ANY_TIME \
	"-" THREE_DIGITS THREE_DIGITS DIGIT DIGIT "T" THREE_DIGITS THREE_DIGITS "." THREE_DIGITS "Z"

static size_t stem_length(const struct rotation *rotation)
{
	const char *suffix = rotation->format->suffix;
	return strlen(rotation->path) - (ends_with(rotation->path, suffix) ? strlen(suffix) : 0);
}

static struct error *open_at_time(const struct rotation *rotation, uint64_t time_ns,
				  struct output_file *ret)
{
	time_t seconds = (time_t)(time_ns / NS_PER_SECOND);
	struct tm utc;
	char stamp[32];
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &utc));
	AUTO(heap)
	char *path =
		xasprintf("%.*s-%s.%03lluZ%s", (int)stem_length(rotation), rotation->path, stamp,
			  time_ns % NS_PER_SECOND / NS_PER_MS, rotation->format->suffix);
	return output_file_open(path, ret);
}

struct error *rotation_check(const struct rotation *rotation)
{
	if (streq(rotation->path, "-") || starts_with(rotation->path, "/dev/std"))
		return error_create(ERROR_USAGE, "--rotate needs a file's name after -o");
	AUTO(output_file) struct output_file trial = {0};
	return open_at_time(rotation, clock_ns(CLOCK_REALTIME), &trial);
}

// The files of this rotation in one folder, oldest first.
struct rotated_files {
	VEC(char *) names;
	int folder;
	size_t removed;
};

static void rotated_files_drop(struct rotated_files *files)
{
	vec_for_each(name, &files->names)
		free(*name);
	vec_drop(&files->names);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static struct error *list_files(const struct rotation *rotation, struct rotated_files *files)
{
	AUTO(heap) char *path = xstrndup(rotation->path, stem_length(rotation));
	AUTO(heap) char *ending = xasprintf(ANY_TIME "%s", rotation->format->suffix);
	const char *stem = path_basename(path);
	int fd = openat(files->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(dir) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder)
		return error_from_errno(errno, "cannot list the files of %s", rotation->path);
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (starts_with(entry->d_name, stem) &&
		    fnmatch(ending, entry->d_name + strlen(stem), 0) == 0)
			vec_push(&files->names, xstrdup(entry->d_name));
	vec_sort(&files->names, by_name);
	return NULL;
}

// Adds its size to *freed.
static struct error *remove_oldest(struct rotated_files *files, uint64_t *freed)
{
	const char *name = files->names.items[files->removed++];
	struct stat status;
	if (fstatat(files->folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
		*freed += (uint64_t)status.st_size;
	if (unlinkat(files->folder, name, 0) < 0 && errno != ENOENT)
		return error_from_errno(errno, "cannot remove %s", name);
	return NULL;
}

// Sets *folder to the one that the file is in, unless it is set already.
static struct error *write_file(const struct rotation *rotation, uint64_t time_ns,
				const struct buffer *content, int *folder)
{
	AUTO(output_file) struct output_file file = {0};
	TRY(open_at_time(rotation, time_ns, &file));
	if (*folder < 0 && !file.in_place)
		*folder = fcntl(file.folder, F_DUPFD_CLOEXEC, 0);
	if (!file_write_all(fileno(file.stream), content->data, content->size))
		return error_from_errno(errno, "cannot write %s", file.path);
	return output_file_commit(&file);
}

// Old files give way to the new one, but no more of them than it needs, since something else may be
// filling the disk. The newest stays, unless it was about to go anyway.
static struct error *make_room(const struct rotation *rotation, uint64_t needed, int folder)
{
	AUTO(rotated_files) struct rotated_files files = {.folder = folder};
	TRY(list_files(rotation, &files));
	size_t count = files.names.count;
	for (uint64_t freed = 0; freed < needed && files.removed + (rotation->keep > 1) < count;)
		TRY(remove_oldest(&files, &freed));
	if (files.removed && count - files.removed + 1 < rotation->keep)
		notice(NOTICE_WARNING, "the disk is full, so fewer than %zu files are kept",
		       rotation->keep);
	return NULL;
}

static struct error *remove_excess(const struct rotation *rotation, int folder)
{
	AUTO(rotated_files) struct rotated_files files = {.folder = folder};
	TRY(list_files(rotation, &files));
	for (uint64_t freed = 0; files.removed + rotation->keep < files.names.count;)
		TRY(remove_oldest(&files, &freed));
	return NULL;
}

struct error *rotation_write(const struct rotation *rotation, const struct profile *profile)
{
	AUTO(buffer) struct buffer content = {0};
	FILE *memory = open_memstream(&content.data, &content.size);
	if (!memory)
		return error_from_errno(errno, "cannot hold a profile in memory");
	rotation->format->write(profile, rotation->options, memory);
	fclose(memory);
	AUTO(fd) int folder = -1;
	AUTO(error) struct error *err = write_file(rotation, profile->start_ns, &content, &folder);
	if (!rotation->keep || folder < 0)
		return TAKE(err);
	if (err && (err->errno_value == ENOSPC || err->errno_value == EDQUOT)) {
		TRY(remove_excess(rotation, folder));
		TRY(make_room(rotation, content.size, folder));
		error_destroy(err);
		err = write_file(rotation, profile->start_ns, &content, &folder);
	}
	return err ? TAKE(err) : remove_excess(rotation, folder);
}
