#include "cli/top_screen.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/view_options.h"
#include "profile/tree.h"
#include "profile/weight.h"

#include <curses.h>
#include <locale.h>

enum { HEADER_ROWS = 3, FOOTER_ROWS = 2, KIND_COLUMN = 18, KIND_WIDTH = 10, MAX_NOTICES = 100 };

struct top_screen {
	SCREEN *terminal;
	struct write_options options;
	bool paused;
	long first_row;
	struct profile *profile;
	struct tree *tree;
	struct id_vec ranked;
	notice_sink *outer_sink;
};

// A notice sink gets no context pointer, so this has to be global.
static VEC(struct held_notice {
	enum notice_level level;
	char *message;
}) held_notices;

static void hold_notice(enum notice_level level, const char *message)
{
	if (level != NOTICE_PROGRESS && held_notices.count < MAX_NOTICES)
		vec_push(&held_notices, (struct held_notice){level, xstrdup(message)});
}

// Inserting, unlike adding, cuts a long line at the edge.
PRINTF_LIKE(3, 4) static void put_line(int row, attr_t style, const char *format, ...)
{
	AUTO(heap) char *text = FORMATTED(format);
	AUTO(buffer) struct buffer printable = {0};
	text_put_printable(&printable, text, strcspn(text, "\n"));
	mvinsstr(row, 0, buffer_text(&printable));
	mvchgat(row, 0, -1, style, 0, NULL);
}

static long table_rows(void)
{
	return MAX(LINES - HEADER_ROWS - FOOTER_ROWS, 1);
}

static void draw_header(const struct top_screen *screen)
{
	AUTO(buffer) struct buffer summary = {0};
	profile_put_summary(screen->profile, NULL, &summary);
	put_line(0, A_BOLD, "truestack top: %s", screen->options.title);
	put_line(1, A_NORMAL, "%sview: %s   sort: %s   %s", screen->paused ? "PAUSED   " : "",
		 view_names[screen->options.view], ranking_names[screen->options.ranking],
		 summary.data);
	put_line(2, A_REVERSE, "%8s%8s  %-*s %s", "SELF", "TOTAL", KIND_WIDTH, "KIND", "FUNCTION");
}

static void draw(struct top_screen *screen)
{
	long count = (long)screen->ranked.count;
	screen->first_row = MAX(MIN(screen->first_row, count - table_rows()), 0);
	erase();
	draw_header(screen);
	uint64_t whole = screen->profile->total;
	for (int row = 0; row < MIN(table_rows(), count - screen->first_row); row++) {
		const struct entity *entity =
			&screen->tree->entities
				 .items[screen->ranked.items[screen->first_row + row]];
		AUTO(buffer) struct buffer label = {0};
		text_put_fitted(&label, entity->label, MAX(COLS - KIND_COLUMN - KIND_WIDTH - 1, 1));
		put_line(HEADER_ROWS + row, A_NORMAL, "%7.1f%%%7.1f%%  %-*s %s",
			 percent_of(entity->now.self, whole), percent_of(entity->now.total, whole),
			 KIND_WIDTH, entity_kind_names[entity->kind], buffer_text(&label));
		mvchgat(HEADER_ROWS + row, KIND_COLUMN, -1, A_NORMAL, (short)(entity->kind + 1),
			NULL);
	}
	if (held_notices.count)
		put_line(LINES - 2, A_BOLD, "%s", vec_last(&held_notices)->message);
	put_line(LINES - 1, A_REVERSE,
		 " q quit   p pause   s sort   v view   l lines   arrows scroll");
	redrawwin(stdscr); // a launched command may have written over it
	refresh();
}

static int by_falling_total(const void *a, const void *b, void *entities)
{
	const struct entity *all = entities;
	return COMPARE(all[*(const uint32_t *)b].now.total, all[*(const uint32_t *)a].now.total);
}

// A label's value has hardly any time of its own, and is what --group-by was given for.
static void put_groups_first(struct top_screen *screen, const struct id_vec *ranked)
{
	struct entity *entities = screen->tree->entities.items;
	vec_for_each(id, ranked)
		if (entities[*id].kind == ENTITY_LABEL)
			vec_push(&screen->ranked, *id);
	if (screen->ranked.count)
		qsort_r(screen->ranked.items, screen->ranked.count, sizeof(uint32_t),
			by_falling_total, entities);
	vec_for_each(id, ranked)
		if (entities[*id].kind != ENTITY_LABEL)
			vec_push(&screen->ranked, *id);
}

