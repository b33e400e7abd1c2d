// cli/report.c: reads, merges, filters and compares stored profiles.
#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "cli/command.h"
#include "profile/export/save.h"
#include "profile/filter.h"
#include "profile/formats/format.h"
#include "profile/formats/read.h"
#include "profile/merge.h"
#include "stream/convert.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

enum { TERMINAL_ROWS = 40, SNIFFED_BYTES = 4096 };

static const char help[] =
	"usage: truestack report [FILE]... [-o FILE] [OPTION]...\n"
	"\n"
	"Reads profiles, merges them, and writes the result in any format. It reads pprof, folded\n"
	"stacks, perf.data, the output of perf script, bpftrace and SystemTap, Go's text profiles\n"
	"and Sysprof captures.\n"
	"The default FILE is " DEFAULT_PROFILE_NAME ", and - is standard input.\n"
	"\n"
	"options:\n"
	"  -o, --output FILE     write .html, .svg, .txt, .folded, .pb.gz or .speedscope.json;\n"
	"                        without it, a table and a call tree go to standard output\n"
	"  --format FORMAT       html, svg, txt, folded, pprof or speedscope, whatever the name\n"
	"  --view VIEW           mixed, script or native (default mixed)\n"
	"  --lines               tell the lines of a function apart\n"
	"  --base FILE           show what got slower or faster since FILE; repeatable\n"
	"  --normalize           scale the base to the same total, to compare shares\n"
	"  --title TEXT          the heading (default: what was recorded, or the file's name)\n"
	"  --rows N              rows of the table; 0 is all (default: 40 on a terminal)\n"
	"  --sample-type TYPE    which of a profile's values to take, such as alloc_space or "
	"samples\n"
	"  --event EVENT         which of perf's events to take, by name or by number from 1\n"
	"\n"
	"filters, each repeatable:\n"
	"  -p, --pid PID         keep this process; a list may have commas\n"
	"  --comm GLOB           keep processes of this name\n"
	"  --tid TID             keep this thread; a list may have commas\n"
	"  --thread GLOB         keep threads of this name\n"
	"  --cgroup GLOB         keep this cgroup and those below it\n"
	"  --state STATE         on-cpu or off-cpu: keep that part of a --wall profile\n"
	"  --focus REGEX         keep stacks in which a frame matches\n"
	"  --ignore REGEX        drop stacks in which a frame matches\n"
	"\n"
	"examples:\n"
	"  truestack report -o app.html\n"
	"  truestack report host*.pb.gz --comm 'python*' --view script --lines\n"
	"  truestack report new.pb.gz --base old.pb.gz -o change.svg\n"
	"  bpftrace -e 'profile:hz:99 { @[kstack] = count(); }' | truestack report - -o k.svg\n";

enum {
	OPTION_FORMAT = OPTION_FIRST_LONG_ONLY,
	OPTION_VIEW,
	OPTION_LINES,
	OPTION_BASE,
	OPTION_NORMALIZE,
	OPTION_TITLE,
	OPTION_ROWS,
	OPTION_SAMPLE_TYPE,
	OPTION_EVENT,
	OPTION_TID,
	OPTION_FILTER, // plus an enum filter_subject
};

static const struct option long_options[] = {
	{"output", required_argument, NULL, 'o'},
	{"format", required_argument, NULL, OPTION_FORMAT},
	{"view", required_argument, NULL, OPTION_VIEW},
	{"lines", no_argument, NULL, OPTION_LINES},
	{"base", required_argument, NULL, OPTION_BASE},
	{"normalize", no_argument, NULL, OPTION_NORMALIZE},
	{"title", required_argument, NULL, OPTION_TITLE},
	{"rows", required_argument, NULL, OPTION_ROWS},
	{"sample-type", required_argument, NULL, OPTION_SAMPLE_TYPE},
	{"event", required_argument, NULL, OPTION_EVENT},
	{"pid", required_argument, NULL, 'p'},
	{"tid", required_argument, NULL, OPTION_TID},
	{"comm", required_argument, NULL, OPTION_FILTER + FILTER_PROCESS},
	{"thread", required_argument, NULL, OPTION_FILTER + FILTER_THREAD},
	{"cgroup", required_argument, NULL, OPTION_FILTER + FILTER_CGROUP},
	{"state", required_argument, NULL, OPTION_FILTER + FILTER_STATE},
	{"focus", required_argument, NULL, OPTION_FILTER + FILTER_FOCUS},
	{"ignore", required_argument, NULL, OPTION_FILTER + FILTER_IGNORE},
	{0},
};

