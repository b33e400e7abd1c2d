// cli/dump.c: `truestack dump`.
#include "base/text.h"
#include "base/util.h"
#include "cli/target.h"
#include "cli/view_options.h"
#include "process/mutex_owner.h"
#include "profile/labels.h"
#include "profile/stack_text.h"

#include <fnmatch.h>

enum { OPTION_JSON = OPTION_FIRST_LONG_ONLY, OPTION_TASKS };
enum { MAX_NAMED_THREADS = 6 }; // of those that share a stack

struct dumped_thread {
	const struct labels *labels;
	struct stack_text stack;
	uint64_t group; // the same for threads that would be printed alike
	pid_t owner;	// of the mutex that it waits for, or 0
};

struct dump {
	struct view_options view;
	bool json, has_tasks;
	struct profile *labels; // an empty profile, which owns the threads' labels
	VEC(struct dumped_thread) threads;
};

static void dump_drop(struct dump *dump)
{
	vec_for_each(thread, &dump->threads)
		stack_text_drop(&thread->stack);
	vec_drop(&dump->threads);
	profile_destroy(dump->labels);
}

static bool is_shown_label(const struct label *label)
{
	return !streq(label->key, LABEL_KERNEL_THREAD) && !streq(label->key, "container_id");
}

// Nothing but the C library and the kernel may lie inside that call: a signal's handler would not.
static bool waits_for_mutex(const struct profile *profile, struct profile_entry stack)
{
	AUTO(vec) struct id_vec frames = {0};
	profile_path_frames(profile, stack.path, &frames);
	vec_for_each(id, &frames) {
		const struct frame *frame = profile_frame_at(profile, *id);
		if (frame->kind != FRAME_KERNEL &&
		    fnmatch("*/lib[cp][.t-]*", frame->module, 0) != 0)
			break;
		if (fnmatch("*pthread_mutex_*lock*", frame->name, 0) == 0)
			return true;
	}
	return false;
}

static void add_thread(void *context, const struct profile *profile, struct profile_entry stack,
		       uint64_t time_ns)
{
	(void)time_ns;
	struct dump *dump = context;
	dump->labels = dump->labels ?: profile_create_like(profile);
	const struct labels *labels = profile_labels_at(
		dump->labels,
		profile_labels(dump->labels, profile_labels_at(profile, stack.labels)));
	struct dumped_thread thread = {
		.labels = labels,
		.stack = stack_text_of(profile, stack, &dump->view.write, true),
		.group = (uint64_t)labels->pid << 8 | labels->state};
	if (labels->state == STATE_OFF_CPU && waits_for_mutex(profile, stack))
		thread.owner = mutex_owner_awaited_by((pid_t)labels->pid, (pid_t)labels->tid);
	thread.group = hash_bytes(&thread.owner, sizeof(thread.owner), thread.group);
	vec_for_each(frame, &thread.stack.frames)
		thread.group = hash_bytes(*frame, strlen(*frame), thread.group);
	for (size_t i = 0; i < labels->other_count; i++)
		if (is_shown_label(&labels->others[i]))
			thread.group =
				hash_bytes(&labels->others[i], sizeof(struct label), thread.group);
	vec_push(&dump->threads, thread);
}

static int by_process_and_thread(const void *left, const void *right)
{
	const struct labels *a = ((const struct dumped_thread *)left)->labels;
	const struct labels *b = ((const struct dumped_thread *)right)->labels;
	// Tasks have no tid, and come after their process's threads.
	return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid - 1, b->tid - 1) ?: strverscmp(a->thread, b->thread);
}

static void put_name(struct buffer *text, uint32_t id, const char *name)
{
	if (id)
		buffer_printf(text, "%u (", id);
	text_put_printable(text, name, strlen(name));
	buffer_puts(text, id ? ")" : "");
}

struct thread_list VEC_OF(const struct dumped_thread *);