static void rebuild(struct top_screen *screen)
{
	tree_destroy(screen->tree);
	screen->tree = tree_create(screen->profile, &screen->options);
	screen->ranked.count = 0;
	AUTO(vec) struct id_vec ranked = {0};
	tree_rank(screen->tree, screen->options.ranking, &ranked);
	put_groups_first(screen, &ranked);
	draw(screen);
}

static void choose_colours(void)
{
	static const short colours[ENTITY_KINDS] = {
		[FRAME_NATIVE] = -1,
		[FRAME_INLINED] = COLOR_YELLOW,
		[FRAME_KERNEL] = COLOR_CYAN,
		[FRAME_SCRIPT] = COLOR_GREEN,
		[FRAME_JIT] = COLOR_GREEN,
		[ENTITY_PROCESS] = -1,
		[ENTITY_INCOMPLETE] = COLOR_RED,
		[ENTITY_LABEL] = COLOR_MAGENTA,
	};
	if (getenv("NO_COLOR") || start_color() == ERR || use_default_colors() == ERR)
		return;
	for (int kind = 0; kind < ENTITY_KINDS; kind++)
		init_pair((short)(kind + 1), colours[kind], -1);
}

struct error *top_screen_open(const struct write_options *options, struct top_screen **ret)
{
	notice(NOTICE_PROGRESS, "%s", "");
	setlocale(LC_CTYPE, "");
	SCREEN *terminal = newterm(NULL, stdout, stdin);
	if (!terminal)
		return error_hint(error_create(ERROR_FAILED, "the terminal type '%s' is not known",
					       getenv("TERM") ?: ""),
				  "try TERM=xterm");
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	curs_set(0);
	choose_colours();

	struct top_screen *screen = NEW(struct top_screen);
	*screen =
		(struct top_screen){terminal, *options, .outer_sink = notice_set_sink(hold_notice)};
	top_screen_show(screen, profile_create(PROFILE_CPU, 0));
	*ret = screen;
	return NULL;
}

void top_screen_destroy(struct top_screen *screen)
{
	if (!screen)
		return;
	endwin();
	delscreen(screen->terminal);
	notice_set_sink(screen->outer_sink);
	vec_for_each(held, &held_notices) {
		screen->outer_sink(held->level, held->message);
		free(held->message);
	}
	vec_drop(&held_notices);
	profile_destroy(screen->profile);
	tree_destroy(screen->tree);
	vec_drop(&screen->ranked);
	free(screen);
}

void top_screen_show(struct top_screen *screen, struct profile *profile)
{
	profile_destroy(screen->paused ? profile : screen->profile);
	if (screen->paused)
		return;
	screen->profile = profile;
	rebuild(screen);
}

static long rows_moved_by(int key, long all)
{
	switch (key) {
	case KEY_UP:
		return -1;
	case KEY_DOWN:
		return 1;
	case KEY_PPAGE:
		return -table_rows();
	case KEY_NPAGE:
		return table_rows();
	case KEY_HOME:
		return -all;
	case KEY_END:
		return all;
	default:
		return 0;
	}
}

// Returns whether the table has to be worked out again.
static bool change_table(struct top_screen *screen, int key)
{
	if (key == 's')
		screen->options.ranking = (screen->options.ranking + 1) % (RANK_BY_NAME + 1);
	else if (key == 'v')
		screen->options.view = (screen->options.view + 1) % VIEW_COUNT;
	else if (key == 'l')
		screen->options.lines = !screen->options.lines;
	else
		return false;
	screen->first_row = 0;
	return true;
}

bool top_screen_take_keys(struct top_screen *screen)
{
	for (int key; (key = getch()) != ERR;) {
		if (key == 'q' || key == 'Q')
			return false;
		screen->paused ^= key == 'p' || key == ' ';
		screen->first_row += rows_moved_by(key, (long)screen->ranked.count);
		if (change_table(screen, key))
			rebuild(screen);
		else
			draw(screen);
	}
	return true;
}
