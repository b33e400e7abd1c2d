// profile/formats/svg_write.c: a flame graph that is whole without its script, which adds zoom and
// search.
#include "base/text.h"
#include "base/util.h"
#include "profile/formats/writers.h"
#include "profile/threads.h"
#include "profile/tree.h"
#include "profile/weight.h"

#include "profile/svg_assets.h"

#include <math.h>

// In pixels. web/flame_svg.js has the same measures of text.
enum { PAGE = 1200, MARGIN = 16, GRAPH = PAGE - 2 * MARGIN, HEADER = 72, FOOTER = 38, ROW = 19 };
static const double CHARACTER = 6.7, PADDING = 4;
static const double NARROWEST = 0.05;
enum { MAX_FRAMES = 30000 }; // beyond that, browsers crawl

struct colour {
	int red, green, blue;
};

static const struct colour kind_colours[ENTITY_KINDS] = {
	[FRAME_NATIVE] = {246, 176, 108},      [FRAME_INLINED] = {247, 218, 150},
	[FRAME_KERNEL] = {142, 184, 240},      [FRAME_SCRIPT] = {126, 208, 146},
	[FRAME_JIT] = {112, 208, 204},	       [ENTITY_PROCESS] = {206, 211, 219},
	[ENTITY_INCOMPLETE] = {240, 130, 140}, [ENTITY_LABEL] = {205, 180, 240},
};
static const struct colour SLOWER = {240, 106, 96}, SAME = {228, 230, 234}, FASTER = {92, 152, 240};

struct picture {
	struct tree *tree;
	struct measure measure;
	uint64_t whole;
	bool compares;
	double *widths;	  // by node, in pixels
	double narrowest; // a narrower frame is left out
	unsigned rows, kinds_shown;
	struct buffer text, plain;
};

static void picture_drop(struct picture *picture)
{
	tree_destroy(picture->tree);
	free(picture->widths);
	buffer_drop(&picture->text);
	buffer_drop(&picture->plain);
}

// Against a base, a stack is as wide as it is in either profile, so that what has gone shows too.
static void measure_widths(struct picture *picture)
{
	const struct tree_node *nodes = picture->tree->nodes.items;
	size_t count = picture->tree->nodes.count;
	double *widths = picture->widths = xcalloc(count, sizeof(double));
	double sum = 0;
	for (size_t i = count; i--;) {
		widths[i] = (double)MAX(nodes[i].now.self, nodes[i].base.self);
		sum += widths[i];
		for (size_t callee = i + 1; callee < nodes[i].end; callee = nodes[callee].end)
			widths[i] += widths[callee];
	}
	for (size_t i = 0; i < count; i++)
		widths[i] *= GRAPH / sum;
}

static size_t count_frames(const struct picture *picture)
{
	size_t count = 0;
	for (size_t i = 0; i < picture->tree->nodes.count; i++)
		count += picture->widths[i] >= picture->narrowest;
	return count;
}

static void choose_frames(struct picture *picture)
{
	picture->narrowest = NARROWEST;
	while (picture->narrowest < 1 && count_frames(picture) > MAX_FRAMES)
		picture->narrowest *= 2;
	const struct tree_node *nodes = picture->tree->nodes.items;
	for (size_t i = 0; i < picture->tree->nodes.count; i++) {
		if (picture->widths[i] < picture->narrowest)
			continue;
		picture->rows = MAX(picture->rows, nodes[i].depth + 1);
		picture->kinds_shown |= 1U << picture->tree->entities.items[nodes[i].entity].kind;
	}
}

static struct colour blend(struct colour from, struct colour to, double share)
{
	return (struct colour){from.red + (int)((to.red - from.red) * share),
			       from.green + (int)((to.green - from.green) * share),
			       from.blue + (int)((to.blue - from.blue) * share)};
}

static struct colour colour_of(const struct picture *picture, const struct tree_node *node)
{
	uint64_t now = node->now.total, base = node->base.total;
	if (picture->compares)
		return blend(SAME, now > base ? SLOWER : FASTER,
			     (double)distance(now, base) / (double)MAX(now, base));
	// A shade of its own tells a function from its neighbours.
	const struct entity *entity = &picture->tree->entities.items[node->entity];
	return blend(kind_colours[entity->kind], (struct colour){255, 255, 255},
		     (double)(hash_string(entity->label) % 64) / 200);
}

