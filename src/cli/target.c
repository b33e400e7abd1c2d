#include "cli/target.h"

#include "base/notice.h"
#include "base/util.h"
#include "cli/interrupts.h"
#include "process/workload/workload.h"

#include <sys/wait.h>

enum { MAX_POLL_MS = 500, EXIT_GRACE_MS = 100 };
enum { HIGHEST_RATE = 25000 }; // beyond it, the timer's interrupts alone take most of a CPU

bool target_owns_option(int option)
{
	return option == 'p' || option == 'a' || option == 'd' ||
	       (option >= OPTION_CGROUP && option <= OPTION_ENGINE);
}

static struct error *add_named(struct target *target, const char *name)
{
	size_t before = target->pids.count;
	procfs_processes_named(name, &target->pids);
	if (target->pids.count == before)
		return error_hint(error_create(ERROR_USAGE, "no process is named %s", name),
				  "-p takes process ids, or the name that 'ps -e' shows");
	return NULL;
}

static struct error *add_pids(struct target *target, const char *list)
{
	if (list[strspn(list, "0123456789-, \t\r\n")])
		return add_named(target, list);
	AUTO(vec) struct option_ids ids = {0};
	TRY(option_ids("-p", list, &ids));
	vec_append(&target->pids, ids.items, ids.count);
	return NULL;
}

static struct error *add_workload(struct target_options *options, int option, const char *name)
{
	if (options->target.cgroup)
		return error_create(ERROR_USAGE, "give only one container, unit or cgroup");
	if (option == OPTION_CGROUP) {
		options->target.cgroup = name;
		return NULL;
	}
	TRY((option == OPTION_UNIT ? workload_find_unit
				   : workload_find_container)(name, &options->found_cgroup));
	options->target.cgroup = options->found_cgroup;
	return NULL;
}

struct error *target_option(struct target_options *options, int option, const char *value)
{
	int choice = 0;
	switch (option) {
	case 'p':
		return add_pids(&options->target, value);
	case 'a':
		options->target.all = true;
		return NULL;
	case 'd':
		return option_seconds("-d", value, &options->duration);
	case OPTION_CGROUP:
	case OPTION_CONTAINER:
	case OPTION_UNIT:
		return add_workload(options, option, value);
	case OPTION_FRAME:
		vec_push(&options->frames, value);
		return NULL;
	case OPTION_TAG:
		vec_push(&options->tags, value);
		return NULL;
	case OPTION_RECIPE:
		vec_push(&options->recipe_files, value);
		return NULL;
	case OPTION_CAPTURE:
		options->capture_entry = true;
		return option_choice("--capture", value, (const char *[]){"entry", NULL}, &choice);
	case OPTION_ENGINE:
		TRY(option_choice("--engine", value, (const char *[]){"bpf", "ptrace", NULL},
				  &choice));
		options->engine = choice == 0 ? ENGINE_BPF : ENGINE_PTRACE;
		return NULL;
	default:
		return error_hint(error_create(ERROR_USAGE, "unexpected '%s'", value),
				  "a command goes after '--', and a process id after -p");
	}
}

struct error *target_rate_option(const char *value, unsigned *ret)
{
	uint64_t rate;
	TRY(option_number("-F", value, 1, HIGHEST_RATE, &rate));
	*ret = (unsigned)rate;
	return NULL;
}

static struct error *read_recipes(struct target_options *options)
{
	options->recipes = recipe_set_create();
	recipe_set_add_defaults(options->recipes);
	return recipe_set_add_chosen(options->recipes, &options->recipe_files, &options->frames,
				     &options->tags, options->capture_entry);
}

struct error *target_session_options(struct target_options *options, char **command,
				     struct session_options *ret)
{
	struct target *target = &options->target;
	target->command = command && *command ? command : NULL;
	int given = !!target->command + !!target->pids.count + !!target->cgroup + target->all;
	if (given != 1)
		return error_create(
			ERROR_USAGE,
			"give %s target: -- COMMAND, -p PID, --container NAME, --unit NAME, "
			"--cgroup PATH or -a",
			given ? "only one" : "a");
	if (options->capture_entry && !options->frames.count)
		return error_create(ERROR_USAGE, "--capture entry needs a --frame to evaluate");
	TRY(read_recipes(options));
	ret->target = target;
	ret->recipes = options->recipes;
	ret->has_own_recipes =
		options->frames.count || options->tags.count || options->recipe_files.count;
	ret->capture_entry = options->capture_entry;
	ret->engine = options->engine;
	ret->duration_ns = (uint64_t)(options->duration * NS_PER_SECOND);
	ret->stop_fd = interrupts_fd();
	return NULL;
}

void target_options_drop(struct target_options *options)
{
	vec_drop(&options->target.pids);
	free(options->found_cgroup);
	vec_drop(&options->frames);
	vec_drop(&options->tags);
	vec_drop(&options->recipe_files);
	recipe_set_destroy(TAKE(options->recipes));
}

char *target_describe(const struct target *target)
{
	AUTO(buffer) struct buffer text = {0};
	for (char **word = target->command; word && *word; word++)
		buffer_printf(&text, "%s%s", text.size ? " " : "", *word);
	vec_for_each(pid, &target->pids)
		buffer_printf(&text, "%s%d", text.size ? ", " : "process ", *pid);
	if (target->cgroup)
		buffer_printf(&text, "cgroup %s", target->cgroup);
	if (target->all)
		buffer_puts(&text, "all processes");
	return buffer_take(&text);
}

uint64_t target_deadline(const struct target_options *options, const struct session *session)
{
	return options->duration > 0
		       ? session_started_ns(session) + (uint64_t)(options->duration * NS_PER_SECOND)
		       : UINT64_MAX;
}

bool target_poll(struct session *session, uint64_t until_ns, uint64_t deadline_ns, int wake_fd)
{
	uint64_t now = monotonic_ns(), left = MAX(MIN(until_ns, deadline_ns), now) - now;
	if (!interrupts_seen())
		session_poll(session, (int)MIN((left + NS_PER_MS - 1) / NS_PER_MS, MAX_POLL_MS),
			     wake_fd);
	return !interrupts_seen() && !session_target_has_ended(session) &&
	       monotonic_ns() < deadline_ns;
}

void target_report_launch(struct session *session)
{
	const struct launch *launch = session_launch(session);
	if (!launch)
		return;
	// Ctrl-C reached the command too, and it may be on its way out.
	for (int ms = 0;
	     !session_target_has_ended(session) && interrupts_seen() && ms < EXIT_GRACE_MS; ms++)
		usleep(1000);
	const char *name = path_basename(launch->path);
	if (!launch->has_ended)
		notice(NOTICE_INFO, "%s is still running, as process %d", name, launch->pid);
	else if (WIFSIGNALED(launch->status))
		notice(NOTICE_INFO, "%s was killed by signal %d (%s)", name,
		       WTERMSIG(launch->status), strsignal(WTERMSIG(launch->status)));
	else if (WEXITSTATUS(launch->status))
		notice(NOTICE_INFO, "%s exited with status %d", name, WEXITSTATUS(launch->status));
}
