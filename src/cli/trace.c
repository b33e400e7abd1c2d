// cli/trace.c: `truestack trace`, which shows the hits of probes with their arguments and stacks.
#include "base/notice.h"
#include "base/util.h"
#include "cli/interrupts.h"
#include "cli/probed_file.h"
#include "cli/target.h"
#include "cli/view_options.h"
#include "probe/trace/collector.h"
#include "probe/tracefs/tracefs.h"
#include "profile/export/save.h"

#include <errno.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/stat.h>

// clang-format off
static const char help[] =
	"usage: truestack trace [-x BINARY | -k] SPEC... [OPTION]... TARGET\n"
	"\n"
	"Shows each hit of some probes with its arguments, or counts the hits.\n"
	"\n"
	"A SPEC is a place and then arguments, as for perf probe:\n"
	"  FUNC  FUNC%return  FUNC:LINE  FUNC+OFFSET  FILE:LINE  sdt_PROVIDER:NAME  SYSTEM:TRACEPOINT\n"
	"  [NAME=]EXPRESSION[:TYPE]  $params  $vars  $regparams  $regs\n"
	"Names can be globs. Expressions are C, with argN, $argN, %REG, $retval, $duration and $comm.\n"
	"\n"
	"targets:\n"
	TARGET_HELP
	"\n"
	"options:\n"
	"  -x, --exec BINARY     where the probes are; default the target's program and libraries\n"
	"  -k, --kernel          probe the kernel's functions and tracepoints\n"
	"  --if EXPR             only the hits where EXPR is true\n"
	"  --count               count the hits of each probe\n"
	"  --count-by EXPR       ... and of each value of EXPR; repeatable\n"
	"  --hist EXPR           a histogram of EXPR, in powers of two\n"
	"  --stats EXPR          the sum, mean, percentiles and extremes of EXPR, for each key\n"
	"  --since SPEC          $duration is the time since the thread's last hit of SPEC\n"
	"  --slowest N           only the N hits with the longest $duration, at the end\n"
	"  --weight EXPR         weigh the stacks of a profile by EXPR, such as a size or $duration\n"
	"  --budget PERCENT      of each CPU, for a profile's stacks; past it, hits are sampled\n"
	"  --stack               add the mixed stack; with a count, count each stack\n"
	"  --json                one JSON object a line\n"
	"  -o, --output FILE     .svg, .html, .folded, .pb.gz and .speedscope.json, or .txt with\n"
	"                        --stack, get a profile of the stacks; any other name gets the lines\n"
	"  --view V, --lines     mixed, app, script or native stacks; with line numbers\n"
	"  --file-wide           miss no hit of a new process; all who map the file pay for the trap\n"
	"  --buffer MB           the room for hits that wait to be printed; default 8\n"
	RECIPE_HELP
	"\n"
	"examples:\n"
	"  truestack trace 'sdt_python:function__entry arg2:string' -- python3 app.py\n"
	"  truestack trace -x ./server 'handle $params req->user->id' --if 'req->size > 4096' -p 1234\n"
	"  truestack trace 'query%return' --hist '$duration / 1000' -p 1234 -d 30\n"
	"  truestack trace query__done --since query__start --slowest 5 -p 1234 -d 30\n"
	"  truestack trace malloc -o malloc.svg -- perl job.pl\n"
	"  truestack trace -k 'generic_perform_write $params' --stack -- ./backup\n";
// clang-format on

enum {
	OPTION_IF = OPTION_FIRST_LONG_ONLY,
	OPTION_COUNT,
	OPTION_COUNT_BY,
	OPTION_HIST,
	OPTION_STATS,
	OPTION_WEIGHT,
	OPTION_SINCE,
	OPTION_SLOWEST,
	OPTION_BUDGET,
	OPTION_STACK,
	OPTION_JSON,
	OPTION_FILE_WIDE,
	OPTION_BUFFER,
};
enum { DEFAULT_BUFFER_MB = 8, MAX_BUFFER_MB = 1024, FLUSH_INTERVAL_MS = 50 };
enum { MAX_SLOWEST = 100000, NOTABLE_COST_PERCENT = 10 };

