#include "record/session.h"

#include "base/file.h"
#include "base/memory_limit.h"
#include "base/notice.h"
#include "base/util.h"
#include "bpf/perf_event.h"
#include "cache/cache.h"
#include "record/event_name.h"
#include "record/target_code.h"
#include "record/task_timer.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define FIRST_SWEEP_NS (300 * NS_PER_MS)
// On a busy host, new code has to reach the kernel before its process is over.
enum { SAMPLING_NICENESS = -15 };

struct session {
	struct recording recording;
	struct engine *engine;
	struct sweeper sweeper;
	struct target_code code;
	struct task_timer tasks;
	struct fd_list exits; // a pidfd for each named process that is still there
	int niceness;
	uint64_t taken_ns, stopped_ns, lost_before;
};

static struct error *watch_exit(struct session *session, pid_t pid)
{
	struct task_status status;
	TRY(procfs_status(pid, &status));
	if (status.pid != pid)
		return error_hint(
			error_create(ERROR_NOT_FOUND, "%d is a thread, not a process", pid),
			"its process is %d", status.pid);
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (fd < 0)
		return error_from_errno(errno, "cannot watch process %d", pid);
	vec_push(&session->exits, fd);
	return NULL;
}

static struct error *find_target(struct session *session)
{
	struct recording *recording = &session->recording;
	const struct target *target = recording->options.target;
	if (target->command) {
		TRY(launch_hold(target->command, &recording->launch));
		TRY(watch_exit(session, recording->launch.pid));
	}
	// Only now, so that a launched command does not inherit these.
	file_allow_many();
	session->niceness = getpriority(PRIO_PROCESS, 0);
	setpriority(PRIO_PROCESS, 0,
		    session->niceness > 0 ? session->niceness
					  : MIN(session->niceness, SAMPLING_NICENESS));
	vec_for_each(pid, &target->pids)
		TRY(watch_exit(session, *pid));
	return target->cgroup ? cgroup_open(target->cgroup, &recording->cgroup) : NULL;
}

static struct error *choose_engine(struct session *session)
{
	struct recording *recording = &session->recording;
	const struct session_options *options = &recording->options;
	if (options->engine == ENGINE_PTRACE)
		return ptrace_engine_create(recording, &session->engine);
	AUTO(error) struct error *err = bpf_engine_create(recording, &session->engine);
	if (!err || options->engine == ENGINE_BPF || options->capture_entry || options->event ||
	    options->target->all ||
	    (err->kind != ERROR_PERMISSION && err->kind != ERROR_UNSUPPORTED))
		return TAKE(err);
	TRY(ptrace_engine_create(recording, &session->engine));
	const char *reason =
		err->kind == ERROR_PERMISSION ? "BPF is not permitted here" : err->message;
	if (options->kind != PROFILE_EVENTS)
		notice(NOTICE_INFO,
		       "%.*s, so using --engine ptrace: threads stop briefly, a large read or "
		       "write may return short, and there are no kernel frames ('truestack doctor' "
		       "says more)",
		       (int)strcspn(reason, "\n"), reason);
	return NULL;
}

struct error *session_create(const struct session_options *options, struct session **ret)
{
	AUTO(session) struct session *session = NEW(struct session);
	struct recording *recording = &session->recording;
	recording->code = &session->code;
	session->tasks.recording = recording;
	recording->options = *options;
	recording->bindings.recipes = options->recipes;
	recording->processes = (struct processes){.modules = &recording->modules,
						  .listener = target_code_listener(&session->code)};
	struct profile *profile =
		profile_create(options->kind, options->event ? 0 : recording_timer_rate(recording));
	if (options->event)
		profile_set_types(profile, &(struct value_type){options->event, "count"}, 1);
	pipeline_init(&recording->pipeline, &recording->modules, &recording->bindings, profile,
		      recording_counts_waits(recording) ? NS_PER_US : 1);
	if (options->event)
		TRY(event_name_parse(options->event, &recording->event));
	TRY(find_target(session));
	recording->modules.cache = cache_open();
	if (!options->target->command) // which would be in the same cgroup, and use most of it
		memory_limit_find();
	TRY(choose_engine(session));
	session->sweeper = (struct sweeper){.recording = recording, .engine = session->engine};
	session->code = (struct target_code){recording, session->engine, &session->sweeper};
	if (options->target->command)
		target_code_prepare_launch(&session->code);
	else
		TRY(session->engine->ops->attach(session->engine));
	TRY(target_code_check_recipes(&session->code));
	*ret = TAKE(session);
	return NULL;
}

void session_destroy(struct session *session)
{
	if (!session)
		return;
	struct recording *recording = &session->recording;
	if (session->engine)
		session->engine->ops->destroy(session->engine);
	task_timer_drop(&session->tasks);
	launch_drop(&recording->launch);
	pipeline_drop(&recording->pipeline);
	bindings_drop(&recording->bindings);
	processes_drop(&recording->processes);
	modules_drop(&recording->modules);
	cache_destroy(recording->modules.cache);
	workload_labels_drop(&recording->workloads);
	cgroup_drop(&recording->cgroup);
	fd_list_drop(&session->exits);
	target_code_drop(&session->code);
	free(session);
}

void session_listen(struct session *session, const struct session_listener *listener)
{
	target_code_listen(&session->code, listener);
}

void session_modules(const struct session *session, struct module_list *out)
{
	target_code_modules(&session->code, out);
}

struct recording *session_recording(struct session *session)
{
	return &session->recording;
}

const struct kernel *session_kernel(const struct session *session)
{
	return session->engine->kernel;
}

struct process_probes *session_probes(const struct session *session)
{
	return session->engine->probes;
}

