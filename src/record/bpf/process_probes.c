#include "record/bpf/process_probes.h"

#include "base/notice.h"
#include "record/bpf/probed_process.h"

#include <errno.h>

#define CHECK_INTERVAL_NS (20 * NS_PER_MS)
#define INSPECT_INTERVAL_NS NS_PER_SECOND

// Setting

static pid_t find_live_thread(pid_t pid, pid_t preferred)
{
	AUTO(vec) struct pid_list tids = {0};
	vec_push(&tids, preferred ?: pid);
	for (size_t i = 0; i < tids.count; i++) {
		struct task_status status;
		if (succeeded(procfs_status(tids.items[i], &status)) && status.pid == pid &&
		    status.state != 'Z' && status.state != 'X')
			return tids.items[i];
		if (!i)
			procfs_threads(pid, &tids);
	}
	return 0;
}

static struct error *find_watch(struct process_probes *probes, struct open_file *file,
				bool is_everywhere, uint64_t *ret)
{
	union map_value *known = map_slot(&probes->watches, (uintptr_t)file, NULL);
	*ret = known->number;
	if (!is_everywhere && link_guard_is_watching(probes->guard, *ret))
		return NULL;
	bool is_sure;
	TRY(link_guard_watch(probes->guard, file->fd, ret, &is_sure));
	if (!is_everywhere)
		known->number = *ret;
	if (is_sure || !is_everywhere)
		return NULL;
	link_guard_end_watch(probes->guard, *ret);
	return error_hint(error_create(ERROR_FAILED,
				       "no lease can be had on it, so copying over it "
				       "could crash any process"),
			  "leave out --file-wide");
}

static struct error *attach_links(struct process_probes *probes,
				  const struct probed_process *probed, const struct probe_set *set,
				  bool anchors)
{
	struct fd_list *links = link_guard_lock(probes->guard, set->watch, set->owner + anchors);
	if (!links)
		return NULL;
	struct uprobe_place place = {set->file->fd, probed->pid, probed->tid};
	struct error *err = (anchors ? uprobes_anchor : uprobes_attach)(set->uprobes, place, links);
	link_guard_unlock(probes->guard);
	return err;
}

static void detach(struct process_probes *probes, struct probe_set *set)
{
	link_guard_remove(probes->guard, set->watch, set->owner);
	link_guard_remove(probes->guard, set->watch, set->owner + 1);
	set->watch = 0;
}

static struct error *attach(struct process_probes *probes, struct probed_process *probed,
			    struct probe_set *set)
{
	if (probed->pid && !probed->tid && !(probed->tid = find_live_thread(probed->pid, 0)))
		return NULL;
	// The content is checked only once no write can pass unnoticed.
	uint64_t watch;
	struct error *err = find_watch(probes, set->file, !probed->pid, &watch);
	set->has_failed = err && err->errno_value != EAGAIN;
	if (err)
		return error_wrap(err, "cannot probe %s", set->file->module->path);
	if (!open_file_is_current(set->file)) {
		set->has_failed = true;
		if (set->set_ns)
			notice(NOTICE_WARNING, "%s was overwritten, so its old probes are out",
			       set->file->module->path);
		return NULL;
	}
	set->watch = watch;
	set->owner = probes->last_owner += 2;
	err = attach_links(probes, probed, set, false) ?: attach_links(probes, probed, set, true);
	set->set_ns = set->set_ns ?: monotonic_ns();
	set->has_failed = err;
	if (!err || err->errno_value != ESRCH)
		return err;
	error_destroy(err);
	return NULL;
}

// Sets or removes a process's uprobes, as is safe now. Returns the first error.
static struct error *update(struct process_probes *probes, struct probed_process *probed)
{
	probed_process_judge(probes, probed);
	if (probed->is_uninspected)
		probed_process_inspect(probes, probed);
	AUTO(error) struct error *first = NULL;
	uint64_t now = monotonic_ns();
	vec_for_each(set, &probed->sets) {
		if (now < probed->held_until_ns) {
			detach(probes, set);
			if (probed->held_until_ns > now + MOVE_NS &&
			    probe_set_is_in_use(probes, probed, set))
				notice(NOTICE_WARNING,
				       "a process that uses %s can move its code to other pages, "
				       "and a probe would then kill it\n"
				       "  it is probed only once it has done that, or has run for "
				       "%d s; if it never does, set " CODE_STAYS_VARIABLE "=1",
				       set->file->module->path, START_UP_SECONDS);
			continue;
		}
		if (set->has_failed || link_guard_is_watching(probes->guard, set->watch))
			continue;
		if (set->watch && (set->is_mapped || !probed->pid) &&
		    !link_guard_is_over(probes->guard))
			notice(NOTICE_WARNING,
			       "hits are missed in %s whenever it is opened for writing",
			       set->file->module->path);
		set->watch = 0;
		// How a process will run such a file is not known before it does.
		if (probed->pid && module_can_move_code(probes, set->file->module) &&
		    !(probed->is_judged && probe_set_is_in_use(probes, probed, set)))
			continue;
		struct error *err = attach(probes, probed, set);
		if (first)
			error_destroy(err);
		else
			first = err;
	}
	return TAKE(first);
}

