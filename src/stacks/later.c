#include "stacks/later.h"

#include "lang/fetch/interpret.h"
#include "process/memory.h"
#include "stacks/line_index.h"

enum { MAX_STEPS = 1 << 20, MAX_OUTPUT = 1 << 18 };

struct later_host {
	const struct process *process;
	struct table_store *tables;
	struct remote_memory memory;
};

static bool read_memory(void *context, uint64_t address, bool in_kernel, void *out, size_t size)
{
	struct later_host *host = context;
	return !in_kernel && remote_memory_read(&host->memory, address, out, size);
}

static bool count_lines(void *context, enum fetch_form form, uint64_t address, uint64_t size,
			uint64_t id, uint64_t *ret)
{
	struct later_host *host = context;
	struct source_text text = {.memory = &host->memory,
				   .address = address,
				   .unit = form == FETCH_FORM_UCS4 ? 4
								   : 1 + (form == FETCH_FORM_UCS2),
				   .id = hash_bytes(&id, sizeof(id), host->process->space_number)};
	return line_index_count(host->tables, &text, size / text.unit, ret);
}

static bool is_in_file(void *context, uint64_t address)
{
	const struct later_host *host = context;
	const struct mapping *mapping = address_space_find(&host->process->space, address);
	return mapping && mapping->module;
}

static bool run_once(const struct fetch_program *later, const struct fetch_frame *frame,
		     const struct fetch_thread *thread, struct later_host host, struct buffer *out)
{
	struct fetch_run run = {.host = &(struct fetch_host){.context = &host,
							     .read = read_memory,
							     .count_lines = count_lines,
							     .is_in_file = is_in_file},
				.thread = thread,
				.frames = frame,
				.frame_count = 1,
				.steps_left = MAX_STEPS,
				.out = out,
				.out_limit = MAX_OUTPUT};
	enum fetch_outcome outcome = fetch_interpret(later, &(struct interpreter_state){0}, &run);
	remote_memory_drop(&host.memory);
	return outcome == FETCH_DONE;
}

// A runtime may map a part of its code again, far from the file's data.
static const struct mapping *loaded_mapping(const struct process *process, uint32_t module)
{
	const struct mapping *largest = NULL;
	vec_for_each(mapping, &process->space)
		if (mapping->module && mapping->module->number == module &&
		    (!largest || mapping->end - mapping->start > largest->end - largest->start))
			largest = mapping;
	return largest;
}

bool later_run(const struct fetch_program *later, const struct registers *arguments,
	       const struct raw_stack *stack, uint32_t module, struct table_store *tables,
	       struct buffer *out)
{
	const struct process *process = stack->process;
	const struct mapping *mapping = loaded_mapping(process, module);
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
	struct later_host host = {process, tables, {.tid = through}};
	AUTO(buffer) struct buffer again = {0};
	return run_once(later, &frame, &thread, host, out) &&
	       run_once(later, &frame, &thread, host, &again) && out->size == again.size &&
	       !memcmp(buffer_text(out), buffer_text(&again), again.size);
}
