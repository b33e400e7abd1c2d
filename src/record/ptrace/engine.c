// record/ptrace/engine.c: sampling without privileges.
//
// At each tick it asks /proc how much CPU time each thread has had, and stops those that are
// running and due. A sleeping thread is left alone, except once in each wait that is to be counted.
#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "record/ptrace/thread_stopper.h"
#include "stacks/waits.h"

#include <inttypes.h>
#include <sched.h>

#define SEARCH_INTERVAL_NS (50 * NS_PER_MS)
#define SETTLE_NS (2 * NS_PER_MS)
#define MAX_OWED_NS (20 * NS_PER_MS) // CPU time is reported only at the kernel's ticks

struct activity {
	bool is_running;
	uint64_t cpu_ns, turns;
};

struct watched_thread {
	struct activity last;
	int64_t owed_ns; // CPU time that no sample stands for yet
	bool is_waiting;
	uint64_t seen_ns;
};

struct ptrace_engine {
	struct engine engine;
	struct recording *recording;
	struct thread_stopper stopper;
	struct waits waits;
	struct map threads;
	uint64_t period_ns, next_tick_ns, last_tick_ns, searched_ns, stopped_ns, lost;
	uint64_t missed_ns;  // CPU time that will get no sample
	bool lists_children; // the kernel does, in /proc
};

static struct ptrace_engine *as_ptrace(struct engine *engine)
{
	return (struct ptrace_engine *)engine;
}

static bool read_task_file(pid_t pid, pid_t tid, const char *name, struct buffer *out)
{
	AUTO(heap) char *path = xasprintf("/proc/%d/task/%d/%s", pid, tid, name);
	buffer_truncate(out, 0);
	return succeeded(file_read(path, 1 << 20, out));
}

static bool read_activity(pid_t pid, pid_t tid, struct activity *ret)
{
	AUTO(buffer) struct buffer text = {0};
	char state;
	uint64_t user, system;
	const char *fields =
		read_task_file(pid, tid, "stat", &text) ? strrchr(buffer_text(&text), ')') : NULL;
	if (!fields ||
	    sscanf(fields, ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64,
		   &state, &user, &system) != 3 ||
	    state == 'Z')
		return false;
	*ret = (struct activity){
		state == 'R', (user + system) * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK))};
	if (read_task_file(pid, tid, "schedstat", &text))
		sscanf(buffer_text(&text), "%" SCNu64 " %*s %" SCNu64, &ret->cpu_ns, &ret->turns);
	return true;
}

// No event tells this engine of an exit, so a process may always be gone.
static void follow(struct recording *recording, pid_t pid, pid_t parent)
{
	if (pid != getpid() && !processes_find(&recording->processes, pid))
		processes_add(&recording->processes, pid, parent)->may_be_gone = true;
}

static void follow_children(struct recording *recording, pid_t pid, pid_t tid)
{
	AUTO(buffer) struct buffer text = {0};
	read_task_file(pid, tid, "children", &text);
	char *at = (char *)buffer_text(&text);
	for (long child; (child = strtol(at, &at, 10)) > 0;)
		follow(recording, (pid_t)child, pid);
}

static void list_processes(const struct recording *recording, struct pid_list *out)
{
	map_for_each(entry, &recording->processes.by_pid)
		vec_push(out, (pid_t)entry->key);
}

static void search_processes(struct recording *recording)
{
	const struct target *target = recording->options.target;
	AUTO(vec) struct pid_list pids = {0};
	if (target->all || target->cgroup) {
		procfs_processes(&pids);
	} else {
		list_processes(recording, &pids);
		procfs_add_descendants(&pids);
	}
	vec_for_each(pid, &pids)
		if (!target->cgroup || cgroup_contains(&recording->cgroup, *pid))
			follow(recording, *pid, 0);
}

static bool take_stack(struct ptrace_engine *engine, struct process *process, pid_t tid,
		       bool is_waiting, uint32_t *ret)
{
	AUTO(error)
	struct error *err = thread_stopper_take(&engine->stopper, process, tid, is_waiting, ret);
	if (!err)
		return true;
	if (err->kind != ERROR_NOT_FOUND) {
		engine->lost++;
		notice_error(TAKE(err));
	}
	return false;
}

// A sleeper's system call without its number, which changes when the call is restarted.
static const char *read_wait(pid_t pid, pid_t tid, struct buffer *text)
{
	return read_task_file(pid, tid, "syscall", text) ? strchrnul(buffer_text(text), ' ') : "";
}

