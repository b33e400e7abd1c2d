// cli/main.c: finds the subcommand, and shows its notices and its error.
#include "base/near.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/command.h"

#include <errno.h>

enum { EXIT_USAGE = 2 };

static const struct command *const commands[] = {
	&record_command, &report_command, &top_command,	   &dump_command,
	&list_command,	 &trace_command,  &probe_command,  &cache_command,
	&unwind_command, &recipe_command, &doctor_command,
};
enum { COMMAND_COUNT = sizeof(commands) / sizeof(void *) };

static void show(const char *label, const char *message, const char *ending)
{
	AUTO(buffer) struct buffer text = {0};
	buffer_printf(&text, "truestack: %s", label);
	for (const char *line = message; *line;) {
		size_t length = strcspn(line, "\n");
		text_put_printable(&text, line, length);
		line += length;
		if (*line && *++line)
			buffer_putc(&text, '\n');
	}
	fprintf(stderr, "%s%s", text.data, ending);
}

static void show_notice(enum notice_level level, const char *message)
{
	static bool progress_shown;
	if (progress_shown)
		fputs("\r\033[K", stderr);
	progress_shown = level == NOTICE_PROGRESS && *message && isatty(STDERR_FILENO);
	if (progress_shown)
		show("", message, "\r");
	else if (level != NOTICE_PROGRESS)
		show(level == NOTICE_WARNING ? "warning: " : "", message, "\n");
}

static void print_overview(FILE *out)
{
	fputs("truestack shows kernel, native and script frames in one stack.\n\n"
	      "usage: truestack COMMAND [OPTION]...\n\n",
	      out);
	for (size_t i = 0; i < COMMAND_COUNT; i++)
		fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\nexamples:\n"
	      "  truestack record -o app.svg -- python3 app.py\n"
	      "  truestack top -p 1234\n\n"
	      "'truestack COMMAND --help' has each command's options and examples.\n",
	      out);
}

static struct error *find_command(const char *name, const struct command **ret)
{
	AUTO(near) struct near near = {.wanted = name};
	for (size_t i = 0; i < COMMAND_COUNT; i++) {
		if (streq(commands[i]->name, name)) {
			*ret = commands[i];
			return NULL;
		}
		near_offer(&near, commands[i]->name);
	}
	return near_hint(&near, error_create(ERROR_USAGE, "unknown command '%s'", name));
}

static bool is_help(const char *word)
{
	return streq(word, "-h") || streq(word, "--help");
}

static struct error *run_command(const struct command *command, int argc, char **argv)
{
	for (int i = 1; i < argc && !streq(argv[i], "--"); i++) {
		if (is_help(argv[i])) {
			fputs(command->help, stdout);
			return NULL;
		}
	}
	return command->run(argc, argv);
}

// *command is set once it is known.
static struct error *run(int argc, char **argv, const struct command **command)
{
	// Sysprof's --stacktrace-path takes a program with no arguments of its own.
	if (streq(path_basename(argv[0]), "truestack-unwind")) {
		TRY(find_command("unwind", command));
		return run_command(*command, argc, argv);
	}
	if (argc < 2) {
		print_overview(stderr);
		return error_create(ERROR_USAGE, "name a command");
	}
	if (streq(argv[1], "--version") || streq(argv[1], "-V")) {
		puts("truestack " TRUESTACK_VERSION);
		return NULL;
	}
	if (!is_help(argv[1]) && !streq(argv[1], "help")) {
		TRY(find_command(argv[1], command));
		return run_command(*command, argc - 1, argv + 1);
	}
	if (argc == 2) {
		print_overview(stdout);
		return NULL;
	}
	TRY(find_command(argv[2], command));
	fputs((*command)->help, stdout);
	return NULL;
}

int main(int argc, char **argv)
{
	notice_set_sink(show_notice);
	const struct command *command = NULL;
	AUTO(error) struct error *err = run(argc, argv, &command);
	if (!err && fflush(stdout) != 0 && errno != EPIPE)
		err = error_from_errno(errno, "cannot write to standard output");
	notice(NOTICE_PROGRESS, "%s", "");
	if (!err)
		return EXIT_SUCCESS;
	show("error: ", err->message, "\n");
	if (err->kind != ERROR_USAGE)
		return EXIT_FAILURE;
	fprintf(stderr, "  see 'truestack %s%s--help'\n", command ? command->name : "",
		command ? " " : "");
	return EXIT_USAGE;
}