struct paths VEC_OF(const char *);

struct report {
	struct paths inputs, bases;
	const char *output, *format, *sample_type, *event;
	struct write_options write;
	struct filter filter;
	bool normalize, rows_given;
};

static void report_drop(struct report *report)
{
	vec_drop(&report->inputs);
	vec_drop(&report->bases);
	filter_drop(&report->filter);
}

static struct error *add_ids(struct filter *filter, enum filter_subject binary, const char *option,
			     const char *list)
{
	AUTO(vec) struct option_ids ids = {0};
	TRY(option_ids(option, list, &ids));
	vec_for_each(id, &ids) {
		AUTO(heap) char *text = xasprintf("%d", *id);
		TRY(filter_add(filter, binary, text));
	}
	return NULL;
}

static struct error *take_option(struct report *report, int option)
{
	static const char *const states[] = {"on-cpu", "off-cpu", NULL};
	int choice;
	switch (option) {
	case OPTION_OPERAND:
	case OPTION_BASE:
		vec_push(option == OPTION_BASE ? &report->bases : &report->inputs, optarg);
		return NULL;
	case 'o':
		report->output = optarg;
		return NULL;
	case OPTION_FORMAT:
		report->format = optarg;
		return NULL;
	case OPTION_VIEW:
		TRY(option_choice("--view", optarg, view_names, &choice));
		report->write.view = choice;
		return NULL;
	case OPTION_LINES:
		report->write.lines = true;
		return NULL;
	case OPTION_NORMALIZE:
		report->normalize = true;
		return NULL;
	case OPTION_TITLE:
		report->write.title = optarg;
		return NULL;
	case OPTION_ROWS:
		report->rows_given = true;
		return option_number("--rows", optarg, 0, UINT32_MAX, &report->write.rows);
	case OPTION_SAMPLE_TYPE:
		report->sample_type = optarg;
		return NULL;
	case OPTION_EVENT:
		report->event = optarg;
		return NULL;
	case 'p':
		return add_ids(&report->filter, FILTER_PROCESS, "--pid", optarg);
	case OPTION_TID:
		return add_ids(&report->filter, FILTER_THREAD, "--tid", optarg);
	default:
		if (option == OPTION_FILTER + FILTER_STATE)
			TRY(option_choice("--state", optarg, states, &choice));
		return filter_add(&report->filter, option - OPTION_FILTER, optarg);
	}
}

static struct error *parse(int argc, char **argv, struct report *report)
{
	struct option_reader reader = {argc, argv, "o:p:", long_options};
	for (int option; (option = option_next(&reader)) != OPTIONS_END;)
		TRY(take_option(report, option));
	TRY(reader.error);
	for (char **word = reader.rest; word && *word; word++)
		vec_push(&report->inputs, *word);
	if (!report->inputs.count && access(DEFAULT_PROFILE_NAME, F_OK) < 0)
		return error_create(ERROR_USAGE,
				    "name a profile: there is no " DEFAULT_PROFILE_NAME " here");
	if (!report->inputs.count)
		vec_push(&report->inputs, DEFAULT_PROFILE_NAME);
	if (report->normalize && !report->bases.count)
		return error_create(ERROR_USAGE, "--normalize goes with --base");
	return NULL;
}

// What was whole before any damage is still worth a report.
static struct error *read_recording(int fd, const struct read_options *options,
				    struct profile **ret)
{
	struct error *err = stream_read_profile(fd, options, ret);
	if (err && *ret && (*ret)->total)
		notice_error(error_wrap(TAKE(err), "using only the start of %s", options->name));
	return err;
}

// A recording that came through a pipe has to be put in a file again.
static struct error *read_piped_recording(const struct buffer *content,
					  const struct read_options *options, struct profile **ret)
{
	AUTO(fd) int fd = memfd_create("recording", MFD_CLOEXEC);
	size_t start = MIN(content->size, SNIFFED_BYTES);
	if (fd < 0 || pwrite(fd, buffer_text(content), start, 0) < 0 || !stream_is_recording(fd))
		return NULL;
	if (!file_write_all(fd, content->data, content->size) || lseek(fd, 0, SEEK_SET) < 0)
		return error_from_errno(errno, "cannot hold it in memory");
	return read_recording(fd, options, ret);
}

