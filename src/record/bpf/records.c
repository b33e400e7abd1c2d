// record/bpf/records.c: from the ring's records to counted stacks.
#include "record/bpf/engine.h"

#include "process/files/live_file.h"
#include "process/memory.h"

#include <bpf/bpf.h>

#define REREAD_INTERVAL_NS (100 * NS_PER_MS)
#define RETRY_INTERVAL_NS NS_PER_SECOND // for a file that could not be read
enum { MAX_KNOWN_RECORDS = 1 << 14 };

static struct process *process_of(struct bpf_engine *engine, const struct stack_record *record)
{
	struct processes *all = &engine->recording->processes;
	bpf_engine_catch_up(engine, record->time_ns);
	if (!processes_find(all, (pid_t)record->pid)) // it has been moved into the cgroup
		error_destroy(processes_read(all, (pid_t)record->pid));
	return processes_find(all, (pid_t)record->pid);
}

static void reread(struct bpf_engine *engine, const struct process *process, uint64_t interval_ns)
{
	if (monotonic_ns() - process->read_ns > interval_ns)
		error_destroy(processes_read(&engine->recording->processes, process->pid));
}

// Whether the process's mappings may not have been, at that time, what user space has now.
static bool is_in_doubt(struct bpf_engine *engine, const struct process *process, uint64_t time_ns)
{
	if (time_ns >= engine->lost_since_ns && time_ns <= engine->lost_until_ns)
		return true;
	if (time_ns >= process->read_until_ns)
		return false;
	// Code that was only added since, as a JIT does all the time, cannot mislead a walk.
	bool has_replaced_code = false;
	vec_for_each(mapping, &process->space)
		has_replaced_code |= mapping->replaced_other;
	return sideband_has_change(&engine->sideband, process->pid, process->read_until_ns,
				   has_replaced_code);
}

// Whether the file that the kernel saw is the one that user space has at that address. If so, the
// kernel is given its table under that key.
static bool confirm_file(struct bpf_engine *engine, const struct process *process,
			 const struct mapping *mapping, const struct file_key *key)
{
	struct open_file *file = mapping->file;
	if (!file || !key->inode)
		return true;
	if (!open_file_is_current(file))
		return false;
	bpf_engine_publish(engine, mapping);
	struct file_key own;
	if (!kernel_identify(engine->kernel, file->fd, &own) || own.inode == key->inode)
		return true;
	// A process keeps the lower file after an overlay has copied it up.
	if (key->size != own.size || !file->module->object ||
	    live_file_compare(process->pid, file->module->object, mapping->bias) == LIKENESS_OTHER)
		return false;
	publish_key(&engine->publisher, file, key);
	return true;
}

static bool confirm_first_frame(struct bpf_engine *engine, const struct process *process,
				const struct decoded_record *decoded, uint64_t time_ns)
{
	const struct deferred_walk *walk = decoded->walk;
	uint64_t pc = decoded->rest.registers.value[decoded->rest.arch->pc] - walk->in_call;
	const struct mapping *mapping = address_space_find(&process->space, pc);
	// The kernel reports no event when code is moved with mremap, or its file is rewritten.
	if (mapping ? mapping->file && !open_file_is_current(mapping->file)
		    : !walk->in_call || walk->file.inode)
		reread(engine, process, REREAD_INTERVAL_NS);
	else if (mapping && mapping->module && !mapping->module->object)
		reread(engine, process, RETRY_INTERVAL_NS);
	if (is_in_doubt(engine, process, time_ns))
		return false;
	mapping = address_space_find(&process->space, pc);
	if (mapping && !mapping->module && walk->file.inode)
		publish_generated_file(&engine->publisher, &walk->file);
	return !mapping || confirm_file(engine, process, mapping, &walk->file);
}

