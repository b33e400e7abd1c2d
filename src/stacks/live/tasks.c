#include "stacks/live/tasks.h"

#include "arch/host.h"
#include "base/cursor.h"

enum { MAX_LIST_STEPS = 1 << 27, MAX_LIST_BYTES = 64 << 20, MAX_LISTINGS = 3 };
enum { MAX_TASK_STEPS = 1 << 20, MAX_TASK_BYTES = 1 << 20, BATCH_SIZE = 32, MAX_READINGS = 4 };

void task_look_list(struct task_look *look)
{
	enum fetch_outcome outcome = FETCH_FAILED;
	for (int i = 0; i < MAX_LISTINGS && outcome == FETCH_FAILED; i++) {
		struct fetch_run run = {.steps_left = MAX_LIST_STEPS,
					.out = &look->calls,
					.out_limit = MAX_LIST_BYTES};
		buffer_truncate(&look->calls, 0);
		live_reader_refresh(&look->reader);
		outcome = live_reader_run(&look->reader, &look->hook->program,
					  &(struct registers){0}, &run);
	}
	look->dropped += outcome != FETCH_DONE && !procfs_has_ended(look->reader.process->pid);

	struct fetch_output output = {(const uint8_t *)look->calls.data, look->calls.size};
	struct fetch_item item;
	uint32_t start = 0;
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);) {
		if (item.field == YIELD_END) {
			vec_push(&look->starts, start);
			start = (uint32_t)output.pos;
		}
	}
}

// NULL if there is no call there.
static const struct fetch_program *call_at(const struct task_look *look, uint32_t start,
					   struct registers *arguments)
{
	const struct fetch_program *program = &look->hook->program;
	struct fetch_output output = {(const uint8_t *)look->calls.data, look->calls.size, start};
	struct fetch_item item;
	unsigned count = 0;
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);) {
		struct cursor value = cursor_over(payload, item.size);
		if (item.field == YIELD_LATER_ARGUMENT && count < FETCH_MAX_LATER_ARGUMENTS) {
			arguments->known |= REGISTER_BIT(count);
			arguments->value[count++] = cursor_le64(&value);
		} else if (item.field == YIELD_LATER && item.detail < program->later.count) {
			return &program->later.items[item.detail];
		}
	}
	return NULL;
}

static bool has_item(const struct buffer *items, enum yield_field field)
{
	struct fetch_output output = {(const uint8_t *)items->data, items->size};
	struct fetch_item item;
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);)
		if (item.field == field)
			return true;
	return false;
}

static struct raw_stack walk_task(struct task_look *look, const struct raw_stack *begun,
				  const struct registers *registers, bool in_call)
{
	const struct process *process = look->reader.process;
	struct thread_view view = {.arch = ARCH_HOST,
				   .space = &process->space,
				   .registers = *registers,
				   .in_call = in_call,
				   .read = remote_memory_read,
				   .context = &look->reader.memory};
	struct hook_context hooks = pipeline_hooks(
		look->pipeline, &(struct fetch_thread){.space = process->space_number,
						       .pid = (uint32_t)process->pid});
	return finish_walk(begun, &view, &hooks, &look->storage);
}

// A table comes whole only until it is known, so its key stands for it.
static uint64_t digest_of(const struct raw_stack *stack)
{
	uint64_t digest = stack->status + 1;
	struct fetch_output output = {stack->output, stack->output_size};
	struct fetch_item item;
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);) {
		if (item.form == FETCH_FORM_TABLE)
			item = (struct fetch_item){item.field, item.form,
						   MIN(item.size, sizeof(uint64_t))};
		digest = hash_bytes(payload, item.size, hash_bytes(&item, sizeof(item), digest));
	}
	for (size_t i = 0; i < stack->native_count; i++)
		digest = hash_bytes(&stack->native[i].pc, sizeof(uint64_t), digest);
	return digest;
}

struct pending_task {
	uint32_t start;
	uint64_t digest; // of its last reading, or 0
};

// Returns whether that settles the task.
static bool read_task(struct task_look *look, struct pending_task *task)
{
	struct registers arguments = {0};
	const struct fetch_program *program = call_at(look, task->start, &arguments);
	if (!program)
		return true;
	AUTO(buffer) struct buffer items = {0};
	hook_output_begin_run(&items, RAW_STACK_TASK_HOOK, FETCH_BEYOND_DEPTH);
	struct fetch_run run = {
		.steps_left = MAX_TASK_STEPS, .out = &items, .out_limit = MAX_TASK_BYTES};
	enum fetch_outcome outcome = live_reader_run(&look->reader, program, &arguments, &run);
	bool is_native = outcome == FETCH_STEPPED || outcome == FETCH_STEPPED_TO_INTERRUPTED;
	if (outcome >= FETCH_FAILED && !is_native)
		return false;
	if (!(is_native || has_item(&items, YIELD_END)) ||
	    (!look->wants_awaiters && has_item(&items, YIELD_HIDE)))
		return true;

	struct raw_stack stack = {.labels = look->labels,
				  .process = look->reader.process,
				  .status = WALK_COMPLETE,
				  .task = &(struct hook){.kind = HOOK_TASKS, .program = *program},
				  .output = items.data,
				  .output_size = items.size};
	if (is_native)
		stack = walk_task(look, &stack, &run.caller, outcome == FETCH_STEPPED);
	uint64_t before = task->digest;
	task->digest = digest_of(&stack);
	if (task->digest == before)
		vec_push(&look->stacks, pipeline_add(look->pipeline, &stack).id);
	return task->digest == before;
}

static void read_batch(struct task_look *look, struct pending_task *tasks, size_t count)
{
	for (int reading = 0; count && reading < MAX_READINGS; reading++) {
		live_reader_refresh(&look->reader);
		size_t left = 0;
		for (size_t i = 0; i < count; i++)
			if (!read_task(look, &tasks[i]))
				tasks[left++] = tasks[i];
		count = left;
	}
	look->dropped += count && !procfs_has_ended(look->reader.process->pid) ? count : 0;
}

void task_look_read(struct task_look *look, size_t first, size_t stride)
{
	look->reader.omits_known_tables = true;
	while (first < look->starts.count) {
		struct pending_task batch[BATCH_SIZE];
		size_t count = 0;
		for (; count < BATCH_SIZE && first < look->starts.count; first += stride)
			batch[count++] = (struct pending_task){look->starts.items[first]};
		read_batch(look, batch, count);
	}
}

void task_look_drop(struct task_look *look)
{
	live_reader_drop(&look->reader);
	buffer_drop(&look->calls);
	vec_drop(&look->starts);
	vec_drop(&look->stacks);
	finish_storage_drop(&look->storage);
}