struct trace_options {
	struct probed_file file;
	struct spec_list specs;
	struct probe_query query;
	struct buffer keys, filter; // of all --count-by and --if options
	struct target_options target;
	struct session_options session;
	struct view_options view;
	struct render_style style;
	const char *output;
	const struct format *format; // if a profile is to be written
	uint64_t buffer_mb, slowest, budget_percent;
	int measure;	   // the option that has given query.bucket, or 0
	const char *since; // the spec of --since
	bool counts, with_stacks, file_wide;
};

static void trace_options_drop(struct trace_options *options)
{
	probed_file_drop(&options->file);
	vec_for_each(spec, &options->specs)
		spec_drop(spec);
	vec_drop(&options->specs);
	spec_drop(&options->query.keys);
	spec_drop(&options->query.bucket);
	buffer_drop(&options->keys);
	buffer_drop(&options->filter);
	target_options_drop(&options->target);
}

static struct error *take_measure(struct trace_options *options, int option)
{
	struct spec *bucket = &options->query.bucket;
	if (options->measure && options->measure != option)
		return error_create(ERROR_USAGE, "give only one of --hist, --stats and --weight");
	options->measure = option;
	options->counts |= option != OPTION_WEIGHT;
	options->query.keeps_value = option != OPTION_HIST;
	if (!bucket->text)
		TRY(spec_parse_arguments(optarg, bucket));
	if (!streq(bucket->text, optarg) || bucket->arguments.count > 1)
		return error_create(ERROR_USAGE, "%s takes one expression",
				    option == OPTION_HIST    ? "--hist"
				    : option == OPTION_STATS ? "--stats"
							     : "--weight");
	return NULL;
}

static struct error *take_option(struct trace_options *options, int option)
{
	switch (option) {
	case OPTION_OPERAND:
		return spec_parse(optarg, vec_push(&options->specs, (struct spec){0}));
	case 'x':
		options->file.name = optarg;
		return NULL;
	case 'o':
		options->output = optarg;
		return NULL;
	case OPTION_IF:
		if (options->filter.size)
			return error_create(ERROR_USAGE,
					    "give --if once, and join conditions with &&");
		buffer_printf(&options->filter, "%s", *optarg ? optarg : " ");
		return NULL;
	case OPTION_COUNT_BY:
		buffer_printf(&options->keys, "%s%s", options->keys.size ? " " : "",
			      *optarg ? optarg : " ");
		options->counts = true;
		return NULL;
	case OPTION_HIST:
	case OPTION_STATS:
	case OPTION_WEIGHT:
		return take_measure(options, option);
	case OPTION_SINCE:
		options->since = optarg;
		return NULL;
	case OPTION_SLOWEST:
		return option_number("--slowest", optarg, 1, MAX_SLOWEST, &options->slowest);
	case OPTION_BUDGET:
		return option_number("--budget", optarg, 1, 100, &options->budget_percent);
	case OPTION_VIEW:
	case OPTION_LINES:
		return view_option(&options->view, option, optarg);
	case OPTION_BUFFER:
		return option_number("--buffer", optarg, 1, MAX_BUFFER_MB, &options->buffer_mb);
	default:
		options->file.in_kernel |= option == 'k';
		options->counts |= option == OPTION_COUNT;
		options->with_stacks |= option == OPTION_STACK;
		options->style.json |= option == OPTION_JSON;
		options->file_wide |= option == OPTION_FILE_WIDE;
		return target_owns_option(option) ? target_option(&options->target, option, optarg)
						  : NULL;
	}
}

static struct error *choose_format(struct trace_options *options)
{
	const char *path = options->output;
	bool is_plain = !path || options->style.json || streq(path, "-") ||
			(options->counts && starts_with(path, "/dev/")) ||
			(ends_with(path, ".txt") && (!options->with_stacks || options->counts));
	if (is_plain || !succeeded(format_find(NULL, path, &options->format)))
		return NULL;
	options->with_stacks = true;
	if (options->counts)
		return error_hint(
			error_create(ERROR_USAGE, "%s would hold stacks, not counts by key", path),
			"leave out --count, --count-by, --hist and --stats, or choose another "
			"name");
	return NULL;
}

