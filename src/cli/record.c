// cli/record.c: `truestack record`.
#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "cli/fleet.h"
#include "cli/interrupts.h"
#include "cli/target.h"
#include "cli/view_options.h"
#include "probe/alloc/alloc_profiler.h"
#include "probe/alloc/heaps.h"
#include "profile/advice.h"
#include "profile/export/save.h"
#include "profile/merge.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>

enum {
	OPTION_OFF_CPU = OPTION_FIRST_LONG_ONLY,
	OPTION_WALL,
	OPTION_FORMAT,
	OPTION_BUDGET,
	OPTION_TASKS,
	OPTION_ALLOC,
	OPTION_SAMPLE_TYPE
};
enum { DEFAULT_BUDGET_PERCENT = 5 };

struct record_options {
	struct target_options target;
	struct fleet_options fleet;
	struct session_options session;
	struct view_options view;
	const char *output, *format;
	bool has_sample_type;
	int sample_type; // which of the values of --alloc
};

static void record_options_drop(struct record_options *options)
{
	target_options_drop(&options->target);
	fleet_options_drop(&options->fleet);
	view_options_drop(&options->view);
	free((char *)options->view.write.title);
}

static struct error *choose_kind(struct record_options *options, enum profile_kind kind)
{
	if (options->session.kind != PROFILE_CPU && options->session.kind != kind)
		return error_create(ERROR_USAGE,
				    "give only one of --off-cpu, --wall, --alloc and -e");
	options->session.kind = kind;
	return NULL;
}

static struct error *take_option(struct record_options *options, int option)
{
	switch (option) {
	case 'F':
		return target_rate_option(optarg, &options->session.rate_hz);
	case 'o':
		options->output = optarg;
		options->fleet.has_output = true;
		return NULL;
	case OPTION_FORMAT:
		options->format = optarg;
		return NULL;
	case OPTION_BUDGET: {
		uint64_t percent;
		TRY(option_number("--budget", optarg, 1, 100, &percent));
		options->session.budget_percent = (unsigned)percent;
		return NULL;
	}
	case 'e':
		if (options->session.event)
			return error_create(ERROR_USAGE,
					    "a profile is of one event, so give -e once");
		options->session.event = optarg;
		return choose_kind(options, PROFILE_OTHER);
	case OPTION_TASKS:
		options->session.samples_tasks = true;
		return NULL;
	case OPTION_ALLOC:
		return choose_kind(options, PROFILE_EVENTS);
	case OPTION_SAMPLE_TYPE: {
		const char *names[ALLOC_VALUE_COUNT + 1] = {0};
		for (size_t i = 0; i < ALLOC_VALUE_COUNT; i++)
			names[i] = alloc_value_types[i].name;
		options->has_sample_type = true;
		return option_choice("--sample-type", optarg, names, &options->sample_type);
	}
	case OPTION_OFF_CPU:
		return choose_kind(options, PROFILE_OFF_CPU);
	case OPTION_WALL:
		return choose_kind(options, PROFILE_WALL);
	default:
		if (view_owns_option(option))
			return view_option(&options->view, option, optarg);
		return fleet_owns_option(option) ? fleet_option(&options->fleet, option, optarg)
						 : target_option(&options->target, option, optarg);
	}
}

static bool records_memory(const struct record_options *options)
{
	return options->session.kind == PROFILE_EVENTS;
}

static struct error *check_options(struct record_options *options)
{
	struct session_options *session = &options->session;
	const struct fleet_options *fleet = &options->fleet;
	if ((session->event || records_memory(options)) && session->engine == ENGINE_PTRACE)
		return error_create(ERROR_USAGE, "%s needs the BPF engine",
				    session->event ? "-e" : "--alloc");
	if (session->samples_tasks && session->kind != PROFILE_WALL && session->kind != PROFILE_CPU)
		return error_create(ERROR_USAGE, "--tasks goes with --wall");
	// A running task shows those that await it in any case.
	session->samples_tasks &= session->kind == PROFILE_WALL;
	if (options->has_sample_type && (!records_memory(options) || fleet_is_wanted(fleet)))
		return error_create(ERROR_USAGE,
				    "--sample-type goes with --alloc, for a single file");
	if (records_memory(options) && fleet_is_wanted(fleet) && fleet->has_output &&
	    !fleet->rotate)
		return error_create(ERROR_USAGE, "memory in use does not add up over intervals: "
						 "leave out -o, or add --rotate");
	if (records_memory(options))
		alloc_profiler_prepare(session);
	return NULL;
}

