#include "record/engine.h"

#include "base/util.h"
#include "process/memory.h"
#include "stacks/run_hooks.h"

void recording_add(struct recording *recording, uint32_t stack, uint64_t time_ns)
{
	struct tally *tally = &recording->tally;
	const struct session_listener *listener = &recording->listener;
	tally_count(tally, stack);
	if (recording->options.kind == PROFILE_EVENTS && listener->stack)
		listener->stack(listener->context, tally->namer.profile, tally_name(tally, stack),
				time_ns);
	else if (recording->options.kind == PROFILE_WALL)
		tally_weigh(tally, stack, NS_PER_SECOND / recording->options.rate_hz);
	else
		tally_weigh(tally, stack, 1);
}

void native_frames_append(struct native_frames *out, const struct walked_frames *frames)
{
	vec_for_each(frame, frames)
		vec_push(out, (struct native_frame){frame->module, frame->pc});
}

void live_stack_read(struct live_stack *out, struct recording *recording,
		     const struct process *process, const struct arch *arch,
		     const struct registers *registers, const struct fetch_thread *thread)
{
	AUTO(remote_memory) struct remote_memory memory = {.tid = (pid_t)thread->tid};
	struct thread_view view = {.arch = arch,
				   .space = &process->space,
				   .registers = *registers,
				   .thread_pointer =
					   thread->pid == thread->tid ? 0 : thread->pointer,
				   .read = remote_memory_read,
				   .context = &memory};
	enum walk_status status = walk_thread(&view, &out->walked, NULL);
	struct hook_input input = {.bindings = &recording->bindings,
				   .tables = recording->tally.weave.tables,
				   .view = &view,
				   .thread = *thread,
				   .frames = &out->walked,
				   .is_complete = status == WALK_COMPLETE};
	vec_for_each(frame, &out->walked)
		input.is_complete &= frame->module != NULL;
	buffer_truncate(&out->output, 0);
	run_hooks(&input, &out->output);
	out->native.count = 0;
	native_frames_append(&out->native, &out->walked);
	out->raw = (struct raw_stack){.labels = {.pid = thread->pid, .tid = thread->tid},
				      .native = &out->native,
				      .live_count = out->native.count,
				      .status = status,
				      .output = out->output.data,
				      .output_size = out->output.size,
				      .process = process};
}

void live_stack_drop(struct live_stack *stack)
{
	vec_drop(&stack->walked);
	vec_drop(&stack->native);
	buffer_drop(&stack->output);
}
