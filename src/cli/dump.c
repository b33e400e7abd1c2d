// cli/dump.c: `truestack dump`.
#include "base/text.h"
#include "base/util.h"
#include "cli/target.h"
#include "profile/formats/format.h"

enum { OPTION_VIEW = OPTION_FIRST_LONG_ONLY, OPTION_LINES };

struct thread_text {
	uint32_t pid, tid;
	char *text;
};

struct dump {
	enum view view;
	bool lines;
	VEC(struct thread_text) threads;
};

static void dump_drop(struct dump *dump)
{
	vec_for_each(thread, &dump->threads)
		free(thread->text);
	vec_drop(&dump->threads);
}

static void put_heading(struct buffer *text, const struct labels *labels)
{
	buffer_printf(text, "thread %u (", labels->tid);
	text_put_printable(text, labels->thread, strlen(labels->thread));
	buffer_printf(text, ") of process %u (", labels->pid);
	text_put_printable(text, labels->comm, strlen(labels->comm));
	buffer_printf(text, "), %s\n", labels->off_cpu ? "waiting" : "running");
}

static void add_thread(void *context, const struct profile *profile, struct profile_entry stack,
		       uint64_t time_ns)
{
	(void)time_ns;
	struct dump *dump = context;
	const struct labels *labels = profile_labels_at(profile, stack.labels);
	AUTO(buffer) struct buffer text = {0};
	AUTO(vec) struct id_vec frames = {0};
	put_heading(&text, labels);
	profile_path_frames(profile, stack.path, &frames);
	vec_for_each(id, &frames) {
		const struct frame *frame = profile_frame_at(profile, *id);
		if (!view_shows(dump->view, frame))
			continue;
		buffer_puts(&text, "    ");
		format_frame(frame, dump->lines || frame->kind == FRAME_SCRIPT, &text);
		buffer_putc(&text, '\n');
	}
	if (*labels->incomplete) {
		buffer_puts(&text, "    [incomplete: ");
		text_put_printable(&text, labels->incomplete, strlen(labels->incomplete));
		buffer_puts(&text, "]\n");
	}
	vec_push(&dump->threads,
		 (struct thread_text){labels->pid, labels->tid, buffer_take(&text)});
}

static int by_process_and_thread(const void *left, const void *right)
{
	const struct thread_text *a = left, *b = right;
	return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->tid, b->tid);
}

static struct error *read_options(int argc, char **argv, struct target_options *target,
				  struct dump *dump)
{
	static const struct option long_options[] = {
		{"pid", required_argument, NULL, 'p'},
		{"view", required_argument, NULL, OPTION_VIEW},
		{"lines", no_argument, NULL, OPTION_LINES},
		RECIPE_LONG_OPTIONS,
		ENGINE_LONG_OPTION,
		{0},
	};
	struct option_reader reader = {argc, argv, "p:", long_options};
	for (int option, view; (option = option_next(&reader)) != OPTIONS_END;) {
		if (option == OPTION_VIEW) {
			TRY(option_choice("--view", optarg, view_names, &view));
			dump->view = (enum view)view;
		} else if (option == OPTION_LINES) {
			dump->lines = true;
		} else {
			TRY(target_option(target, option, optarg));
		}
	}
	TRY(reader.error);
	if (!target->target.pids.count || reader.rest)
		return error_create(ERROR_USAGE, "dump looks at a running process: give -p PID");
	return NULL;
}

static struct error *run_dump(int argc, char **argv)
{
	AUTO(target_options) struct target_options target = {0};
	AUTO(dump) struct dump dump = {0};
	struct session_options options = {.kind = PROFILE_EVENTS, .is_snapshot = true};
	TRY(read_options(argc, argv, &target, &dump));
	TRY(target_session_options(&target, NULL, &options));
	AUTO(session) struct session *session = NULL;
	TRY(session_create(&options, &session));
	session_listen(session, &(struct session_listener){.stack = add_thread, .context = &dump});
	TRY(session_snapshot(session));
	if (!dump.threads.count)
		return error_create(ERROR_FAILED, "process %d has no thread with a user stack",
				    target.target.pids.items[0]);
	vec_sort(&dump.threads, by_process_and_thread);
	vec_for_each(thread, &dump.threads)
		printf("%s%s", thread == dump.threads.items ? "" : "\n", thread->text);
	fflush(stdout);
	return session_finish(session);
}

// clang-format off
const struct command dump_command = {
	.name = "dump",
	.summary = "print every thread's stack once, innermost frame first",
	.help = "usage: truestack dump -p PID [OPTION]...\n"
	"\n"
	"Shows where a hung program and its descendants are. With BPF, no thread is stopped.\n"
	"\n"
	"options:\n"
	"  -p, --pid PID[,PID]   the processes\n"
	"  --view VIEW           mixed (default), script or native\n"
	"  --lines               files and lines of native frames too\n"
	RECIPE_HELP
	ENGINE_HELP
	"\n"
	"examples:\n"
	"  truestack dump -p 1234\n"
	"  truestack dump -p 1234 --view script\n",
	.run = run_dump,
};
// clang-format on
