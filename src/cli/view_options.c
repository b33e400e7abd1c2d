#include "cli/view_options.h"

#include "profile/labels.h"

#include <sys/ioctl.h>

enum { HOTTEST_ROWS = 15, NARROWEST = 40, WIDTH_OF_A_FILE = 120 };

const char *const ranking_names[] = {"self", "total", "name", NULL};

bool view_owns_option(int option)
{
	return option >= OPTION_VIEW && option <= OPTION_SOURCE;
}

struct error *view_option(struct view_options *options, int option, const char *value)
{
	struct write_options *write = &options->write;
	int choice;
	switch (option) {
	case OPTION_VIEW:
		TRY(option_choice("--view", value, view_names, &choice));
		write->view = (enum view)choice;
		options->has_view = true;
		return NULL;
	case OPTION_SORT:
		TRY(option_choice("--sort", value, ranking_names, &choice));
		write->ranking = (enum ranking)choice;
		options->has_order = true;
		return NULL;
	case OPTION_GROUP_BY:
		vec_push(&write->groups, value);
		return NULL;
	case OPTION_WHERE:
		return filter_add(&options->filter, FILTER_LABEL, value);
	default:
		write->lines |= option == OPTION_LINES;
		write->keeps_idle |= option == OPTION_IDLE;
		write->with_source |= option == OPTION_SOURCE;
		return NULL;
	}
}

void view_options_settle(struct view_options *options, bool is_for_people)
{
	options->write.is_for_people = is_for_people;
	if (!options->has_view)
		options->write.view = is_for_people ? VIEW_APP : VIEW_MIXED;
}

void view_options_check(const struct view_options *options, const struct profile *profile)
{
	filter_check_keys(&options->filter, profile);
	vec_for_each(key, &options->write.groups)
		profile_check_key(profile, *key);
}

void view_options_drop(struct view_options *options)
{
	vec_drop(&options->write.groups);
	filter_drop(&options->filter);
}

unsigned terminal_width(FILE *out)
{
	struct winsize size;
	return ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col >= NARROWEST
		       ? size.ws_col
		       : WIDTH_OF_A_FILE;
}

void view_print_summary(const struct profile *profile, const struct write_options *options,
			FILE *out)
{
	AUTO(buffer) struct buffer text = {0};
	if (options->view == VIEW_APP)
		format_first_screen(profile, options,
				    (struct screen_room){terminal_width(out), .has_table = true},
				    &text);
	else
		format_hottest(profile, options, HOTTEST_ROWS, &text);
	fputs(buffer_text(&text), out);
}
