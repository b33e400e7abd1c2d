#include "probe/tracefs/tracefs.h"

#include "base/file.h"
#include "base/near.h"
#include "base/notice.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define LEDGER_FOLDER "/run/truestack"
#define LEDGER LEDGER_FOLDER "/probes"

enum { MAX_FILE_SIZE = 64 << 20 };

struct error *tracefs_open(int *ret)
{
	static const char *const usual[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
	for (size_t i = 0; i < ARRAY_SIZE(usual); i++) {
		AUTO(fd) int fd = open(usual[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		struct statfs about;
		if (fd >= 0 && fstatfs(fd, &about) == 0 && about.f_type == TRACEFS_MAGIC) {
			*ret = TAKE_FD(fd);
			return NULL;
		}
	}
	AUTO(fd) int context = fsopen("tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0 ||
	    (*ret = fsmount(context, FSMOUNT_CLOEXEC, 0)) < 0)
		return error_hint(error_from_errno(errno, "cannot open tracefs"),
				  "run as root, on a kernel with CONFIG_FTRACE");
	return NULL;
}

struct error *tracefs_read(int tracefs, const char *path, struct buffer *out)
{
	AUTO(fd) int fd = openat(tracefs, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(errno, "cannot open %s in tracefs", path);
	return file_read_fd(fd, path, MAX_FILE_SIZE, out);
}

struct error *kprobes_require(void)
{
	if (access("/sys/bus/event_source/devices/kprobe", F_OK) == 0)
		return NULL;
	return error_hint(
		error_create(ERROR_UNSUPPORTED,
			     "this kernel has no kprobes, so its functions cannot "
			     "be probed (it lacks CONFIG_KPROBE_EVENTS)"),
		"tracepoints need none, as in: truestack trace -k sched:sched_switch TARGET");
}

void tracefs_probes_add(struct tracefs_probes *probes, bool in_kernel, const char *line)
{
	const char *name = line + strcspn(line, ":");
	name += *name == ':';
	vec_push(&probes->list,
		 (struct tracefs_probe){in_kernel,
					arena_strndup(&probes->arena, name, strcspn(name, " ")),
					arena_strdup(&probes->arena, line)});
}

void tracefs_probes_drop(struct tracefs_probes *probes)
{
	vec_drop(&probes->list);
	arena_drop(&probes->arena);
}

static void add_lines(struct tracefs_probes *probes, bool in_kernel, char *text)
{
	for (const char *line; (line = strsep(&text, "\n"));)
		if (*line)
			tracefs_probes_add(probes, in_kernel, line);
}

static bool has_name(const struct tracefs_probes *probes, const char *name)
{
	vec_for_each(probe, &probes->list)
		if (streq(probe->name, name))
			return true;
	return false;
}

static bool has_line(const struct tracefs_probes *probes, const char *line)
{
	vec_for_each(probe, &probes->list)
		if (streq(probe->line, line))
			return true;
	return false;
}

static const char *events_file(bool in_kernel)
{
	return in_kernel ? "kprobe_events" : "uprobe_events";
}

static struct error *read_defined(int tracefs, struct tracefs_probes *out)
{
	for (int in_kernel = 0; in_kernel <= 1; in_kernel++) {
		AUTO(buffer) struct buffer text = {0};
		if (faccessat(tracefs, events_file(in_kernel), F_OK, 0) != 0 && errno == ENOENT)
			continue;
		TRY(tracefs_read(tracefs, events_file(in_kernel), &text));
		add_lines(out, in_kernel, text.data);
	}
	return NULL;
}

// The kernel's probes, sorted into ours and others'. While it lasts, no other truestack changes
// them, and no signal stops a change half way.
struct definition_survey {
	int tracefs, lock;
	sigset_t old_signals;
	struct tracefs_probes own, others;
};

static struct error *survey_init(struct definition_survey *survey)
{
	*survey = (struct definition_survey){.tracefs = -1, .lock = -1};
	sigprocmask(SIG_BLOCK, NULL, &survey->old_signals);
	TRY(tracefs_open(&survey->tracefs));
	mkdir(LEDGER_FOLDER, 0755);
	survey->lock = open(LEDGER_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (survey->lock < 0 || flock(survey->lock, LOCK_EX) != 0)
		return error_from_errno(errno, "cannot lock " LEDGER_FOLDER);
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);

	AUTO(buffer) struct buffer text = {0};
	AUTO(tracefs_probes) struct tracefs_probes ledger = {0}, defined = {0};
	if (access(LEDGER, F_OK) == 0)
		TRY(file_read(LEDGER, MAX_FILE_SIZE, &text));
	add_lines(&ledger, false, text.data);
	TRY(read_defined(survey->tracefs, &defined));
	vec_for_each(probe, &defined.list)
		tracefs_probes_add(has_line(&ledger, probe->line) ? &survey->own : &survey->others,
				   probe->in_kernel, probe->line);
	return NULL;
}

static void survey_drop(struct definition_survey *survey)
{
	sigprocmask(SIG_SETMASK, &survey->old_signals, NULL);
	fd_drop(&survey->tracefs);
	fd_drop(&survey->lock);
	tracefs_probes_drop(&survey->own);
	tracefs_probes_drop(&survey->others);
}

// Keeps those of the kernel's lines that were ours, or that belong to an event just added.
static struct error *save_ledger(const struct definition_survey *survey,
				 const struct tracefs_probes *added)
{
	AUTO(tracefs_probes) struct tracefs_probes defined = {0};
	AUTO(output_file) struct output_file file = {0};
	TRY(read_defined(survey->tracefs, &defined));
	TRY(output_file_open(LEDGER, &file));
	vec_for_each(probe, &defined.list)
		if (has_line(&survey->own, probe->line) || has_name(added, probe->name))
			fprintf(file.stream, "%s\n", probe->line);
	return output_file_commit(&file);
}

// The kernel logs each complaint as a reason, the command, and a caret.
static struct error *add_kernel_reason(int tracefs, const char *command, struct error *err)
{
	AUTO(buffer) struct buffer log = {0};
	const char *reason = NULL;
	if (succeeded(tracefs_read(tracefs, "error_log", &log)))
		for (const char *at = buffer_text(&log); (at = strstr(at, "error: ")); at++)
			reason = at + strlen("error: ");
	if (!reason || !strstr(reason, command))
		return err;
	return error_hint(err, "the kernel says: %.*s", (int)strcspn(reason, "\n"), reason);
}

static struct error *write_command(int tracefs, bool in_kernel, const char *command)
{
	// Without O_APPEND, or with O_TRUNC, opening the file could delete everybody's probes.
	AUTO(fd) int fd = openat(tracefs, events_file(in_kernel), O_WRONLY | O_APPEND | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(errno, "cannot open %s", events_file(in_kernel));
	if (file_write_all(fd, command, strlen(command)))
		return NULL;
	return add_kernel_reason(tracefs, command,
				 error_from_errno(errno, "the kernel refused '%s'", command));
}

static struct error *remove_event(int tracefs, const struct tracefs_probe *probe)
{
	AUTO(heap) char *command = xasprintf("-:%s", probe->name);
	struct error *err = write_command(tracefs, probe->in_kernel, command);
	// One command removes all of an event's sites, so its later lines find nothing.
	if (err && err->errno_value == ENOENT) {
		error_destroy(err);
		return NULL;
	}
	if (err && err->errno_value == EBUSY)
		return error_hint(err, "%s is in use: stop whatever records it", probe->name);
	return err;
}

// The kernel would take a second definition as one more site of the existing event.
static struct error *check_is_new(const struct definition_survey *survey,
				  const struct tracefs_probe *probe)
{
	AUTO(heap) char *folder = xasprintf("events/%s", probe->name);
	if (has_name(&survey->own, probe->name))
		return error_hint(error_create(ERROR_FAILED, "%s exists already", probe->name),
				  "delete it with --del, or name the new one, as in 'NAME=SPEC'");
	if (has_name(&survey->others, probe->name) ||
	    faccessat(survey->tracefs, folder, F_OK, 0) == 0)
		return error_hint(error_create(ERROR_FAILED,
					       "%s exists already, and is not truestack's",
					       probe->name),
				  "give the new one another name, as in 'NAME=SPEC'");
	return probe->in_kernel ? kprobes_require() : NULL;
}

struct error *tracefs_define(const struct tracefs_probes *probes)
{
	AUTO(survey) struct definition_survey survey;
	TRY(survey_init(&survey));
	vec_for_each(probe, &probes->list)
		TRY(check_is_new(&survey, probe));

	struct error *err = NULL;
	size_t done = 0;
	while (done < probes->list.count) {
		const struct tracefs_probe *probe = &probes->list.items[done];
		if ((err = write_command(survey.tracefs, probe->in_kernel, probe->line)))
			break;
		done++;
	}
	if (!err && !(err = save_ledger(&survey, probes)))
		return NULL;
	while (done--)
		notice_error(remove_event(survey.tracefs, &probes->list.items[done]));
	return error_hint(err, "no probe was added");
}

static bool name_matches(const char *pattern, const char *name)
{
	AUTO(heap) char *full = xasprintf("%s%s", strpbrk(pattern, ":/") ? "" : "*/", pattern);
	char *colon = strchr(full, ':');
	if (colon)
		*colon = '/';
	return fnmatch(full, name, 0) == 0;
}

static struct error *nothing_matches(const struct definition_survey *survey, const char *pattern)
{
	vec_for_each(probe, &survey->others.list)
		if (name_matches(pattern, probe->name))
			return error_create(ERROR_PERMISSION,
					    "%s was not added by truestack, so it is left alone",
					    probe->name);
	AUTO(near) struct near near = {.wanted = pattern};
	vec_for_each(probe, &survey->own.list)
		near_offer(&near,
			   strpbrk(pattern, ":/") ? probe->name : path_basename(probe->name));
	return near_hint(&near, error_create(ERROR_NOT_FOUND, "no probe is named '%s'", pattern));
}

static struct error *choose(const struct definition_survey *survey, const char *pattern,
			    struct tracefs_probes *chosen)
{
	bool matched = false;
	vec_for_each(probe, &survey->own.list) {
		if (!name_matches(pattern, probe->name))
			continue;
		if (has_name(&survey->others, probe->name))
			return error_create(
				ERROR_PERMISSION,
				"another tool has added a site to %s, so it is left alone",
				probe->name);
		matched = true;
		if (!has_line(chosen, probe->line))
			tracefs_probes_add(chosen, probe->in_kernel, probe->line);
	}
	return matched ? NULL : nothing_matches(survey, pattern);
}

static void restore_missing(int tracefs, const struct tracefs_probes *probes)
{
	AUTO(tracefs_probes) struct tracefs_probes defined = {0};
	notice_error(read_defined(tracefs, &defined));
	vec_for_each(probe, &probes->list)
		if (!has_line(&defined, probe->line))
			notice_error(write_command(tracefs, probe->in_kernel, probe->line));
}

struct error *tracefs_delete(char *const *patterns, size_t count, struct tracefs_probes *deleted)
{
	AUTO(survey) struct definition_survey survey;
	TRY(survey_init(&survey));
	for (size_t i = 0; i < count; i++)
		TRY(choose(&survey, patterns[i], deleted));
	vec_for_each(probe, &deleted->list) {
		struct error *err = remove_event(survey.tracefs, probe);
		if (err) {
			restore_missing(survey.tracefs, deleted);
			return error_hint(err, "no probe was deleted");
		}
	}
	notice_error(save_ledger(&survey, &(struct tracefs_probes){0}));
	return NULL;
}

struct error *tracefs_list(struct tracefs_probes *own, size_t *other_count)
{
	AUTO(survey) struct definition_survey survey;
	TRY(survey_init(&survey));
	*own = survey.own;
	survey.own = (struct tracefs_probes){0};
	*other_count = survey.others.list.count;
	return NULL;
}
