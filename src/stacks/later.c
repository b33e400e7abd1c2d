#include "stacks/later.h"

#include "lang/fetch/interpret.h"
#include "process/memory.h"

enum { MAX_STEPS = 1 << 20, MAX_OUTPUT = 1 << 18 };

static bool read_memory(void *memory, uint64_t address, bool in_kernel, void *out, size_t size)
{
	return !in_kernel && remote_memory_read(memory, address, out, size);
}

static bool run_once(const struct fetch_program *later, const struct fetch_frame *frame,
		     const struct fetch_thread *thread, pid_t through, struct buffer *out)
{
	AUTO(remote_memory) struct remote_memory memory = {.tid = through};
	struct fetch_run run = {
		.host = &(struct fetch_host){.context = &memory, .read = read_memory},
		.thread = thread,
		.frames = frame,
		.frame_count = 1,
		.steps_left = MAX_STEPS,
		.out = out,
		.out_limit = MAX_OUTPUT};
	return fetch_interpret(later, &(struct interpreter_state){0}, &run) == FETCH_DONE;
}

bool later_run(const struct fetch_program *later, const struct registers *arguments,
	       const struct raw_stack *stack, uint32_t module, struct buffer *out)
{
	const struct process *process = stack->process;
	const struct mapping *mapping = address_space_of_module(&process->space, module);
	if (!mapping)
		return false;
	struct fetch_frame frame = {
		.registers = *arguments, .bias = mapping->bias, .flags = FETCH_FRAME_LATE};
	struct fetch_thread thread = {.space = process->space_number,
				      .pid = (uint32_t)process->pid};
	// A process whose first thread has ended shows its memory only through the others.
	pid_t through = procfs_read_memory(process->pid, mapping->start, &(char){0}, 1)
				? process->pid
				: (pid_t)stack->labels.tid;
	AUTO(buffer) struct buffer again = {0};
	return run_once(later, &frame, &thread, through, out) &&
	       run_once(later, &frame, &thread, through, &again) && out->size == again.size &&
	       !memcmp(buffer_text(out), buffer_text(&again), again.size);
}