static struct error *read_options(int argc, char **argv, struct record_options *options)
{
	static const struct option long_options[] = {
		{"frequency", required_argument, NULL, 'F'},
		{"output", required_argument, NULL, 'o'},
		{"format", required_argument, NULL, OPTION_FORMAT},
		{"off-cpu", no_argument, NULL, OPTION_OFF_CPU},
		{"wall", no_argument, NULL, OPTION_WALL},
		{"tasks", no_argument, NULL, OPTION_TASKS},
		{"alloc", no_argument, NULL, OPTION_ALLOC},
		{"sample-type", required_argument, NULL, OPTION_SAMPLE_TYPE},
		{"budget", required_argument, NULL, OPTION_BUDGET},
		{"event", required_argument, NULL, 'e'},
		VIEW_LONG_OPTIONS,
		GROUP_BY_LONG_OPTION,
		OUTPUT_LONG_OPTIONS,
		TAG_LONG_OPTION,
		TARGET_LONG_OPTIONS,
		RECIPE_LONG_OPTIONS,
		CAPTURE_LONG_OPTION,
		ENGINE_LONG_OPTION,
		FLEET_LONG_OPTIONS,
		{0},
	};
	struct option_reader reader = {argc, argv, "F:o:e:" TARGET_SHORT_OPTIONS, long_options};
	for (int option; (option = option_next(&reader)) != OPTIONS_END;)
		TRY(take_option(options, option));
	TRY(reader.error);
	TRY(target_session_options(&options->target, reader.rest, &options->session));
	TRY(check_options(options));
	options->fleet.is_host_wide = options->target.target.all;
	options->view.write.title = target_describe(&options->target.target);
	return NULL;
}

// Rounded down, so that 100% means all.
static double percent(double share)
{
	return floor(share * 1000 + 1e-9) / 10;
}

static void sample(struct session *session, const struct record_options *options,
		   struct fleet *fleet)
{
	uint64_t start = session_started_ns(session);
	uint64_t deadline = target_deadline(&options->target, session);
	uint64_t interval = (uint64_t)(options->fleet.interval * NS_PER_SECOND);
	uint64_t next_interval = fleet ? start + interval : UINT64_MAX;
	while (target_poll(session, next_interval, deadline, -1)) {
		uint64_t now = monotonic_ns();
		notice(NOTICE_PROGRESS, "recording: %.0f s, %" PRIu64 " samples (Ctrl-C to finish)",
		       (double)(now - start) / NS_PER_SECOND, session_counts(session).samples);
		if (now >= next_interval) {
			fleet_submit(fleet, session_take_profile(session));
			next_interval = MAX(next_interval + interval, now);
		}
	}
	session_stop(session);
	notice(NOTICE_PROGRESS, "naming %" PRIu64 " samples", session_counts(session).samples);
}

static void summarize(const struct session *session, const char *path)
{
	struct session_counts counts = session_counts(session);
	double complete = counts.samples ? (double)counts.complete / (double)counts.samples : 1;
	notice(NOTICE_INFO,
	       "%" PRIu64 " samples, %.1f%% complete, %.1f%% named, %" PRIu64 " lost%s%s",
	       counts.samples, percent(complete), percent(counts.samples ? counts.named_share : 1),
	       counts.lost, path ? "; wrote " : "", path ?: "");
}

// A leak is what people look for, so what is still in use is shown after what was allocated.
static void print_summary(const struct profile *profile, const struct write_options *options)
{
	view_print_summary(profile, options, stderr);
	if (profile->value_count != ALLOC_VALUE_COUNT)
		return;
	AUTO(profile) struct profile *in_use = profile_of_value(profile, INUSE_SPACE);
	fputc('\n', stderr);
	view_print_summary(in_use, options, stderr);
}

static struct error *write_profile(struct session *session, const struct record_options *options,
				   const struct format *format, struct output_file *file)
{
	AUTO(profile) struct profile *profile = session_take_profile(session);
	notice(NOTICE_PROGRESS, "%s", "");
	if (options->has_sample_type) {
		AUTO(profile) struct profile *all = profile;
		profile = profile_of_value(all, (size_t)options->sample_type);
	}
	view_options_check(&options->view, profile);
	struct view_options for_people = options->view;
	view_options_settle(&for_people, true);
	AUTO(buffer) struct buffer advice = {0};
	if (!options->output)
		print_summary(profile, &for_people.write);
	else if (profile_put_idle_advice(profile, &advice))
		notice(NOTICE_INFO, "%.*s", (int)advice.size - 1, advice.data);
	return profile_save(profile, format, &options->view.write, file);
}

