// record/bpf/threads.c: threads that were there before the recording, those that are asleep, and
// snapshots of all. None is ever stopped.
//
// While a thread is off its CPU, its registers lie still in the kernel, so it is walked from
// outside. The walk counts only if the thread has not run by the time that it is done. A thread
// that does run is caught by a timer, or as it next falls asleep.
#include "record/bpf/engine.h"

#include "base/notice.h"
#include "base/util.h"

#include <errno.h>

#define CATCH_PATIENCE_NS (2 * NS_PER_SECOND)
enum { CATCH_RATE_HZ = 999, CATCH_ROUND_MS = 20 };

#define for_each_task(task, list)                                         \
	for (const struct task_record *task = (const void *)(list)->data; \
	     (task) && (const char *)((task) + 1) <= (list)->data + (list)->size; (task)++)

static struct error *read_process(struct recording *recording, pid_t pid)
{
	const struct target *target = recording->options.target;
	if (target->cgroup && !cgroup_contains(&recording->cgroup, pid))
		return NULL;
	AUTO(error) struct error *err = processes_read(&recording->processes, pid);
	if (err && (err->errno_value == EMFILE || err->errno_value == ENFILE))
		return TAKE(err);
	if (!err || err->kind != ERROR_PERMISSION)
		return NULL; // it may have ended
	err = error_hint(TAKE(err), "another user's processes need root, or CAP_SYS_PTRACE");
	if (target->pids.count)
		return TAKE(err);
	notice(NOTICE_WARNING,
	       "some processes may not be read, so their stacks will be incomplete");
	return NULL;
}

struct error *bpf_find_processes(struct bpf_engine *engine)
{
	AUTO(buffer) struct buffer tasks = {0};
	// The second pass finds a child that was forked behind the first.
	for (int pass = 0; pass < 2; pass++)
		TRY(kernel_list_tasks(engine->kernel, &tasks));
	map_for_each(entry, &engine->recording->processes.by_pid)
		((struct process *)entry->value.pointer)->may_be_gone = true;
	AUTO(map) struct map done = {0};
	bool is_new;
	for_each_task(task, &tasks)
	{
		map_slot(&done, task->thread.pid, &is_new);
		if (is_new)
			TRY(read_process(engine->recording, (pid_t)task->thread.pid));
	}
	return NULL;
}

static uint32_t walk_sleeper(struct bpf_engine *engine, const struct process *process,
			     const struct task_record *task)
{
	struct recording *recording = engine->recording;
	struct thread_registers thread = host_from_pt_regs((const uint64_t *)task->pt_regs);
	struct raw_stack stack = recording_read_thread(recording, process, &thread, &task->thread,
						       &engine->finished);
	if (!thread.registers.value[thread.arch->sp]) // an I/O worker
		stack.status = WALK_COMPLETE;
	stack.labels.comm = task->process_comm;
	stack.labels.thread = task->comm;
	workload_labels_set(&recording->workloads, task->cgroup, process->pid, &stack.labels);
	stack.labels.state = task->is_asleep ? STATE_OFF_CPU : STATE_ON_CPU;
	stack.kernel = (const uint64_t *)task->kernel;
	stack.kernel_count = MIN(task->kernel_count, KERNEL_MAX_FRAMES);
	stack.from_tracepoint = task->is_asleep;
	return pipeline_add(&recording->pipeline, &stack).id;
}

typedef bool task_test(const struct task_record *task);

static bool is_off_cpu(const struct task_record *task)
{
	return !task->is_on_cpu;
}

static bool is_asleep(const struct task_record *task)
{
	return !task->is_on_cpu && task->is_asleep && !task->passed_over_ns;
}

static bool is_in_passed_wait(const struct task_record *task)
{
	return !task->is_on_cpu && task->passed_over_ns &&
	       task->passed_over_ns + WAIT_MAX_THRESHOLD_NS < monotonic_ns();
}

// Leaves the threads in *tasks. Adds to *stacks, by tid, the stack of each that lay still
// throughout.
static struct error *walk_still_threads(struct bpf_engine *engine, task_test *lies_still,
					struct buffer *tasks, struct map *stacks)
{
	AUTO(map) struct map switches = {0}, walked = {0};
	TRY(kernel_list_tasks(engine->kernel, tasks));
	bpf_engine_catch_up(engine, monotonic_ns());
	for_each_task(task, tasks)
	{
		const struct process *process =
			processes_find(&engine->recording->processes, (pid_t)task->thread.pid);
		if (!process || !lies_still(task) || map_find(stacks, task->thread.tid))
			continue;
		map_slot(&switches, task->thread.tid, NULL)->number = task->switches;
		map_slot(&walked, task->thread.tid, NULL)->number =
			walk_sleeper(engine, process, task);
	}
	TRY(kernel_list_tasks(engine->kernel, tasks));
	for_each_task(task, tasks)
	{
		const union map_value *before = map_find(&switches, task->thread.tid);
		if (before && before->number == task->switches && lies_still(task))
			*map_slot(stacks, task->thread.tid, NULL) =
				*map_find(&walked, task->thread.tid);
	}
	return NULL;
}

