#include "profile/threads.h"

#include "base/text.h"
#include "base/util.h"
#include "profile/app_view.h"
#include "profile/labels.h"
#include "profile/merge.h"

#define LONG_WAIT_US 5000000
static const double ONE_PLACE = 0.95, NEARLY_ALWAYS = 0.99;

struct habits {
	uint64_t heaviest_weight, heaviest_waits;
	uint64_t waiting_elsewhere; // than in the user's code
};

// By path: whether it has a frame of the user's. The caller frees it.
static bool *find_own_code(const struct profile *profile)
{
	// Under a script, native code is its runtime's.
	bool has_scripts = profile_has_scripts(profile);
	AUTO(heap) bool *frames = xcalloc(profile->frames.values.count, sizeof(bool));
	for (uint32_t i = 0; i < profile->frames.values.count; i++) {
		const struct frame *frame = profile_frame_at(profile, i);
		frames[i] =
			frame_is_own_code(frame) && (frame->kind >= FRAME_SCRIPT || !has_scripts);
	}
	bool *paths = xcalloc(profile->paths.count, sizeof(bool));
	for (size_t i = 0; i < profile->paths.count; i++) {
		struct pair path = profile->paths.items[i];
		paths[i] = frames[path.second] || (path.first != PROFILE_ROOT && paths[path.first]);
	}
	return paths;
}

static bool is_idle(const struct profile *profile, const struct profile_thread *thread,
		    const struct habits *habits)
{
	uint64_t long_wait = MIN(profile->duration_ns / NS_PER_US / 2, LONG_WAIT_US);
	bool lies_still = thread->labels->state == STATE_OFF_CPU && habits->heaviest_waits &&
			  (double)habits->heaviest_weight >= ONE_PLACE * (double)thread->weight &&
			  habits->heaviest_weight / habits->heaviest_waits >= long_wait;
	return lies_still ||
	       (double)habits->waiting_elsewhere >= NEARLY_ALWAYS * (double)thread->weight;
}

static void find_idle(const struct profile *profile, struct profile_threads *threads)
{
	AUTO(heap) struct habits *habits = xcalloc(threads->list.count, sizeof(struct habits));
	AUTO(heap) bool *has_own_code = find_own_code(profile);
	profile_for_each(entry, profile) {
		uint32_t index = threads->by_stack.items[entry.id];
		if (entry.id == threads->list.items[index].heaviest)
			habits[index].heaviest_weight = entry.weight;
		if (profile_labels_at(profile, entry.labels)->state == STATE_OFF_CPU &&
		    (entry.path == PROFILE_ROOT || !has_own_code[entry.path]))
			habits[index].waiting_elsewhere += entry.weight;
	}
	vec_for_each(sample, &profile->timeline.samples) {
		uint32_t index = threads->by_stack.items[sample->stack];
		habits[index].heaviest_waits +=
			sample->stack == threads->list.items[index].heaviest;
	}
	size_t count = 0;
	vec_for_each(thread, &threads->list)
		count += thread->is_idle =
			is_idle(profile, thread, &habits[thread - threads->list.items]);
	vec_for_each(thread, &threads->list) {
		thread->is_idle &= count < threads->list.count;
		threads->idle_count += thread->is_idle;
	}
}

struct profile_threads profile_threads_of(const struct profile *profile)
{
	struct profile_threads threads = {0};
	AUTO(map) struct map indexes = {0};
	do
		vec_push(&threads.by_stack, 0);
	while (threads.by_stack.count < profile->stacks.count);
	profile_for_each(entry, profile) {
		const struct labels *labels = profile_labels_at(profile, entry.labels);
		uint64_t key = labels->tid ? (uint64_t)labels->pid << 32 | labels->tid
					   : hash_string(labels->comm) +
						     hash_string(labels->thread) + labels->pid;
		bool is_new;
		union map_value *index = map_slot(&indexes, key, &is_new);
		if (is_new || !threads.list.items) {
			index->number = threads.list.count;
			vec_push(&threads.list, (struct profile_thread){labels, entry.id});
		}
		struct profile_thread *thread = &threads.list.items[index->number];
		threads.by_stack.items[entry.id] = (uint32_t)index->number;
		thread->weight = add_weights(thread->weight, entry.weight);
		if (entry.weight > profile->values.items[thread->heaviest * profile->value_count]) {
			thread->heaviest = entry.id;
			thread->labels = labels;
		}
	}
	if (profile->kind == PROFILE_WALL)
		find_idle(profile, &threads);
	return threads;
}

void profile_threads_drop(struct profile_threads *threads)
{
	vec_drop(&threads->list);
	vec_drop(&threads->by_stack);
}

struct timeline *profile_thread_timelines(const struct profile *profile,
					  const struct profile_threads *threads)
{
	AUTO(timeline) struct timeline all = {.tick_ns = NS_PER_MS};
	if (profile_has_times(profile))
		all = timeline_sorted(&profile->timeline);
	else
		profile_for_each(entry, profile)
			vec_push(&all.samples,
				 (struct timed_sample){entry.id, entry.id, entry.weight});
	struct timeline *timelines = xcalloc(threads->list.count, sizeof(*timelines));
	vec_for_each(sample, &all.samples) {
		struct timeline *own = &timelines[threads->by_stack.items[sample->stack]];
		own->origin_ns = all.origin_ns;
		own->tick_ns = all.tick_ns;
		vec_push(&own->samples, *sample);
	}
	return timelines;
}

struct profile *profile_without_idle(const struct profile *profile,
				     const struct write_options *options)
{
	if (profile->kind != PROFILE_WALL || !write_is_brief(options) || options->keeps_idle ||
	    options->base)
		return NULL;
	AUTO(profile_threads) struct profile_threads threads = profile_threads_of(profile);
	if (!threads.idle_count)
		return NULL;
	AUTO(heap) bool *wanted = xcalloc(profile->stacks.count, sizeof(bool));
	profile_for_each(entry, profile)
		wanted[entry.id] = !threads.list.items[threads.by_stack.items[entry.id]].is_idle;
	struct profile *busy = profile_create_like(profile);
	profile_add_all(busy, profile, wanted, 1);
	busy->idle_threads = threads.idle_count;
	return busy;
}

void thread_put_name(const struct labels *labels, struct buffer *out)
{
	struct label_text room;
	const char *name = labels_value(labels, "thread", &room);
	text_put_printable(out, name, strlen(name));
	if (labels->tid || !*name)
		buffer_printf(out, "%s %u", *name ? "" : "thread", labels->tid);
}
