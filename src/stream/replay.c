#include "stream/replay.h"

#include "process/live_module.h"

#include <linux/perf_event.h>

#define LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define CONTEXT_USER_DEFERRED ((uint64_t)-640) // a cookie follows, not addresses

enum { MAX_LIKELY_STACK_SIZE = 8 << 20 };

static struct recorded_task *find_task(const struct replay *replay, int32_t tid)
{
	return map_pointer(&replay->tasks, (uint32_t)tid);
}

static void remove_task(struct replay *replay, int32_t tid)
{
	struct recorded_task *task = find_task(replay, tid);
	if (!task)
		return;
	struct recorded_task *process = find_task(replay, task->pid);
	map_remove(&replay->tasks, (uint32_t)tid);
	address_space_drop(&task->space);
	bool was_last = process && process != task && process->other_threads &&
			!--process->other_threads && process->has_exited;
	free(task);
	if (was_last)
		remove_task(replay, process->pid);
}

static struct recorded_task *task_of(struct replay *replay, int32_t pid, int32_t tid)
{
	struct recorded_task *task = find_task(replay, tid);
	if (task && task->pid == pid)
		return task;
	remove_task(replay, tid);
	task = NEW(struct recorded_task);
	task->pid = pid;
	if (tid != pid) {
		struct recorded_task *process = task_of(replay, pid, pid);
		process->other_threads++;
		memcpy(task->name, process->name, sizeof(task->name));
	}
	map_slot(&replay->tasks, (uint32_t)tid, NULL)->pointer = task;
	return task;
}

static void set_name(struct recorded_task *task, const char *name)
{
	snprintf(task->name, sizeof(task->name), "%s", name);
	if (task->summary)
		memcpy(task->summary->name, task->name, sizeof(task->name));
}

static void on_fork(struct replay *replay, const struct event *event)
{
	if (event->tid == event->parent.pid || event->tid == event->parent.tid)
		return;
	remove_task(replay, event->tid);
	struct recorded_task *child = task_of(replay, event->pid, event->tid);
	const struct recorded_task *parent = find_task(replay, event->parent.pid);
	const struct recorded_task *caller = find_task(replay, event->parent.tid) ?: parent;
	if (caller)
		set_name(child, caller->name);
	if (parent && event->tid == event->pid && !event->parent.shares_nothing) {
		address_space_copy(&child->space, &parent->space);
		child->stack_top = parent->stack_top;
	}
}

// A task is still sampled while the kernel takes it apart, so it is forgotten only later.
static void on_task_exit(struct replay *replay, int32_t tid)
{
	struct recorded_task *task = find_task(replay, tid);
	if (!task)
		return;
	task->has_exited = true;
	int32_t *oldest = &replay->exited[replay->exit_count++ % REPLAY_EXITS_KEPT];
	task = find_task(replay, *oldest);
	if (task && task->has_exited && !task->other_threads)
		remove_task(replay, *oldest);
	*oldest = tid;
}

static void on_exec(struct recorded_task *process, const char *name)
{
	address_space_drop(&process->space);
	process->summary = NULL;
	process->stack_top = 0;
	process->has_exited = false; // another thread may have taken over
	set_name(process, name);
}

struct look {
	struct replay *replay;
	struct recorded_task *process;
	bool found_more;
};

static void add_live_code(void *context, const struct mapped_code *code)
{
	struct look *look = context;
	struct recorded_task *process = look->process;
	if (address_space_find(&process->space, code->start))
		return;
	address_space_map(&process->space, code->start, code->end, code->offset,
			  live_module(&look->replay->files.modules, process->pid, 0, code));
	look->found_more = true;
}

static bool ask_live_process(struct replay *replay, struct recorded_task *process)
{
	if (!replay->asks_live_processes || process->has_exited || process->pid <= 0 ||
	    monotonic_ns() < process->next_look_ns)
		return false;
	struct look look = {replay, process};
	struct task_status status;
	error_destroy(procfs_read_code(process->pid, add_live_code, &look));
	if (look.found_more && !*process->name && succeeded(procfs_status(process->pid, &status)))
		set_name(process, status.name);
	process->next_look_ns = look.found_more ? 0 : monotonic_ns() + LOOK_INTERVAL_NS;
	return look.found_more;
}

static void split_recorded_chain(const struct recorded_sample *sample, struct chain *chain)
{
	chain->outside.count = chain->user.count = chain->frames.count = 0;
	struct cursor recorded = sample->chain;
	uint64_t context = PERF_CONTEXT_USER;
	while (cursor_left(&recorded) >= sizeof(uint64_t)) {
		uint64_t entry = cursor_le64(&recorded);
		if (entry >= (uint64_t)PERF_CONTEXT_MAX)
			context = entry;
		if (context != (uint64_t)PERF_CONTEXT_USER && context != CONTEXT_USER_DEFERRED)
			vec_push(&chain->outside, entry);
		else if (context == (uint64_t)PERF_CONTEXT_USER && entry != context)
			vec_push(&chain->user, entry);
	}
	if (chain->outside.count || chain->user.count || !sample->ip)
		return;
	if (sample->ip_is_kernel)
		vec_push(&chain->outside, (uint64_t)PERF_CONTEXT_KERNEL);
	vec_push(sample->ip_is_kernel ? &chain->outside : &chain->user, sample->ip);
}

