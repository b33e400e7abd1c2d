// Any bytes as a profile: pprof, or any of the text formats. What is read is written in every
// format, and the stored form has to read back with the same total.
#include "base/util.h"
#include "profile/formats/format.h"
#include "profile/formats/read.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct read_options read_options = {.name = "input"};

static void write_as(const char *name, const struct profile *profile, enum view view)
{
	const struct format *format;
	AUTO(buffer) struct buffer written = {0};
	if (!succeeded(format_find(name, "", &format)))
		abort();
	FILE *stream = open_memstream(&written.data, &written.size);
	format->write(profile, &(struct write_options){view, .lines = true}, stream);
	fclose(stream);

	AUTO(profile) struct profile *again = NULL;
	if (format->binary && profile->total <= INT64_MAX &&
	    (!succeeded(profile_read(written.data, written.size, &read_options, &again)) ||
	     again->total != profile->total))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const formats[] = {"pprof", "folded",     "txt",    "svg",
					      "html",  "speedscope", "firefox"};
	AUTO(profile) struct profile *profile = NULL;
	struct read_options options = read_options;
	options.event = size % 5 ? NULL : "cpu_core/cycles/P";
	options.sample_type = size % 7 ? NULL : size % 2 ? "samples" : "alloc_objects";
	if (succeeded(profile_read(data, size, &options, &profile)))
		for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
			write_as(formats[i], profile, size % VIEW_COUNT);
	return 0;
}
