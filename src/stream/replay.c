#include "stream/replay.h"

#include "process/perf_record.h"

#define LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define LONGEST_EXIT_NS (200 * NS_PER_MS)

enum { MAX_LIKELY_STACK_SIZE = 8 << 20 };

static struct mapped_file find_file(void *context, pid_t pid, const struct mapped_code *code)
{
	return recorded_files_find(&((struct replay *)context)->files, pid, code);
}

static void on_ended(void *context, struct process *process)
{
	struct replay *replay = context;
	struct process_summary *summary =
		map_pointer(&replay->summary_by_space, process->space_number);
	if (summary)
		memcpy(summary->name, process->first_thread.name, sizeof(summary->name));
	map_remove(&replay->summary_by_space, process->space_number);
}

void replay_init(struct replay *replay, int sysroot_fd, struct cache *cache)
{
	*replay = (struct replay){.files = {.sysroot_fd = sysroot_fd, .modules.cache = cache},
				  .processes = {.modules = &replay->files.modules,
						.listener = {.ended = on_ended, .context = replay},
						.find_file = find_file}};
}

static void remove_if_exited(struct replay *replay, int32_t tid)
{
	const struct thread *thread = processes_find_thread(&replay->processes, tid);
	const struct process *process = processes_find(&replay->processes, tid);
	if (thread && thread->has_exited && !(process && process->other_threads))
		processes_remove_thread(&replay->processes, tid);
}

// A task is still sampled while the kernel takes it apart, so it is forgotten only later.
static void note_exit(struct replay *replay, int32_t tid)
{
	struct task_exit *oldest = &replay->exited[replay->exit_count++ % REPLAY_EXITS_KEPT];
	if (oldest->tid != tid)
		remove_if_exited(replay, oldest->tid);
	*oldest = (struct task_exit){tid, replay->time};
}

void replay_remove_exited(struct replay *replay, bool is_idle)
{
	for (size_t i = 0; i < REPLAY_EXITS_KEPT; i++)
		if (is_idle || replay->time > replay->exited[i].time + LONGEST_EXIT_NS)
			remove_if_exited(replay, replay->exited[i].tid);
}

static bool ask_live_process(struct replay *replay, struct process *process)
{
	struct thread *first = &process->first_thread;
	if (!replay->asks_live_processes || first->has_exited || process->pid <= 0 ||
	    monotonic_ns() < process->read_ns + LOOK_INTERVAL_NS)
		return false;
	bool found_more = processes_read_missing(&replay->processes, process);
	struct task_status status;
	if (found_more && !*first->name && succeeded(procfs_status(process->pid, &status)))
		memcpy(first->name, status.name, sizeof(status.name));
	process->read_ns = found_more ? 0 : monotonic_ns();
	return found_more;
}

static void split_recorded_chain(const struct recorded_sample *sample, struct chain *chain)
{
	chain->outside.count = chain->user.count = chain->frames.count = 0;
	struct cursor recorded = sample->chain;
	uint64_t context = PERF_CONTEXT_USER;
	while (cursor_left(&recorded) >= sizeof(uint64_t)) {
		uint64_t entry = cursor_le64(&recorded);
		bool is_marker = entry >= (uint64_t)PERF_CONTEXT_MAX;
		if (is_marker) // perf keeps this one in a chain that it has joined
			context = entry == CONTEXT_USER_DEFERRED ? (uint64_t)PERF_CONTEXT_USER
								 : entry;
		if (context != (uint64_t)PERF_CONTEXT_USER)
			vec_push(&chain->outside, entry);
		else if (!is_marker)
			vec_push(&chain->user, entry);
	}
	if (chain->outside.count || chain->user.count || !sample->ip)
		return;
	if (sample->ip_is_kernel)
		vec_push(&chain->outside, (uint64_t)PERF_CONTEXT_KERNEL);
	vec_push(sample->ip_is_kernel ? &chain->outside : &chain->user, sample->ip);
}

static void note_short_copy(struct replay *replay, const struct process *process,
			    const struct thread_view *thread, uint64_t failed_at)
{
	uint64_t whole = process->stack_top - thread->stack_start;
	uint64_t least = MIN(failed_at - thread->stack_start, MAX_LIKELY_STACK_SIZE);
	uint64_t wanted =
		whole > thread->stack_size && whole < MAX_LIKELY_STACK_SIZE ? whole : least * 2;
	replay->stack_wanted = MAX(replay->stack_wanted, wanted);
	replay->stack_granted = MAX(replay->stack_granted, thread->stack_size);
}

static void unwind(struct replay *replay, struct process *process,
		   const struct recorded_sample *sample, struct chain *chain)
{
	const struct arch *arch = sample->arch;
	struct thread_view thread = {.arch = arch,
				     .space = &process->space,
				     .registers = sample->registers,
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

static void count_sample(struct replay *replay, struct process *process, const struct chain *chain)
{
	union map_value *slot = map_slot(&replay->summary_by_space, process->space_number, NULL);
	struct process_summary *summary = slot->pointer;
	if (!summary) {
		summary = slot->pointer =
			*vec_push(&replay->summaries, NEW(struct process_summary));
		*summary = (struct process_summary){
			.pid = process->pid, .last_method = -1, .worst_method = -1};
	}
	memcpy(summary->name, process->first_thread.name, sizeof(summary->name));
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
	chain->thread = processes_get_thread(&replay->processes, event->pid, event->tid);
	struct process *process = processes_get(&replay->processes, event->pid);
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
	replay->time = MAX(replay->time, event->time);
	if (event->kind == EVENT_SAMPLE)
		return on_sample(replay, event);
	processes_apply(&replay->processes, event);
	if (event->kind == EVENT_EXIT)
		note_exit(replay, event->tid);
	if (event->kind == EVENT_LOST)
		replay->lost += event->lost;
	return NULL;
}

void replay_drop(struct replay *replay)
{
	processes_drop(&replay->processes);
	map_drop(&replay->summary_by_space);
	vec_for_each(summary, &replay->summaries)
		free(*summary);
	vec_drop(&replay->summaries);
	vec_drop(&replay->chain.outside);
	vec_drop(&replay->chain.user);
	vec_drop(&replay->chain.frames);
	recorded_files_drop(&replay->files);
}
