// stream/input.h: reads a file, a pipe or a FIFO into a window, however its bytes arrive.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "binary/elf/file_map.h"
#include "stream/window.h"

#include <stdbool.h>

struct input {
	// The caller sets these; all but fd may be 0.
	int fd;			 // not owned
	int (*interrupts)(void); // how often the user has asked to stop
	// Called when nothing is there to read, and again when that has lasted a while.
	void (*on_wait)(void *context, bool is_long);
	void *context;

	struct window window;
	struct file_map map; // of a regular file, if it can be mapped
	uint64_t offset;     // of the window's first byte
	bool is_file, is_stopped;
	bool owns_fd;
	uint64_t stop_ns;
	int read_errno;
};

void input_start(struct input *input);
void input_drop(struct input *input);

// Waits until the window has size bytes, at most WINDOW_MAX_RECORD_SIZE. False if it never will.
bool input_fill(struct input *input, size_t size);

static inline void input_consume(struct input *input, size_t size)
{
	window_consume(&input->window, size);
	input->offset += size;
}

// Why input_fill() failed inside `what`. NULL if the user stopped it.
MUST_USE struct error *input_cut_error(const struct input *input, const char *what);
// The same between records, where the stream may end.
MUST_USE struct error *input_end_error(const struct input *input, const char *what);

// Before anything is consumed: copies a pipe to a temporary file, so that the two below work.
MUST_USE struct error *input_make_seekable(struct input *input);
// Appends to *out. False if the file does not have all of those bytes.
bool input_read_at(const struct input *input, uint64_t offset, uint64_t size, struct buffer *out);
void input_seek(struct input *input, uint64_t offset);
