#include "record/sweep.h"

#include "base/memory_limit.h"
#include "base/notice.h"
#include "binary/symbols/symbols.h"
#include "cache/cache.h"

#define INTERVAL_NS (400 * NS_PER_MS)
#define PROMPT_INTERVAL_NS (100 * NS_PER_MS)
#define REREAD_BUDGET_NS (300 * NS_PER_US)
// Short-lived programs come back, so their tables and hooks stay that long after the last one.
#define UNUSED_MODULE_NS (20 * NS_PER_SECOND)
enum { MAX_UNUSED_MODULES = 256, MAX_ENDED_JITS = 1024, AMPLE_BYTES = 1 << 30 };

static bool is_unused(const struct sweeper *sweeper, const struct module *module, uint64_t now)
{
	return !module->mappings && !module->open_files &&
	       (sweeper->is_short_of_memory || now > module->unmapped_ns + UNUSED_MODULE_NS);
}

static void withdraw(struct sweeper *sweeper, struct module *module)
{
	if (sweeper->engine->ops->module_unused)
		sweeper->engine->ops->module_unused(sweeper->engine, module);
}

// A listener's probes are bound to the objects, which therefore have to stay.
void sweeper_mind_memory(struct sweeper *sweeper)
{
	struct recording *recording = sweeper->recording;
	if (!recording || recording->listener.processes.closing || !memory_is_short())
		return;
	sweeper->is_short_of_memory = true;
	notice(NOTICE_WARNING, "memory is short under the cgroup's limit, so caches are dropped");
	vec_for_each(file, &recording->modules.files) {
		struct module *module = (*file)->module;
		if (module->source != *file)
			continue;
		if (module->cache)
			cache_store(module->cache, module->object);
		open_file_forget_analysis(*file);
	}
	memory_give_back();
}

// Otherwise the symbols and lines of all modules would be in memory at once.
static void name_one_by_one(struct sweeper *sweeper)
{
	struct recording *recording = sweeper->recording;
	map_for_each(entry, &recording->modules.by_number) {
		struct module *module = entry->value.pointer;
		if (!module->is_sampled)
			continue;
		pipeline_name_module(&recording->pipeline, module);
		sweeper_mind_memory(sweeper);
	}
}

void sweeper_flush(struct sweeper *sweeper, bool ends_profile)
{
	struct recording *recording = sweeper->recording;
	AUTO(vec) struct stack_ids held = {0};
	sweeper->engine->ops->settle(sweeper->engine, &held);
	if (recording->listener.settle)
		recording->listener.settle(recording->listener.context, ends_profile, &held);
	if (memory_is_limited() && memory_headroom() < AMPLE_BYTES)
		name_one_by_one(sweeper);
	pipeline_flush(&recording->pipeline, &held);
	table_store_keep_only(recording->pipeline.tables, &recording->processes.by_pid);

	AUTO(vec) struct module_list unused = {0};
	uint64_t now = monotonic_ns();
	map_for_each(entry, &recording->modules.by_number)
		if (sweeper->due_ns && is_unused(sweeper, entry->value.pointer, now))
			vec_push(&unused, entry->value.pointer);
	vec_for_each(module, &unused) {
		withdraw(sweeper, *module);
		roles_forget(&recording->pipeline.namer.roles, *module);
		bindings_forget(&recording->bindings, *module);
		modules_remove(&recording->modules, *module);
	}
}

// Returns whether more are about to be due.
static bool close_files(struct sweeper *sweeper, uint64_t now)
{
	struct recording *recording = sweeper->recording;
	const struct process_listener *listener = &recording->listener.processes;
	AUTO(vec) struct open_file_list due = {0};
	bool more_are_coming =
		open_files_due(&recording->modules, now, sweeper->is_short_of_memory, &due);
	vec_for_each(file, &due) {
		if (listener->closing)
			listener->closing(listener->context, *file);
		if (sweeper->engine->ops->file_closing)
			sweeper->engine->ops->file_closing(sweeper->engine, *file);
		pipeline_close_file(&recording->pipeline, *file);
	}
	return more_are_coming;
}

// The kernel reports no dlclose. So processes take turns at being read again.
static void reread_some(struct sweeper *sweeper)
{
	struct processes *all = &sweeper->recording->processes;
	uint64_t deadline = monotonic_ns() + REREAD_BUDGET_NS;
	do {
		struct process *next = NULL;
		map_for_each(entry, &all->by_pid) {
			struct process *process = entry->value.pointer;
			if (process->pid > sweeper->last_reread &&
			    (!next || process->pid < next->pid))
				next = process;
		}
		sweeper->last_reread = next ? next->pid : 0;
		bool is_in_the_way = false;
		for (size_t i = 0; next && !is_in_the_way && i < next->space.count; i++)
			is_in_the_way = next->space.items[i].file &&
					open_file_is_in_the_way(next->space.items[i].file);
		if (is_in_the_way)
			error_destroy(processes_read(all, next->pid));
	} while (sweeper->last_reread && monotonic_ns() < deadline);
}

// A file can be overwritten at any time, and most likely once its process has stopped.
static void secure_names(struct pipeline *pipeline, struct module *module)
{
	if (!module->is_sampled || !module->object || !object_may_be_overwritten(module->object))
		return;
	if (module->mappings)
		object_symbol_count(module->object);
	else
		pipeline_name_module(pipeline, module);
}

void sweeper_run(struct sweeper *sweeper, uint64_t now_ns)
{
	struct recording *recording = sweeper->recording;
	sweeper_mind_memory(sweeper);
	bool is_pending = processes_sweep(&recording->processes);
	modules_release_roots(&recording->modules);
	workload_labels_forget_unused(&recording->workloads, now_ns);
	reread_some(sweeper);
	map_for_each(entry, &recording->processes.by_pid)
		recording_bind_waiting(recording, entry->value.pointer);
	is_pending |= close_files(sweeper, now_ns);
	size_t unused = 0;
	map_for_each(entry, &recording->modules.by_number) {
		struct module *module = entry->value.pointer;
		secure_names(&recording->pipeline, module);
		if (is_unused(sweeper, module, now_ns)) {
			withdraw(sweeper, module);
			unused++;
		}
	}
	sweeper->due_ns = now_ns + (is_pending ? PROMPT_INTERVAL_NS : INTERVAL_NS);
	if (unused > MAX_UNUSED_MODULES || recording->pipeline.jits.ended_count > MAX_ENDED_JITS)
		sweeper_flush(sweeper, false);
	sweeper->is_short_of_memory = false;
}
