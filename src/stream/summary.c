#include "stream/summary.h"

#include "base/text.h"

enum { MAX_STACK_COPY_SIZE = 65528 };

static const struct {
	const char *ours, *elfutils;
} methods[] = {
	[WALK_BY_EH_FRAME] = {".eh_frame", "eh_frame"},
	[WALK_BY_DEBUG_FRAME] = {".debug_frame", "dwarf"},
	[WALK_BY_FRAME_POINTER] = {"frame pointer", "ebl"},
	[WALK_BY_RECIPE] = {"recipe", "ebl"},
};

static void put_name(struct buffer *out, const char *name)
{
	name = *name ? name : "<unknown>";
	text_put_printable(out, name, strlen(name));
}

static void put_frame(const struct arch *arch, const struct chain *chain, size_t number,
		      struct buffer *out)
{
	const struct walked_frame *first = chain->frames.items, *frame = first + number;
	uint64_t base = first->registers.value[arch->sp];
	buffer_printf(out, "* frame %zu: pc_adjusted=%lx sp=%lx+(%lx) [%s] ", number,
		      frame->pc + frame->bias, base,
		      (uint64_t)frame->registers.value[arch->sp] - base,
		      number ? methods[frame[-1].method].elfutils : "initial");
	put_name(out, frame->module ? path_basename(frame->module->path) : "");
	buffer_printf(out, "+0x%lx", frame->pc);
	if (number + 1 < chain->frames.count)
		buffer_printf(out, ", left by %s", methods[frame->method].ours);
	buffer_putc(out, '\n');
}

void summary_put_sample(const struct event *event, const struct chain *chain, bool with_frames,
			struct buffer *out)
{
	if (!chain->is_unwound)
		return;
	for (size_t i = 0; with_frames && i < chain->frames.count; i++)
		put_frame(event->sample.arch, chain, i, out);
	buffer_printf(out, "sysprof_unwind_cb pid %d (", event->pid);
	put_name(out, chain->process->first_thread.name);
	buffer_printf(out, ")%s: unwound %zu frames\n",
		      event->sample.arch->word_size == 4 ? " (32-bit)" : "", chain->user.count);
	if (chain->status != WALK_COMPLETE)
		buffer_printf(out, "  incomplete: %s\n", walk_status_text(chain->status));
}

static void put_outcomes(const struct process_summary *summary, struct buffer *out)
{
	uint64_t unwound = 0, complete = summary->by_status[WALK_COMPLETE];
	for (int status = 0; status < WALK_STATUS_COUNT; status++)
		unwound += summary->by_status[status];
	buffer_printf(out, "    %lu samples: %lu complete, %lu incomplete", summary->samples,
		      complete, unwound - complete);
	const char *separator = " (";
	for (int status = WALK_COMPLETE + 1; status < WALK_STATUS_COUNT; status++) {
		if (!summary->by_status[status])
			continue;
		buffer_printf(out, "%s%s: %lu", separator, walk_status_text(status),
			      summary->by_status[status]);
		separator = ", ";
	}
	buffer_puts(out, unwound > complete ? ")" : "");
	if (summary->samples > unwound)
		buffer_printf(out, ", %lu with no stack to unwind", summary->samples - unwound);
	buffer_putc(out, '\n');
}

static const char *method_name(const struct process_summary *summary, int method)
{
	return method >= 0 ? methods[method].elfutils : summary->most_frames ? "initial" : "none";
}

static void put_process(const struct process_summary *summary, struct buffer *out)
{
	buffer_printf(out, "%d ", summary->pid);
	put_name(out, summary->name);
	buffer_printf(out,
		      " -- max %zu frames, received %lu samples, lost %lu samples (%.1f%%) "
		      "(last %s, worst %s)\n",
		      summary->most_frames, summary->samples, summary->short_chains,
		      100.0 * (double)summary->short_chains / (double)summary->samples,
		      method_name(summary, summary->last_method),
		      method_name(summary, summary->worst_method));
	put_outcomes(summary, out);
}

static void put_size_advice(const struct replay *replay, uint64_t samples, struct buffer *out)
{
	uint64_t size = 1024;
	while (size < replay->stack_wanted || size <= replay->stack_granted)
		size *= 2;
	buffer_printf(out, "The stack copy of %lu bytes was too short for %lu samples: ",
		      replay->stack_granted, samples);
	// The kernel shortens the largest copy a little, to fit the rest of the sample.
	if (replay->stack_granted > MAX_STACK_COPY_SIZE - 2048)
		buffer_puts(out, "perf copies no more, but 'truestack record' has no such limit\n");
	else
		buffer_printf(out, "try --call-graph dwarf,%lu\n", MIN(size, MAX_STACK_COPY_SIZE));
}

void summary_put(const struct replay *replay, struct buffer *out)
{
	struct process_summary total = {0};
	buffer_puts(out, "=== final summary ===\n");
	vec_for_each(summary, &replay->summaries) {
		put_process(*summary, out);
		total.samples += (*summary)->samples;
		total.short_chains += (*summary)->short_chains;
		for (int status = 0; status < WALK_STATUS_COUNT; status++)
			total.by_status[status] += (*summary)->by_status[status];
	}
	buffer_printf(
		out, "===\nTOTAL -- received %lu samples, lost %lu samples, loaded %zu processes\n",
		total.samples, total.short_chains, replay->summaries.count);
	put_outcomes(&total, out);
	if (replay->lost)
		buffer_printf(out, "The recorder dropped %lu records: give it larger buffers\n",
			      replay->lost);
	if (total.by_status[WALK_STACK_COPY_ENDED])
		put_size_advice(replay, total.by_status[WALK_STACK_COPY_ENDED], out);
}