const char *session_runtime_of(const struct session *session, const struct module *module)
{
	const struct module_hooks *hooks = bindings_of(&session->recording.bindings, module);
	return hooks ? hooks->list.items[0].runtime : NULL;
}

struct error *session_hold_file(struct session *session, struct object *object,
				struct open_file **ret)
{
	TRY(open_file_add(&session->recording.modules, object_fd(object), object_path(object),
			  HOST_ROOT, ret));
	(*ret)->mappings++;
	return NULL;
}

struct cache *session_cache(const struct session *session)
{
	return session->recording.modules.cache;
}

const struct launch *session_launch(const struct session *session)
{
	return session->recording.launch.pid ? &session->recording.launch : NULL;
}

struct error *session_start(struct session *session)
{
	struct recording *recording = &session->recording;
	TRY(session->engine->ops->start(session->engine, &recording->started_ns));
	session->code.predicted.count = 0;
	session->taken_ns = recording->started_ns;
	session->sweeper.due_ns = recording->started_ns + FIRST_SWEEP_NS;
	task_timer_start(&session->tasks, recording->started_ns);
	// A predicted file has waited for the launch, so its time to be mapped begins only now.
	vec_for_each(file, &recording->modules.files)
		(*file)->opened_ns = recording->started_ns;
	return recording->launch.pid ? launch_release(&recording->launch) : NULL;
}

uint64_t session_started_ns(const struct session *session)
{
	return session->recording.started_ns;
}

static bool wait_for_news(struct session *session, uint64_t deadline, int wake_fd)
{
	AUTO(vec) struct pollfd_list fds = {0};
	vec_push(&fds, (struct pollfd){wake_fd, POLLIN, 0});
	vec_for_each(fd, &session->exits)
		vec_push(&fds, (struct pollfd){*fd, POLLIN, 0});
	size_t callers = fds.count;
	uint64_t due = session->engine->ops->prepare_wait(session->engine, &fds),
		 now = monotonic_ns();
	due = MIN(due, MIN(session->sweeper.due_ns, session->tasks.due_ns));
	uint64_t wait = MAX(MIN(due, deadline), now) - now;
	struct timespec timeout = {(time_t)(wait / NS_PER_SECOND), (long)(wait % NS_PER_SECOND)};
	bool goes_on = ppoll(fds.items, fds.count, &timeout, NULL) >= 0;
	for (size_t i = 0; i < callers; i++)
		goes_on &= !fds.items[i].revents;
	return goes_on;
}

void session_poll(struct session *session, int timeout_ms, int wake_fd)
{
	uint64_t now = monotonic_ns(), deadline = now + (uint64_t)timeout_ms * NS_PER_MS;
	for (bool goes_on = true; goes_on; goes_on &= now < deadline) {
		goes_on = wait_for_news(session, deadline, wake_fd);
		session->engine->ops->collect(session->engine);
		now = monotonic_ns();
		if (now >= session->sweeper.due_ns)
			sweeper_run(&session->sweeper, now);
		if (now >= session->tasks.due_ns)
			task_timer_run(&session->tasks, now);
	}
}

bool session_target_has_ended(struct session *session)
{
	const struct target *target = session->recording.options.target;
	if (target->command)
		return launch_has_ended(&session->recording.launch);
	if (target->cgroup)
		return cgroup_is_removed(&session->recording.cgroup);
	for (size_t i = session->exits.count; i--;) {
		struct pollfd exited = {session->exits.items[i], POLLIN, 0};
		if (poll(&exited, 1, 0) > 0) {
			close(exited.fd);
			session->exits.items[i] = session->exits.items[--session->exits.count];
		}
	}
	return target->pids.count && !session->exits.count;
}

void session_stop(struct session *session)
{
	session->engine->ops->stop(session->engine);
	session->stopped_ns = monotonic_ns();
	task_timer_stop(&session->tasks);
	setpriority(PRIO_PROCESS, 0, session->niceness);
	session->recording.pipeline.namer.awaits_downloads = true;
}

struct error *session_snapshot(struct session *session)
{
	session->recording.pipeline.shows_prints = true;
	TRY(session->engine->ops->snapshot(session->engine));
	if (session->recording.options.samples_tasks)
		task_timer_snapshot(&session->tasks);
	return NULL;
}

static uint64_t count_lost(const struct session *session)
{
	return session->engine->ops->lost(session->engine) + session->tasks.dropped;
}

struct profile *session_take_profile(struct session *session)
{
	uint64_t now = session->stopped_ns ?: monotonic_ns();
	sweeper_flush(&session->sweeper, true);
	struct profile *profile = pipeline_take(&session->recording.pipeline);
	uint64_t lost = count_lost(session);
	profile->duration_ns = session->taken_ns ? now - session->taken_ns : 0;
	profile->start_ns =
		clock_ns(CLOCK_REALTIME) - (monotonic_ns() - now) - profile->duration_ns;
	profile->timeline.origin_ns += (int64_t)(profile->start_ns - session->taken_ns);
	profile->lost = lost - session->lost_before;
	if (!session->stopped_ns)
		memory_give_back();
	session->taken_ns = now;
	session->lost_before = lost;
	return profile;
}

struct session_counts session_counts(const struct session *session)
{
	const struct pipeline_counts *counts = &session->recording.pipeline.counts;
	return (struct session_counts){
		.samples = counts->samples,
		.complete = counts->complete,
		.lost = count_lost(session),
		.named_share = counts->frames > 0 ? counts->named_frames / counts->frames : 0};
}

struct error *session_finish(struct session *session)
{
	const struct pipeline *pipeline = &session->recording.pipeline;
	failed_reads_report(&pipeline->failed_reads, pipeline->counts.samples);
	return target_code_finish(&session->code);
}
