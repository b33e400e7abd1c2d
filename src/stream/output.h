// stream/output.h: buffered writing that remembers its first failure.
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

struct output {
	int fd; // not owned
	bool is_seekable;
	uint64_t offset; // of the next byte
	int write_errno;
	struct buffer pending;
};

struct output output_to(int fd);
void output_write(struct output *output, const void *data, size_t size);
void output_flush(struct output *output);
// Changes bytes that were written, if the output is seekable.
void output_patch(struct output *output, uint64_t offset, const void *data, size_t size);