// Goes on from where the kernel stopped, and gives the kernel the tables that it lacked.
static struct raw_stack finish_record(struct bpf_engine *engine, struct process *process,
				      struct decoded_record *decoded,
				      const struct stack_record *record)
{
	struct raw_stack stack = decoded->stack;
	if (!process || !confirm_first_frame(engine, process, decoded, record->time_ns)) {
		stack.status = process ? WALK_MAPPINGS_IN_DOUBT : WALK_FILE_UNREADABLE;
		return stack;
	}
	decoded->rest.space = &process->space;
	struct hook_context hooks =
		pipeline_hooks(&engine->recording->pipeline, &decoded->walk->thread);
	AUTO(remote_memory) struct remote_memory memory = {.tid = (pid_t)record->tid};
	if (!(record->flags &
	      STACK_COPY_IS_CUT)) { // or the stack itself could be read, as it is now
		hooks.read_late = remote_memory_read;
		hooks.late_context = &memory;
	}
	recording_bind_waiting(engine->recording, process);
	stack = finish_walk(&stack, &decoded->rest, &hooks, &engine->finished);
	if (engine->finished.walked.count && !engine->finished.walked.items[0].module)
		bpf_engine_list_runtimes(engine, process);
	const struct module *published = NULL;
	vec_for_each(frame, &engine->finished.walked) {
		if (frame->module != published)
			bpf_engine_publish(engine, address_space_find(&process->space,
								      frame->pc + frame->bias));
		published = frame->module;
	}
	return stack;
}

static struct added_stack add_record(struct bpf_engine *engine, const struct stack_record *record,
				     size_t size)
{
	struct recording *recording = engine->recording;
	struct process *process = process_of(engine, record);
	struct decoded_record decoded =
		stack_record_decode(record, size, &recording->modules, &engine->decoded);
	decoded.stack.process = process;
	bool has_final_labels = workload_labels_set(&recording->workloads, record->cgroup,
						    (pid_t)record->pid, &decoded.stack.labels);
	if (decoded.walk)
		decoded.stack = finish_record(engine, process, &decoded, record);
	struct added_stack added = pipeline_add(&recording->pipeline, &decoded.stack);
	added.is_repeatable &= has_final_labels;
	if (added.has_frameless_code && !decoded.walk)
		bpf_engine_list_runtimes(engine, process);
	return added;
}

// Most records repeat an earlier one byte for byte, and then cost one hash.
static uint32_t stack_of(struct bpf_engine *engine, const struct stack_record *record, size_t size)
{
	bool can_repeat = record->status != WALK_DEFERRED;
	uint64_t hash =
		can_repeat ? hash_bytes(&record->pid, size - offsetof(struct stack_record, pid), 0)
			   : 0;
	const union map_value *known = can_repeat ? map_find(&engine->known_records, hash) : NULL;
	if (known)
		return (uint32_t)known->number;

	struct added_stack added = add_record(engine, record, size);
	for (size_t i = 0; i < added.missing_table_count;
	     i++) // so that the kernel sends them again
		bpf_map_delete_elem(engine->engine.maps->tables, &added.missing_tables[i]);
	if (added.has_run_later)
		engine->ran_later_ns = monotonic_ns();
	if (engine->known_records.count >= MAX_KNOWN_RECORDS)
		map_drop(&engine->known_records);
	if (can_repeat && added.is_repeatable)
		map_slot(&engine->known_records, hash, NULL)->number = added.id;
	return added.id;
}

static void receive_record(void *context, const void *data, size_t size)
{
	struct bpf_engine *engine = context;
	const struct session_listener *listener = &engine->recording->listener;
	const struct stack_record *record = data;
	if (record->kind >= RECORD_FIRST_FOREIGN) {
		if (listener->foreign)
			listener->foreign(listener->context, data, size);
	} else if (record->kind == RECORD_WAKE) {
		const struct wake_record *wake = data;
		waits_end(&engine->waits, wake->tid,
			  (struct wait_end){wake->time_ns, wake->runnable_ns, wake->was_throttled});
	} else if (record->kind == RECORD_STACK_PAGE) {
		stack_record_keep_page(data, &engine->decoded);
	} else if (stack_record_is_whole(record, size)) {
		uint32_t stack = stack_of(engine, record, size);
		if (engine->snapshot)
			map_slot(engine->snapshot, record->tid, NULL)->number = stack;
		else if (listener->taken)
			listener->taken(listener->context, record->tid, stack, record->weight);
		else if (record->flags & STACK_RESUMED)
			waits_add(&engine->waits, record->tid, stack, record->weight,
				  (struct wait_end){record->resumed_ns, record->runnable_ns,
						    record->was_throttled});
		else if (record->flags & STACK_OFF_CPU)
			waits_begin(&engine->waits, record->tid, stack, record->time_ns);
		else
			recording_add_weight(engine->recording, stack, record->time_ns,
					     record->weight);
	}
}

bool bpf_drain_records(struct bpf_engine *engine)
{
	return ring_reader_drain(&engine->reader, receive_record, engine);
}
