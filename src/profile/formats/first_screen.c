// profile/formats/first_screen.c: the answer to "where did the time go?", in one screen.
#include "base/text.h"
#include "base/util.h"
#include "profile/advice.h"
#include "profile/app_view.h"
#include "profile/formats/format.h"
#include "profile/hot_spots.h"
#include "profile/labels.h"
#include "profile/merge.h"
#include "profile/threads.h"
#include "profile/tree.h"
#include "profile/weight.h"

// With a heading before and a line or two after, that is within a terminal's 24.
enum { ROWS = 20, MAX_SPOTS = 5, MAX_GROUP_ROWS = 8, MAX_ADVICE = 3, MIN_TABLE_ROWS = 3 };
static const double LEAST_PERCENT = 1;

struct screen {
	const struct profile *profile; // in the app view
	const struct write_options *options;
	unsigned width, rows_left;
	struct buffer *out;
};

PRINTF_LIKE(2, 3) static void put_row(struct screen *screen, const char *format, ...)
{
	AUTO(heap) char *text = FORMATTED(format);
	text_put_fitted(screen->out, text, screen->width);
	buffer_putc(screen->out, '\n');
	screen->rows_left -= screen->rows_left > 0;
}

static double share(const struct screen *screen, uint64_t weight)
{
	return percent_of(weight, screen->profile->total);
}

static void put_spot(struct screen *screen, const struct hot_spot *spot, bool with_callers)
{
	AUTO(heap)
	char *cost = xasprintf(" (%.1f%%)", share(screen, spot->callee_weight));
	bool has_callee = *spot->callee && spot->callee_weight * 10 >= spot->weight;
	put_row(screen, "%6.1f%%  %s%s%s%s", share(screen, spot->weight), spot->place,
		has_callee ? " > " : "", has_callee ? spot->callee : "", has_callee ? cost : "");
	if (*spot->callers && with_callers)
		put_row(screen, "%11sfrom %s", "", spot->callers);
}

static const char *question_of(const struct profile *profile)
{
	struct measure measure = profile_measure(profile);
	return starts_with(measure.type, "alloc_")   ? "Where memory was allocated"
	       : starts_with(measure.type, "inuse_") ? "Where the memory still in use was allocated"
						     : "Where the time went";
}

static void put_hot_spots(struct screen *screen, unsigned rows)
{
	AUTO(frame_labels)
	struct frame_labels labels = frame_labels_for(screen->profile, screen->options);
	AUTO(hot_spots) struct hot_spots spots = hot_spots_of(screen->profile, &labels);
	size_t count = 0;
	bool has_own = false;
	for (; count < MIN(spots.list.count, MIN(MAX_SPOTS, rows - 1)); count++) {
		if (count && share(screen, spots.list.items[count].weight) < LEAST_PERCENT)
			break;
		has_own |= spots.list.items[count].is_own;
	}
	if (count)
		put_row(screen, "%s%s", question_of(screen->profile),
			has_own ? ", by your own code" : "");
	for (size_t i = 0; i < count; i++)
		put_spot(screen, &spots.list.items[i], 1 + count + i < rows);
}

static void put_groups(struct screen *screen)
{
	const struct write_options *options = screen->options;
	AUTO(profile) struct profile *groups = profile_create_like(screen->profile);
	AUTO(buffer) struct buffer name = {0};
	profile_for_each(entry, screen->profile) {
		buffer_truncate(&name, 0);
		vec_for_each(key, &options->groups)
			if (labels_put_group(profile_labels_at(screen->profile, entry.labels), *key,
					     &name))
				buffer_putc(&name, ' ');
		buffer_truncate(&name, name.size - (name.size > 0));
		uint32_t frame = profile_frame(
			groups, &(struct frame){.name = name.size ? name.data : "(no label)"});
		profile_add(groups,
			    profile_stack(groups, profile_labels(groups, &(struct labels){0}),
					  &frame, 1),
			    entry.weight);
	}
	AUTO(tree) struct tree *tree = tree_create(groups, &(struct write_options){0});
	AUTO(vec) struct id_vec ranked = {0};
	tree_rank(tree, RANK_BY_SELF, &ranked);
	put_row(screen, "By %s%s", options->groups.items[0],
		options->groups.count > 1 ? " and more" : "");
	for (size_t i = 0; i < MIN(ranked.count, MAX_GROUP_ROWS); i++) {
		const struct entity *group = &tree->entities.items[ranked.items[i]];
		put_row(screen, "%6.1f%%  %s", share(screen, group->now.self), group->label);
	}
	if (ranked.count > MAX_GROUP_ROWS)
		put_row(screen, "%9sand %zu more", "", ranked.count - MAX_GROUP_ROWS);
	put_row(screen, "%s", "");
}