static struct error *need_guard(struct process_probes *probes)
{
	if (probes->guard)
		return NULL;
	TRY(link_guard_create(probes->recording->options.stop_fd ?: -1, &probes->guard));
	process_probes_set_deadline(probes, probes->deadline_ns);
	return NULL;
}

static bool find_bias(const struct process *process, struct probe_set *set)
{
	for (size_t i = 0; process && i < process->space.count; i++) {
		if (process->space.items[i].file == set->file) {
			set->bias = process->space.items[i].bias;
			return true;
		}
	}
	return false;
}

static void note_lateness(struct process_probes *probes, struct probed_process *probed,
			  const struct probe_set *set)
{
	uint64_t set_ns = set->set_ns ?: monotonic_ns();
	if (!probes->event || set_ns <= probes->event->time)
		return;
	probes->late_processes += !probed->is_late;
	probed->is_late = true;
	probes->longest_delay_ns = MAX(probes->longest_delay_ns, set_ns - probes->event->time);
}

struct error *process_probes_add(struct process_probes *probes, pid_t pid, uint64_t key,
				 struct open_file *file, const struct uprobes *uprobes)
{
	if (probes->is_over || pid == getpid())
		return NULL;
	TRY(need_guard(probes));
	if (!pid && module_can_move_code(probes, file->module))
		return error_hint(error_create(ERROR_FAILED,
					       "%s can move its code to other pages, and a probe "
					       "would kill any process in which it does",
					       file->module->path),
				  "leave out --file-wide, or set " CODE_STAYS_VARIABLE
				  "=1 if none ever does");
	union map_value *slot = map_slot(&probes->by_pid, (uint64_t)pid, NULL);
	struct probed_process *probed = slot->pointer = slot->pointer ?: NEW(struct probed_process);
	probed->pid = pid;
	struct probe_set *set = NULL;
	vec_for_each(each, &probed->sets)
		if (each->key == key)
			set = each;
	if (!set && !pid) // other processes may run it at any time
		file->mappings++;
	set = set ?: vec_push(&probed->sets, (struct probe_set){key, uprobes});
	set->file = file;
	bool was_mapped = set->is_mapped;
	set->is_mapped |= find_bias(process_of(probes, probed), set);
	probed->is_judged = false;
	probed->is_uninspected |= set->is_mapped && !was_mapped && !probes->event;
	struct error *err = update(probes, probed);
	if (set->is_mapped && !was_mapped && !probed->mover)
		note_lateness(probes, probed, set);
	return err;
}

struct error *process_probes_add_kernel(struct process_probes *probes, struct fd_list *links)
{
	TRY(need_guard(probes));
	struct fd_list *kept = link_guard_lock(probes->guard, WATCH_NO_FILE, 0);
	if (kept) {
		vec_append(kept, links->items, links->count);
		vec_drop(links);
		link_guard_unlock(probes->guard);
	}
	return NULL;
}

// Removing

static void probed_process_destroy(struct probed_process *probed)
{
	vec_drop(&probed->sets);
	map_drop(&probed->stayers);
	free(probed);
}

// Other sets may have been set through this file, and are set again through their own.
void process_probes_remove_file(struct process_probes *probes, const struct open_file *file)
{
	const union map_value *known = map_find(&probes->watches, (uintptr_t)file);
	uint64_t watch = known ? known->number : 0;
	map_remove(&probes->watches, (uintptr_t)file);
	map_for_each(entry, &probes->by_pid) {
		struct probed_process *probed = entry->value.pointer;
		for (size_t i = probed->sets.count; i--;) {
			struct probe_set *set = &probed->sets.items[i];
			if (set->file != file && (!watch || set->watch != watch))
				continue;
			detach(probes, set);
			if (set->file == file) {
				*set = probed->sets.items[--probed->sets.count];
				continue;
			}
			link_guard_wait(probes->guard, watch);
			notice_error(attach(probes, probed, set));
		}
	}
	if (watch)
		link_guard_end_watch(probes->guard, watch);
}

void process_probes_remove_process(struct process_probes *probes, pid_t pid)
{
	struct probed_process *probed = map_pointer(&probes->by_pid, (uint64_t)pid);
	if (!probed)
		return;
	vec_for_each(set, &probed->sets)
		detach(probes, set);
	probed_process_destroy(probed);
	map_remove(&probes->by_pid, (uint64_t)pid);
}

// They must be out before they are set again, or a hit would count twice.
static void detach_all_now(struct process_probes *probes, struct probed_process *probed)
{
	vec_for_each(set, &probed->sets) {
		uint64_t watch = set->watch;
		detach(probes, set);
		link_guard_wait(probes->guard, watch);
		set->has_failed = false;
	}
}

// Following the processes

