// record/bpf/records.c: from the ring's records to counted stacks.
#include "record/bpf/engine.h"

#include "arch/host.h"
#include "base/cursor.h"
#include "stacks/run_hooks.h"

#include <bpf/bpf.h>

#define REREAD_INTERVAL_NS (100 * NS_PER_MS)
enum { MAX_KNOWN_RECORDS = 1 << 14 };

static struct process *process_of(struct bpf_engine *engine, const struct stack_record *record)
{
	struct processes *all = &engine->recording->processes;
	bpf_engine_catch_up(engine, record->time_ns);
	if (!processes_find(all, (pid_t)record->pid)) // it has been moved into the cgroup
		error_destroy(processes_read(all, (pid_t)record->pid));
	return processes_find(all, (pid_t)record->pid);
}

static void decode_frames(struct bpf_engine *engine, const uint64_t *words, size_t count)
{
	struct native_frames *frames = &engine->scratch.native;
	struct module *module = NULL;
	frames->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!(words[i] & FRAME_IN_MODULE)) {
			vec_push(frames, (struct native_frame){NULL, words[i]});
			continue;
		}
		uint32_t number = (uint32_t)((words[i] & ~FRAME_IN_MODULE) >> FRAME_MODULE_SHIFT);
		if (!module || module->number != number)
			module = modules_at(&engine->recording->modules, number);
		const struct unwind_table *table = module ? module_table(module) : NULL;
		vec_push(frames, (struct native_frame){module, (table ? table->layout.base : 0) +
								       (uint32_t)words[i]});
	}
}

// The kernel reports no event when code is moved with mremap.
static void reread_if_unmapped(struct bpf_engine *engine, struct process *process, uint64_t pc)
{
	if (!address_space_find(&process->space, pc) &&
	    monotonic_ns() - process->read_ns > REREAD_INTERVAL_NS)
		error_destroy(processes_read(&engine->recording->processes, process->pid));
}

// Goes on from where the kernel stopped, and gives the kernel the tables that it lacked.
static void finish_walk(struct bpf_engine *engine, const struct stack_record *record,
			struct process *process, struct cursor *c, struct raw_stack *stack)
{
	const struct deferred_walk *walk = (const void *)cursor_take(c, sizeof(*walk));
	const uint8_t *bytes = cursor_take(c, record->stack_size);
	stack->status = WALK_FILE_UNREADABLE;
	if (!walk || !bytes || !process)
		return;
	bool is_compat = record->flags & STACK_COMPAT;
	struct thread_view view = {
		.arch = is_compat ? ARCH_HOST_COMPAT : ARCH_HOST,
		.space = &process->space,
		.registers = is_compat ? host_narrow_registers(&walk->registers) : walk->registers,
		.in_call = walk->in_call,
		.stack = bytes,
		.stack_start = walk->stack_start,
		.stack_size = record->stack_size,
		.thread_pointer = record->pid == record->tid ? 0 : walk->thread.pointer};
	if (!walk->in_call || walk->file.inode)
		reread_if_unmapped(engine, process,
				   view.registers.value[view.arch->pc] - walk->in_call);
	struct live_stack *scratch = &engine->scratch;
	stack->status = walk_thread(&view, &scratch->walked, NULL);

	buffer_truncate(&scratch->output, 0);
	buffer_append(&scratch->output, stack->output, stack->output_size);
	struct hook_input input = {.bindings = &engine->recording->bindings,
				   .tables = engine->recording->tally.weave.tables,
				   .view = &view,
				   .thread = walk->thread,
				   .frames = &scratch->walked,
				   .first_depth = record->user_count};
	run_hooks(&input, &scratch->output);
	stack->output = scratch->output.data;
	stack->output_size = scratch->output.size;
	native_frames_append(&scratch->native, &scratch->walked);

