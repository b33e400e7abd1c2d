// cli/doctor.c: `truestack doctor`. Every finding comes from trying the thing, not from a version.
#include "base/file.h"
#include "base/util.h"
#include "binary/dwarf/dwarf.h"
#include "binary/elf/attachment.h"
#include "binary/symbols/kallsyms.h"
#include "binary/symbols/symbols.h"
#include "bpf/obstacle.h"
#include "cache/manage.h"
#include "cli/printable.h"
#include "cli/target.h"
#include "probe/trace/trial.h"
#include "process/workload/cgroup.h"
#include "record/session.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/utsname.h>
#include <sys/wait.h>

static void print_text(const char *text, const char *indent)
{
	AUTO(buffer) struct buffer out = {0};
	AUTO(heap) char *joint = xasprintf("\n%s", indent);
	printable_put_lines(&out, text, joint);
	puts(buffer_text(&out));
}

// Consumes err, and returns whether there was none.
static bool finding(const char *what, struct error *err)
{
	printf("%-4s%s\n", err ? "no" : "ok", what);
	if (err) {
		fputs("      ", stdout);
		print_text(err->message, "    ");
	}
	return succeeded(err);
}

// Samples a child of truestack's own, and looks for a whole stack.
static struct error *try_engine(enum engine_choice engine)
{
	enum { RATE = 999, PATIENCE_SECONDS = 5 };
	struct target target = {
		.command =
			(char *[]){"/bin/sh", "-c", "while [ -d /proc/$PPID ]; do :; done", NULL}};
	struct session_options options = {.target = &target, .engine = engine, .rate_hz = RATE};
	AUTO(session) struct session *session = NULL;
	TRY(session_create(&options, &session));
	TRY(session_start(session));
	uint64_t deadline = monotonic_ns() + PATIENCE_SECONDS * NS_PER_SECOND;
	// Where stops are forbidden, every sample is lost. A busy machine loses some too.
	while (!session_counts(session).complete && session_counts(session).lost < RATE &&
	       monotonic_ns() < deadline)
		session_poll(session, 10, -1);
	session_stop(session);
	if (!session_launch(session)->has_ended) {
		kill(session_launch(session)->pid, SIGKILL);
		waitpid(session_launch(session)->pid, NULL, 0);
	}
	if (session_counts(session).complete)
		return NULL;
	if (engine == ENGINE_BPF)
		return error_create(ERROR_FAILED, "its programs load, but no whole stack came");
	long scope = procfs_sysctl("kernel/yama/ptrace_scope", 0);
	if (scope > 1)
		return error_create(ERROR_PERMISSION, "kernel.yama.ptrace_scope is %ld, which %s",
				    scope,
				    scope == 2 ? "admits only CAP_SYS_PTRACE"
					       : "forbids it until the next boot");
	return error_create(ERROR_FAILED,
			    "threads cannot be stopped: a seccomp filter or a security "
			    "module may forbid it");
}

// Yama may allow ptrace on a child, and forbid it on any other process.
static struct error *try_attaching(bool has_ptrace)
{
	if (!has_ptrace)
		return error_create(ERROR_FAILED, "it needs ptrace sampling");
	if (procfs_sysctl("kernel/yama/ptrace_scope", 0) == 1 && !has_capability(CAP_SYS_PTRACE))
		return error_create(ERROR_PERMISSION,
				    "kernel.yama.ptrace_scope is 1, which admits only launched "
				    "commands: set it to 0, or run with CAP_SYS_PTRACE");
	return NULL;
}

// A probe's hits come through the BPF engine.
static struct error *try_probes(bool has_bpf, struct error *(*trial)(void))
{
	return has_bpf ? trial() : error_create(ERROR_FAILED, "they need BPF sampling");
}

static struct error *try_kernel_names(void)
{
	AUTO(kallsyms) struct kallsyms *table = NULL;
	return kallsyms_load(&table);
}