static void note_exec(struct process_probes *probes, struct probed_process *probed)
{
	const struct process *process = process_of(probes, probed);
	if (process && (process->first_thread.has_exited || probed->tid != probed->pid)) {
		detach_all_now(probes, probed); // another thread has taken the first one's place
		probed->tid = 0;
	}
	probed->is_judged = false;
	probed->mover = probed->held_until_ns = 0;
	map_drop(&probed->stayers);
	vec_for_each(set, &probed->sets)
		set->is_mapped = false;
}

static bool covers_a_probe(const struct probed_process *probed, const struct mapped_code *code)
{
	vec_for_each(set, &probed->sets)
		vec_for_each(uprobe, &set->uprobes->list)
			if (set->is_mapped &&
			    uprobe->address + set->bias - code->start < code->end - code->start)
				return true;
	return false;
}

void process_probes_apply(struct process_probes *probes, const struct event *event)
{
	struct probed_process *probed = map_pointer(&probes->by_pid, (uint64_t)event->pid);
	if (probed && event->kind == EVENT_EXEC)
		note_exec(probes, probed);
	if (probed && event->kind == EVENT_MAP) {
		if (covers_a_probe(probed, &event->mapping)) {
			probed->is_uninspected = true;
			probed->watched_until_ns = monotonic_ns() + MOVE_NS;
		}
		probed->is_judged &= !event->mapping.inode;
	}
	probes->event = event;
	processes_apply(&probes->recording->processes, event);
	probed = map_pointer(&probes->by_pid, (uint64_t)event->pid);
	if (probed && (!probed->is_judged || probed->is_uninspected))
		notice_error(update(probes, probed));
	probes->event = NULL;
}

// When a process exits, its first thread is often gone a moment before the others. So another is
// looked for only at the second check.
static void replace_ended_thread(struct process_probes *probes, struct probed_process *probed)
{
	const struct process *process = process_of(probes, probed);
	if (!probed->tid || !process ||
	    (probed->tid == probed->pid && !process->first_thread.has_exited))
		return;
	pid_t tid = find_live_thread(probed->pid, probed->tid);
	bool had_lost_thread = probed->has_lost_thread;
	probed->has_lost_thread = tid != probed->tid;
	if (!had_lost_thread || !probed->has_lost_thread)
		return;
	probed->has_lost_thread = false;
	probed->tid = tid;
	if (tid && !uprobe_attach_type()) {
		detach_all_now(probes, probed);
		notice(NOTICE_WARNING, "a process's probes ended with one of its threads, and were "
				       "set again; hits in between were missed");
	}
	vec_for_each(set, &probed->sets) {
		set->has_failed |= !tid;
		link_guard_remove(probes->guard, set->watch, set->owner + 1);
		struct error *err = tid ? attach_links(probes, probed, set, true) : NULL;
		(err && err->errno_value == ESRCH ? error_destroy : notice_error)(err);
	}
}

// No event tells of mremap(). So processes take turns at being looked at.
static void choose_next_to_inspect(struct process_probes *probes)
{
	struct probed_process *next = NULL;
	map_for_each(entry, &probes->by_pid) {
		struct probed_process *probed = entry->value.pointer;
		if (probed->pid > probes->last_inspected && (!next || probed->pid < next->pid))
			next = probed;
	}
	probes->last_inspected = next ? next->pid : 0;
	if (next)
		next->is_uninspected = true;
}

void process_probes_check(struct process_probes *probes)
{
	uint64_t now = monotonic_ns();
	if (!probes->guard || now - probes->checked_ns < CHECK_INTERVAL_NS ||
	    link_guard_is_over(probes->guard))
		return;
	probes->checked_ns = now;
	if (now - probes->inspected_ns > INSPECT_INTERVAL_NS) {
		probes->inspected_ns = now;
		choose_next_to_inspect(probes);
	}
	map_for_each(entry, &probes->by_pid) {
		struct probed_process *probed = entry->value.pointer;
		replace_ended_thread(probes, probed);
		// A copy may be mapped before it is filled.
		probed->is_uninspected |=
			now < probed->held_until_ns || now < probed->watched_until_ns;
		notice_error(update(probes, probed));
	}
}

void process_probes_set_deadline(struct process_probes *probes, uint64_t monotonic_ns)
{
	probes->deadline_ns = monotonic_ns;
	if (probes->guard && monotonic_ns)
		link_guard_set_deadline(probes->guard, monotonic_ns);
}

void process_probes_stop(struct process_probes *probes)
{
	link_guard_destroy(probes->guard);
	map_for_each(entry, &probes->by_pid) {
		struct probed_process *probed = entry->value.pointer;
		probed_process_inspect(probes, probed);
		probed_process_destroy(probed);
	}
	if (probes->late_processes)
		notice(NOTICE_WARNING,
		       "%u new process%s ran unprobed at first, for up to %.1f ms%s",
		       probes->late_processes, probes->late_processes == 1 ? "" : "es",
		       (double)probes->longest_delay_ns / NS_PER_MS,
		       probes->recording->options.capture_entry ? ""
								: "; --file-wide misses no hit");
	map_drop(&probes->by_pid);
	map_drop(&probes->watches);
	map_drop(&probes->movers);
	*probes = (struct process_probes){.recording = probes->recording, .is_over = true};
}
