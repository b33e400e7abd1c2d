#include "stacks/naming/jit.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "stacks/naming/v8_map_name.h"

#include <fcntl.h>
#include <sys/stat.h>

#define UPDATE_INTERVAL_NS (20 * NS_PER_MS)
#define CLOCK_SLACK_NS (2 * NS_PER_SECOND)

static struct jit find_live(const struct process *process)
{
	struct task_status status = {0};
	pid_t living = process->pid;
	if (!succeeded(procfs_status(living, &status)) || status.state == 'Z') {
		// Its parent is a guide only if that is in truestack's own PID namespace.
		bool is_guide = succeeded(procfs_status(process->parent, &status)) &&
				status.own_pid == status.pid;
		living = is_guide ? process->parent : 0;
		status.own_pid = process->pid;
	}
	return (struct jit){.root = procfs_open_root(living),
			    .path = xasprintf("/tmp/perf-%d.map", status.own_pid),
			    .owner = status.uid,
			    .started_ns = procfs_start_time(living)};
}

static struct jit find_recorded(const struct jits *jits, const struct process *process)
{
	return (struct jit){.root = fcntl(jits->recorded_root, F_DUPFD_CLOEXEC, 0),
			    .path = xasprintf("/tmp/perf-%d.map", process->pid),
			    .owner = geteuid(),
			    .is_recorded = true};
}

struct jit *jits_of(struct jits *jits, const struct process *process)
{
	struct jit *jit = map_pointer(&jits->by_space, process->space_number);
	if (jit)
		return jit;
	jit = NEW(struct jit);
	*jit = jits->are_recorded ? find_recorded(jits, process) : find_live(process);
	jit->number = ++jits->last_number;
	map_slot(&jits->by_space, process->space_number, NULL)->pointer = jit;
	map_slot(&jits->by_number, jit->number, NULL)->pointer = jit;
	return jit;
}

struct jit *jits_at(const struct jits *jits, uint32_t number)
{
	return map_pointer(&jits->by_number, number);
}

void jit_needs_map(struct jit *jit, const struct process *process, const struct bindings *bindings)
{
	for (size_t i = 0; !jit->needs_map && !jit->advice && i < process->space.count; i++) {
		const struct module *module = process->space.items[i].module;
		const char *advice =
			module ? map_pointer(&bindings->perf_map_advice, module->number) : NULL;
		if (advice)
			jit->advice = xstrdup(advice);
	}
	jit->needs_map = true;
}

// Anyone can write to /tmp, so the file has to be the process's own. A recording does not say who
// ran a process, so then it has to be the user's or root's.
static void update(struct jit *jit)
{
	AUTO(fd) int fd = -1;
	struct stat status;
	jit->updated_ns = monotonic_ns();
	if (jit->root < 0 || !succeeded(file_open_regular(jit->root, jit->path, &fd)) ||
	    fstat(fd, &status) < 0 ||
	    !(status.st_uid == jit->owner || (jit->is_recorded && !status.st_uid)))
		return;
	jit->map_is_older =
		(uint64_t)status.st_mtime * NS_PER_SECOND + CLOCK_SLACK_NS < jit->started_ns;
	if (!jit->map_is_older)
		perf_map_update(&jit->map, fd);
}

bool jit_frame(struct jit *jit, uint64_t address, struct profile *profile, uint32_t *ret)
{
	if (monotonic_ns() - jit->updated_ns > UPDATE_INTERVAL_NS)
		update(jit);
	const char *found = perf_map_find(&jit->map, address);
	jit->frames_missed += !found;
	if (!found || (jit->is_recorded && perf_map_was_reused(&jit->map, address)))
		return false;
	jit->frames_named++;
	AUTO(heap) char *text = xstrdup(found);
	struct frame frame = {.kind = FRAME_JIT, .name = text};
	v8_map_name_split(text, &frame);
	*ret = profile_frame(profile, &frame);
	return true;
}

void jits_update(struct jits *jits)
{
	map_for_each(entry, &jits->by_number) {
		struct jit *jit = entry->value.pointer;
		if (!jit->is_sampled)
			continue;
		update(jit);
		if (jit->needs_map && jit->advice && !jit->map.links.count)
			notice(NOTICE_WARNING, "compiled script code has no perf map: %s",
			       jit->advice);
	}
}

void jits_report_stale_maps(struct jits *jits)
{
	enum { NAMED_PER_MISSED = 10 }; // a few stubs are in no map
	map_for_each(entry, &jits->by_number) {
		struct jit *jit = entry->value.pointer;
		if (jit->needs_map && jit->map_is_older)
			notice(NOTICE_WARNING,
			       "%s is stale, and is not used: it is older than its process",
			       jit->path);
		else if (jit->needs_map && jit->map.links.count && jit->has_unnamed_code &&
			 jit->frames_missed * NAMED_PER_MISSED > jit->frames_named)
			notice(NOTICE_WARNING,
			       "%s is stale: it lacks code that has run, so have the runtime write "
			       "it again",
			       jit->path);
		jit->frames_named = jit->frames_missed = 0;
		jit->has_unnamed_code = false;
	}
}

static void jit_destroy(struct jit *jit)
{
	fd_drop(&jit->root);
	perf_map_drop(&jit->map);
	map_drop(&jit->ways_by_code);
	interner_drop(&jit->ways);
	free(jit->path);
	free(jit->advice);
	free(jit);
}

void jits_end(struct jits *jits, const struct process *process)
{
	struct jit *jit = map_pointer(&jits->by_space, process->space_number);
	if (!jit)
		return;
	map_remove(&jits->by_space, process->space_number);
	if (!jit->is_sampled) {
		map_remove(&jits->by_number, jit->number);
		jit_destroy(jit);
		return;
	}
	update(jit);
	fd_drop(&jit->root); // it would keep the process's volume mounted
	jit->has_ended = true;
	jits->ended_count++;
}

void jits_forget_ended(struct jits *jits)
{
	AUTO(map) struct map all = jits->by_number;
	jits->by_number = (struct map){0};
	map_for_each(entry, &all) {
		if (((struct jit *)entry->value.pointer)->has_ended)
			jit_destroy(entry->value.pointer);
		else
			*map_slot(&jits->by_number, entry->key, NULL) = entry->value;
	}
	jits->ended_count = 0;
}

void jits_drop(struct jits *jits)
{
	map_for_each(entry, &jits->by_number)
		jit_destroy(entry->value.pointer);
	map_drop(&jits->by_number);
	map_drop(&jits->by_space);
}