struct error *bpf_find_sleepers(struct bpf_engine *engine, uint64_t since_ns)
{
	AUTO(buffer) struct buffer tasks = {0};
	AUTO(map) struct map stacks = {0};
	TRY(walk_still_threads(engine, is_asleep, &tasks, &stacks));
	map_for_each(entry, &stacks)
		waits_begin(&engine->waits, (uint32_t)entry->key, (uint32_t)entry->value.number,
			    since_ns);
	return NULL;
}

void bpf_find_passed_waits(struct bpf_engine *engine)
{
	if (!kernel_waits_over_budget(engine->kernel))
		return;
	if (!kernel_controls(engine->kernel)->walks_at_resume) {
		notice(NOTICE_WARNING, "walking every wait has slowed the target: to keep within a "
				       "budget takes kprobes, or Linux 6.16");
		return;
	}
	if (!engine->has_passed_waits)
		notice(NOTICE_INFO, "the target switches often, so its short waits were sampled");
	engine->has_passed_waits = true;
	AUTO(buffer) struct buffer tasks = {0};
	AUTO(map) struct map stacks = {0};
	notice_error(walk_still_threads(engine, is_in_passed_wait, &tasks, &stacks));
	for_each_task(task, &tasks)
	{
		const union map_value *found = map_find(&stacks, task->thread.tid);
		uint32_t stack = found ? (uint32_t)found->number : 0;
		if (found)
			waits_adopt(&engine->waits, task->thread.tid,
				    task->is_asleep
					    ? stack
					    : waits_as_runnable(&engine->waits, stack, false),
				    task->passed_over_ns);
	}
}

// Of the threads that were there at first, those that still are and have no stack yet, by process.
static size_t find_missing(struct bpf_engine *engine, const struct buffer *tasks,
			   const struct map *first, const struct map *stacks, struct map *pids)
{
	size_t count = 0;
	for_each_task(task, tasks)
	{
		struct process *process =
			processes_find(&engine->recording->processes, (pid_t)task->thread.pid);
		if (!process || process->pid == getpid() || !map_find(first, task->thread.tid) ||
		    map_find(stacks, task->thread.tid))
			continue;
		count++;
		if (pids)
			map_slot(pids, task->thread.pid, NULL)->pointer = process;
	}
	return count;
}

static struct error *catch_running_threads(struct bpf_engine *engine, struct buffer *tasks,
					   const struct map *first, struct map *stacks)
{
	AUTO(map) struct map processes = {0};
	if (!find_missing(engine, tasks, first, stacks, &processes))
		return NULL;
	map_for_each(entry, &processes)
		bpf_engine_prepare(engine, entry->value.pointer);
	TRY(kernel_follow_switches(engine->kernel));
	TRY(bpf_start_timers(engine, CATCH_RATE_HZ));
	uint64_t deadline = monotonic_ns() + CATCH_PATIENCE_NS;
	for (unsigned ms = 1; find_missing(engine, tasks, first, stacks, NULL); ms++) {
		if (ms > CATCH_ROUND_MS && monotonic_ns() > deadline) {
			notice(NOTICE_WARNING,
			       "%zu threads are left out: no timer met them running",
			       find_missing(engine, tasks, first, stacks, NULL));
			break;
		}
		usleep(1000);
		bpf_drain_records(engine);
		if (ms % CATCH_ROUND_MS == 0)
			TRY(walk_still_threads(engine, is_off_cpu, tasks, stacks));
	}
	return NULL;
}

struct error *bpf_snapshot(struct bpf_engine *engine)
{
	AUTO(buffer) struct buffer tasks = {0};
	AUTO(map) struct map stacks = {0}, first = {0};
	TRY(walk_still_threads(engine, is_off_cpu, &tasks, &stacks));
	for_each_task(task, &tasks)
	{
		map_slot(&first, task->thread.tid, NULL);
	}
	engine->snapshot = &stacks;
	struct error *err = catch_running_threads(engine, &tasks, &first, &stacks);
	kernel_stop(engine->kernel);
	engine->snapshot = NULL;
	TRY(err);
	map_for_each(entry, &stacks)
		if (map_find(&first, entry->key))
			recording_add(engine->recording, (uint32_t)entry->value.number,
				      monotonic_ns());
	return NULL;
}