// Being stopped gave the thread a turn or two, which must not be taken for the end of its wait.
// If it has gone on to another wait meanwhile, though, the next tick has to notice.
static void begin_wait(struct ptrace_engine *engine, struct process *process, pid_t tid,
		       struct watched_thread *thread, uint64_t since_ns)
{
	AUTO(buffer) struct buffer before = {0}, after = {0};
	const char *call = read_wait(process->pid, tid, &before);
	uint32_t stack;
	if (!take_stack(engine, process, tid, true, &stack))
		return;
	waits_begin(&engine->waits, (uint32_t)tid, stack, since_ns);
	thread->is_waiting = true;
	uint64_t deadline = monotonic_ns() + SETTLE_NS;
	struct activity settled = thread->last;
	while (read_activity(process->pid, tid, &settled) && settled.is_running &&
	       monotonic_ns() < deadline)
		sched_yield();
	if (!settled.is_running && streq(call, read_wait(process->pid, tid, &after)))
		thread->last = settled;
}

// What a thread did long ago cannot be told from where it is now.
static void add_cpu_time(struct ptrace_engine *engine, struct watched_thread *thread,
			 uint64_t cpu_ns)
{
	int64_t owed = thread->owed_ns + (int64_t)cpu_ns;
	thread->owed_ns = MIN(owed, (int64_t)(engine->period_ns + MAX_OWED_NS));
	if (thread->seen_ns && recording_timer_rate(engine->recording))
		engine->missed_ns += (uint64_t)(owed - thread->owed_ns);
}

static void sample_thread(struct ptrace_engine *engine, struct process *process, pid_t tid,
			  uint64_t now)
{
	struct recording *recording = engine->recording;
	struct activity activity;
	if (!read_activity(process->pid, tid, &activity))
		return;
	union map_value *slot = map_slot(&engine->threads, (uint64_t)tid, NULL);
	if (!slot->pointer) // a random start gives short-lived threads their share
		slot->pointer =
			xmemdup(&(struct watched_thread){.owed_ns = (int64_t)((uint64_t)random() %
									      engine->period_ns)},
				sizeof(struct watched_thread));
	struct watched_thread *thread = slot->pointer;
	// A woken thread waits on until it gets a CPU, where the kernel counts its turns.
	bool has_run = (activity.is_running && !(thread->is_waiting && activity.turns)) ||
		       activity.cpu_ns != thread->last.cpu_ns ||
		       activity.turns != thread->last.turns;
	// The time goes back if another thread has taken over the id, as one does by an exec.
	if ((thread->seen_ns || engine->last_tick_ns) && activity.cpu_ns > thread->last.cpu_ns)
		add_cpu_time(engine, thread, activity.cpu_ns - thread->last.cpu_ns);
	thread->last = activity;
	thread->seen_ns = now;
	if (has_run && engine->lists_children)
		follow_children(recording, process->pid, tid);

	// A change is as likely to be in one half of the last period as in the other.
	uint64_t changed_ns = engine->last_tick_ns ? now - (now - engine->last_tick_ns) / 2
						   : MIN(engine->next_tick_ns, now);
	if (thread->is_waiting && has_run) {
		waits_end(&engine->waits, (uint32_t)tid, (struct wait_end){changed_ns});
		thread->is_waiting = false;
	}
	uint32_t stack;
	if (!activity.is_running && !thread->is_waiting && recording_counts_waits(recording)) {
		begin_wait(engine, process, tid, thread, changed_ns);
	} else if (activity.is_running && has_run && recording_timer_rate(recording) &&
		   thread->owed_ns >= (int64_t)engine->period_ns) {
		thread->owed_ns -= (int64_t)engine->period_ns;
		if (take_stack(engine, process, tid, false, &stack))
			recording_add(recording, stack, now);
	}
}

static void forget_ended_threads(struct ptrace_engine *engine, uint64_t now)
{
	AUTO(vec) struct pid_list ended = {0};
	map_for_each(entry, &engine->threads)
		if (((struct watched_thread *)entry->value.pointer)->seen_ns != now)
			vec_push(&ended, (pid_t)entry->key);
	vec_for_each(tid, &ended) {
		waits_end(&engine->waits, (uint32_t)*tid, (struct wait_end){engine->last_tick_ns});
		free(map_pointer(&engine->threads, (uint64_t)*tid));
		map_remove(&engine->threads, (uint64_t)*tid);
		map_remove(&engine->stopper.thread_pointers, (uint64_t)*tid);
	}
}

