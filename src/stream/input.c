#include "stream/input.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

enum {
	LONG_WAIT_MS = 1000,
	MAX_DRAIN_SECONDS = 10,
	PIPE_SIZE = 1 << 20,
};
enum { READ_SIZE = 1 << 17, MAPPED_SIZE = 2 << 20 };

void input_start(struct input *input)
{
	struct stat status;
	input->is_file = fstat(input->fd, &status) == 0 && S_ISREG(status.st_mode) &&
			 lseek(input->fd, 0, SEEK_CUR) == 0;
	if (input->is_file && !succeeded(file_map_init(&input->map, input->fd)))
		input->map = (struct file_map){0};
	// A pipe of the default size holds four samples, and a writer that has to wait loses some.
	if (!input->is_file && fcntl(input->fd, F_GETPIPE_SZ) < PIPE_SIZE)
		fcntl(input->fd, F_SETPIPE_SZ, PIPE_SIZE);
}

void input_drop(struct input *input)
{
	window_drop(&input->window);
	file_map_drop(&input->map);
	if (input->owns_fd)
		close(input->fd);
}

// Ctrl-C reaches the writer of a pipe too, which still has its last samples to send.
static void check_interrupts(struct input *input, bool is_idle)
{
	int count = input->interrupts ? input->interrupts() : 0;
	bool is_drained_copy = input->owns_fd && input->stop_ns;
	if (!count || input->is_stopped || (count == 1 && is_drained_copy))
		return;
	if (input->is_file || count > 1 ||
	    (input->stop_ns && (is_idle || monotonic_ns() > input->stop_ns))) {
		input->is_stopped = true;
		notice(NOTICE_INFO, "interrupted: stopping at byte offset %lu", input->offset);
	} else if (!input->stop_ns) {
		input->stop_ns = monotonic_ns() + MAX_DRAIN_SECONDS * NS_PER_SECOND;
		notice(NOTICE_INFO, "interrupted: draining the input (Ctrl-C again stops at once)");
	}
}

static void wait_for_bytes(struct input *input)
{
	struct pollfd wanted = {.fd = input->fd, .events = POLLIN};
	check_interrupts(input, false);
	for (int waits = 0; !input->is_file && !input->is_stopped; waits++) {
		int ready = poll(&wanted, 1, waits ? LONG_WAIT_MS : 0);
		if (ready > 0 || (ready < 0 && errno != EINTR))
			return;
		if (input->on_wait)
			input->on_wait(input->context, waits && !ready);
		check_interrupts(input, waits > 1 && !ready);
	}
}

static bool show_mapped(struct input *input, size_t wanted)
{
	size_t start = MIN(input->offset, input->map.size);
	if (file_map_was_cut(&input->map)) {
		input->read_errno = EIO;
		return false;
	}
	window_show(&input->window, input->map.data, start,
		    MIN(input->map.size - start, MAPPED_SIZE));
	return input->window.size >= wanted;
}

bool input_fill(struct input *input, size_t size)
{
	while (input->window.size < size) {
		wait_for_bytes(input);
		if (input->is_stopped || input->read_errno)
			return false;
		if (input->map.size)
			return show_mapped(input, size);
		size_t room;
		uint8_t *end = window_room(&input->window, &room);
		ssize_t got = read(input->fd, end, MIN(room, READ_SIZE));
		if (got == 0)
			return false;
		if (got > 0)
			input->window.size += (size_t)got;
		else if (errno != EINTR && errno != EAGAIN)
			input->read_errno = errno;
	}
	return true;
}

struct error *input_cut_error(const struct input *input, const char *what)
{
	if (input->is_stopped)
		return NULL;
	if (input->read_errno)
		return error_from_errno(input->read_errno, "cannot read at byte offset %lu",
					input->offset + input->window.size);
	return error_create(ERROR_CORRUPT, "truncated in %s at byte offset %lu (it ends at %lu)",
			    what, input->offset, input->offset + input->window.size);
}

struct error *input_end_error(const struct input *input, const char *what)
{
	return input->window.size || input->read_errno ? input_cut_error(input, what) : NULL;
}

struct error *input_make_seekable(struct input *input)
{
	if (input->is_file)
		return NULL;
	AUTO(heap) char *path = xasprintf("%s/truestack-XXXXXX", temporary_folder() ?: "/var/tmp");
	AUTO(fd) int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0 || unlink(path) < 0)
		return error_from_errno(errno, "cannot make a temporary copy, %s", path);
	while (input_fill(input, 1)) {
		if (!file_write_all(fd, input->window.data, input->window.size))
			return error_from_errno(errno, "cannot write a temporary copy, %s", path);
		input_consume(input, input->window.size);
	}
	input->fd = TAKE_FD(fd);
	input->is_file = input->owns_fd = true;
	input->is_stopped = false;
	input_seek(input, 0);
	return NULL;
}

bool input_read_at(const struct input *input, uint64_t offset, uint64_t size, struct buffer *out)
{
	struct stat status;
	if (fstat(input->fd, &status) < 0 || offset > (uint64_t)status.st_size ||
	    size > (uint64_t)status.st_size - offset)
		return false;
	return pread(input->fd, buffer_extend(out, size), size, (off_t)offset) == (ssize_t)size;
}

void input_seek(struct input *input, uint64_t offset)
{
	if (lseek(input->fd, (off_t)offset, SEEK_SET) < 0)
		input->read_errno = errno;
	input->offset = offset;
	input->window.size = 0;
}
