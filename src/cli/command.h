// cli/command.h: a subcommand, and the reading of its options.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>

struct command {
	const char *name;
	const char *summary; // one line, for `truestack --help`
	const char *help;    // usage, options and examples; it ends in a newline
	// argv[0] is the command's name. ERROR_USAGE gives exit status 2, any other error 1.
	struct error *(*run)(int argc, char **argv);
};

extern const struct command record_command, report_command, top_command, dump_command,
	doctor_command, list_command, trace_command, probe_command, cache_command, unwind_command,
	recipe_command;

enum { OPTIONS_END = -1, OPTION_OPERAND = 1, OPTION_FIRST_LONG_ONLY = 256 };

// Options and operands in the order typed:
//
//	struct option_reader reader = {argc, argv, "o:", long_options};
//	for (int option; (option = option_next(&reader)) != OPTIONS_END;)
//		switch (option) ... optarg ...
//	TRY(reader.error);
//
// A word that is no option comes as OPTION_OPERAND. -h and --help are handled for every command.
struct option_reader {
	int argc;
	char **argv;
	const char *short_options;
	const struct option *long_options;
	struct error *error; // an unknown option or a missing value; the caller owns it
	char **rest;	     // at the end: the words after "--", or NULL if there was none
	bool started;
};
int option_next(struct option_reader *reader);

// `name` is the option as the user knows it, such as "-F".
MUST_USE struct error *option_number(const char *name, const char *text, uint64_t least,
				     uint64_t most, uint64_t *ret);
// Appends ids of processes or threads. Commas or white space part them, as in "$(pgrep app)".
struct option_ids VEC_OF(int32_t);
MUST_USE struct error *option_ids(const char *name, const char *text, struct option_ids *ret);
MUST_USE struct error *option_seconds(const char *name, const char *text, double *ret);
// choices ends with NULL; *ret is an index into it.
MUST_USE struct error *option_choice(const char *name, const char *text, const char *const *choices,
				     int *ret);