static void collect(struct engine *base)
{
	struct ptrace_engine *engine = as_ptrace(base);
	struct recording *recording = engine->recording;
	uint64_t now = monotonic_ns();
	thread_stopper_release_stragglers(&engine->stopper);
	if (now < engine->next_tick_ns)
		return;
	if (!engine->lists_children && now - engine->searched_ns > SEARCH_INTERVAL_NS) {
		search_processes(recording);
		engine->searched_ns = now;
	}
	AUTO(vec) struct pid_list pids = {0}, tids = {0};
	list_processes(recording, &pids);
	vec_for_each(pid, &pids) {
		struct process *process = processes_find(&recording->processes, *pid);
		tids.count = 0;
		if (*pid != engine->stopper.watchdog.pid)
			procfs_threads(*pid, &tids);
		vec_for_each(tid, &tids)
			sample_thread(engine, process, *tid, now);
		if (!tids.count)
			processes_remove(&recording->processes, process);
	}
	forget_ended_threads(engine, now);
	engine->last_tick_ns = now;
	engine->next_tick_ns = MAX(engine->next_tick_ns + engine->period_ns, monotonic_ns());
}

static uint64_t prepare_wait(struct engine *base, struct pollfd_list *fds)
{
	struct ptrace_engine *engine = as_ptrace(base);
	if (engine->stopper.stragglers.count)
		vec_push(fds, (struct pollfd){engine->stopper.signals, POLLIN, 0});
	return engine->next_tick_ns;
}

static struct error *attach(struct engine *base)
{
	struct recording *recording = as_ptrace(base)->recording;
	vec_for_each(pid, &recording->options.target->pids) {
		// Opening this asks for the same permission as attaching, and disturbs nothing.
		AUTO(heap) char *memory = xasprintf("/proc/%d/mem", *pid);
		AUTO(fd) int fd = -1;
		struct error *err = file_open_regular(HOST_ROOT, memory, &fd);
		if (err && err->kind == ERROR_PERMISSION)
			return error_hint(
				error_wrap(err, "no permission to look at process %d", *pid),
				"run as root, or launch it with 'truestack record -- COMMAND'");
		error_destroy(err);
		follow(recording, *pid, 0);
	}
	search_processes(recording);
	AUTO(vec) struct pid_list pids = {0};
	list_processes(recording, &pids);
	vec_for_each(pid, &pids)
		error_destroy(processes_read(&recording->processes, *pid));
	return NULL;
}

static struct error *start(struct engine *base, uint64_t *since_ns)
{
	*since_ns = as_ptrace(base)->next_tick_ns = monotonic_ns();
	return NULL;
}

static void stop(struct engine *base)
{
	as_ptrace(base)->stopped_ns = monotonic_ns();
	thread_stopper_release_stragglers(&as_ptrace(base)->stopper);
}

static struct error *snapshot(struct engine *base)
{
	struct ptrace_engine *engine = as_ptrace(base);
	map_for_each(entry, &engine->recording->processes.by_pid) {
		AUTO(vec) struct pid_list tids = {0};
		procfs_threads((pid_t)entry->key, &tids);
		vec_for_each(tid, &tids)
			TRY(thread_stopper_snapshot(&engine->stopper, entry->value.pointer, *tid));
	}
	return NULL;
}

static void settle(struct engine *base, struct stack_ids *held)
{
	struct ptrace_engine *engine = as_ptrace(base);
	waits_settle(&engine->waits, engine->stopped_ns ?: engine->last_tick_ns, held);
}

static uint64_t lost(const struct engine *base)
{
	const struct ptrace_engine *engine = (const struct ptrace_engine *)base;
	return engine->lost + engine->missed_ns / engine->period_ns;
}

static void destroy(struct engine *base)
{
	struct ptrace_engine *engine = as_ptrace(base);
	thread_stopper_drop(&engine->stopper);
	waits_drop(&engine->waits);
	map_for_each(entry, &engine->threads)
		free(entry->value.pointer);
	map_drop(&engine->threads);
	free(engine);
}

// Built now, a table does not keep a thread stopped later.
static struct error *code_in_use(struct engine *base, struct process *process,
				 struct mapped_file code)
{
	(void)base;
	(void)process;
	module_table(code.module);
	return NULL;
}

static const struct engine_ops ptrace_ops = {
	.attach = attach,
	.start = start,
	.prepare_wait = prepare_wait,
	.collect = collect,
	.stop = stop,
	.snapshot = snapshot,
	.settle = settle,
	.lost = lost,
	.destroy = destroy,
	.code_in_use = code_in_use,
};

struct error *ptrace_engine_create(struct recording *recording, struct engine **ret)
{
	const struct session_options *options = &recording->options;
	if (options->capture_entry)
		return error_create(ERROR_USAGE, "--capture entry needs --engine bpf");
	struct ptrace_engine *engine = NEW(struct ptrace_engine);
	*engine = (struct ptrace_engine){
		.engine = {&ptrace_ops},
		.recording = recording,
		.stopper = {.recording = recording},
		.waits = {.pipeline = &recording->pipeline},
		.period_ns = NS_PER_SECOND / MAX(options->rate_hz, 1),
		.lists_children = !options->target->all && !options->target->cgroup &&
				  access("/proc/thread-self/children", R_OK) == 0};
	*ret = &engine->engine;
	return NULL;
}