static struct error *settle_durations(struct trace_options *options)
{
	vec_for_each(spec, &options->specs) {
		if (options->since && spec->kind == SPEC_RETURN)
			return error_create(ERROR_USAGE,
					    "%s has a $duration of its own, so it takes no --since",
					    spec->text);
		if (options->slowest && !options->since && spec->kind != SPEC_RETURN)
			return error_hint(
				error_create(ERROR_USAGE,
					     "--slowest needs a duration, and %s has none",
					     spec->text),
				"probe FUNCTION%%return, or give --since");
	}
	if (options->slowest && (options->counts || options->format))
		return error_create(ERROR_USAGE,
				    "--slowest picks lines, so it goes with no count or profile");
	if (!options->since)
		return NULL;
	struct spec *since = vec_push(&options->specs, (struct spec){0});
	TRY(spec_parse(options->since, since));
	options->query.since = since;
	return since->kind == SPEC_RETURN ? error_create(ERROR_USAGE, "--since takes no %%return")
					  : NULL;
}

static struct error *read_options(int argc, char **argv, struct trace_options *options)
{
	static const struct option long_options[] = {
		{"exec", required_argument, NULL, 'x'},
		{"kernel", no_argument, NULL, 'k'},
		{"output", required_argument, NULL, 'o'},
		{"if", required_argument, NULL, OPTION_IF},
		{"count", no_argument, NULL, OPTION_COUNT},
		{"count-by", required_argument, NULL, OPTION_COUNT_BY},
		{"hist", required_argument, NULL, OPTION_HIST},
		{"stats", required_argument, NULL, OPTION_STATS},
		{"weight", required_argument, NULL, OPTION_WEIGHT},
		{"since", required_argument, NULL, OPTION_SINCE},
		{"slowest", required_argument, NULL, OPTION_SLOWEST},
		{"budget", required_argument, NULL, OPTION_BUDGET},
		{"stack", no_argument, NULL, OPTION_STACK},
		{"json", no_argument, NULL, OPTION_JSON},
		VIEW_LONG_OPTIONS,
		{"file-wide", no_argument, NULL, OPTION_FILE_WIDE},
		{"buffer", required_argument, NULL, OPTION_BUFFER},
		TARGET_LONG_OPTIONS,
		RECIPE_LONG_OPTIONS,
		{0},
	};
	struct option_reader reader = {argc, argv, "x:ko:" TARGET_SHORT_OPTIONS, long_options};
	for (int option; (option = option_next(&reader)) != OPTIONS_END;)
		TRY(take_option(options, option));
	TRY(reader.error);
	if (!options->specs.count)
		return error_create(ERROR_USAGE, "name a function, a line or a marker to probe");
	options->query.filter = options->filter.data;
	if (options->keys.size)
		TRY(spec_parse_arguments(options->keys.data, &options->query.keys));
	TRY(choose_format(options));
	TRY(settle_durations(options));
	if ((options->measure == OPTION_WEIGHT || options->budget_percent) && !options->format)
		return error_hint(
			error_create(ERROR_USAGE, "--weight and --budget are for a profile"),
			"name one, as with -o out.svg");
	// The app view would hide the probed function itself, if that is a runtime's or the
	// kernel's.
	options->style.stacks = options->view.write;
	options->style.stacks.is_for_people =
		options->format ? options->format->is_for_people : !options->style.json;
	return target_session_options(&options->target, reader.rest, &options->session);
}

static struct error *check_kernel(struct trace_options *options)
{
	vec_for_each(spec, &options->specs)
		if (spec->kind != SPEC_EVENT)
			TRY(kprobes_require());
	AUTO(object) struct object *running = NULL;
	TRY(object_open_kernel(&running));
	if (!streq(object_id(running), object_id(options->file.binary.object)))
		return error_create(ERROR_FAILED, "%s is not the kernel that is running",
				    options->file.name);
	return NULL;
}

