// profile/formats/speedscope_write.c: one "sampled" profile in speedscope's own file format.
#include "profile/formats/writers.h"
#include "profile/tree.h"
#include "profile/weight.h"

#include "base/util.h"

static void put_frames(const struct tree *tree, struct buffer *text, FILE *out)
{
	AUTO(buffer) struct buffer name = {0};
	vec_for_each(entity, &tree->entities) {
		buffer_truncate(&name, 0);
		buffer_printf(&name, "%s%s", entity->label, entity_suffixes[entity->kind]);
		buffer_puts(text,
			    entity == tree->entities.items ? "\n{\"name\":" : ",\n{\"name\":");
		writer_put_json(text, name.data);
		buffer_putc(text, '}');
		writer_flush(text, out);
	}
}

static void put_samples(const struct tree *tree, FILE *out)
{
	AUTO(heap) size_t *lengths = xcalloc(tree->depth + 1, sizeof(size_t));
	AUTO(buffer) struct buffer stack = {0};
	const char *separator = "";
	vec_for_each(node, &tree->nodes) {
		buffer_truncate(&stack, lengths[node->depth]);
		buffer_printf(&stack, node->depth ? ",%u" : "%u", node->entity);
		lengths[node->depth + 1] = stack.size;
		if (node->now.self) {
			fprintf(out, "%s\n[%s]", separator, stack.data);
			separator = ",";
		}
	}
}

static void put_weights(const struct tree *tree, FILE *out)
{
	const char *separator = "";
	vec_for_each(node, &tree->nodes) {
		if (node->now.self) {
			fprintf(out, "%s%lu", separator, node->now.self);
			separator = ",";
		}
	}
}

void speedscope_write(const struct profile *profile, const struct write_options *options, FILE *out)
{
	AUTO(tree) struct tree *tree = tree_create(profile, options);
	AUTO(buffer) struct buffer title = {0};
	writer_put_json(&title, writer_title(profile, options));
	fprintf(out,
		"{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
		"\"exporter\":\"truestack " TRUESTACK_VERSION "\",\"name\":%s,\n"
		"\"activeProfileIndex\":0,\"shared\":{\"frames\":[",
		title.data);
	AUTO(buffer) struct buffer text = {0};
	put_frames(tree, &text, out);

	struct measure measure = profile_measure(profile);
	fprintf(out,
		"]},\n\"profiles\":[{\"type\":\"sampled\",\"name\":%s,\"unit\":\"%s\","
		"\"startValue\":0,\"endValue\":%lu,\"samples\":[",
		title.data, measure.unit_ns || streq(measure.unit, "bytes") ? measure.unit : "none",
		profile->total);
	put_samples(tree, out);
	fputs("],\n\"weights\":[", out);
	put_weights(tree, out);
	fputs("]}]}\n", out);
}
