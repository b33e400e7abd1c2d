#include "profile/export/rotation.h"

#include "base/file.h"
#include "base/util.h"

#include <errno.h>
#include <glob.h>

#define DIGIT "[0-9]"
#define THREE_DIGITS DIGIT DIGIT DIGIT
#define ANY_TIME \
	"-" THREE_DIGITS THREE_DIGITS DIGIT DIGIT "T" THREE_DIGITS THREE_DIGITS "." THREE_DIGITS "Z"

static size_t stem_length(const struct rotation *rotation)
{
	const char *suffix = rotation->format->suffix;
	return strlen(rotation->path) - (ends_with(rotation->path, suffix) ? strlen(suffix) : 0);
}

static struct error *open_at_time(const struct rotation *rotation, uint64_t time_ns,
				  struct output_file *ret)
{
	time_t seconds = (time_t)(time_ns / NS_PER_SECOND);
	struct tm utc;
	char stamp[32];
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &utc));
	AUTO(heap)
	char *path =
		xasprintf("%.*s-%s.%03lluZ%s", (int)stem_length(rotation), rotation->path, stamp,
			  time_ns % NS_PER_SECOND / NS_PER_MS, rotation->format->suffix);
	return output_file_open(path, ret);
}

struct error *rotation_check(const struct rotation *rotation)
{
	if (streq(rotation->path, "-") || starts_with(rotation->path, "/dev/std"))
		return error_create(ERROR_USAGE, "--rotate needs a file's name after -o");
	AUTO(output_file) struct output_file trial = {0};
	return open_at_time(rotation, clock_ns(CLOCK_REALTIME), &trial);
}

static struct error *remove_oldest(const struct rotation *rotation)
{
	AUTO(buffer) struct buffer pattern = {0};
	for (size_t i = 0, length = stem_length(rotation); i < length; i++)
		buffer_printf(&pattern, strchr("*?[\\", rotation->path[i]) ? "\\%c" : "%c",
			      rotation->path[i]);
	buffer_printf(&pattern, ANY_TIME "%s", rotation->format->suffix);
	__attribute__((cleanup(globfree))) glob_t files = {0};
	glob(pattern.data, 0, NULL, &files);
	for (size_t i = 0; i + rotation->keep < files.gl_pathc; i++)
		if (unlink(files.gl_pathv[i]) < 0 && errno != ENOENT)
			return error_from_errno(errno, "cannot remove %s", files.gl_pathv[i]);
	return NULL;
}

struct error *rotation_write(const struct rotation *rotation, const struct profile *profile)
{
	AUTO(output_file) struct output_file file = {0};
	TRY(open_at_time(rotation, profile->start_ns, &file));
	rotation->format->write(profile, rotation->options, file.stream);
	TRY(output_file_commit(&file));
	return rotation->keep ? remove_oldest(rotation) : NULL;
}
