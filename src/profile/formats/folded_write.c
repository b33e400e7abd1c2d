// profile/formats/folded_write.c: "comm;root;...;leaf COUNT". Against a base, its count comes
// first.
#include "profile/formats/writers.h"
#include "profile/tree.h"

// The format has no escapes of its own. These are the bytes that a reader would take for a
// separator, a comment or padding; folded_read.c restores them.
static void put_escaped(struct buffer *line, const char *label)
{
	if (*label == ' ' || (*label == '#' && !line->size))
		buffer_printf(line, "\\x%02x", *label++);
	while (*label) {
		size_t plain = strcspn(label, ";");
		plain -= plain && !label[plain] && label[plain - 1] == ' ';
		buffer_append(line, label, plain);
		label += plain;
		if (*label)
			buffer_printf(line, "\\x%02x", *label++);
	}
}

void folded_write(const struct profile *profile, const struct write_options *options, FILE *out)
{
	AUTO(tree) struct tree *tree = tree_create(profile, options);
	AUTO(heap) size_t *lengths = xcalloc(tree->depth + 1, sizeof(size_t));
	AUTO(buffer) struct buffer line = {0};
	vec_for_each(node, &tree->nodes) {
		const struct entity *entity = &tree->entities.items[node->entity];
		buffer_truncate(&line, lengths[node->depth]);
		if (node->depth)
			buffer_putc(&line, ';');
		put_escaped(&line, entity->label);
		buffer_puts(&line, entity_suffixes[entity->kind]);
		lengths[node->depth + 1] = line.size;
		if (!node->now.self && !node->base.self)
			continue;
		fwrite(line.data, 1, line.size, out);
		if (options->base)
			fprintf(out, " %lu", node->base.self);
		fprintf(out, " %lu\n", node->now.self);
	}
}
