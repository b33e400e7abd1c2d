#include "probe/alloc/alloc_profiler.h"

#include "base/notice.h"
#include "base/util.h"
#include "probe/alloc/allocator.h"
#include "probe/alloc/heaps.h"
#include "probe/trace/probed_files.h"

struct alloc_profiler {
	struct session *session;
	struct allocator_options options;
	struct map uprobes; // by the hash of a content; NULL if it has no allocator
	struct probed_files files;
	struct heaps heaps;
	bool has_allocator;
	struct error *trouble; // before the session starts
};

void alloc_profiler_prepare(struct session_options *options)
{
	options->kind = PROFILE_EVENTS;
	options->engine = ENGINE_BPF;
	options->budget_percent = 0;
	options->probe_prog_types = PROG_TYPE_BIT(PROG_TYPE_PROBE);
	options->probes_allocators = true;
}

static void note_trouble(struct alloc_profiler *profiler, struct error *err)
{
	if (profiler->trouble || session_started_ns(profiler->session))
		notice_error(err);
	else
		profiler->trouble = err;
}

static const struct uprobes *uprobes_of(struct alloc_profiler *profiler,
					const struct module *module)
{
	bool is_new;
	union map_value *slot = map_slot(&profiler->uprobes, module->content_hash, &is_new);
	if (!is_new)
		return slot->pointer;
	struct uprobes uprobes = {0};
	AUTO(probe_binary)
	struct probe_binary binary = {module->object, session_cache(profiler->session)};
	if (object_arch(module->object) == ARCH_HOST)
		allocator_find_probes(&binary, profiler->options, &uprobes);
	else if (object_linkage(module->object)->is_program)
		notice(NOTICE_WARNING, "%s is %s code, whose allocations are not seen",
		       module->path, object_arch(module->object)->name);
	if (!uprobes.list.count && object_arch(module->object) == ARCH_HOST &&
	    object_linkage(module->object)->is_program)
		allocator_check_stripped(module->object);
	profiler->has_allocator |= uprobes.list.count != 0;
	return slot->pointer = uprobes.list.count ? xmemdup(&uprobes, sizeof(uprobes)) : NULL;
}

static void add_file(struct alloc_profiler *profiler, struct open_file *file, pid_t pid)
{
	const struct uprobes *uprobes =
		file && file->module->object ? uprobes_of(profiler, file->module) : NULL;
	if (uprobes)
		note_trouble(profiler, probed_files_add(&profiler->files, file, uprobes, pid));
}

static void on_started(void *context, struct process *process)
{
	struct alloc_profiler *profiler = context;
	note_trouble(profiler, probed_files_start(&profiler->files, process->pid));
}

static void on_mapped(void *context, struct process *process, const struct mapping *mapping)
{
	add_file(context, mapping->file, process->pid);
}

static void on_ended(void *context, struct process *process)
{
	heaps_end_process(&((struct alloc_profiler *)context)->heaps, (uint32_t)process->pid);
}

static void on_closing(void *context, struct open_file *file)
{
	probed_files_close(&((struct alloc_profiler *)context)->files, file);
}

static void on_stack(void *context, uint32_t tid, uint32_t stack, uint64_t entered_ns)
{
	struct heaps *heaps = &((struct alloc_profiler *)context)->heaps;
	heaps_begin_call(heaps, stack_table_labels(&heaps->pipeline->table, stack)->pid, tid, stack,
			 entered_ns);
}

static void on_record(void *context, const void *data, size_t size)
{
	const struct allocation_record *record = data;
	if (size >= sizeof(*record) && record->kind == RECORD_ALLOCATION)
		heaps_apply(&((struct alloc_profiler *)context)->heaps, record);
}

static void settle(void *context, bool ends_profile, struct stack_ids *held)
{
	struct heaps *heaps = &((struct alloc_profiler *)context)->heaps;
	if (ends_profile)
		heaps_count_live(heaps);
	heaps_list_stacks(heaps, held);
}

struct error *alloc_profiler_create(struct session *session, struct alloc_profiler **ret)
{
	struct recording *recording = session_recording(session);
	const struct kernel *kernel = session_kernel(session);
	AUTO(alloc_profiler) struct alloc_profiler *profiler = NEW(struct alloc_profiler);
	*profiler = (struct alloc_profiler){
		.session = session,
		.options = {kernel_allocator_program(kernel), uprobe_returns_are_harmless()},
		.files = {session},
		.heaps = {&recording->pipeline, kernel}};
	pipeline_set_types(&recording->pipeline, alloc_value_types, ALLOC_VALUE_COUNT);

	AUTO(vec) struct module_list modules = {0};
	session_modules(session, &modules);
	vec_for_each(module, &modules)
		add_file(profiler, (*module)->source, 0);
	if (!profiler->has_allocator && recording->options.target->pids.count)
		return error_hint(error_create(ERROR_NOT_FOUND,
					       "the target has no malloc that can be probed"),
				  "-e page-faults shows where the memory of any program grows");
	session_listen(session,
		       &(struct session_listener){
			       .processes = {on_started, on_mapped, on_ended, on_closing, profiler},
			       .foreign = on_record,
			       .taken = on_stack,
			       .settle = settle,
			       .context = profiler});
	TRY(TAKE(profiler->trouble));
	*ret = TAKE(profiler);
	return NULL;
}

void alloc_profiler_destroy(struct alloc_profiler *profiler)
{
	if (!profiler)
		return;
	process_probes_stop(session_probes(profiler->session));
	map_for_each(entry, &profiler->uprobes) {
		struct uprobes *uprobes = entry->value.pointer;
		if (uprobes)
			vec_drop(&uprobes->list);
		free(uprobes);
	}
	map_drop(&profiler->uprobes);
	probed_files_drop(&profiler->files);
	heaps_drop(&profiler->heaps);
	error_destroy(profiler->trouble);
	free(profiler);
}

// From the probe at an entry to that at its end, a thread goes through about one whole trap.
void alloc_profiler_report(const struct alloc_profiler *profiler)
{
	const struct kernel *kernel = profiler->heaps.kernel;
	struct allocation_counters counters = kernel_allocation_counters(kernel);
	if (counters.unfollowed)
		notice(NOTICE_WARNING,
		       "the table of %d live blocks was full, so %llu sampled ones are missing "
		       "from inuse_space and inuse_objects",
		       MAX_LIVE_BLOCKS, counters.unfollowed);
	if (!counters.timed_calls)
		return;
	double hit_ns = (double)counters.timed_ns / (double)counters.timed_calls;
	notice(NOTICE_INFO,
	       "the allocator's probes were hit %llu times, which cost the target about %.2f s",
	       counters.hits,
	       ((double)counters.hits * hit_ns + (double)kernel_time_walking_ns(kernel)) /
		       NS_PER_SECOND);
}
