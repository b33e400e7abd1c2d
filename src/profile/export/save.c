#include "profile/export/save.h"

#include "base/util.h"

#include <errno.h>

static struct error *write_to(struct output_file *file, const struct profile *profile,
			      const struct format *format, const struct write_options *options)
{
	format->write(profile, options, file->stream);
	return output_file_commit(file);
}

static struct error *rescue(struct error *err, const struct profile *profile, const char *title)
{
	const char *const folders[] = {temporary_folder(), "/tmp", "/var/tmp", "/dev/shm"};
	const struct format *format;
	error_destroy(format_find(NULL, DEFAULT_PROFILE_NAME, &format));
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		AUTO(heap) char *path = xasprintf("%s/truestack-XXXXXX.pb.gz", folders[i] ?: "");
		AUTO(fd) int fd = folders[i] ? mkstemps(path, strlen(".pb.gz")) : -1;
		AUTO(output_file) struct output_file file = {0};
		if (fd < 0)
			continue;
		if (succeeded(output_file_open(path, &file)) &&
		    succeeded(write_to(&file, profile, format,
				       &(struct write_options){.title = title})))
			return error_hint(
				err, "the profile is in %s instead; 'truestack report' converts it",
				path);
		unlink(path);
	}
	return err;
}

struct error *profile_save(const struct profile *profile, const struct format *format,
			   const struct write_options *options, struct output_file *file)
{
	file->keeps_old = streq(path_basename(file->path), DEFAULT_PROFILE_NAME);
	struct error *err = write_to(file, profile, format, options);
	// A reader that has closed its pipe has seen enough.
	return err && err->errno_value != EPIPE ? rescue(err, profile, options->title) : err;
}
