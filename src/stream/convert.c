#include "stream/convert.h"

#include "cache/cache.h"
#include "stream/filter.h"

bool stream_is_recording(int fd)
{
	char start[STREAM_MAGIC_SIZE];
	ssize_t size = pread(fd, start, sizeof(start), 0);
	return size > 0 && stream_format_of(start, (size_t)size) != STREAM_UNKNOWN;
}

struct error *stream_read_profile(int fd, const struct read_options *options, struct profile **ret)
{
	AUTO(cache) struct cache *cache = cache_open();
	AUTO(stream_filter) struct stream_filter filter;
	struct error *err =
		stream_filter_run(&filter, &(struct stream_filter_options){.input_fd = fd,
									   .output_fd = -1,
									   .sysroot_fd = -1,
									   .cache = cache,
									   .to = STREAM_PROFILE,
									   .read = *options});
	*ret = filter.has_result ? TAKE(filter.result) : NULL;
	return err;
}
