// cli/unwind.c: `truestack unwind`, the filter from raw stack samples to call chains.
#include "cache/cache.h"
#include "cli/interrupts.h"
#include "cli/view_options.h"
#include "profile/formats/format.h"
#include "stream/filter.h"
#include "stream/summary.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

static const char help[] =
	"usage: truestack unwind [-i FILE] [-o FILE] [OPTION]...\n"
	"\n"
	"Turns the stack copies in perf.data or a Sysprof capture into call chains.\n"
	"It needs no privilege, and ends with a summary on standard error.\n"
	"\n"
	"  -i, --input FILE    a file or a FIFO (default: standard input)\n"
	"  -o, --output FILE   a file or a FIFO (default: standard output)\n"
	"  -f, --format F      of the input: auto (default), perf or sysprof\n"
	"      --to FORMAT     sysprof, or a profile format such as folded, pprof or svg\n"
	"                      (default: by the output's suffix, else the input's format)\n"
	"      --event EVENT   with --to: whose samples to take, by name or by number from 1\n"
	"      --view VIEW     with --to: app, mixed, script or native\n"
	"      --lines         with --to: tell the lines of a function apart\n"
	"      --sysroot DIR   look for the recorded files under DIR first\n"
	"  -m, --mode MODE     naive (unwind; the default), passthru (copy) or none (discard)\n"
	"  -v, --verbose       a line for each sample\n"
	"  -d, --debug         also a line for each frame, with its method\n"
	"\n"
	"examples:\n"
	"  perf record --call-graph dwarf -o - -- ./app | truestack unwind | perf report -i -\n"
	"  truestack unwind -i perf.data -o app.svg\n"
	"  truestack unwind --input /tmp/test.fifo --output test.syscap\n";

enum { OPTION_TO = OPTION_FIRST_LONG_ONLY, OPTION_EVENT, OPTION_SYSROOT };

struct unwind {
	const char *input, *output, *to, *sysroot;
	const struct format *format; // of a profile
	struct view_options view;
	struct stream_filter_options filter;
};

static void print_sample(const struct event *event, const struct chain *chain, bool with_frames)
{
	AUTO(buffer) struct buffer text = {0};
	summary_put_sample(event, chain, with_frames, &text);
	fputs(buffer_text(&text), stderr);
}

static void print_briefly(const struct event *event, const struct chain *chain)
{
	print_sample(event, chain, false);
}

static void print_with_frames(const struct event *event, const struct chain *chain)
{
	print_sample(event, chain, true);
}

static struct error *take_option(struct unwind *unwind, int option)
{
	static const char *const formats[] = {"auto", "perf", "sysprof", NULL};
	static const char *const modes[] = {"naive", "passthru", "none", NULL};
	struct stream_filter_options *filter = &unwind->filter;
	int choice;
	switch (option) {
	case 'i':
		unwind->input = optarg;
		return NULL;
	case 'o':
		unwind->output = optarg;
		return NULL;
	case 'f':
		TRY(option_choice("--format", optarg, formats, &choice));
		filter->from = (enum stream_format)choice;
		return NULL;
	case 'm':
		TRY(option_choice("--mode", optarg, modes, &choice));
		filter->mode = (enum stream_filter_mode)choice;
		return NULL;
	case 'v':
		filter->on_sample = filter->on_sample ?: print_briefly;
		return NULL;
	case 'd':
		filter->on_sample = print_with_frames;
		return NULL;
	case OPTION_TO:
		unwind->to = optarg;
		return NULL;
	case OPTION_EVENT:
		filter->read.event = optarg;
		return NULL;
	case OPTION_VIEW:
	case OPTION_LINES:
		return view_option(&unwind->view, option, optarg);
	case OPTION_SYSROOT:
		unwind->sysroot = optarg;
		return NULL;
	default:
		return error_create(ERROR_USAGE, "name the input with -i: -i %s", optarg);
	}
}

static struct error *choose_output_format(struct unwind *unwind)
{
	const char *to = unwind->to;
	const struct format *named;
	enum stream_format *result = &unwind->filter.to;
	if (unwind->filter.mode != STREAM_UNWIND)
		return to ? error_create(ERROR_USAGE, "--to needs --mode naive") : NULL;
	if (to ? streq(to, "sysprof") : ends_with(unwind->output, ".syscap")) {
		*result = STREAM_SYSPROF;
	} else if (to && streq(to, "perf")) {
		*result = STREAM_PERF;
	} else if (to) {
		struct error *err = format_find(to, unwind->output, &unwind->format);
		if (err)
			return error_hint(err, "--to also takes sysprof");
	} else if (succeeded(format_find(NULL, unwind->output, &named)) &&
		   ends_with(unwind->output, named->suffix)) {
		unwind->format = named;
	}
	if (unwind->format)
		*result = STREAM_PROFILE;
	view_options_settle(&unwind->view, unwind->format && unwind->format->is_for_people);
	return NULL;
}

