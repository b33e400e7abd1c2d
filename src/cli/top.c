// cli/top.c: `truestack top`: samples without end, and shows the last few seconds.
#include "base/util.h"
#include "cli/interrupts.h"
#include "cli/target.h"
#include "cli/top_screen.h"
#include "cli/view_options.h"
#include "profile/merge.h"

enum { DEFAULT_WINDOW = 10, MAX_WINDOW_LENGTH = 600 };
enum { OPTION_WINDOW = OPTION_FIRST_LONG_ONLY };

struct top {
	struct target_options target;
	struct session_options session;
	struct view_options view;
	uint64_t window;
	VEC(struct profile *) seconds; // the oldest first
};

static void top_drop(struct top *top)
{
	target_options_drop(&top->target);
	view_options_drop(&top->view);
	free((char *)top->view.write.title);
	vec_for_each(second, &top->seconds)
		profile_destroy(*second);
	vec_drop(&top->seconds);
}

static struct error *take_option(struct top *top, int option)
{
	switch (option) {
	case 'F':
		return target_rate_option(optarg, &top->session.rate_hz);
	case OPTION_WINDOW:
		return option_number("--window", optarg, 1, MAX_WINDOW_LENGTH, &top->window);
	default:
		return view_owns_option(option) ? view_option(&top->view, option, optarg)
						: target_option(&top->target, option, optarg);
	}
}

static struct error *read_options(int argc, char **argv, struct top *top)
{
	static const struct option long_options[] = {
		{"frequency", required_argument, NULL, 'F'},
		VIEW_LONG_OPTIONS,
		TABLE_LONG_OPTIONS,
		TAG_LONG_OPTION,
		{"window", required_argument, NULL, OPTION_WINDOW},
		TARGET_LONG_OPTIONS,
		RECIPE_LONG_OPTIONS,
		CAPTURE_LONG_OPTION,
		ENGINE_LONG_OPTION,
		{0},
	};
	struct option_reader reader = {argc, argv, "F:" TARGET_SHORT_OPTIONS, long_options};
	for (int option; (option = option_next(&reader)) != OPTIONS_END;)
		TRY(take_option(top, option));
	TRY(reader.error);
	TRY(target_session_options(&top->target, reader.rest, &top->session));
	view_options_settle(&top->view, true);
	top->view.write.title = target_describe(&top->target.target);
	return NULL;
}

// Moves the window on, and returns what is in it. The caller owns that.
static struct profile *advance(struct top *top, struct session *session)
{
	struct profile **seconds = top->seconds.items;
	if (top->seconds.count == top->window) {
		profile_destroy(seconds[0]);
		memmove(seconds, seconds + 1, --top->seconds.count * vec_item_size(&top->seconds));
	}
	struct profile *sum =
		profile_create_like(*vec_push(&top->seconds, session_take_profile(session)));
	sum->duration_ns = 0;
	vec_for_each(second, &top->seconds) {
		profile_add_all(sum, *second, NULL, 1);
		sum->duration_ns += (*second)->duration_ns;
	}
	filter_apply(&top->view.filter, &sum);
	return sum;
}

static struct error *watch(struct top *top, struct session *session)
{
	AUTO(top_screen) struct top_screen *screen = NULL;
	TRY(top_screen_open(&top->view.write, &screen));
	TRY(session_start(session));
	uint64_t deadline = target_deadline(&top->target, session);
	uint64_t due = monotonic_ns() + NS_PER_SECOND / 2;
	while (target_poll(session, due, deadline, STDIN_FILENO) && top_screen_take_keys(screen)) {
		if (monotonic_ns() >= due) {
			top_screen_show(screen, advance(top, session));
			due = monotonic_ns() + NS_PER_SECOND;
		}
	}
	session_stop(session);
	return NULL;
}

static struct error *run_top(int argc, char **argv)
{
	AUTO(top)
	struct top top = {.session.rate_hz = TARGET_DEFAULT_RATE, .window = DEFAULT_WINDOW};
	TRY(read_options(argc, argv, &top));
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_hint(error_create(ERROR_FAILED, "top needs a terminal"),
				  "'truestack record -d 5' prints the same once");
	AUTO(session) struct session *session = NULL;
	interrupts_catch();
	TRY(session_create(&top.session, &session));
	TRY(watch(&top, session));

	// The screen is gone now, so its last table is left behind.
	AUTO(profile) struct profile *last = advance(&top, session);
	view_options_check(&top.view, last);
	view_print_summary(last, &top.view.write, stdout);
	target_report_launch(session);
	return session_finish(session);
}

// clang-format off
const struct command top_command = {
	.name = "top",
	.summary = "show the hottest script and native functions, live",
	.help = "usage: truestack top [OPTION]... (-- COMMAND... | -p PID | --cgroup PATH | -a)\n"
	"\n"
	"Shows where the CPU time of the last few seconds went, and updates it each second.\n"
	"\n"
	"target:\n"
	TARGET_HELP
	"\n"
	"options:\n"
	"  -F, --frequency HZ    samples a second on each CPU (default 99)\n"
	"  --window SECONDS      how far back the table looks (default 10)\n"
	"  --view VIEW           app (default), mixed, script or native\n"
	"  --lines               tell the lines of a function apart\n"
	TABLE_HELP
	TAG_HELP
	RECIPE_HELP
	CAPTURE_HELP
	ENGINE_HELP
	"\n"
	"keys:\n"
	"  s  next order    v  next view    l  lines    p or space  pause    q  quit\n"
	"  The arrows, Page Up, Page Down, Home and End scroll.\n"
	"\n"
	"examples:\n"
	"  truestack top -p 1234\n"
	"  truestack top -a --view script --sort total\n",
	.run = run_top,
};
// clang-format on