static struct error *prepare(struct trace_options *options)
{
	struct session_options *session = &options->session;
	if (options->file.name || options->file.in_kernel)
		TRY(probed_file_open(&options->file));
	bool in_kernel = options->file.binary.in_kernel;
	if (in_kernel)
		TRY(check_kernel(options));
	session->kind = PROFILE_EVENTS;
	session->engine = ENGINE_BPF;
	session->budget_percent = (unsigned)options->budget_percent;
	session->probes_kernel = in_kernel;
	for (session->ring_size = 1 << 20; session->ring_size >> 20 < options->buffer_mb;)
		session->ring_size *= 2;
	vec_for_each(spec, &options->specs)
		if (options->with_stacks)
			session->probe_prog_types |= PROG_TYPE_BIT(
				in_kernel && spec->kind == SPEC_EVENT ? PROG_TYPE_TRACEPOINT
								      : PROG_TYPE_PROBE);
	return NULL;
}

static void summarize(struct session *session, const struct collector *collector, const char *path)
{
	struct hit_counters counters = tracer_counters(collector->tracer);
	uint64_t stacks_lost = collector->with_stacks ? session_counts(session).lost : 0;
	if (counters.lost)
		notice(NOTICE_WARNING, "hits came faster than they could be written: use --if, "
				       "--count-by, or a larger --buffer");
	if (counters.uncounted)
		notice(NOTICE_WARNING, "the kernel's table was full: it counts at most %d keys",
		       MAX_COUNTED_KEYS);
	if (counters.undecided)
		notice(NOTICE_WARNING, "%lu hits were left out because --if could not be evaluated",
		       counters.undecided);
	if (collector->unweighed)
		notice(NOTICE_WARNING,
		       "%lu hits weigh nothing: --weight was negative, or could not be read",
		       collector->unweighed);
	if (stacks_lost)
		notice(NOTICE_WARNING, "%lu stacks were lost", stacks_lost);
	notice(NOTICE_INFO, "%lu hit%s, %lu lost%s%s", collector->hits,
	       collector->hits == 1 ? "" : "s", counters.lost + counters.uncounted,
	       path ? "; wrote " : "", path ?: "");
}

// Returns whether it has said so.
static bool warn_of_cost(const struct session *session)
{
	uint64_t elapsed_ns = monotonic_ns() - session_started_ns(session);
	uint64_t percent = 100 * kernel_time_walking_ns(session_kernel(session)) /
			   MAX(elapsed_ns, NS_PER_SECOND / 2);
	if (percent >= NOTABLE_COST_PERCENT)
		notice(NOTICE_WARNING,
		       "taking stacks costs the target %lu%% of a CPU, besides the probes: narrow "
		       "them with "
		       "--if, or write a profile with --budget",
		       percent);
	return percent >= NOTABLE_COST_PERCENT;
}

static void follow(struct session *session, const struct trace_options *options,
		   struct collector *collector)
{
	uint64_t deadline = target_deadline(&options->target, session);
	if (!session_launch(session))
		notice(NOTICE_INFO, "tracing %zu place%s; Ctrl-C ends it",
		       tracer_points(collector->tracer)->count,
		       tracer_points(collector->tracer)->count == 1 ? "" : "s");
	bool knows_cost = options->budget_percent;
	while (!collector->write_errno &&
	       target_poll(session, monotonic_ns() + FLUSH_INTERVAL_MS * NS_PER_MS, deadline, -1)) {
		collector_flush(collector);
		knows_cost = knows_cost || warn_of_cost(session);
	}
	tracer_stop(collector->tracer);
	session_stop(session);
	collector_finish(collector);
	tracer_report_unused(collector->tracer);
	target_report_launch(session);
}

// The hits that did fit cannot be had again, but must not pass for all of them.
static struct error *keep_partial_output(struct error *err, struct output_file *file)
{
	struct stat status;
	if (file->in_place || fstat(fileno(file->stream), &status) < 0 || !status.st_size)
		return err;
	AUTO(heap) char *name = file->name;
	file->name = xasprintf("%s.partial", name);
	__fpurge(file->stream);
	clearerr(file->stream);
	return succeeded(output_file_commit(file))
		       ? error_hint(err, "the hits before that are in %s", file->name)
		       : err;
}

