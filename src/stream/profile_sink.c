#include "stream/profile_sink.h"

#include "base/notice.h"
#include "binary/symbols/kallsyms.h"
#include "binary/unwind/walker/walker.h"

#include <linux/perf_event.h>

static void note_kernel(struct profile_sink *sink, const struct recorded_files *files,
			const struct recorded_mapping *mapping)
{
	const char *id = recorded_files_build_id(files, mapping);
	AUTO(object) struct object *running = NULL;
	bool is_same = id && succeeded(object_open_kernel(&running)) && object_build_id(running)
			       ? build_id_matches(id, object_build_id(running))
			       : !files->is_other_kernel;
	sink->kernel_text = is_same ? mapping->offset : 0;
}

// The same kernel lies elsewhere after each boot.
static bool is_running_kernel(struct profile_sink *sink)
{
	if (sink->kernel != KERNEL_UNCHECKED)
		return sink->kernel == KERNEL_RUNNING;
	struct kernel_symbol symbol;
	if (sink->kernel_text)
		namer_kernel(&sink->namer, sink->kernel_text); // loads the symbols
	bool is_running = sink->namer.kernel &&
			  kallsyms_at(sink->namer.kernel, sink->kernel_text, &symbol) &&
			  symbol.address == sink->kernel_text;
	if (!is_running)
		notice(NOTICE_WARNING, "kernel frames have no names: the recording is not known to "
				       "be of the kernel that is running now");
	sink->kernel = is_running ? KERNEL_RUNNING : KERNEL_OTHER;
	return is_running;
}

static void add_kernel_frames(struct profile_sink *sink, const struct chain *chain)
{
	const struct frame unnamed = {.kind = FRAME_KERNEL, .name = "[kernel]"};
	uint64_t context = 0;
	bool is_caller = false;
	vec_for_each(address, &chain->outside) {
		bool is_marker = *address >= (uint64_t)PERF_CONTEXT_MAX;
		if (is_marker)
			context = *address;
		else if (context == (uint64_t)PERF_CONTEXT_KERNEL && is_running_kernel(sink))
			vec_push(&sink->frames, namer_kernel(&sink->namer, *address - is_caller));
		else if (!is_caller)
			vec_push(&sink->frames, profile_frame(sink->namer.profile, &unnamed));
		is_caller = !is_marker;
	}
}

static void add_native(struct profile_sink *sink, struct module *module, uint64_t pc)
{
	struct named_frames named = namer_native(&sink->namer, module, pc);
	while (named.count)
		vec_push(&sink->frames, named.ids[--named.count]);
}

static struct unwind_rule rule_at(struct module *module, uint64_t pc)
{
	const struct unwind_table *table = module ? module_table(module) : NULL;
	if (!table)
		return (struct unwind_rule){.kind = RULE_NONE};
	struct walker w = {.target = {table->layout, table->pages}};
	walker_find_rule(&w, pc);
	return w.rule;
}

// A chain that came ready-made is whole if it ends in a thread's first frame.
static bool add_recorded_frames(struct profile_sink *sink, struct recorded_files *files,
				const struct chain *chain)
{
	struct unwind_rule rule = {.kind = RULE_OUTERMOST, .flags = RULE_SIGNAL_FRAME};
	vec_for_each(address, &chain->user) {
		uint64_t pc = *address - !(rule.flags & RULE_SIGNAL_FRAME);
		const struct mapping *mapping = address_space_find(&chain->process->space, pc);
		struct module *module = mapping ? mapping->module : NULL;
		pc -= mapping ? mapping->bias : 0;
		recorded_files_explain(files, module);
		add_native(sink, module, pc);
		rule = rule_at(module, pc);
	}
	return rule.kind == RULE_OUTERMOST;
}

void profile_sink_add(struct profile_sink *sink, struct recorded_files *files,
		      const struct event *event, const struct chain *chain)
{
	if (event->kind == EVENT_MAP && starts_with(event->mapping.path, KERNEL_MAPPING))
		note_kernel(sink, files, &event->mapping);
	if (!chain)
		return;
	struct profile *profile = sink->namer.profile;
	struct labels labels = {.comm = *chain->process->name ? chain->process->name
					: event->pid	      ? "[unknown]"
							      : "swapper",
				.thread = chain->thread->name,
				.pid = (uint32_t)event->pid,
				.tid = (uint32_t)event->tid};
	sink->frames.count = 0;
	add_kernel_frames(sink, chain);
	vec_for_each(frame, &chain->frames)
		add_native(sink, frame->module, frame->pc);
	if (!chain->frames.count && !add_recorded_frames(sink, files, chain))
		labels.incomplete = "recorded without its root";
	if (chain->is_unwound)
		labels.incomplete = walk_status_text(chain->status);
	profile_add(profile,
		    profile_stack(profile, profile_labels(profile, &labels), sink->frames.items,
				  sink->frames.count),
		    1);
	sink->first_time = sink->first_time ?: event->time;
	if (event->time > sink->first_time)
		profile->duration_ns = event->time - sink->first_time;
}

void profile_sink_drop(struct profile_sink *sink)
{
	profile_destroy(sink->namer.profile);
	namer_drop(&sink->namer);
	vec_drop(&sink->frames);
}