static struct error *try_tracefs(void)
{
	static const char *const paths[] = {"/sys/kernel/tracing/uprobe_events",
					    "/sys/kernel/debug/tracing/uprobe_events"};
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		AUTO(fd) int fd = open(paths[i], O_WRONLY | O_APPEND | O_CLOEXEC);
		if (fd >= 0)
			return NULL;
		if (errno == ENOENT)
			continue;
		struct error *err = error_from_errno(errno, "cannot open %s", paths[i]);
		return geteuid() ? error_hint(err, "run as root") : obstacle_explain(err);
	}
	return error_create(ERROR_UNSUPPORTED,
			    "as root: mount -t tracefs nodev /sys/kernel/tracing");
}

static struct error *try_cgroups(void)
{
	AUTO(cgroup) struct cgroup root = {0};
	AUTO(heap) char *mount = procfs_cgroup_mount();
	return cgroup_open(mount ?: "/", &root);
}

static struct error *try_cache(void)
{
	AUTO(cache) struct cache *cache = cache_open();
	return cache_require(cache);
}

static struct error *examine_machine(void)
{
	struct utsname system;
	uname(&system);
	printf("truestack " TRUESTACK_VERSION " on Linux %s, %s, as user %u\n\n", system.release,
	       system.machine, geteuid());
	bool has_bpf =
		finding("BPF sampling: record, top, dump, --off-cpu, -a", try_engine(ENGINE_BPF));
	bool has_ptrace = finding("ptrace sampling: --engine ptrace", try_engine(ENGINE_PTRACE));
	finding("attaching with ptrace: --engine ptrace -p", try_attaching(has_ptrace));
	finding("names of kernel functions", try_kernel_names());
	finding("uprobes: trace, --capture entry", try_probes(has_bpf, trial_of_uprobe));
	finding("kprobes: trace -k", try_probes(has_bpf, trial_of_kprobe));
	finding("tracefs, mounted: probe --add", try_tracefs());
	finding("cgroup v2: --cgroup", try_cgroups());
	finding("the cache", try_cache());
	const char *servers = getenv("DEBUGINFOD_URLS");
	finding("debuginfo downloads",
		servers && *servers
			? NULL
			: error_create(ERROR_NOT_FOUND, "optional: set DEBUGINFOD_URLS"));
	return has_bpf || has_ptrace ? NULL
				     : error_create(ERROR_FAILED, "nothing can be sampled here");
}

static void describe_module(const struct session *session, struct module *module)
{
	AUTO(buffer) struct buffer text = {0};
	buffer_printf(&text, "%s\n", module->path);
	struct object *object = module->object;
	if (object) {
		const struct unwind_table *table = module_table(module);
		size_t hidden = 0, count = object_symbol_count(object);
		for (size_t i = 0; i < count; i++)
			hidden += object_symbol(object, i).kind == SYMBOL_FUNCTION &&
				  !object_symbol(object, i).is_exported;
		buffer_printf(&text, "%s; %s; %s",
			      table && table->function_count ? "unwind table"
							     : "frame pointers only",
			      hidden ? "all symbols" : "exported symbols only",
			      object_has_dwarf(object)	     ? "debuginfo"
			      : object_is_cache_only(object) ? "debuginfo from the cache"
							     : "no debuginfo");
	} else {
		buffer_puts(&text, "unreadable: stacks stop here");
	}
	const char *runtime = session_runtime_of(session, module);
	if (runtime)
		buffer_printf(&text, "; script frames by '%s'", runtime);
	fputs("    ", stdout);
	print_text(text.data, "        ");
}

struct stack_survey {
	unsigned threads, with_script;
	struct interner problems;
};

static void survey_stack(void *context, const struct profile *profile, struct profile_entry stack,
			 uint64_t time_ns)
{
	(void)time_ns;
	struct stack_survey *survey = context;
	const char *incomplete = profile_labels_at(profile, stack.labels)->incomplete;
	AUTO(vec) struct id_vec frames = {0};
	profile_path_frames(profile, stack.path, &frames);
	bool has_script = false;
	vec_for_each(id, &frames) {
		enum frame_kind kind = profile_frame_at(profile, *id)->kind;
		has_script |= kind == FRAME_SCRIPT || kind == FRAME_JIT;
	}
	survey->threads++;
	survey->with_script += has_script;
	if (*incomplete && frames.count) {
		const struct frame *last = profile_frame_at(profile, *vec_last(&frames));
		AUTO(heap) char *problem = xasprintf("%s, at %s", incomplete, last->name);
		intern_string(&survey->problems, problem);
	}
}

