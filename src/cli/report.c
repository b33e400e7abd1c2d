// cli/report.c: reads, merges, filters and compares stored profiles.
#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/view_options.h"
#include "profile/export/save.h"
#include "profile/filter.h"
#include "profile/formats/format.h"
#include "profile/formats/read.h"
#include "profile/labels.h"
#include "profile/merge.h"
#include "stream/convert.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { TERMINAL_ROWS = 40, SNIFFED_BYTES = 4096 };

// clang-format off
static const char help[] =
	"usage: truestack report [FILE]... [-o FILE] [OPTION]...\n"
	"\n"
	"Reads profiles, merges them, and writes the result in any format. It reads pprof, folded\n"
	"stacks, perf.data, the output of perf script, bpftrace and SystemTap, Go's text profiles\n"
	"and Sysprof captures.\n"
	"The default FILE is " DEFAULT_PROFILE_NAME ", and - is standard input.\n"
	"\n"
	"options:\n"
	"  -o, --output FILE     write .html, .svg, .txt, .folded, .pb.gz, .speedscope.json or\n"
	"                        .firefox.json; without it, one screen says where the time went\n"
	"  --format FORMAT       html, svg, txt, folded, pprof, speedscope or firefox\n"
	VIEW_HELP
	TABLE_HELP
	OUTPUT_HELP
	"  --from SECS           leave out what came before this second of the recording\n"
	"  --to SECS             ... and what came after this one\n"
	"  --base FILE           show what got slower or faster since FILE; repeatable\n"
	"  --normalize           scale the base to the same total, to compare shares\n"
	"  --title TEXT          the heading (default: what was recorded, or the file's name)\n"
	"  --rows N              show that many rows of the table, and the call tree; 0 is all\n"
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
	"  --state STATE         on-cpu, runnable, off-cpu or suspended: that part of --wall\n"
	"  --focus REGEX         keep stacks in which a frame matches\n"
	"  --ignore REGEX        drop stacks in which a frame matches\n"
	"\n"
	"examples:\n"
	"  truestack report -o app.html\n"
	"  truestack report host*.pb.gz --comm 'python*' --view script --lines\n"
	"  truestack report --from 12 --to 14.5 --group-by thread\n"
	"  truestack report new.pb.gz --base old.pb.gz -o change.svg\n"
	"  bpftrace -e 'profile:hz:99 { @[kstack] = count(); }' | truestack report - -o k.svg\n";
// clang-format on

enum {
	OPTION_FORMAT = OPTION_FIRST_LONG_ONLY,
	OPTION_FROM,
	OPTION_TO,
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
	VIEW_LONG_OPTIONS,
	TABLE_LONG_OPTIONS,
	OUTPUT_LONG_OPTIONS,
	{"from", required_argument, NULL, OPTION_FROM},
	{"to", required_argument, NULL, OPTION_TO},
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

struct report {
	struct string_list inputs, bases;
	const char *output, *format, *sample_type, *event;
	struct view_options view;
	int64_t from_ns, to_ns; // after the start
	bool normalize, rows_given, cuts;
};

static void report_drop(struct report *report)
{
	vec_drop(&report->inputs);
	vec_drop(&report->bases);
	view_options_drop(&report->view);
}

static struct error *add_ids(struct filter *filter, enum filter_subject subject, const char *option,
			     const char *list)
{
	AUTO(vec) struct option_ids ids = {0};
	TRY(option_ids(option, list, &ids));
	vec_for_each(id, &ids) {
		AUTO(heap) char *text = xasprintf("%d", *id);
		TRY(filter_add(filter, subject, text));
	}
	return NULL;
}

static struct error *take_time(const char *name, int64_t *ret)
{
	double seconds = 0;
	if (optarg[strspn(optarg, "0.")] || !strchr(optarg, '0')) // option_seconds() refuses 0
		TRY(option_seconds(name, optarg, &seconds));
	*ret = (int64_t)MIN(seconds * NS_PER_SECOND, (double)TIMELINE_MAX_TIME_NS / 4);
	return NULL;
}

static struct error *take_option(struct report *report, int option)
{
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
	case OPTION_FROM:
		report->cuts = true;
		return take_time("--from", &report->from_ns);
	case OPTION_TO:
		report->cuts = true;
		return take_time("--to", &report->to_ns);
	case OPTION_NORMALIZE:
		report->normalize = true;
		return NULL;
	case OPTION_TITLE:
		report->view.write.title = optarg;
		return NULL;
	case OPTION_ROWS:
		report->rows_given = true;
		return option_number("--rows", optarg, 0, UINT32_MAX, &report->view.write.rows);
	case OPTION_SAMPLE_TYPE:
		report->sample_type = optarg;
		return NULL;
	case OPTION_EVENT:
		report->event = optarg;
		return NULL;
	case 'p':
		return add_ids(&report->view.filter, FILTER_PROCESS, "--pid", optarg);
	case OPTION_TID:
		return add_ids(&report->view.filter, FILTER_THREAD, "--tid", optarg);
	default:
		if (view_owns_option(option))
			return view_option(&report->view, option, optarg);
		if (option == OPTION_FILTER + FILTER_STATE)
			TRY(option_choice("--state", optarg, thread_state_names, &choice));
		return filter_add(&report->view.filter, option - OPTION_FILTER, optarg);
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
	if (report->from_ns >= report->to_ns)
		return error_create(ERROR_USAGE, "--to has to be later than --from");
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

struct profiles VEC_OF(struct profile *);

static void profiles_drop(struct profiles *profiles)
{
	vec_for_each(profile, profiles)
		profile_destroy(*profile);
	vec_drop(profiles);
}

// --from and --to count from the earliest file. To find it, files are read twice, so that a day of
// them need not fit in memory. *kept gets a lone file, and those that cannot be read again.
static struct error *find_start(const struct report *report, const struct string_list *paths,
				struct profiles *kept, uint64_t *ret)
{
	*ret = UINT64_MAX;
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];
		struct profile **part = &kept->items[i];
		TRY(load_file(report, path, part));
		if ((*part)->total && !profile_has_times(*part))
			return error_hint(
				error_create(ERROR_FAILED,
					     "%s does not say when its samples were taken", path),
				"--from and --to need a recording by this version, or by perf");
		if (i && !*ret != !(*part)->start_ns)
			return error_create(ERROR_FAILED, "%s and %s do not share a clock",
					    paths->items[0], path);
		*ret = MIN(*ret, (*part)->start_ns);
		struct stat status;
		if (paths->count > 1 && stat(path, &status) == 0 && S_ISREG(status.st_mode))
			profile_destroy(TAKE(*part));
	}
	return NULL;
}

