// record/bpf/tasks.c: threads that were there before the recording, and those that are asleep.
//
// A sleeping thread's registers lie still in the kernel, so it is walked without being stopped. The
// walk counts only if the thread has not run by the time that it is done.
#include "record/bpf/engine.h"

#include "base/notice.h"
#include "base/util.h"
#include "record/ptrace/thread_stopper.h"

#define for_each_task(task, list)                                         \
	for (const struct task_record *task = (const void *)(list)->data; \
	     (task) && (const char *)((task) + 1) <= (list)->data + (list)->size; (task)++)

static struct error *read_process(struct recording *recording, pid_t pid)
{
	const struct target *target = recording->options.target;
	if (target->cgroup && !cgroup_contains(&recording->cgroup, pid))
		return NULL;
	AUTO(error) struct error *err = processes_read(&recording->processes, pid);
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
	stack.labels.cgroup = cgroup_name(&recording->cgroup_names, task->cgroup, process->pid);
	stack.labels.off_cpu = true;
	stack.kernel = (const uint64_t *)task->kernel;
	stack.kernel_count = MIN(task->kernel_count, KERNEL_MAX_FRAMES);
	stack.from_tracepoint = true;
	return pipeline_add(&recording->pipeline, &stack).id;
}

// Leaves the threads in *tasks, and in *stacks, by tid, the stack of each that slept throughout.
static struct error *walk_sleepers(struct bpf_engine *engine, struct buffer *tasks,
				   struct map *stacks)
{
	AUTO(map) struct map switches = {0};
	TRY(kernel_list_tasks(engine->kernel, tasks));
	bpf_engine_catch_up(engine, monotonic_ns());
	for_each_task(task, tasks)
	{
		const struct process *process =
			processes_find(&engine->recording->processes, (pid_t)task->thread.pid);
		if (!process || !task->is_asleep)
			continue;
		map_slot(&switches, task->thread.tid, NULL)->number = task->switches;
		map_slot(stacks, task->thread.tid, NULL)->number =
			walk_sleeper(engine, process, task);
	}
	AUTO(map) struct map walked = *stacks;
	*stacks = (struct map){0};
	TRY(kernel_list_tasks(engine->kernel, tasks));
	for_each_task(task, tasks)
	{
		const union map_value *before = map_find(&switches, task->thread.tid);
		if (before && before->number == task->switches && task->is_asleep)
			*map_slot(stacks, task->thread.tid, NULL) =
				*map_find(&walked, task->thread.tid);
	}
	return NULL;
}

struct error *bpf_find_sleepers(struct bpf_engine *engine, uint64_t since_ns)
{
	AUTO(buffer) struct buffer tasks = {0};
	AUTO(map) struct map stacks = {0};
	TRY(walk_sleepers(engine, &tasks, &stacks));
	map_for_each(entry, &stacks)
		waits_begin(&engine->waits, (uint32_t)entry->key, (uint32_t)entry->value.number,
			    since_ns);
	return NULL;
}

struct error *bpf_snapshot(struct bpf_engine *engine)
{
	AUTO(buffer) struct buffer tasks = {0};
	AUTO(map) struct map stacks = {0};
	AUTO(thread_stopper) struct thread_stopper stopper = {.recording = engine->recording};
	TRY(walk_sleepers(engine, &tasks, &stacks));
	for_each_task(task, &tasks)
	{
		const union map_value *stack = map_find(&stacks, task->thread.tid);
		struct process *process =
			processes_find(&engine->recording->processes, (pid_t)task->thread.pid);
		if (stack)
			recording_add(engine->recording, (uint32_t)stack->number, monotonic_ns());
		else if (process && process->pid != getpid())
			notice_error(thread_stopper_snapshot(&stopper, process,
							     (pid_t)task->thread.tid));
	}
	return NULL;
}