static void put_verdict(const struct session *session, const char *name,
			const struct stack_survey *survey, const char *runtime)
{
	uint64_t whole = session_counts(session).complete;
	AUTO(heap) char *scripts = xasprintf(", with script frames by '%s'", runtime ?: "");
	printf("%s %s%s.\n", name,
	       !survey->threads		  ? "has no stack that can be read"
	       : whole == survey->threads ? "can be profiled"
					  : "can be profiled in part",
	       runtime ? scripts : "");
	printf("%u threads: %lu with a whole stack, %u with script frames\n", survey->threads,
	       whole, survey->with_script);
	vec_for_each(problem, &survey->problems.values) {
		fputs("    incomplete: ", stdout);
		print_text(problem->data, "");
	}
	if (!runtime)
		puts("No recipe knows this program. If it is an interpreter, try --frame or "
		     "--recipe.");
}

// Of the system's libraries, only those with something to say are listed.
static void describe_modules(const struct session *session, const struct module_list *modules)
{
	size_t plain = 0;
	puts("\nWith any descendants, it runs:");
	vec_for_each(each, modules) {
		struct module *module = *each;
		const struct unwind_table *table = module->object ? module_table(module) : NULL;
		if (table && table->function_count && !session_runtime_of(session, module) &&
		    !object_linkage(module->object)->is_program &&
		    (starts_with(module->path, "/usr/lib") || *module->path == '['))
			plain++;
		else
			describe_module(session, module);
	}
	if (plain)
		printf("    and %zu files of the system, each with an unwind table\n", plain);
}

static struct error *examine_process(struct target_options *target)
{
	struct session_options options = {.kind = PROFILE_EVENTS, .is_snapshot = true};
	TRY(target_session_options(target, NULL, &options));
	AUTO(session) struct session *session = NULL;
	TRY(session_create(&options, &session));
	struct stack_survey survey = {0};
	session_listen(session,
		       &(struct session_listener){.stack = survey_stack, .context = &survey});
	AUTO(error) struct error *err = session_snapshot(session);
	AUTO(vec) struct module_list modules = {0};
	session_modules(session, &modules);
	const char *runtime = NULL;
	vec_for_each(module, &modules)
		runtime = runtime ?: session_runtime_of(session, *module);
	AUTO(heap) char *name = target_describe(&target->target);
	put_verdict(session, name, &survey, runtime);
	interner_drop(&survey.problems);
	profile_destroy(session_take_profile(session)); // naming warns of unnamed JIT code
	describe_modules(session, &modules);
	putchar('\n');
	return TAKE(err);
}

static struct error *run_doctor(int argc, char **argv)
{
	static const struct option long_options[] = {
		{"pid", required_argument, NULL, 'p'},
		RECIPE_LONG_OPTIONS,
		{0},
	};
	AUTO(target_options) struct target_options target = {0};
	struct option_reader reader = {argc, argv, "p:", long_options};
	for (int option; (option = option_next(&reader)) != OPTIONS_END;)
		TRY(target_option(&target, option, optarg));
	TRY(reader.error);
	setlinebuf(stdout); // keeps its order among warnings
	AUTO(error) struct error *err = target.target.pids.count ? examine_process(&target) : NULL;
	TRY(examine_machine());
	return TAKE(err);
}

// clang-format off
const struct command doctor_command = {
	.name = "doctor",
	.summary = "say what works on this machine, and how to fix what does not",
	.help = "usage: truestack doctor [-p PID [OPTION]...]\n"
	"\n"
	"Tries each thing that truestack needs. With -p, it first says whether a process can be\n"
	"profiled: whether its stacks are whole, the recipe that matches, and its files' unwind\n"
	"tables, symbols and debuginfo.\n"
	"\n"
	"options:\n"
	"  -p, --pid PID         the process\n"
	RECIPE_HELP
	"\n"
	"examples:\n"
	"  truestack doctor\n"
	"  truestack doctor -p 1234\n",
	.run = run_doctor,
};
// clang-format on
