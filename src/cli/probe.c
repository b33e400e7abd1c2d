// cli/probe.c: `truestack probe`, which defines probes in tracefs for perf and ftrace.
#include "arch/host.h"
#include "base/notice.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/printable.h"
#include "cli/probed_file.h"
#include "probe/bind/bind.h"
#include "probe/tracefs/definition.h"

static const char help[] =
	"usage: truestack probe [-x BINARY | -k] (-D SPEC | --add SPEC)...\n"
	"       truestack probe --del [GROUP:]NAME... | --list\n"
	"\n"
	"Defines probes for perf and ftrace. To see their hits directly, use `truestack trace`.\n"
	"\n"
	"  -x, --exec BINARY      a program or library: x86-64, i386 or arm64\n"
	"  -k, --kernel           the running kernel (the default); with -x, that vmlinux\n"
	"  -D, --definition SPEC  print the line for uprobe_events or kprobe_events; needs no "
	"root\n"
	"  -a, --add SPEC         define the probe\n"
	"  -d, --del NAME         delete probes that truestack added; globs work\n"
	"  -l, --list             show the probes that truestack added\n"
	"\n"
	"A SPEC is written as for perf probe; see `truestack trace --help`.\n"
	"\n"
	"examples:\n"
	"  truestack probe -x ./server -D 'handle $params req->path:string'\n"
	"  truestack probe -x /usr/bin/python3 --add sdt_python:function__entry\n"
	"  perf record -e sdt_python:function__entry -- python3 app.py\n"
	"  truestack probe --del 'sdt_python:*'\n";

struct probe_options {
	struct probed_file file;
	int action; // an option's letter
	VEC(char *) operands;
};

static void probe_options_drop(struct probe_options *options)
{
	probed_file_drop(&options->file);
	vec_drop(&options->operands);
}

static struct error *read_options(int argc, char **argv, struct probe_options *options)
{
	static const struct option long_options[] = {
		{"exec", required_argument, NULL, 'x'},
		{"kernel", no_argument, NULL, 'k'},
		{"definition", required_argument, NULL, 'D'},
		{"add", required_argument, NULL, 'a'},
		{"del", required_argument, NULL, 'd'},
		{"list", no_argument, NULL, 'l'},
		{0},
	};
	struct option_reader reader = {argc, argv, "x:kD:a:d:l", long_options};
	for (int option; (option = option_next(&reader)) != OPTIONS_END;) {
		if (option == 'x' || option == 'k') {
			options->file.name = option == 'x' ? optarg : options->file.name;
			options->file.in_kernel |= option == 'k';
			continue;
		}
		if (option == OPTION_OPERAND && (!options->action || options->action == 'l'))
			return error_create(ERROR_USAGE,
					    "say what to do with '%s': -D, --add or --del", optarg);
		if (option != OPTION_OPERAND && options->action && option != options->action)
			return error_create(ERROR_USAGE,
					    "give only one of -D, --add, --del and --list");
		options->action = option == OPTION_OPERAND ? options->action : option;
		if (option != 'l')
			vec_push(&options->operands, optarg);
	}
	TRY(reader.error);
	if (reader.rest && *reader.rest)
		return error_create(ERROR_USAGE, "probe runs no command; `truestack trace` does");
	return options->action ? NULL
			       : error_create(ERROR_USAGE, "give -D, --add, --del or --list");
}

static void print_lines(const struct tracefs_probes *probes)
{
	vec_for_each(probe, &probes->list)
		printable_print(probe->line, strlen(probe->line));
}

// As perf spells them.
static void announce(const char *what, const struct tracefs_probes *probes)
{
	for (size_t i = 0; i < probes->list.count; i++) {
		const char *name = probes->list.items[i].name;
		if (!i || !streq(name, probes->list.items[i - 1].name))
			notice(NOTICE_INFO, "%s %.*s:%s", what, (int)strcspn(name, "/"), name,
			       path_basename(name));
	}
}

static struct error *define(struct probe_options *options)
{
	AUTO(tracefs_probes) struct tracefs_probes lines = {0};
	struct probe_binary *binary = &options->file.binary;
	bool adds = options->action == 'a';
	options->file.in_kernel |= !options->file.name;
	TRY(probed_file_open(&options->file));
	if (adds && !host_runs(object_arch(binary->object)))
		return error_hint(error_create(ERROR_UNSUPPORTED,
					       "this machine cannot run an %s file",
					       object_arch(binary->object)->name),
				  "-D prints the line to use on one that can");
	vec_for_each(text, &options->operands) {
		AUTO(spec) struct spec spec = {0};
		AUTO(probe) struct probe probe = {0};
		TRY(spec_parse(*text, &spec));
		if (adds && binary->in_kernel && spec.kind != SPEC_EVENT)
			TRY(kprobes_require());
		TRY(probe_bind(binary, &spec, &(struct probe_query){0}, &probe));
		TRY(probe_define(binary, &probe, adds, &lines));
	}
	if (adds) {
		TRY(tracefs_define(&lines));
		announce("added", &lines);
	}
	print_lines(&lines);
	return NULL;
}

static struct error *run_probe(int argc, char **argv)
{
	AUTO(probe_options) struct probe_options options = {0};
	AUTO(tracefs_probes) struct tracefs_probes probes = {0};
	size_t others = 0;
	TRY(read_options(argc, argv, &options));
	if (options.action == 'D' || options.action == 'a')
		return define(&options);
	if (options.action == 'd') {
		TRY(tracefs_delete(options.operands.items, options.operands.count, &probes));
		announce("deleted", &probes);
		return NULL;
	}
	TRY(tracefs_list(&probes, &others));
	print_lines(&probes);
	if (others)
		notice(NOTICE_INFO, "not shown: %zu of other tools", others);
	return NULL;
}

const struct command probe_command = {.name = "probe",
				      .summary = "define probes for perf and ftrace",
				      .help = help,
				      .run = run_probe};