static void put_heading(struct buffer *text, const struct thread_list *group)
{
	const struct labels *labels = group->items[0]->labels;
	bool is_task = labels->state == STATE_SUSPENDED;
	if (group->count > 1)
		buffer_printf(text, "%zu %s", group->count, is_task ? "tasks" : "threads");
	else {
		buffer_puts(text, is_task ? "task " : "thread ");
		put_name(text, labels->tid, labels->thread);
	}
	buffer_puts(text, " of process ");
	put_name(text, labels->pid, labels->comm);
	buffer_printf(text, ", %s",
		      is_task			       ? "suspended"
		      : labels->state == STATE_OFF_CPU ? "waiting"
						       : "running");
	if (group->items[0]->owner)
		buffer_printf(text, " for a mutex that thread %d holds", group->items[0]->owner);
	for (size_t i = 0; i < labels->other_count; i++) {
		if (is_shown_label(&labels->others[i])) {
			buffer_putc(text, ' ');
			labels_put_group(labels, labels->others[i].key, text);
		}
	}
	for (size_t i = 0; group->count > 1 && i < MIN(group->count, MAX_NAMED_THREADS); i++) {
		buffer_puts(text, i ? ", " : ": ");
		put_name(text, group->items[i]->labels->tid, group->items[i]->labels->thread);
	}
	if (group->count > MAX_NAMED_THREADS)
		buffer_printf(text, " and %zu more", group->count - MAX_NAMED_THREADS);
	buffer_putc(text, '\n');
}

// Scripts read the other views, and expect a heading for each thread.
static void put_groups(const struct dump *dump, struct buffer *text)
{
	AUTO(map) struct map indexes = {0};
	AUTO(vec) VEC(struct thread_list) groups = {0};
	vec_for_each(thread, &dump->threads) {
		bool is_new;
		union map_value *index = map_slot(&indexes, thread->group, &is_new);
		if (is_new || !groups.items || dump->view.write.view != VIEW_APP) {
			index->number = groups.count;
			vec_push(&groups, (struct thread_list){0});
		}
		vec_push(&groups.items[index->number], thread);
	}
	vec_for_each(group, &groups) {
		buffer_puts(text, text->size ? "\n" : "");
		put_heading(text, group);
		vec_for_each(frame, &group->items[0]->stack.frames)
			buffer_printf(text, "    %s\n", *frame);
		vec_drop(group);
	}
}

// The threads were looked at one after another, so a cycle counts only if it is still there.
static void put_deadlocks(const struct dump *dump, struct buffer *text)
{
	AUTO(map) struct map owners = {0}, first_met_from = {0};
	vec_for_each(thread, &dump->threads)
		if (thread->owner &&
		    thread->owner == mutex_owner_awaited_by((pid_t)thread->labels->pid,
							    (pid_t)thread->labels->tid))
			map_slot(&owners, thread->labels->tid, NULL)->number =
				(uint64_t)thread->owner;
	vec_for_each(thread, &dump->threads) {
		uint64_t tid = thread->labels->tid;
		for (; map_find(&owners, tid) && !map_find(&first_met_from, tid);
		     tid = map_find(&owners, tid)->number)
			map_slot(&first_met_from, tid, NULL)->pointer = thread;
		if (map_pointer(&first_met_from, tid) != thread)
			continue;
		buffer_printf(text, "\ndeadlock: thread %lu", tid);
		for (uint64_t at = tid, count = 0; !count || at != tid; count++) {
			at = map_find(&owners, at)->number;
			buffer_printf(text, "%s waits for %lu", count ? ", which" : "", at);
		}
		buffer_putc(text, '\n');
	}
}

static void put_json(struct buffer *text, const char *before, const char *string)
{
	buffer_puts(text, before);
	text_put_json(text, string, strlen(string));
}

