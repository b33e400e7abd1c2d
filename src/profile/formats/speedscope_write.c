// profile/formats/speedscope_write.c: speedscope's own file format.
//
// The first profile in it has all samples. Where their times are known, one for each thread
// follows, with its samples in order. A single thread needs no second one.
#include "profile/formats/writers.h"
#include "profile/threads.h"
#include "profile/tree.h"
#include "profile/weight.h"

#include "base/util.h"

struct weighed_node {
	uint32_t node;
	uint64_t weight;
};
struct weighed_nodes VEC_OF(struct weighed_node);

static void put_frames(const struct tree *tree, FILE *out)
{
	AUTO(buffer) struct buffer name = {0}, text = {0};
	vec_for_each(entity, &tree->entities) {
		buffer_truncate(&name, 0);
		buffer_printf(&name, "%s%s", entity->label, entity_suffixes[entity->kind]);
		buffer_puts(&text,
			    entity == tree->entities.items ? "\n{\"name\":" : ",\n{\"name\":");
		writer_put_json(&text, name.data);
		buffer_putc(&text, '}');
		writer_flush(&text, out);
	}
}

static void put_stack(const struct tree *tree, uint32_t node, struct buffer *text)
{
	// From the leaf outwards, so it is written backwards and then turned round.
	size_t start = text->size;
	for (; node != PAIR_NONE; node = tree->nodes.items[node].caller) {
		uint32_t entity = tree->nodes.items[node].entity;
		do
			buffer_putc(text, (char)('0' + entity % 10));
		while (entity /= 10);
		buffer_putc(text, tree->nodes.items[node].depth ? ',' : '[');
	}
	for (char *low = text->data + start, *high = text->data + text->size - 1; low < high;) {
		char swapped = *low;
		*low++ = *high;
		*high-- = swapped;
	}
	buffer_putc(text, ']');
}

static void put_profile(const struct tree *tree, const char *name, const struct measure *measure,
			const struct weighed_nodes *samples, FILE *out)
{
	AUTO(buffer) struct buffer text = {0};
	uint64_t total = 0;
	vec_for_each(sample, samples)
		total = add_weights(total, sample->weight);
	buffer_puts(&text, "{\"type\":\"sampled\",\"name\":");
	writer_put_json(&text, name);
	buffer_printf(&text, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%lu,\"samples\":[",
		      measure->unit_ns || streq(measure->unit, "bytes") ? measure->unit : "none",
		      total);
	vec_for_each(sample, samples) {
		buffer_puts(&text, sample == samples->items ? "\n" : ",\n");
		put_stack(tree, sample->node, &text);
		writer_flush(&text, out);
	}
	buffer_puts(&text, "],\n\"weights\":[");
	vec_for_each(sample, samples)
		buffer_printf(&text, "%s%lu", sample == samples->items ? "" : ",", sample->weight);
	buffer_puts(&text, "]}");
	writer_flush(&text, out);
}

static void put_threads(const struct profile *profile, const struct tree *tree,
			const struct profile_threads *threads, const char *title, FILE *out)
{
	struct measure measure = profile_measure(profile);
	AUTO(heap) struct timeline *timelines = profile_thread_timelines(profile, threads);
	for (size_t i = 0; i < threads->list.count; i++) {
		AUTO(vec) struct weighed_nodes samples = {0};
		vec_for_each(sample, &timelines[i].samples) {
			uint32_t node = tree->leaves.items[sample->stack];
			if (samples.count && vec_last(&samples)->node == node)
				vec_last(&samples)->weight += sample->weight;
			else
				vec_push(&samples, (struct weighed_node){node, sample->weight});
		}
		timeline_drop(&timelines[i]);
		AUTO(buffer) struct buffer name = {0};
		thread_put_name(threads->list.items[i].labels, &name);
		fputs(threads->list.count > 1 ? ",\n" : "", out);
		put_profile(tree, threads->list.count > 1 ? name.data : title, &measure, &samples,
			    out);
	}
}

void speedscope_write(const struct profile *profile, const struct write_options *options, FILE *out)
{
	AUTO(tree) struct tree *tree = tree_create(profile, options);
	const char *title = writer_title(profile, options);
	AUTO(buffer) struct buffer quoted = {0};
	writer_put_json(&quoted, title);
	fprintf(out,
		"{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
		"\"exporter\":\"truestack " TRUESTACK_VERSION "\",\"name\":%s,\n"
		"\"activeProfileIndex\":0,\"shared\":{\"frames\":[",
		quoted.data);
	put_frames(tree, out);
	fputs("]},\n\"profiles\":[", out);
	AUTO(profile_threads) struct profile_threads threads = profile_threads_of(profile);
	if (!profile_has_times(profile) || threads.list.count > 1) {
		AUTO(vec) struct weighed_nodes all = {0};
		for (uint32_t i = 0; i < tree->nodes.count; i++)
			if (tree->nodes.items[i].now.self)
				vec_push(&all,
					 (struct weighed_node){i, tree->nodes.items[i].now.self});
		struct measure measure = profile_measure(profile);
		put_profile(tree, title, &measure, &all, out);
	}
	if (profile_has_times(profile))
		put_threads(profile, tree, &threads, title, out);
	fputs("]}\n", out);
}
