#include "record/engine.h"

#include "base/util.h"
#include "process/memory.h"

void recording_add(struct recording *recording, uint32_t stack, uint64_t time_ns)
{
	recording_add_weight(recording, stack, time_ns, 0);
}

void recording_add_weight(struct recording *recording, uint32_t stack, uint64_t time_ns,
			  uint64_t weight)
{
	struct pipeline *pipeline = &recording->pipeline;
	const struct session_listener *listener = &recording->listener;
	const struct session_options *options = &recording->options;
	weight = weight ?: options->kind == PROFILE_WALL ? NS_PER_SECOND / options->rate_hz : 1;
	if (listener->weigh)
		weight *= listener->weigh(listener->context,
					  stack_table_labels(&pipeline->table, stack)->tid);
	pipeline_note_taken(pipeline, stack);
	if (options->kind == PROFILE_EVENTS && listener->stack)
		listener->stack(listener->context, pipeline_profile(pipeline),
				pipeline_name(pipeline, stack), time_ns);
	else
		pipeline_count(
			pipeline,
			&(struct sample){.stack = stack, .time_ns = time_ns, .values = {weight}});
}

struct raw_stack recording_read_thread(struct recording *recording, const struct process *process,
				       const struct thread_registers *registers,
				       const struct fetch_thread *thread,
				       struct finish_storage *storage)
{
	AUTO(remote_memory) struct remote_memory memory = {.tid = (pid_t)thread->tid};
	struct thread_view view = {.arch = registers->arch,
				   .space = &process->space,
				   .registers = registers->registers,
				   .thread_pointer =
					   thread->pid == thread->tid ? 0 : thread->pointer,
				   .read = remote_memory_read,
				   .context = &memory};
	struct raw_stack begun = {.labels = {.pid = thread->pid, .tid = thread->tid},
				  .process = process};
	struct hook_context hooks = pipeline_hooks(&recording->pipeline, thread);
	return finish_walk(&begun, &view, &hooks, storage);
}