static void put_json_line(const struct dumped_thread *thread, struct buffer *text)
{
	const struct labels *labels = thread->labels;
	buffer_printf(text, "{\"pid\":%u,\"tid\":%u", labels->pid, labels->tid);
	put_json(text, ",\"comm\":", labels->comm);
	put_json(text, ",\"thread\":", labels->thread);
	put_json(text, ",\"state\":", thread_state_names[labels->state]);
	if (thread->owner)
		buffer_printf(text, ",\"mutex_owner\":%d", thread->owner);
	buffer_puts(text, ",\"labels\":{");
	bool is_task = labels->state == STATE_SUSPENDED;
	if (is_task)
		put_json(text, "\"task\":", labels->thread);
	for (size_t i = 0; i < labels->other_count; i++) {
		put_json(text, i || is_task ? "," : "", labels->others[i].key);
		put_json(text, ":", labels->others[i].value);
	}
	buffer_puts(text, "},\"stack\":[");
	const struct string_list *frames = &thread->stack.frames;
	for (size_t i = 0; i < frames->count; i++)
		put_json(text, i ? "," : "", frames->items[frames->count - 1 - i]);
	buffer_puts(text, "]}\n");
}

static struct error *read_options(int argc, char **argv, struct target_options *target,
				  struct dump *dump)
{
	static const struct option long_options[] = {
		{"pid", required_argument, NULL, 'p'},
		{"json", no_argument, NULL, OPTION_JSON},
		{"tasks", no_argument, NULL, OPTION_TASKS},
		CGROUP_LONG_OPTIONS,
		VIEW_LONG_OPTIONS,
		RECIPE_LONG_OPTIONS,
		TAG_LONG_OPTION,
		ENGINE_LONG_OPTION,
		{0},
	};
	struct option_reader reader = {argc, argv, "p:", long_options};
	for (int option; (option = option_next(&reader)) != OPTIONS_END;) {
		if (option == OPTION_JSON)
			dump->json = true;
		else if (option == OPTION_TASKS)
			dump->has_tasks = true;
		else if (view_owns_option(option))
			TRY(view_option(&dump->view, option, optarg));
		else
			TRY(target_option(target, option, optarg));
	}
	TRY(reader.error);
	if (!(target->target.pids.count || target->target.cgroup) || reader.rest)
		return error_create(ERROR_USAGE, "dump looks at a running process: give -p PID");
	view_options_settle(&dump->view, !dump->json);
	return NULL;
}

static struct error *run_dump(int argc, char **argv)
{
	AUTO(target_options) struct target_options target = {0};
	AUTO(dump) struct dump dump = {0};
	struct session_options options = {.kind = PROFILE_EVENTS, .is_snapshot = true};
	TRY(read_options(argc, argv, &target, &dump));
	TRY(target_session_options(&target, NULL, &options));
	options.samples_tasks = dump.has_tasks;
	AUTO(session) struct session *session = NULL;
	TRY(session_create(&options, &session));
	session_listen(session, &(struct session_listener){.stack = add_thread, .context = &dump});
	TRY(session_snapshot(session));
	AUTO(heap) char *described = target_describe(&target.target);
	if (!dump.threads.count)
		return error_create(ERROR_FAILED, "%s has no thread with a user stack", described);
	vec_sort(&dump.threads, by_process_and_thread);
	AUTO(buffer) struct buffer text = {0};
	if (dump.json)
		vec_for_each(thread, &dump.threads)
			put_json_line(thread, &text);
	else {
		put_groups(&dump, &text);
		put_deadlocks(&dump, &text);
	}
	fputs(buffer_text(&text), stdout);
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
	"  -p, --pid PID[,PID]   the processes, by id or by name\n"
	CGROUP_HELP
	"  --view VIEW           app (default), which prints equal stacks once; mixed, script or\n"
	"                        native\n"
	"  --json                one JSON object for each thread; the default view is mixed\n"
	"  --tasks               suspended asyncio tasks, greenlets and goroutines too\n"
	"  --lines               files and lines of native frames too\n"
	RECIPE_HELP
	TAG_HELP
	ENGINE_HELP
	"\n"
	"examples:\n"
	"  truestack dump -p 1234\n"
	"  truestack dump -p 1234 --view script\n",
	.run = run_dump,
};
// clang-format on
