// profile/formats/text_write.c: a table of functions and a call tree, for the terminal.
#include "base/text.h"
#include "base/util.h"
#include "profile/formats/writers.h"
#include "profile/threads.h"
#include "profile/tree.h"
#include "profile/weight.h"

enum {
	COLUMN = 11,
	PAGE_WIDTH = 160,
	MAX_INDENT = 40, // deeper forks are not drawn any further right
};
static const double LEAST_PERCENT = 0.1; // of a branch of the call tree

struct sheet {
	struct tree *tree;
	struct measure measure;
	uint64_t whole;
	bool compares, is_brief;
	enum ranking ranking;
	struct buffer *out;
	struct buffer cell;
};

static struct sheet sheet_for(const struct profile *profile, const struct write_options *options,
			      struct buffer *out)
{
	return (struct sheet){.tree = tree_create(profile, options),
			      .measure = profile_measure(profile),
			      .whole =
				      MAX(profile->total, options->base ? options->base->total : 0),
			      .compares = options->base != NULL,
			      .is_brief = write_is_brief(options),
			      .ranking = options->base ? RANK_BY_CHANGE : options->ranking,
			      .out = out};
}

static void sheet_drop(struct sheet *sheet)
{
	tree_destroy(sheet->tree);
	buffer_drop(&sheet->cell);
}

static void end_cell(struct sheet *sheet)
{
	buffer_printf(sheet->out, " %*s", COLUMN - 1, buffer_text(&sheet->cell));
	buffer_truncate(&sheet->cell, 0);
}

static void put_weight(struct sheet *sheet, uint64_t weight)
{
	weight_put(&sheet->measure, weight, &sheet->cell);
	end_cell(sheet);
}

static void put_share(struct sheet *sheet, uint64_t weight)
{
	buffer_printf(sheet->out, "%7.1f%%", percent_of(weight, sheet->whole));
	put_weight(sheet, weight);
}

static void put_change(struct sheet *sheet, uint64_t base, uint64_t now)
{
	weight_put_change(&sheet->measure, base, now, &sheet->cell);
	end_cell(sheet);
	weight_put_growth(base, now, &sheet->cell);
	end_cell(sheet);
}

static void put_function(struct sheet *sheet, const struct entity *entity)
{
	if (sheet->compares) {
		put_change(sheet, entity->base.self, entity->now.self);
		put_weight(sheet, entity->base.self);
		put_weight(sheet, entity->now.self);
		put_change(sheet, entity->base.total, entity->now.total);
	} else {
		put_share(sheet, entity->now.self);
		put_share(sheet, entity->now.total);
	}
	buffer_printf(sheet->out, "  %-8s %s\n", entity_kind_names[entity->kind], entity->label);
}

static void put_table(struct sheet *sheet, size_t rows)
{
	AUTO(vec) struct id_vec ranked = {0};
	tree_rank(sheet->tree, sheet->ranking, &ranked);
	if (!ranked.count)
		return;
	if (sheet->compares)
		buffer_printf(sheet->out, "%*s%*s%*s%*s", 2 * COLUMN, "change in self", COLUMN,
			      "base", COLUMN, "now", 2 * COLUMN, "change in total");
	else
		buffer_printf(sheet->out, "%8s%*s%8s%*s", "self%", COLUMN, "self", "total%", COLUMN,
			      "total");
	buffer_printf(sheet->out, "  %-8s %s\n", "kind", "function");
	for (size_t i = 0; i < MIN(rows, ranked.count); i++)
		put_function(sheet, &sheet->tree->entities.items[ranked.items[i]]);
}

void format_hottest(const struct profile *profile, const struct write_options *options, size_t rows,
		    struct buffer *out)
{
	AUTO(sheet) struct sheet sheet = sheet_for(profile, options, out);
	put_table(&sheet, rows);
}

// A node that waits for its line of the call tree.
struct branch {
	const struct tree_node *node;
	size_t indent;
	bool forks, is_last;
};
struct branches VEC_OF(struct branch);

static uint64_t width_of(const struct tree_node *node)
{
	return MAX(node->now.total, node->base.total);
}