static void put_colour(struct buffer *out, struct colour colour)
{
	buffer_printf(out, " fill=\"#%02x%02x%02x\"", colour.red, colour.green, colour.blue);
}

static void put_plain(struct picture *picture)
{
	writer_put_markup(&picture->text, buffer_text(&picture->plain), picture->plain.size);
	buffer_truncate(&picture->plain, 0);
}

static void put_fitted(struct buffer *out, const char *label, double width)
{
	double room = floor((width - 2 * PADDING) / CHARACTER);
	size_t size = strlen(label), end = 0, before_last = 0;
	for (unsigned shown = 0; shown < room && end < size; shown++) {
		uint32_t character;
		before_last = end;
		end += utf8_decode(label + end, size - end, &character) ?: 1;
	}
	if (end == size) {
		writer_put_markup(out, label, size);
	} else if (room >= 3) {
		writer_put_markup(out, label, before_last);
		buffer_puts(out, "…");
	}
}

static void put_tooltip(struct picture *picture, const struct tree_node *node)
{
	struct buffer *plain = &picture->plain;
	buffer_printf(plain, "%s (", picture->tree->entities.items[node->entity].label);
	weight_put_with_noun(&picture->measure, node->now.total, plain);
	buffer_printf(plain, ", %.2f%%", percent_of(node->now.total, picture->whole));
	if (picture->compares) {
		buffer_puts(plain, ", change ");
		weight_put_change(&picture->measure, node->base.total, node->now.total, plain);
		buffer_puts(plain, ", ");
		weight_put_growth(node->base.total, node->now.total, plain);
	}
	buffer_putc(plain, ')');
	put_plain(picture);
}

static void put_frame(struct picture *picture, const struct tree_node *node, double x, double width)
{
	struct buffer *text = &picture->text;
	const struct entity *entity = &picture->tree->entities.items[node->entity];
	unsigned y = HEADER + (picture->rows - 1 - node->depth) * ROW;
	buffer_printf(text, "<g class=\"%s\"><title>", entity_kind_names[entity->kind]);
	put_tooltip(picture, node);
	buffer_printf(text,
		      "</title><rect x=\"%.4f\" y=\"%u\" width=\"%.4f\" height=\"%d\" rx=\"2\"", x,
		      y, width, ROW - 1);
	put_colour(text, colour_of(picture, node));
	buffer_printf(text, "/><text x=\"%.1f\" y=\"%u\">", x + PADDING, y + ROW - 6);
	put_fitted(text, entity->label, width);
	buffer_puts(text, "</text></g>\n");
}

static void put_frames(struct picture *picture, FILE *out)
{
	AUTO(heap) double *next_x = xcalloc(picture->tree->depth + 1, sizeof(double));
	next_x[0] = MARGIN;
	for (size_t i = 0; i < picture->tree->nodes.count; i++) {
		const struct tree_node *node = &picture->tree->nodes.items[i];
		double x = next_x[node->depth + 1] = next_x[node->depth];
		next_x[node->depth] += picture->widths[i];
		if (picture->widths[i] >= picture->narrowest)
			put_frame(picture, node, x, picture->widths[i]);
		writer_flush(&picture->text, out);
	}
}

