// cli/view_options.h: the options that say how a profile is shown, which several commands share.
#pragma once

#include "cli/command.h"
#include "profile/filter.h"
#include "profile/formats/format.h"

enum {
	OPTION_VIEW = OPTION_FIRST_LONG_ONLY + 768,
	OPTION_LINES,
	OPTION_SORT,
	OPTION_GROUP_BY,
	OPTION_WHERE,
	OPTION_IDLE,
	OPTION_SOURCE,
};

// clang-format off
#define VIEW_LONG_OPTIONS                                       \
	{"view", required_argument, NULL, OPTION_VIEW},         \
	{"lines", no_argument, NULL, OPTION_LINES}
#define GROUP_BY_LONG_OPTION {"group-by", required_argument, NULL, OPTION_GROUP_BY}
#define TABLE_LONG_OPTIONS                                      \
	{"sort", required_argument, NULL, OPTION_SORT},         \
	{"where", required_argument, NULL, OPTION_WHERE},       \
	GROUP_BY_LONG_OPTION
#define OUTPUT_LONG_OPTIONS                                     \
	{"idle", no_argument, NULL, OPTION_IDLE},               \
	{"source", no_argument, NULL, OPTION_SOURCE}

#define VIEW_HELP                                                                           \
	"  --view VIEW           app, mixed, script or native; default app for what people\n" \
	"                        read, and mixed for what programs do\n"                    \
	"  --lines               tell the lines of a function apart\n"
#define GROUP_BY_HELP                                                                       \
	"  --group-by KEY        split by a label, such as thread or a --tag; repeatable\n"
#define TABLE_HELP                                                                          \
	"  --sort ORDER          self, total or name (default self)\n"                      \
	"  --where KEY=GLOB      keep the samples that have such a label; repeatable\n"     \
	GROUP_BY_HELP
#define OUTPUT_HELP                                                                         \
	"  --idle                do not set aside the idle threads of a --wall profile\n"   \
	"  --source              put the source around the sampled lines into the page\n"
// clang-format on

extern const char *const ranking_names[]; // by enum ranking, then NULL

// A zeroed one has no options yet.
struct view_options {
	struct write_options write;
	struct filter filter;
	bool has_view, has_order;
};

bool view_owns_option(int option);
MUST_USE struct error *view_option(struct view_options *options, int option, const char *value);
// Call it once it is known who the output is for.
void view_options_settle(struct view_options *options, bool is_for_people);
// Warns of labels that the options name and the profile lacks.
void view_options_check(const struct view_options *options, const struct profile *profile);
void view_options_drop(struct view_options *options);

// Prints the first screen, or in any view but app a table of the hottest functions.
void view_print_summary(const struct profile *profile, const struct write_options *options,
			FILE *out);
unsigned terminal_width(FILE *out);