static int compare_branches(const void *a, const void *b)
{
	const struct tree_node *x = ((const struct branch *)a)->node;
	const struct tree_node *y = ((const struct branch *)b)->node;
	return COMPARE(width_of(x), width_of(y)) ?: COMPARE(y, x);
}

// Pushes the siblings in [first, end) that are worth a line, so that the widest pops first.
static void push_branches(const struct sheet *sheet, size_t first, size_t end, size_t indent,
			  struct branches *pending)
{
	const struct tree_node *nodes = sheet->tree->nodes.items;
	size_t start = pending->count;
	for (size_t i = first; i < end; i = nodes[i].end)
		if (percent_of(width_of(&nodes[i]), sheet->whole) >= LEAST_PERCENT)
			vec_push(pending, (struct branch){&nodes[i], indent});
	size_t count = pending->count - start;
	if (count < 2)
		return;
	qsort(pending->items + start, count, sizeof(struct branch), compare_branches);
	for (size_t i = start; i < pending->count; i++)
		pending->items[i].forks = true;
	pending->items[start].is_last = true;
}

static void put_branch(struct sheet *sheet, const struct branch *branch, const bool *open_forks)
{
	const struct tree_node *node = branch->node;
	if (sheet->compares) {
		put_change(sheet, node->base.total, node->now.total);
		put_weight(sheet, node->now.total);
	} else {
		put_share(sheet, node->now.total);
		put_weight(sheet, node->now.self);
	}
	buffer_puts(sheet->out, "  ");
	for (size_t i = 0; i < branch->indent; i++)
		buffer_puts(sheet->out, open_forks[i] ? "│  " : "   ");
	if (branch->forks)
		buffer_puts(sheet->out, branch->is_last ? "└─ " : "├─ ");
	const struct entity *entity = &sheet->tree->entities.items[node->entity];
	buffer_printf(sheet->out, "%s%s\n", entity->label,
		      sheet->is_brief ? "" : entity_suffixes[entity->kind]);
}

// An only callee stands right under its caller, which keeps deep stacks on the screen.
static void put_call_tree(struct sheet *sheet, FILE *out)
{
	buffer_printf(sheet->out, "\nCall tree, down to %g%%; each line calls the one below it\n",
		      LEAST_PERCENT);
	if (sheet->compares)
		buffer_printf(sheet->out, "%*s%*s\n", 2 * COLUMN, "change in total", COLUMN, "now");
	else
		buffer_printf(sheet->out, "%8s%*s%*s\n", "total%", COLUMN, "total", COLUMN, "self");
	bool open_forks[MAX_INDENT + 1] = {0};
	AUTO(vec) struct branches pending = {0};
	push_branches(sheet, 0, sheet->tree->nodes.count, 0, &pending);
	while (pending.count) {
		struct branch branch = pending.items[--pending.count];
		put_branch(sheet, &branch, open_forks);
		writer_flush(sheet->out, out);
		open_forks[branch.indent] = branch.forks && !branch.is_last;
		push_branches(sheet, (size_t)(branch.node - sheet->tree->nodes.items) + 1,
			      branch.node->end, MIN(branch.indent + branch.forks, MAX_INDENT),
			      &pending);
	}
}

void format_heading(const struct profile *profile, const struct write_options *options,
		    struct buffer *out)
{
	const char *title = writer_title(profile, options);
	text_put_printable(out, title, strlen(title));
	buffer_puts(out, ": ");
	profile_put_summary(profile, options->base, out);
}

void text_write(const struct profile *profile, const struct write_options *options, FILE *out)
{
	AUTO(buffer) struct buffer text = {0};
	AUTO(profile) struct profile *busy = profile_without_idle(profile, options);
	AUTO(sheet) struct sheet sheet = sheet_for(busy ?: profile, options, &text);
	format_heading(busy ?: profile, options, &text);
	buffer_putc(&text, '\n');
	if (sheet.is_brief && !sheet.compares) {
		buffer_puts(&text, sheet.whole ? "\n" : "");
		format_first_screen(profile, options, (struct screen_room){PAGE_WIDTH}, &text);
	}
	if (sheet.whole) {
		buffer_putc(&text, '\n');
		put_table(&sheet, options->rows ?: SIZE_MAX);
		put_call_tree(&sheet, out);
	}
	writer_flush(&text, out);
}
