// What the targets for perf.data and Sysprof captures share.
#pragma once

#include "stream/filter.h"
#include "stream/summary.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Filters the bytes to each kind of output.
static inline void fuzz_stream(enum stream_format from, const uint8_t *data, size_t size)
{
	AUTO(fd) int input = memfd_create("input", MFD_CLOEXEC);
	if (!file_write_all(input, data, size))
		abort();
	for (enum stream_format to = from; to <= STREAM_PROFILE; to++) {
		AUTO(fd) int output = memfd_create("output", MFD_CLOEXEC);
		lseek(input, 0, SEEK_SET);
		lseek(output, (off_t)(size % 2), SEEK_SET); // then it is written like a pipe
		struct stream_filter_options options = {input, output, -1, .from = from, .to = to};
		options.read.event = size % 3 ? NULL : "cycles";
		AUTO(stream_filter) struct stream_filter filter;
		error_destroy(stream_filter_run(&filter, &options));
		AUTO(buffer) struct buffer summary = {0};
		summary_put(&filter.replay, &summary);
	}
}