static struct error *parse(int argc, char **argv, struct unwind *unwind)
{
	static const struct option options[] = {
		{"input", required_argument, NULL, 'i'},
		{"output", required_argument, NULL, 'o'},
		{"format", required_argument, NULL, 'f'},
		{"mode", required_argument, NULL, 'm'},
		{"verbose", no_argument, NULL, 'v'},
		{"debug", no_argument, NULL, 'd'},
		{"to", required_argument, NULL, OPTION_TO},
		{"event", required_argument, NULL, OPTION_EVENT},
		VIEW_LONG_OPTIONS,
		{"sysroot", required_argument, NULL, OPTION_SYSROOT},
		{0},
	};
	const char *level = getenv("ELFUTILS_STACKTRACE_VERBOSE") ?: "";
	if (streq(level, "debug") || streq(level, "2"))
		unwind->filter.on_sample = print_with_frames;
	else if (streq(level, "true") || streq(level, "verbose") || streq(level, "1"))
		unwind->filter.on_sample = print_briefly;
	struct option_reader reader = {argc, argv, "i:o:f:m:vd", options};
	for (int option; (option = option_next(&reader)) != OPTIONS_END;)
		TRY(take_option(unwind, option));
	TRY(reader.error);
	if (reader.rest)
		return error_create(ERROR_USAGE,
				    "unwind runs no command; pipe a recording into it");
	return choose_output_format(unwind);
}

static struct error *open_input(const struct unwind *unwind, int *ret)
{
	bool is_standard = streq(unwind->input, "-");
	*ret = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
			   : open(unwind->input, O_RDONLY | O_CLOEXEC);
	if (*ret < 0)
		return error_from_errno(errno, "cannot open %s", unwind->input);
	if (isatty(*ret))
		return error_create(ERROR_USAGE,
				    "the input is a terminal: name a recording with -i");
	struct stat in, out;
	int found = streq(unwind->output, "-") ? fstat(STDOUT_FILENO, &out)
					       : stat(unwind->output, &out);
	if (found == 0 && fstat(*ret, &in) == 0 && in.st_dev == out.st_dev &&
	    in.st_ino == out.st_ino && (S_ISREG(in.st_mode) || S_ISFIFO(in.st_mode)))
		return error_hint(
			error_create(ERROR_FAILED, "the output is the same file as the input"),
			"name another with -o");
	return NULL;
}

static struct error *open_output(const struct unwind *unwind, struct output_file *ret)
{
	TRY(output_file_open(unwind->output, ret));
	bool is_binary =
		unwind->format ? unwind->format->binary : unwind->filter.mode != STREAM_DISCARD;
	if (is_binary && isatty(fileno(ret->stream)))
		return error_hint(error_create(ERROR_USAGE, "binary output is not for a terminal"),
				  "name a file with -o, pipe it on, or use --to folded");
	return NULL;
}

static struct error *run_filter(const struct unwind *unwind, struct output_file *output)
{
	AUTO(stream_filter) struct stream_filter filter;
	AUTO(error) struct error *err = stream_filter_run(&filter, &unwind->filter);
	if (err && !filter.output.write_errno && !streq(unwind->input, "-"))
		err = error_wrap(err, "%s", unwind->input);
	if (!filter.has_result)
		return TAKE(err);
	if (unwind->format)
		unwind->format->write(filter.result, &unwind->view.write, output->stream);
	if (unwind->format && fflush(output->stream) != 0 && errno == EPIPE)
		return NULL;
	TRY(output_file_commit(output));
	AUTO(buffer) struct buffer summary = {0};
	if (unwind->filter.mode == STREAM_UNWIND)
		summary_put(&filter.replay, &summary);
	fputs(buffer_text(&summary), stderr);
	return err ? error_hint(TAKE(err), "all that was whole before that is in the output")
		   : NULL;
}

static struct error *run(int argc, char **argv)
{
	struct unwind unwind = {"-", "-", .filter.interrupts = interrupts_seen};
	TRY(parse(argc, argv, &unwind));
	AUTO(fd) int sysroot = -1;
	if (unwind.sysroot &&
	    (sysroot = open(unwind.sysroot, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
		return error_from_errno(errno, "cannot open --sysroot %s", unwind.sysroot);
	AUTO(fd) int input = -1;
	AUTO(output_file) struct output_file output = {0};
	TRY(open_input(&unwind, &input));
	TRY(open_output(&unwind, &output));
	signal(SIGPIPE, SIG_IGN);
	interrupts_catch();
	file_allow_many();
	AUTO(cache) struct cache *cache = cache_open();
	unwind.filter.read.name = streq(unwind.input, "-") ? "standard input" : unwind.input;
	unwind.filter.input_fd = input;
	unwind.filter.output_fd = fileno(output.stream);
	unwind.filter.sysroot_fd = sysroot;
	unwind.filter.cache = cache;
	return run_filter(&unwind, &output);
}

const struct command unwind_command = {
	.name = "unwind",
	.summary = "turn the stack copies of perf or Sysprof into call chains",
	.help = help,
	.run = run};