static void put_functions(struct screen *screen, unsigned rows)
{
	struct write_options as_it_is = *screen->options;
	as_it_is.is_in_view = true;
	as_it_is.groups = (struct string_list){0};
	AUTO(tree) struct tree *tree = tree_create(screen->profile, &as_it_is);
	AUTO(vec) struct id_vec ranked = {0};
	tree_rank(tree, screen->options->ranking, &ranked);
	put_row(screen, "%s", "");
	put_row(screen, "%7s%8s  %s", "self", "total", "function");
	for (size_t i = 0; i < MIN(ranked.count, rows); i++) {
		const struct entity *entity = &tree->entities.items[ranked.items[i]];
		put_row(screen, "%6.1f%%%7.1f%%  %s", share(screen, entity->now.self),
			share(screen, entity->now.total), entity->label);
	}
}

// Names the place where most of them wait, since threads that hang look idle too.
static void describe_idle(const struct profile *all, const struct write_options *options,
			  struct buffer *out)
{
	AUTO(profile_threads) struct profile_threads threads = profile_threads_of(all);
	AUTO(heap) bool *wanted = xcalloc(all->stacks.count, sizeof(bool));
	profile_for_each(entry, all)
		wanted[entry.id] = threads.list.items[threads.by_stack.items[entry.id]].is_idle;
	AUTO(profile) struct profile *idle = profile_create_like(all);
	profile_add_all(idle, all, wanted, 1);
	AUTO(profile) struct profile *viewed = profile_in_app_view(idle, NULL);
	AUTO(frame_labels) struct frame_labels labels = frame_labels_for(viewed, options);
	AUTO(hot_spots) struct hot_spots spots = hot_spots_of(viewed, &labels);
	buffer_printf(out, "%zu idle thread%s set aside (--idle shows %s)", threads.idle_count,
		      threads.idle_count == 1 ? " is" : "s are",
		      threads.idle_count == 1 ? "it" : "them");
	if (spots.list.count)
		buffer_printf(out, ", mostly in %s", spots.list.items->place);
	buffer_puts(out, ".\n");
}

void format_first_screen(const struct profile *profile, const struct write_options *options,
			 struct screen_room room, struct buffer *out)
{
	AUTO(profile) struct profile *busy = profile_without_idle(profile, options);
	AUTO(profile) struct profile *viewed = profile_in_app_view(busy ?: profile, NULL);
	struct screen screen = {viewed, options, room.width, ROWS, out};
	AUTO(buffer) struct buffer advice = {0};
	if (busy)
		describe_idle(profile, options, &advice);
	profile_put_advice(viewed, &advice);
	AUTO(vec) struct string_list lines = {0};
	for (char *rest = advice.data, *line; (line = strsep(&rest, "\n")) && *line;)
		if (lines.count < MAX_ADVICE)
			vec_push(&lines, line);
	screen.rows_left -= lines.count + (lines.count > 0);

	if (viewed->total && options->groups.count)
		put_groups(&screen);
	unsigned for_table = options->groups.count || !room.has_table ? 0 : MIN_TABLE_ROWS + 2;
	if (viewed->total)
		put_hot_spots(&screen, screen.rows_left - for_table);
	if (viewed->total && room.has_table && screen.rows_left >= MIN_TABLE_ROWS + 2)
		put_functions(&screen, screen.rows_left - 2);
	if (viewed->total && lines.count)
		put_row(&screen, "%s", "");
	vec_for_each(line, &lines)
		put_row(&screen, "%s", *line);
}