static void note_short_copy(struct replay *replay, const struct recorded_task *process,
			    const struct thread_view *thread, uint64_t failed_at)
{
	uint64_t whole = process->stack_top - thread->stack_start;
	uint64_t least = MIN(failed_at - thread->stack_start, MAX_LIKELY_STACK_SIZE);
	uint64_t wanted =
		whole > thread->stack_size && whole < MAX_LIKELY_STACK_SIZE ? whole : least * 2;
	replay->stack_wanted = MAX(replay->stack_wanted, wanted);
	replay->stack_granted = MAX(replay->stack_granted, thread->stack_size);
}

static void unwind(struct replay *replay, struct recorded_task *process,
		   const struct recorded_sample *sample, struct chain *chain)
{
	const struct arch *arch = sample->arch;
	struct thread_view thread = {arch,
				     &process->space,
				     sample->registers,
				     .stack = sample->stack.data,
				     .stack_start = sample->registers.value[arch->sp],
				     .stack_size = sample->stack.size};
	uint64_t failed_at = 0;
	chain->status = walk_thread(&thread, &chain->frames, &failed_at);
	if (chain->status == WALK_BAD_RETURN_ADDRESS && ask_live_process(replay, process))
		chain->status = walk_thread(&thread, &chain->frames, &failed_at);
	if (chain->status == WALK_STACK_COPY_ENDED && !sample->stack_is_capped)
		chain->status = WALK_STACK_UNREADABLE;
	if (chain->status == WALK_STACK_COPY_ENDED)
		note_short_copy(replay, process, &thread, failed_at);
	if (chain->status == WALK_FILE_UNREADABLE)
		recorded_files_explain(&replay->files, vec_last(&chain->frames)->module);
	chain->user.count = 0;
	vec_for_each(frame, &chain->frames)
		vec_push(&chain->user, frame->registers.value[arch->pc]);
	if (!chain->user.count)
		vec_push(&chain->user, sample->registers.value[arch->pc]);
}

static void count_sample(struct replay *replay, struct recorded_task *process,
			 const struct chain *chain)
{
	if (!process->summary) {
		process->summary = *vec_push(&replay->summaries, NEW(struct process_summary));
		*process->summary = (struct process_summary){process->pid, .last_method = -1,
							     .worst_method = -1};
		memcpy(process->summary->name, process->name, sizeof(process->name));
	}
	struct process_summary *summary = process->summary;
	size_t frames = chain->user.count + (chain->is_unwound ? 0 : chain->outside.count);
	summary->samples++;
	summary->by_status[chain->status] += chain->is_unwound;
	summary->short_chains += frames <= 2;
	summary->most_frames = MAX(summary->most_frames, frames);
	for (size_t i = 0; i + 1 < chain->frames.count; i++) {
		summary->last_method = (int)chain->frames.items[i].method;
		summary->worst_method = MAX(summary->worst_method, summary->last_method);
	}
}

static const struct chain *on_sample(struct replay *replay, const struct event *event)
{
	const struct recorded_sample *sample = &event->sample;
	struct chain *chain = &replay->chain;
	chain->thread = task_of(replay, event->pid, event->tid);
	struct recorded_task *process = task_of(replay, event->pid, event->pid);
	chain->process = process;
	split_recorded_chain(sample, chain);
	chain->is_unwound = sample->arch && (sample->stack.size || chain->user.count <= 1);
	chain->status = WALK_NO_REGISTERS;
	if (chain->is_unwound)
		unwind(replay, process, sample, chain);
	count_sample(replay, process, chain);
	return chain;
}

const struct chain *replay_event(struct replay *replay, const struct event *event)
{
	const struct recorded_mapping *mapping = &event->mapping;
	switch (event->kind) {
	case EVENT_SAMPLE:
		return on_sample(replay, event);
	case EVENT_MAP:
		if (event->pid != -1) // which is the kernel
			address_space_map(&task_of(replay, event->pid, event->pid)->space,
					  mapping->start, mapping->end, mapping->offset,
					  recorded_files_find(&replay->files, event->pid, mapping));
		break;
	case EVENT_STACK_MAP:
		task_of(replay, event->pid, event->pid)->stack_top = mapping->end;
		break;
	case EVENT_NAME:
		set_name(task_of(replay, event->pid, event->tid), event->name);
		break;
	case EVENT_EXEC:
		on_exec(task_of(replay, event->pid, event->pid), event->name);
		break;
	case EVENT_FORK:
		on_fork(replay, event);
		break;
	case EVENT_EXIT:
		on_task_exit(replay, event->tid);
		break;
	case EVENT_LOST:
		replay->lost += event->lost;
		break;
	case EVENT_NONE:
		break;
	}
	return NULL;
}

void replay_drop(struct replay *replay)
{
	map_for_each(entry, &replay->tasks) {
		struct recorded_task *task = entry->value.pointer;
		address_space_drop(&task->space);
		free(task);
	}
	map_drop(&replay->tasks);
	vec_for_each(summary, &replay->summaries)
		free(*summary);
	vec_drop(&replay->summaries);
	vec_drop(&replay->chain.outside);
	vec_drop(&replay->chain.user);
	vec_drop(&replay->chain.frames);
	recorded_files_drop(&replay->files);
}