static struct error *read_any(int fd, const struct read_options *options, struct profile **ret)
{
	if (stream_is_recording(fd))
		return read_recording(fd, options, ret);
	AUTO(buffer) struct buffer content = {0};
	TRY(file_read_start(fd, "it", sizeof(uint64_t), &content));
	if (content.size == sizeof(uint64_t) && !memcmp(content.data, &(uint64_t){0}, content.size))
		return error_create(ERROR_CORRUPT, "not a profile: it starts with zeros");
	TRY(file_read_fd(fd, "it", PROFILE_MAX_FILE_SIZE, &content));
	TRY(read_piped_recording(&content, options, ret));
	return *ret ? NULL : profile_read(content.data, content.size, options, ret);
}

// *ret is NULL at first, and the caller's to free even after a failure.
static struct error *load_file(const struct report *report, const char *path, struct profile **ret)
{
	bool is_stdin = streq(path, "-");
	const char *name = is_stdin ? "standard input" : path;
	AUTO(fd) int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(errno, "cannot open %s", name);
	struct error *err =
		read_any(fd, &(struct read_options){name, report->sample_type, report->event}, ret);
	if (err)
		return error_wrap(err, "%s", name);
	if (!(*ret)->total)
		notice(NOTICE_WARNING, "%s holds no samples", name);
	return NULL;
}

static struct error *load(const struct report *report, const struct paths *paths,
			  struct profile **ret)
{
	AUTO(profile) struct profile *sum = NULL;
	TRY(load_file(report, paths->items[0], &sum));
	for (size_t i = 1; i < paths->count; i++) {
		AUTO(profile) struct profile *part = NULL;
		TRY(load_file(report, paths->items[i], &part));
		struct error *err = profile_merge(&sum, &part);
		if (err)
			return error_wrap(err, "cannot merge %s", paths->items[i]);
	}
	uint64_t unfiltered = sum->total;
	filter_apply(&report->filter, &sum);
	if (unfiltered && !sum->total)
		notice(NOTICE_WARNING, "no stack of %s passes the filters", paths->items[0]);
	*ret = TAKE(sum);
	return NULL;
}

static struct error *load_base(const struct report *report, struct profile **profile,
			       struct profile **base)
{
	TRY(load(report, &report->bases, base));
	struct error *err = profile_reconcile(profile, base);
	if (err)
		return error_wrap(err, "cannot compare with %s", report->bases.items[0]);
	if (report->normalize && (*base)->total)
		profile_scale(base, (double)(*profile)->total / (double)(*base)->total);
	return NULL;
}

static struct error *open_output(struct report *report, const struct format **format,
				 struct output_file *file)
{
	const char *path = report->output ?: "-";
	TRY(format_find(report->format ?: report->output ? NULL : "txt", path, format));
	if (report->bases.count && !(*format)->compares)
		return error_create(ERROR_USAGE,
				    "%s cannot show a base: use txt, svg, html or folded",
				    (*format)->name);
	TRY(output_file_open(path, file));
	vec_for_each(input, &report->inputs)
		TRY(output_file_check_apart(file, *input));
	vec_for_each(input, &report->bases)
		TRY(output_file_check_apart(file, *input));
	file->keeps_old = streq(path_basename(path), DEFAULT_PROFILE_NAME);
	bool on_terminal = isatty(fileno(file->stream));
	if (on_terminal && (*format)->binary)
		return error_create(ERROR_USAGE, "%s is not for a terminal: add -o FILE",
				    (*format)->name);
	if (on_terminal && !report->rows_given)
		report->write.rows = TERMINAL_ROWS;
	return NULL;
}

static struct error *run(int argc, char **argv)
{
	AUTO(report) struct report report = {0};
	TRY(parse(argc, argv, &report));
	const struct format *format;
	AUTO(output_file) struct output_file file = {0};
	TRY(open_output(&report, &format, &file));

	AUTO(profile) struct profile *profile = NULL, *base = NULL;
	TRY(load(&report, &report.inputs, &profile));
	if (report.bases.count)
		TRY(load_base(&report, &profile, &base));
	report.write.base = base;
	AUTO(heap)
	char *title =
		xasprintf(report.inputs.count > 1 ? "%s and %zu more" : "%s",
			  *profile->title ? profile->title : path_basename(report.inputs.items[0]),
			  report.inputs.count - 1);
	report.write.title = report.write.title ?: title;
	format->write(profile, &report.write, file.stream);
	return output_file_commit(&file);
}

const struct command report_command = {.name = "report",
				       .summary = "convert, merge, filter and compare profiles",
				       .help = help,
				       .run = run};
