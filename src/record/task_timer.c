#include "record/task_timer.h"

#include "base/notice.h"
#include "base/util.h"
#include "stacks/live/tasks.h"

#include <stdlib.h>

#define SEARCH_INTERVAL_NS (100 * NS_PER_MS)
#define FIRST_UNASKED_LOOK_NS (200 * NS_PER_MS)
// A look is followed by that many times its cost: so 3% of a CPU for the sources that have tasks,
// 0.5% for those that have none, and far less to learn whether to suggest --tasks.
enum { REST_WITH_TASKS = 33, REST_WITHOUT = 200, REST_UNASKED = 1000 };
enum { MAX_READ = 256, MAX_READ_UNASKED = 16 }; // tasks in one look

// One tasks block in one process.
struct task_source {
	pid_t pid;
	uint64_t space_number;
	uint32_t module;
	const struct hook *hook;
	uint64_t found_ns, looked_ns, due_ns;
	uint64_t unpaid_ns; // the cost of looks that no rest has made up for yet
	bool has_tasks, is_gone;
};

static const struct hook_list *hooks_of(struct task_timer *timer, const struct process *process,
					const struct mapping *mapping)
{
	const struct bindings *bindings = &timer->recording->bindings;
	const struct module *module = mapping->module;
	const struct module_recipes *recipes =
		module ? map_pointer(&bindings->recipes_of, module->number) : NULL;
	if (!recipes || !module->object || bindings_await_process(bindings, module))
		return NULL;
	union map_value *slot = map_slot(&timer->hooks, module->number, NULL);
	if (!slot->pointer) {
		AUTO(remote_memory) struct remote_memory memory = {.tid = process->pid};
		struct live_process live = {remote_memory_read, &memory, mapping->bias};
		slot->pointer = NEW(struct hook_list);
		notice_error(recipe_set_bind_blocks(bindings->recipes, &recipes->numbers, "tasks",
						    module->object, live, slot->pointer));
	}
	return slot->pointer;
}

static void add_sources(struct task_timer *timer, const struct process *process)
{
	vec_for_each(mapping, &process->space) {
		const struct hook_list *hooks = hooks_of(timer, process, mapping);
		for (size_t i = 0; hooks && i < hooks->count; i++) {
			const struct hook *hook = &hooks->items[i];
			uint64_t key = hash_bytes(&hook, sizeof(void *), process->space_number);
			union map_value *slot = map_slot(&timer->sources, key, NULL);
			struct task_source source = {.pid = process->pid,
						     .space_number = process->space_number,
						     .module = mapping->module->number,
						     .hook = hook,
						     .found_ns = timer->searched_ns,
						     .looked_ns = timer->searched_ns};
			slot->pointer = slot->pointer ?: xmemdup(&source, sizeof(source));
		}
	}
}

// Forgets what has gone: sources, and then the hooks of modules.
static void forget(struct task_timer *timer)
{
	AUTO(vec) VEC(uint64_t) sources = {0}, modules = {0};
	map_for_each(entry, &timer->sources) {
		const struct task_source *source = entry->value.pointer;
		if (source->is_gone || !modules_at(&timer->recording->modules, source->module))
			vec_push(&sources, entry->key);
	}
	map_for_each(entry, &timer->hooks)
		if (!modules_at(&timer->recording->modules, (uint32_t)entry->key))
			vec_push(&modules, entry->key);
	vec_for_each(key, &sources) {
		free(map_pointer(&timer->sources, *key));
		map_remove(&timer->sources, *key);
	}
	vec_for_each(key, &modules) {
		AUTO(heap) struct hook_list *hooks = map_pointer(&timer->hooks, *key);
		hook_list_drop(hooks);
		map_remove(&timer->hooks, *key);
	}
}

static void search(struct task_timer *timer, uint64_t now_ns)
{
	forget(timer);
	map_for_each(entry, &timer->recording->processes.by_pid)
		add_sources(timer, entry->value.pointer);
	timer->searched_ns = now_ns;
}

// Reads at most `most` tasks, and returns for how many each of them stands.
static size_t look_at(struct task_timer *timer, struct task_source *source, size_t most,
		      struct task_look *look)
{
	struct recording *recording = timer->recording;
	const struct process *process = processes_find(&recording->processes, source->pid);
	look->pipeline = &recording->pipeline;
	look->hook = source->hook;
	source->is_gone = !process || process->space_number != source->space_number ||
			  !live_reader_init(&look->reader, process, source->module, 0,
					    look->pipeline->tables);
	if (!source->is_gone)
		task_look_list(look);
	struct task_status status;
	if (!look->starts.count || !succeeded(procfs_status(source->pid, &status)))
		return 1;

	look->labels = (struct labels){.comm = status.name,
				       .thread = "[tasks]",
				       .pid = (uint32_t)source->pid,
				       .state = STATE_SUSPENDED};
	workload_labels_set(&recording->workloads, 0, source->pid, &look->labels);
	size_t stride = (look->starts.count - 1) / most + 1;
	task_look_read(look, (size_t)random() % stride, stride);
	return stride;
}

