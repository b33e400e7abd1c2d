#include "stream/output.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { FLUSH_SIZE = 1 << 16 };

struct output output_to(int fd)
{
	struct stat status;
	return (struct output){fd, fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
					   lseek(fd, 0, SEEK_CUR) == 0 &&
					   !(fcntl(fd, F_GETFL) & O_APPEND)};
}

void output_flush(struct output *output)
{
	if (!output->pending.size)
		return;
	if (!output->write_errno &&
	    !file_write_all(output->fd, output->pending.data, output->pending.size))
		output->write_errno = errno;
	buffer_truncate(&output->pending, 0);
}

void output_write(struct output *output, const void *data, size_t size)
{
	if (!size)
		return;
	buffer_append(&output->pending, data, size);
	output->offset += size;
	if (output->pending.size >= FLUSH_SIZE)
		output_flush(output);
}

void output_patch(struct output *output, uint64_t offset, const void *data, size_t size)
{
	output_flush(output);
	if (output->is_seekable && !output->write_errno &&
	    pwrite(output->fd, data, size, (off_t)offset) < 0)
		output->write_errno = errno;
}
