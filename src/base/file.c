#include "base/file.h"

#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { READ_STEP = 16 * 1024, OPEN_ATTEMPTS = 8 };

static int open_handle(int root_fd, const char *path)
{
	if (root_fd == HOST_ROOT)
		return open(path, O_PATH | O_CLOEXEC);
	struct open_how how = {.flags = O_PATH | O_CLOEXEC,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	int fd = -1;
	// EAGAIN: a rename somewhere kept the kernel from proving that ".." stayed inside.
	for (int i = 0; i < OPEN_ATTEMPTS && fd < 0 && (i == 0 || errno == EAGAIN); i++)
		fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	return fd;
}

struct error *file_open_regular(int root_fd, const char *path, int *ret)
{
	AUTO(fd) int handle = open_handle(root_fd, path);
	struct stat status;
	if (handle < 0 || fstat(handle, &status) < 0)
		return error_from_errno(errno, "cannot open %s", path);
	if (!S_ISREG(status.st_mode))
		return error_create(ERROR_FAILED, "cannot open %s: not a regular file", path);
	AUTO(heap) char *link = xasprintf("/proc/self/fd/%d", handle);
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return error_from_errno(errno, "cannot open %s", path);
	*ret = fd;
	return NULL;
}

struct error *file_read_fd(int fd, const char *name, size_t limit, struct buffer *out)
{
	for (size_t start = out->size;;) {
		size_t had = out->size;
		ssize_t got = read(fd, buffer_extend(out, READ_STEP), READ_STEP);
		buffer_truncate(out, had + (size_t)MAX(got, 0));
		if (got == 0)
			return NULL;
		if (got < 0 && errno != EINTR)
			return error_from_errno(errno, "cannot read %s", name);
		if (out->size - start > limit)
			return error_create(ERROR_FAILED, "%s is over the limit of %zu bytes", name,
					    limit);
	}
}

struct error *file_read(const char *path, size_t limit, struct buffer *out)
{
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(errno, "cannot open %s", path);
	return file_read_fd(fd, path, limit, out);
}

void file_allow_many(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

bool file_write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t wrote = write(fd, (const char *)data + done, size - done);
		if (wrote < 0 && errno != EINTR)
			return false;
		done += (size_t)MAX(wrote, 0);
	}
	return true;
}

static char *temporary_name(const char *path)
{
	AUTO(heap) char *copy = xstrdup(path);
	return xasprintf("%s/.truestack-%d-%llx.tmp", dirname(copy), getpid(),
			 (unsigned long long)monotonic_ns());
}

// An unnamed file leaves nothing behind, even after kill -9.
static int open_beside(struct output_file *file)
{
	AUTO(heap) char *copy = xstrdup(file->path);
	int fd = open(dirname(copy), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
	if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
		return fd;
	file->temporary = temporary_name(file->path);
	return open(file->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
}

static int open_destination(const char *path, struct output_file *file)
{
	struct stat old;
	bool is_stdout = streq(path, "-") || streq(path, "/dev/stdout");
	bool exists = stat(path, &old) == 0;
	if (!is_stdout && !exists && (errno != ENOENT || !*path || ends_with(path, "/")))
		return -1;
	file->in_place = is_stdout || (exists && !S_ISREG(old.st_mode));
	file->path = exists && !file->in_place ? realpath(path, NULL) : xstrdup(path);
	if (is_stdout)
		return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	if (file->in_place)
		return open(path, O_WRONLY | O_CLOEXEC);
	if (!file->path || (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0))
		return -1;
	int fd = open_beside(file);
	if (fd >= 0 && exists)
		fchmod(fd, old.st_mode & ACCESSPERMS);
	return fd;
}

struct error *output_file_open(const char *path, struct output_file *ret)
{
	AUTO(output_file) struct output_file file = {0};
	AUTO(fd) int fd = open_destination(path, &file);
	if (fd < 0 || !(file.stream = fdopen(fd, "w")))
		return error_from_errno(errno, "cannot write %s", path);
	TAKE_FD(fd);
	*ret = file;
	file = (struct output_file){0};
	return NULL;
}

static bool move_into_place(struct output_file *file)
{
	if (fsync(fileno(file->stream)) < 0)
		return false;
	if (!file->temporary) {
		AUTO(heap) char *link = xasprintf("/proc/self/fd/%d", fileno(file->stream));
		file->temporary = temporary_name(file->path);
		if (linkat(AT_FDCWD, link, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) < 0)
			return false;
	}
	if (rename(file->temporary, file->path) < 0)
		return false;
	free(TAKE(file->temporary));
	return true;
}

struct error *output_file_commit(struct output_file *file)
{
	if (fflush(file->stream) != 0 || ferror(file->stream) ||
	    (!file->in_place && !move_into_place(file)))
		return error_from_errno(errno ? errno : EIO, "cannot write %s", file->path);
	return NULL;
}

void output_file_drop(struct output_file *file)
{
	if (file->stream)
		fclose(file->stream);
	if (file->temporary)
		unlink(file->temporary);
	free(file->temporary);
	free(file->path);
	*file = (struct output_file){0};
}
