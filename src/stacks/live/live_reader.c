#include "stacks/live/live_reader.h"

#include "stacks/live/line_index.h"

static bool read_memory(void *context, uint64_t address, bool in_kernel, void *out, size_t size)
{
	struct live_reader *reader = context;
	if (in_kernel)
		return false;
	return reader->watches ? remote_memory_watch(&reader->memory, address, out, size)
			       : remote_memory_read(&reader->memory, address, out, size);
}

static bool count_lines(void *context, enum fetch_form form, uint64_t address, uint64_t size,
			uint64_t id, uint64_t *ret)
{
	struct live_reader *reader = context;
	struct source_text text = {
		.memory = &reader->memory,
		.address = address,
		.unit = form == FETCH_FORM_UCS4 ? 4 : 1 + (form == FETCH_FORM_UCS2),
		.id = hash_bytes(&id, sizeof(id), reader->process->space_number)};
	return line_index_count(reader->tables, &text, size / text.unit, ret);
}

static bool is_in_file(void *context, uint64_t address)
{
	const struct live_reader *reader = context;
	const struct mapping *mapping = address_space_find(&reader->process->space, address);
	return mapping && mapping->module;
}

static bool has_table(void *context, uint64_t key)
{
	const struct live_reader *reader = context;
	return table_store_has(reader->tables, key);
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

bool live_reader_init(struct live_reader *reader, const struct process *process, uint32_t module,
		      pid_t tid, struct table_store *tables)
{
	const struct mapping *mapping = loaded_mapping(process, module);
	if (!mapping)
		return false;
	// A process whose first thread has ended shows its memory only through the others.
	if (procfs_read_memory(process->pid, mapping->start, &(char){0}, 1))
		tid = process->pid;
	*reader = (struct live_reader){process, tables, {.tid = tid}, mapping->bias};
	return tid;
}

void live_reader_refresh(struct live_reader *reader)
{
	remote_memory_drop(&reader->memory);
}

void live_reader_drop(struct live_reader *reader)
{
	live_reader_refresh(reader);
}

enum fetch_outcome live_reader_run(struct live_reader *reader, const struct fetch_program *program,
				   const struct registers *arguments, struct fetch_run *run)
{
	struct fetch_host host = {.context = reader,
				  .read = read_memory,
				  .has_table = reader->omits_known_tables ? has_table : NULL,
				  .count_lines = count_lines,
				  .is_in_file = is_in_file};
	struct fetch_frame frame = {
		.registers = *arguments, .bias = reader->bias, .flags = FETCH_FRAME_LATE};
	struct fetch_thread thread = {.space = reader->process->space_number,
				      .pid = (uint32_t)reader->process->pid};
	struct fetch_run whole = *run;
	whole.host = &host;
	whole.thread = &thread;
	whole.frames = &frame;
	whole.frame_count = 1;
	struct interpreter_state state;
	state.resume = 0; // its slots start undefined
	enum fetch_outcome outcome = fetch_interpret(program, &state, &whole);
	run->caller = whole.caller;
	return outcome;
}
