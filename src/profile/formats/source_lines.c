#include "profile/formats/source_lines.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "profile/formats/writers.h"

#include <sys/stat.h>

enum { CONTEXT = 4, MAX_LEAD = 60, MAX_LINE_LENGTH = 400, MAX_FILE_SIZE = 16 << 20 };

struct wanted_lines {
	const char *path;
	uint32_t first, last;
};

static int by_path_and_line(const void *left, const void *right)
{
	const struct wanted_lines *a = left, *b = right;
	return strcmp(a->path, b->path) ?: COMPARE(a->first, b->first);
}

static bool is_open_to(const struct stat *status, uid_t user)
{
	return status->st_mode & S_IROTH || (user && status->st_uid == user);
}

// Those that lead to the working folder count as open, since the person who asks has chosen it.
static bool folders_are_open_to(const char *path, uid_t user)
{
	AUTO(heap) char *working = getcwd(NULL, 0);
	AUTO(heap) char *inside = xasprintf("%s/", working ?: "");
	for (const char *end = path; (end = strchr(end, '/')); end++) {
		AUTO(heap) char *folder = xasprintf("%.*s/", (int)(end - path), path);
		struct stat status;
		if (!starts_with(inside, folder) &&
		    (stat(folder, &status) < 0 ||
		     !(status.st_mode & S_IXOTH || (user && status.st_uid == user))))
			return false;
	}
	return true;
}

// Root could read any file, so it asks what its own user, behind sudo, could.
static bool may_be_shown(int fd, const struct stat *status)
{
	uint64_t user = 0;
	if (geteuid())
		return is_open_to(status, geteuid());
	text_to_number(getenv("SUDO_UID") ?: "", UINT32_MAX, &user);
	AUTO(heap) char *link = xasprintf("/proc/self/fd/%d", fd);
	AUTO(heap) char *real = realpath(link, NULL);
	return real && !starts_with(real, "/proc/") && !starts_with(real, "/sys/") &&
	       is_open_to(status, (uid_t)user) && folders_are_open_to(real, (uid_t)user);
}

static bool read_source(const struct profile *profile, const char *path, struct buffer *text)
{
	AUTO(fd) int fd = -1;
	struct stat status;
	if (!succeeded(file_open_regular(HOST_ROOT, path, &fd)) || fstat(fd, &status) < 0)
		return false;
	if (!may_be_shown(fd, &status))
		notice(NOTICE_WARNING, "%s is private, so its source is left out", path);
	else if (profile->start_ns &&
		 timespec_ns(status.st_mtim) > profile->start_ns + profile->duration_ns)
		notice(NOTICE_WARNING,
		       "%s has changed since the recording, so its source is left out", path);
	else
		return succeeded(file_read_fd(fd, path, MAX_FILE_SIZE, text));
	return false;
}

static void put_lines(char *rest, const struct wanted_lines *wanted, const struct wanted_lines *end,
		      struct buffer *out)
{
	const char *joint = "";
	uint32_t until = 0;
	char *line;
	for (uint32_t number = 1; rest && *rest && (line = strsep(&rest, "\n")); number++) {
		for (; wanted < end && wanted->first <= number; wanted++)
			until = MAX(until, wanted->last);
		if (number > until)
			continue;
		buffer_printf(out, "%s\"%u\":", joint, number);
		text_put_json(out, line, MIN(strcspn(line, "\r"), MAX_LINE_LENGTH));
		joint = ",";
	}
}

void source_lines_write(const struct profile *profile, FILE *out)
{
	AUTO(vec) VEC(struct wanted_lines) all = {0};
	for (uint32_t i = 0; i < profile->frames.values.count; i++) {
		const struct frame *frame = profile_frame_at(profile, i);
		uint32_t lead = frame->first_line && frame->line - frame->first_line < MAX_LEAD
					? frame->line - frame->first_line
					: MIN(frame->line, CONTEXT);
		if (frame->line && *frame->file)
			vec_push(&all, (struct wanted_lines){frame->file, frame->line - lead,
							     frame->line + CONTEXT});
	}
	vec_sort(&all, by_path_and_line);
	AUTO(buffer) struct buffer json = {0};
	size_t found = 0;
	fputc('{', out);
	for (size_t first = 0, end; first < all.count; first = end) {
		const char *path = all.items[first].path;
		for (end = first; end < all.count && all.items[end].path == path;)
			end++;
		AUTO(buffer) struct buffer text = {0};
		if (!read_source(profile, path, &text))
			continue;
		buffer_puts(&json, found++ ? ",\n" : "");
		writer_put_json(&json, path);
		buffer_puts(&json, ":{");
		put_lines(text.data, all.items + first, all.items + end, &json);
		buffer_putc(&json, '}');
		writer_flush(&json, out);
	}
	fputc('}', out);
	if (!found)
		notice(NOTICE_WARNING,
		       "--source found none of the profile's files: run it where they "
		       "are, in the folder that the program ran in");
}
