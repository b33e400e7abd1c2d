// base/file.h: reading files that others control, and writing files whole or not at all.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <dirent.h>
#include <stdbool.h>

#define HOST_ROOT (-1)

// Opens a regular file to read. A FIFO or a device is refused without being opened. With a
// directory as root_fd, neither the path nor a symlink on it can lead outside that directory.
MUST_USE struct error *file_open_regular(int root_fd, const char *path, int *ret);
DIR *file_open_folder(int root_fd, const char *path); // the same for a folder, or NULL

// Append all of a file or stream to *out, and refuse more than limit bytes.
MUST_USE struct error *file_read_fd(int fd, const char *name, size_t limit, struct buffer *out);
MUST_USE struct error *file_read(const char *path, size_t limit, struct buffer *out);
// For a path that the user did not give: a FIFO or a device is refused, and cannot make it hang.
MUST_USE struct error *file_read_regular(const char *path, size_t limit, struct buffer *out);
// Reads until *out has `size` bytes or the stream ends, to tell its format before the rest.
MUST_USE struct error *file_read_start(int fd, const char *name, size_t size, struct buffer *out);

// Raises the limit on open files as far as it goes: each module holds one.
void file_allow_many(void);

const char *temporary_folder(void); // $TMPDIR, or NULL if that is unset or empty

// Whether RLIMIT_FSIZE lets a file grow to size; else errno is set. Going beyond raises SIGXFSZ.
bool file_size_is_allowed(uint64_t size);

// Writes every byte, or fails with errno set.
bool file_write_all(int fd, const void *data, size_t size);

// A file that takes its name only when it is committed. "-" is standard output; that, a FIFO
// and a device are written in place.
struct output_file {
	FILE *stream;
	char *path; // as it was given
	bool in_place;
	bool keeps_old; // set this to keep the file that it replaces, as NAME.old
	// Unless it is in place: where it will be, with symlinks followed.
	int folder;
	char *name;
	char *temporary; // its name meanwhile, on file systems without unnamed files
};

// Fails at once if the file could not be written later, or if another user's link would lead root
// out of that user's folders.
MUST_USE struct error *output_file_open(const char *path, struct output_file *ret);
// Fails if it would replace the file `input`, where "-" is standard input.
MUST_USE struct error *output_file_check_apart(const struct output_file *file, const char *input);
MUST_USE struct error *output_file_commit(struct output_file *file);
void output_file_drop(struct output_file *file); // discards what was not committed
