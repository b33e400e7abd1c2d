#include "base/file.h"

#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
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

DIR *file_open_folder(int root_fd, const char *path)
{
	AUTO(fd) int handle = open_handle(root_fd, path);
	AUTO(heap) char *link = xasprintf("/proc/self/fd/%d", handle);
	return handle < 0 ? NULL : opendir(link);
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

struct error *file_read_regular(const char *path, size_t limit, struct buffer *out)
{
	AUTO(fd) int fd = -1;
	TRY(file_open_regular(HOST_ROOT, path, &fd));
	return file_read_fd(fd, path, limit, out);
}

struct error *file_read_start(int fd, const char *name, size_t size, struct buffer *out)
{
	for (ssize_t got = 1; got && out->size < size;) {
		size_t had = out->size;
		got = read(fd, buffer_extend(out, size - had), size - had);
		buffer_truncate(out, had + (size_t)MAX(got, 0));
		if (got < 0 && errno != EINTR)
			return error_from_errno(errno, "cannot read %s", name);
	}
	return NULL;
}

void file_allow_many(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

const char *temporary_folder(void)
{
	const char *folder = getenv("TMPDIR");
	return folder && *folder ? folder : NULL;
}

bool file_size_is_allowed(uint64_t size)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_FSIZE, &limit) < 0 || size <= limit.rlim_cur)
		return true;
	errno = EFBIG;
	return false;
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
