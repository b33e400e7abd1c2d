// cli/main.c: finds the subcommand, and shows its notices and its error.
#include "base/near.h"
#include "base/notice.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/printable.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>

enum { EXIT_USAGE = 2 };

static const struct command *const commands[] = {
	&record_command, &report_command, &top_command,	   &dump_command,
	&list_command,	 &trace_command,  &probe_command,  &cache_command,
	&unwind_command, &recipe_command, &doctor_command,
};

// What standard error has not taken yet. After Ctrl-S, or into a pipe that is full, waiting for it
// would stall a recording.
static struct buffer backlog;
enum { MAX_BACKLOG = 1 << 20 };

static void write_backlog(bool waits)
{
	size_t done = 0;
	while (done < backlog.size &&
	       poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, waits ? -1 : 0) > 0) {
		ssize_t written = write(STDERR_FILENO, backlog.data + done,
					MIN(backlog.size - done, PIPE_BUF));
		done = written > 0 ? done + (size_t)written : backlog.size;
	}
	if (done) {
		memmove(backlog.data, backlog.data + done, backlog.size - done);
		buffer_truncate(&backlog, backlog.size - done);
	}
}

static void show(const char *label, const char *message, const char *ending)
{
	buffer_printf(&backlog, "truestack: %s", label);
	printable_put_lines(&backlog, message, "\n");
	buffer_puts(&backlog, ending);
}

static void show_notice(enum notice_level level, const char *message)
{
	static bool progress_shown;
	write_backlog(backlog.size > MAX_BACKLOG);
	if (level == NOTICE_PROGRESS && backlog.size)
		return;
	if (progress_shown)
		buffer_puts(&backlog, "\r\033[K");
	progress_shown = level == NOTICE_PROGRESS && *message && isatty(STDERR_FILENO);
	if (progress_shown)
		show("", message, "\r");
	else if (level != NOTICE_PROGRESS)
		show(level == NOTICE_WARNING ? "warning: " : "", message, "\n");
	write_backlog(false);
}

static void print_overview(FILE *out)
{
	fputs("truestack shows kernel, native and script frames in one stack.\n\n"
	      "usage: truestack COMMAND [OPTION]...\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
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
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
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
	notice_set_sink(NULL); // no other thread adds to the backlog from here on
	write_backlog(true);
	show_notice(NOTICE_PROGRESS, "");
	if (err)
		show("error: ", err->message, "\n");
	write_backlog(true);
	if (!err)
		return EXIT_SUCCESS;
	if (err->kind != ERROR_USAGE)
		return EXIT_FAILURE;
	fprintf(stderr, "  see 'truestack %s%s--help'\n", command ? command->name : "",
		command ? " " : "");
	return EXIT_USAGE;
}
