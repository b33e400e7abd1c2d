// base/file.h: reading files that others control, and writing files whole or not at all.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdbool.h>

#define HOST_ROOT (-1)

// Opens a regular file to read. A FIFO or a device is refused without being opened. With a
// directory as root_fd, neither the path nor a symlink on it can lead outside that directory.
MUST_USE struct error *file_open_regular(int root_fd, const char *path, int *ret);

// Append all of a file or stream to *out, and refuse more than limit bytes.
MUST_USE struct error *file_read_fd(int fd, const char *name, size_t limit, struct buffer *out);
MUST_USE struct error *file_read(const char *path, size_t limit, struct buffer *out);

// Raises the limit on open files as far as it goes: each module holds one.
void file_allow_many(void);

// Writes every byte, or fails with errno set.
bool file_write_all(int fd, const void *data, size_t size);

// A file that takes its name only when it is committed. "-" is standard output; that, a FIFO
// and a device are written in place.
struct output_file {
	FILE *stream;
	char *path;	 // where it will be, with symlinks followed
	char *temporary; // its name meanwhile, on file systems without unnamed files
	bool in_place;
};

// Fails at once if the file could not be written later.
MUST_USE struct error *output_file_open(const char *path, struct output_file *ret);
MUST_USE struct error *output_file_commit(struct output_file *file);
void output_file_drop(struct output_file *file); // discards what was not committed