static bool measures_duration(const struct trace_options *options)
{
	return options->measure && streq(options->query.bucket.text, "$duration");
}

static struct error *finish_output(struct session *session, struct trace_options *options,
				   const struct collector *collector, struct output_file *file)
{
	if (options->format) {
		AUTO(profile) struct profile *profile = session_take_profile(session);
		profile->lost += tracer_counters(collector->tracer).lost;
		if (collector->weighs) {
			const char *weight = options->query.bucket.text;
			profile->kind = PROFILE_OTHER;
			profile_set_types(profile,
					  &(struct value_type){weight, measures_duration(options)
									       ? "nanoseconds"
									       : "count"},
					  1);
		}
		options->style.stacks.title = options->specs.items[0].text;
		return profile_save(profile, options->format, &options->style.stacks, file);
	}
	if (collector->write_errno == EPIPE) // the reader has seen enough
		return NULL;
	if (collector->write_errno)
		return keep_partial_output(error_from_errno(collector->write_errno,
							    "cannot write to %s",
							    options->output ?: "standard output"),
					   file);
	return output_file_commit(file);
}

static struct error *run_trace(int argc, char **argv)
{
	AUTO(trace_options) struct trace_options options = {.buffer_mb = DEFAULT_BUFFER_MB};
	AUTO(output_file) struct output_file file = {0};
	TRY(read_options(argc, argv, &options));
	TRY(prepare(&options));
	TRY(output_file_open(options.output ?: "-", &file));
	if (options.file.cache)
		TRY(output_file_check_apart(&file, object_path(options.file.binary.object)));

	AUTO(session) struct session *session = NULL;
	AUTO(tracer) struct tracer *tracer = NULL;
	interrupts_catch();
	TRY(session_create(&options.session, &session));
	signal(SIGXFSZ, SIG_IGN); // only now that the command has been forked
	signal(SIGPIPE, SIG_IGN);
	struct tracer_options tracing = {
		.target = options.session.target,
		.specs = &options.specs,
		.query = &options.query,
		.binary = options.file.cache ? &options.file.binary : NULL,
		.file_name = options.file.name,
		.task = options.with_stacks ? PROGRAM_SENDS_WITH_STACK
			: options.counts    ? PROGRAM_COUNTS
					    : PROGRAM_SENDS,
		.counts = options.counts || options.measure,
		.has_stats = options.measure == OPTION_STATS,
		.file_wide = options.file_wide,
		.ring_size = options.session.ring_size,
	};
	TRY(tracer_create(&tracing, session, &tracer));
	AUTO(collector)
	struct collector collector = {
		.tracer = tracer,
		.task = options.format	 ? COLLECT_NOTHING
			: options.counts ? COLLECT_COUNTS
					 : COLLECT_LINES,
		.with_stacks = options.with_stacks,
		.weighs = options.measure == OPTION_WEIGHT,
		.most_slowest = options.slowest,
		.style = options.style,
		.out = file.stream,
		.counts = {options.style.json, options.measure == OPTION_HIST,
			   options.measure == OPTION_STATS, measures_duration(&options)},
	};
	struct session_listener listener = collector_listen(&collector);
	session_listen(session, &listener);
	AUTO(error) struct error *err = tracer_check(tracer);
	if (!err && interrupts_seen() && session_launch(session))
		err = error_create(ERROR_FAILED, "interrupted before the command was started");
	if (!err && !(err = session_start(session))) {
		follow(session, &options, &collector);
		err = finish_output(session, &options, &collector, &file);
		AUTO(error) struct error *unmatched = session_finish(session);
		summarize(session, &collector, err || file.in_place ? NULL : options.output);
		err = err ?: TAKE(unmatched);
	}
	session_listen(session, &(struct session_listener){0});
	return TAKE(err);
}

const struct command trace_command = {
	.name = "trace",
	.summary = "show or count the hits of probes, with their arguments",
	.help = help,
	.run = run_trace};