static struct error *run_record(int argc, char **argv)
{
	AUTO(record_options)
	struct record_options options = {.session = {.rate_hz = TARGET_DEFAULT_RATE,
						     .budget_percent = DEFAULT_BUDGET_PERCENT}};
	TRY(read_options(argc, argv, &options));
	const char *path = options.output ?: DEFAULT_PROFILE_NAME;
	const struct format *format;
	TRY(format_find(options.format, path, &format));
	view_options_settle(&options.view, format->is_for_people);
	AUTO(fleet) struct fleet *fleet = NULL;
	TRY(fleet_create(&options.fleet, path, format, &options.view.write, &fleet));
	AUTO(output_file) struct output_file file = {0};
	if (!fleet)
		TRY(output_file_open(path, &file));
	if (!fleet && format->binary && isatty(fileno(file.stream)))
		return error_create(ERROR_USAGE, "%s is binary: give a file, not a terminal",
				    format->name);

	AUTO(session) struct session *session = NULL;
	interrupts_catch();
	TRY(session_create(&options.session, &session));
	AUTO(alloc_profiler) struct alloc_profiler *memory = NULL;
	if (records_memory(&options))
		TRY(alloc_profiler_create(session, &memory));
	signal(SIGXFSZ, SIG_IGN); // only now that the command has been forked
	signal(SIGPIPE, SIG_IGN);
	if (interrupts_seen() && session_launch(session))
		return error_create(ERROR_FAILED, "interrupted before the command was started");
	TRY(session_start(session));
	sample(session, &options, fleet);
	target_report_launch(session);
	if (memory)
		alloc_profiler_report(memory);

	if (fleet)
		fleet_submit(fleet, session_take_profile(session));
	AUTO(error)
	struct error *err =
		fleet ? fleet_finish(fleet) : write_profile(session, &options, format, &file);
	AUTO(error) struct error *unmatched = session_finish(session);
	summarize(session, fleet || err || streq(path, "-") ? NULL : path);
	return err ? TAKE(err) : TAKE(unmatched);
}

// clang-format off
const struct command record_command = {
	.name = "record",
	.summary = "sample kernel, native and script stacks into a profile",
	.help = "usage: truestack record [OPTION]... (-- COMMAND... | -p PID | --cgroup PATH | -a)\n"
	"\n"
	"Samples stacks until the target ends, the time is up, or Ctrl-C. Python, Java, Node,\n"
	"Ruby, PHP, Perl, Lua and LuaJIT need no options.\n"
	"\n"
	"target:\n"
	TARGET_HELP
	"\n"
	"options:\n"
	"  -F, --frequency HZ    samples a second on each CPU (default 99)\n"
	"  -o, --output FILE     .pb.gz, .folded, .svg, .html, .speedscope.json, .firefox.json or\n"
	"                        .txt; by default " DEFAULT_PROFILE_NAME ", and a summary is shown\n"
	"  --format NAME         the format, whatever the file's name\n"
	"  --off-cpu             weigh stacks by the time spent blocked\n"
	"  --wall                running, runnable and blocked time together\n"
	"  --tasks               with --wall, suspended asyncio tasks, greenlets and goroutines too\n"
	"  --alloc               bytes allocated, and bytes still in use at the end\n"
	"  --sample-type TYPE    with --alloc, keep only alloc_space, alloc_objects, inuse_space\n"
	"                        or inuse_objects\n"
	"  --budget PERCENT      of each CPU, for walking waits (default 5); 100 walks every one\n"
	"  -e, --event EVENT     sample on a perf event, such as page-faults or cycles\n"
	VIEW_HELP
	GROUP_BY_HELP
	OUTPUT_HELP
	TAG_HELP
	RECIPE_HELP
	CAPTURE_HELP
	ENGINE_HELP
	FLEET_HELP
	"\n"
	"examples:\n"
	"  truestack record -o app.svg -- python3 app.py\n"
	"  truestack record -p 1234 -d 30 --wall -o slow.html\n"
	"  truestack record --frame 'execute_fn=fn->name' -o vm.svg -- ./vm\n"
	"  truestack record --tag 'query=PortalRun:debug_query_string' --group-by query -p 1234\n"
	"  truestack record --container web -d 30\n"
	"  truestack record -a --push http://localhost:4040\n",
	.run = run_record,
};
// clang-format on
