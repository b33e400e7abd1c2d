#include "stream/profile_sink.h"

#include <fcntl.h>
#include <linux/perf_event.h>

void profile_sink_start(struct profile_sink *sink, struct recorded_files *files,
			struct recorded_kernel *kernel)
{
	sink->files = files;
	sink->kernel = kernel;
	pipeline_init(&sink->pipeline, &files->modules, &sink->no_recipes,
		      sampled_events_create_profile(), 1);
	sink->pipeline.jits.are_recorded = true;
	sink->host_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

// Code that has no names, such as a guest's, is one frame for each context.
static void list_kernel_frames(struct profile_sink *sink, const struct chain *chain)
{
	uint64_t context = 0;
	bool is_caller = false;
	sink->kernel_frames.count = 0;
	vec_for_each(address, &chain->outside) {
		bool is_marker = *address >= (uint64_t)PERF_CONTEXT_MAX;
		if (is_marker)
			context = *address;
		else if (context == (uint64_t)PERF_CONTEXT_KERNEL &&
			 recorded_kernel_symbols(sink->kernel))
			vec_push(&sink->kernel_frames, *address);
		else if (!is_caller)
			vec_push(&sink->kernel_frames, KERNEL_CODE_UNNAMED);
		is_caller = !is_marker;
	}
}

static struct raw_stack stack_of(struct profile_sink *sink, const struct event *event,
				 const struct chain *chain)
{
	const char *name = chain->process->first_thread.name;
	list_kernel_frames(sink, chain);
	struct raw_stack stack = {.labels = {.comm = *name	  ? name
						     : event->pid ? "[unknown]"
								  : "swapper",
					     .thread = chain->thread->name,
					     .pid = (uint32_t)event->pid,
					     .tid = (uint32_t)event->tid},
				  .process = chain->process,
				  .kernel = sink->kernel_frames.items,
				  .kernel_count = sink->kernel_frames.count};
	stack = chain->frames.count ? finish_walked(&stack, &chain->frames, &sink->storage)
				    : finish_chain(&stack, chain->user.items, chain->user.count,
						   &sink->storage);
	if (chain->is_unwound)
		stack.status = chain->status;
	else if (event->sample.lacks_user_part)
		stack.status = WALK_ROOT_NOT_RECORDED;
	return stack;
}

struct profile *profile_sink_finish(struct profile_sink *sink)
{
	const struct stack_table *table = &sink->pipeline.table;
	uint64_t first_ns = table->first_time_ns;
	pipeline_profile(&sink->pipeline)->duration_ns = table->last_time_ns - first_ns;
	namer_use_kernel(&sink->pipeline.namer, TAKE(sink->kernel->symbols));
	pipeline_flush(&sink->pipeline, &(struct stack_ids){0});
	pipeline_profile(&sink->pipeline)->timeline.origin_ns -= (int64_t)first_ns;
	return pipeline_take(&sink->pipeline);
}

void profile_sink_add(struct profile_sink *sink, const struct event *event,
		      const struct chain *chain, struct labels labels, struct sample sample)
{
	struct recorded_files *files = sink->files;
	// Another host's pids mean other processes here.
	sink->pipeline.jits.recorded_root = files->sysroot_fd >= 0 ? files->sysroot_fd
					    : files->is_other_host ? -1
								   : sink->host_root;
	struct raw_stack stack = stack_of(sink, event, chain);
	for (size_t i = 0; !chain->frames.count && i < stack.native_count; i++)
		recorded_files_explain(files, stack.native[i].module);
	stack.labels.others = labels.others;
	stack.labels.other_count = labels.other_count;
	sample.stack = pipeline_add(&sink->pipeline, &stack).id;
	sample.time_ns = event->time;
	pipeline_count(&sink->pipeline, &sample);
}

void profile_sink_drop(struct profile_sink *sink)
{
	if (pipeline_profile(&sink->pipeline))
		fd_drop(&sink->host_root);
	pipeline_drop(&sink->pipeline);
	finish_storage_drop(&sink->storage);
	vec_drop(&sink->kernel_frames);
}