// A search has to count the frames that are too narrow to draw. So each function that has any is
// listed, with its total and the part of that which is not drawn, in percent.
static void put_undrawn(struct picture *picture, FILE *out)
{
	const struct tree *tree = picture->tree;
	AUTO(heap) uint64_t *undrawn = xcalloc(tree->entities.count, sizeof(uint64_t));
	AUTO(heap) uint32_t *counted_until = xcalloc(tree->entities.count, sizeof(uint32_t));
	for (size_t i = 0; i < tree->nodes.count; i++) {
		const struct tree_node *node = &tree->nodes.items[i];
		if (i < counted_until[node->entity])
			continue;
		counted_until[node->entity] = node->end;
		undrawn[node->entity] +=
			picture->widths[i] < picture->narrowest ? node->now.total : 0;
	}
	buffer_puts(&picture->text, "<metadata id=\"undrawn\">");
	for (size_t i = 0; i < tree->entities.count; i++) {
		const struct entity *entity = &tree->entities.items[i];
		if (!undrawn[i])
			continue;
		buffer_printf(&picture->plain, "%.4g %.4g %s",
			      percent_of(entity->now.total, picture->whole),
			      percent_of(undrawn[i], picture->whole), entity->label);
		put_plain(picture);
		buffer_putc(&picture->text, '\n');
		writer_flush(&picture->text, out);
	}
	buffer_puts(&picture->text, "</metadata>\n");
}

// Keys are laid out from the right edge leftwards.
static void put_key(struct buffer *text, const char *name, struct colour colour, int *right)
{
	*right -= 18 + 7 * (int)strlen(name);
	buffer_printf(text, "<rect x=\"%d\" y=\"42\" width=\"12\" height=\"12\" rx=\"3\"", *right);
	put_colour(text, colour);
	buffer_printf(text, "/><text x=\"%d\" y=\"52\">%s</text>\n", *right + 17, name);
	*right -= 10;
}

static void put_legend(struct picture *picture)
{
	int right = PAGE - MARGIN;
	buffer_puts(&picture->text, "<g id=\"legend\">\n");
	if (picture->compares) {
		put_key(&picture->text, "slower", SLOWER, &right);
		put_key(&picture->text, "same", SAME, &right);
		put_key(&picture->text, "faster", FASTER, &right);
	}
	for (unsigned kind = ENTITY_KINDS; !picture->compares && kind--;)
		if (picture->kinds_shown & 1U << kind)
			put_key(&picture->text, entity_kind_names[kind], kind_colours[kind],
				&right);
	buffer_puts(&picture->text, "</g>\n");
}

static void put_header(struct picture *picture, const struct profile *profile,
		       const struct write_options *options)
{
	struct buffer *text = &picture->text;
	unsigned height = HEADER + picture->rows * ROW + FOOTER;
	buffer_printf(text,
		      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		      "viewBox=\"0 0 %d %u\">\n<style>\n%s</style>\n"
		      "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		      "<text id=\"details\" x=\"%d\" y=\"%u\"/>\n"
		      "<g id=\"header\"><rect width=\"100%%\" height=\"%d\" fill=\"#fff\"/>\n"
		      "<text id=\"heading\" x=\"%d\" y=\"30\">",
		      PAGE, height, PAGE, height, flame_svg_css, MARGIN, height - 14, HEADER - 4,
		      MARGIN);
	put_fitted(text, writer_title(profile, options), GRAPH * 0.6);
	buffer_printf(text, "</text>\n<text x=\"%d\" y=\"52\">", MARGIN);
	profile_put_summary(profile, options->base, &picture->plain);
	put_plain(picture);
	buffer_printf(text,
		      "</text>\n<text id=\"search\" class=\"button\" x=\"%d\" y=\"28\"/>\n"
		      "<text id=\"reset\" class=\"button\" x=\"%d\" y=\"28\"/>\n",
		      PAGE - MARGIN, PAGE - MARGIN - 200);
	put_legend(picture);
	buffer_puts(text, "</g>\n");
}

void svg_write(const struct profile *profile, const struct write_options *options, FILE *out)
{
	AUTO(profile) struct profile *busy = profile_without_idle(profile, options);
	profile = busy ?: profile;
	AUTO(picture)
	struct picture picture = {tree_create(profile, options), profile_measure(profile),
				  profile->total, options->base != NULL};
	measure_widths(&picture);
	choose_frames(&picture);
	put_header(&picture, profile, options);
	buffer_puts(&picture.text, "<g id=\"frames\">\n");
	put_frames(&picture, out);
	buffer_puts(&picture.text, "</g>\n");
	put_undrawn(&picture, out);
	buffer_printf(&picture.text, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_svg_js);
	writer_flush(&picture.text, out);
}