static void sample(struct task_timer *timer, struct task_source *source)
{
	struct pipeline *pipeline = &timer->recording->pipeline;
	bool is_asked = timer->recording->options.samples_tasks;
	uint64_t since_ns = source->looked_ns;
	source->looked_ns = monotonic_ns();
	AUTO(task_look) struct task_look look = {0};
	size_t stride = look_at(timer, source, is_asked ? MAX_READ : MAX_READ_UNASKED, &look);
	if (!source->has_tasks) // they came at some time during a long rest
		since_ns += (source->looked_ns - since_ns) / 2;
	source->has_tasks = look.starts.count;
	if (!is_asked) {
		timer->found_unasked += look.stacks.count * stride;
		return;
	}
	timer->dropped += look.dropped;
	vec_for_each(stack, &look.stacks) {
		pipeline_note_taken(pipeline, *stack);
		pipeline_count(
			pipeline,
			&(struct sample){.stack = *stack,
					 .time_ns = source->looked_ns,
					 .values = {(source->looked_ns - since_ns) * stride}});
	}
}

// The sources of each kind share its budget. The jitter keeps clear of the target's own rhythm.
static uint64_t rest_after(const struct task_timer *timer, struct task_source *source,
			   uint64_t cost_ns, size_t with_tasks)
{
	const struct session_options *options = &timer->recording->options;
	if (!options->samples_tasks)
		return MAX(cost_ns * REST_UNASKED * timer->sources.count,
			   source->looked_ns - timer->started_ns);
	// One dear look, such as the first, is paid for over several rests and leaves no long gap.
	source->unpaid_ns += cost_ns;
	uint64_t paid_ns = source->unpaid_ns / 4;
	source->unpaid_ns -= paid_ns;

	size_t alike = source->has_tasks ? with_tasks : timer->sources.count - with_tasks;
	uint64_t rest = paid_ns * MAX(alike, 1) * REST_WITH_TASKS;
	if (!source->has_tasks) { // a program that has just started is about to make its tasks
		uint64_t age_ns = source->looked_ns - source->found_ns;
		rest = MAX(rest, MIN(age_ns / 8, rest / REST_WITH_TASKS * REST_WITHOUT));
	}
	rest = MAX(rest, NS_PER_SECOND / options->rate_hz);
	return rest * 3 / 4 + (uint64_t)((double)random() / RAND_MAX * (double)rest / 2);
}

void task_timer_start(struct task_timer *timer, uint64_t now_ns)
{
	const struct session_options *options = &timer->recording->options;
	timer->started_ns = timer->searched_ns = now_ns;
	timer->due_ns = options->kind != PROFILE_WALL ? UINT64_MAX
			: options->samples_tasks      ? now_ns
						      : now_ns + FIRST_UNASKED_LOOK_NS;
}

void task_timer_run(struct task_timer *timer, uint64_t now_ns)
{
	// A launched command has no mappings at first, so the searches begin close together.
	uint64_t age_ns = now_ns - timer->started_ns;
	uint64_t interval_ns = timer->recording->options.samples_tasks
				       ? MIN(age_ns + NS_PER_MS, SEARCH_INTERVAL_NS)
				       : age_ns;
	if (now_ns - timer->searched_ns >= interval_ns / 2 || !timer->sources.count)
		search(timer, now_ns);

	size_t with_tasks = 0;
	map_for_each(entry, &timer->sources)
		with_tasks += ((const struct task_source *)entry->value.pointer)->has_tasks;
	timer->due_ns = now_ns + interval_ns;
	map_for_each(entry, &timer->sources) {
		struct task_source *source = entry->value.pointer;
		if (source->due_ns <= now_ns) {
			uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
			with_tasks -= source->has_tasks;
			sample(timer, source);
			with_tasks += source->has_tasks;
			source->due_ns = monotonic_ns() +
					 rest_after(timer, source,
						    clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns,
						    with_tasks);
		}
		timer->due_ns = MIN(timer->due_ns, source->due_ns);
	}
	if (timer->found_unasked)
		timer->due_ns = UINT64_MAX;
}

void task_timer_stop(struct task_timer *timer)
{
	if (timer->recording->options.samples_tasks)
		map_for_each(entry, &timer->sources)
			sample(timer, entry->value.pointer);
	if (timer->dropped)
		notice(NOTICE_INFO,
		       "%lu stacks of tasks changed while they were read, and count as lost",
		       timer->dropped);
	if (timer->found_unasked)
		notice(NOTICE_INFO, "the target has suspended tasks, which are on no thread: add "
				    "--tasks to see where they wait");
}

void task_timer_snapshot(struct task_timer *timer)
{
	timer->recording->pipeline.label_values.names_tasks = true;
	search(timer, monotonic_ns());
	map_for_each(entry, &timer->sources) {
		AUTO(task_look) struct task_look look = {.wants_awaiters = true};
		look_at(timer, entry->value.pointer, SIZE_MAX, &look);
		timer->dropped += look.dropped;
		vec_for_each(stack, &look.stacks)
			recording_add(timer->recording, *stack, monotonic_ns());
	}
	if (timer->dropped)
		notice(NOTICE_WARNING,
		       "%lu tasks are left out: they kept changing while they were read",
		       timer->dropped);
}

void task_timer_drop(struct task_timer *timer)
{
	map_for_each(entry, &timer->sources)
		free(entry->value.pointer);
	map_for_each(entry, &timer->hooks) {
		hook_list_drop(entry->value.pointer);
		free(entry->value.pointer);
	}
	map_drop(&timer->sources);
	map_drop(&timer->hooks);
}