static struct error *load(const struct report *report, const struct string_list *paths,
			  struct profile **ret)
{
	AUTO(profiles) struct profiles kept = {0};
	while (kept.count < paths->count)
		vec_push(&kept, NULL);
	uint64_t start_ns = 0;
	if (report->cuts)
		TRY(find_start(report, paths, &kept, &start_ns));
	AUTO(profile) struct profile *sum = NULL;
	for (size_t i = 0; i < paths->count; i++) {
		AUTO(profile) struct profile *part = TAKE(kept.items[i]);
		if (!part)
			TRY(load_file(report, paths->items[i], &part));
		if (report->cuts)
			profile_cut(&part, (int64_t)start_ns + report->from_ns,
				    (int64_t)start_ns + report->to_ns);
		if (!sum || (report->cuts && !sum->duration_ns && !sum->total)) {
			profile_destroy(sum);
			sum = TAKE(part);
		}
		struct error *err = part ? profile_merge(&sum, &part) : NULL;
		if (err)
			return error_wrap(err, "cannot merge %s", paths->items[i]);
	}
	if (!sum)
		return error_create(ERROR_NOT_FOUND, "no profile was named");
	if (report->cuts && !sum->total)
		notice(NOTICE_WARNING, "no sample of %s lies between --from and --to",
		       paths->items[0]);
	uint64_t unfiltered = sum->total;
	view_options_check(&report->view, sum);
	filter_apply(&report->view.filter, &sum);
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
		report->view.write.rows = TERMINAL_ROWS;
	view_options_settle(&report->view, (*format)->is_for_people);
	if (report->view.write.with_source && !streq((*format)->name, "html"))
		return error_create(ERROR_USAGE, "--source goes with -o FILE.html");
	return NULL;
}

static bool wants_first_screen(const struct report *report)
{
	return report->view.write.view == VIEW_APP && !report->output && !report->format &&
	       !report->rows_given && !report->view.has_order && !report->bases.count;
}

static void print_first_screen(const struct profile *profile, const struct write_options *options,
			       FILE *out)
{
	AUTO(buffer) struct buffer heading = {0}, fitted = {0};
	format_heading(profile, options, &heading);
	text_put_fitted(&fitted, heading.data, terminal_width(out));
	fprintf(out, "%s\n%s", fitted.data, profile->total ? "\n" : "");
	view_print_summary(profile, options, out);
	if (profile->total)
		fputs("For more, add --rows 40, or -o report.html.\n", out);
}

static struct error *run(int argc, char **argv)
{
	AUTO(report) struct report report = {.to_ns = TIMELINE_MAX_TIME_NS / 4};
	TRY(parse(argc, argv, &report));
	const struct format *format;
	AUTO(output_file) struct output_file file = {0};
	TRY(open_output(&report, &format, &file));

	AUTO(profile) struct profile *profile = NULL, *base = NULL;
	TRY(load(&report, &report.inputs, &profile));
	if (report.bases.count)
		TRY(load_base(&report, &profile, &base));
	report.view.write.base = base;
	AUTO(heap)
	char *title =
		xasprintf(report.inputs.count > 1 ? "%s and %zu more" : "%s",
			  *profile->title ? profile->title : path_basename(report.inputs.items[0]),
			  report.inputs.count - 1);
	report.view.write.title = report.view.write.title ?: title;
	if (wants_first_screen(&report))
		print_first_screen(profile, &report.view.write, file.stream);
	else
		format->write(profile, &report.view.write, file.stream);
	return output_file_commit(&file);
}

const struct command report_command = {.name = "report",
				       .summary = "convert, merge, filter and compare profiles",
				       .help = help,
				       .run = run};