	if (is_compat)
		return;
	vec_for_each(frame, &scratch->walked)
		bpf_engine_publish(engine, frame->module);
	if (scratch->walked.count && !scratch->walked.items[0].module && walk->file.superblock)
		publish_generated_file(&engine->publisher, &walk->file);
}

static uint32_t decode_stack(struct bpf_engine *engine, const struct stack_record *record,
			     struct cursor *c)
{
	struct recording *recording = engine->recording;
	char comm[COMM_SIZE + 1] = "", process_comm[COMM_SIZE + 1] = "";
	memcpy(comm, record->comm, COMM_SIZE);
	memcpy(process_comm, record->process_comm, COMM_SIZE);
	struct process *process = process_of(engine, record);
	struct raw_stack stack = {
		.labels = {.comm = process_comm,
			   .thread = comm,
			   .cgroup = cgroup_name(&recording->cgroup_names, record->cgroup,
						 (pid_t)record->pid),
			   .pid = record->pid,
			   .tid = record->tid,
			   .off_cpu = record->flags & STACK_OFF_CPU},
		.kernel = (const void *)cursor_take(c, record->kernel_count * sizeof(uint64_t)),
		.kernel_count = record->kernel_count,
		.from_tracepoint = record->flags & (STACK_OFF_CPU | STACK_AT_PROBE),
		.native = &engine->scratch.native,
		.live_count = record->user_count,
		.status = record->status,
		.output_size = record->output_size,
		.process = process};
	decode_frames(engine, (const void *)cursor_take(c, record->user_count * sizeof(uint64_t)),
		      record->user_count);
	stack.output = cursor_take(c, record->output_size);
	if (record->status == WALK_DEFERRED)
		finish_walk(engine, record, process, c, &stack);
	return tally_stack(&recording->tally, &stack);
}

// Most records repeat an earlier one byte for byte, and then cost one hash.
static uint32_t stack_of(struct bpf_engine *engine, const struct stack_record *record, size_t size)
{
	struct cursor c = cursor_over(record + 1, size - sizeof(*record));
	bool can_repeat = record->status != WALK_DEFERRED;
	uint64_t hash =
		can_repeat ? hash_bytes(&record->pid, size - offsetof(struct stack_record, pid), 0)
			   : 0;
	const union map_value *known = can_repeat ? map_find(&engine->known_records, hash) : NULL;
	if (known)
		return (uint32_t)known->number;

	uint32_t stack = decode_stack(engine, record, &c);
	struct weave *weave = &engine->recording->tally.weave;
	vec_for_each(key, &weave->missing_tables)
		bpf_map_delete_elem(engine->engine.maps->tables, key);
	if (engine->known_records.count >= MAX_KNOWN_RECORDS)
		map_drop(&engine->known_records);
	if (can_repeat && !weave->missing_tables.count && !engine->recording->tally.jit)
		map_slot(&engine->known_records, hash, NULL)->number = stack;
	weave->missing_tables.count = 0;
	return stack;
}

static bool is_whole(const struct stack_record *record, size_t size)
{
	return size >= sizeof(*record) &&
	       size - sizeof(*record) >=
		       ((size_t)record->kernel_count + record->user_count) * sizeof(uint64_t) +
			       record->output_size;
}

void bpf_receive_record(void *context, const void *data, size_t size)
{
	struct bpf_engine *engine = context;
	const struct session_listener *listener = &engine->recording->listener;
	const struct stack_record *record = data;
	if (record->kind >= RECORD_FIRST_FOREIGN) {
		if (listener->foreign)
			listener->foreign(listener->context, data, size);
	} else if (record->kind == RECORD_WAKE) {
		const struct wake_record *wake = data;
		waits_end(&engine->waits, wake->tid, wake->time_ns);
	} else if (is_whole(record, size)) {
		uint32_t stack = stack_of(engine, record, size);
		if (record->flags & STACK_OFF_CPU)
			waits_begin(&engine->waits, record->tid, stack, record->time_ns);
		else
			recording_add(engine->recording, stack, record->time_ns);
	}
}
