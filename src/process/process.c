#include "process/process.h"

#include "process/files/live_file.h"
#include "process/files/moved_code.h"

enum { MAX_ANCESTORS = 64 };

struct process *processes_find(const struct processes *all, pid_t pid)
{
	return map_pointer(&all->by_pid, (uint64_t)pid);
}

static void tell_mapped(struct processes *all, struct process *process,
			const struct mapping *mapping)
{
	if (mapping && all->listener.mapped)
		all->listener.mapped(all->listener.context, process, mapping);
}

static void tell_started(struct processes *all, struct process *process)
{
	process->space_number = ++all->spaces_begun;
	if (all->listener.started)
		all->listener.started(all->listener.context, process);
}

static void tell_ended(struct processes *all, struct process *process)
{
	if (all->listener.ended)
		all->listener.ended(all->listener.context, process);
}

struct thread *processes_find_thread(const struct processes *all, pid_t tid)
{
	struct process *process = processes_find(all, tid);
	return process ? &process->first_thread : map_pointer(&all->other_threads, (uint64_t)tid);
}

struct process *processes_add(struct processes *all, pid_t pid, pid_t parent)
{
	processes_remove_thread(all, pid);
	struct process *process = NEW(struct process);
	*process = (struct process){.pid = pid, .parent = parent, .first_thread.pid = pid};
	map_slot(&all->by_pid, (uint64_t)pid, NULL)->pointer = process;
	tell_started(all, process);
	return process;
}

struct process *processes_get(struct processes *all, pid_t pid)
{
	return processes_find(all, pid) ?: processes_add(all, pid, 0);
}

struct thread *processes_get_thread(struct processes *all, pid_t pid, pid_t tid)
{
	struct thread *thread = processes_find_thread(all, tid);
	if (thread && thread->pid == pid)
		return thread;
	processes_remove_thread(all, tid);
	struct process *process = processes_get(all, pid);
	if (tid == pid)
		return &process->first_thread;
	process->other_threads++;
	thread = xmemdup(&process->first_thread, sizeof(*thread));
	thread->has_exited = false;
	return map_slot(&all->other_threads, (uint64_t)tid, NULL)->pointer = thread;
}

static void process_destroy(struct process *process)
{
	address_space_drop(&process->space);
	free(process);
}

void processes_remove(struct processes *all, struct process *process)
{
	process->is_gone = true;
	tell_ended(all, process);
	map_remove(&all->by_pid, (uint64_t)process->pid);
	process_destroy(process);
}

void processes_remove_thread(struct processes *all, pid_t tid)
{
	struct thread *thread = processes_find_thread(all, tid);
	struct process *process = thread ? processes_find(all, thread->pid) : NULL;
	if (thread && thread->pid != tid) {
		map_remove(&all->other_threads, (uint64_t)tid);
		free(thread);
		if (!process || !process->other_threads || --process->other_threads ||
		    !process->first_thread.has_exited)
			return;
	}
	if (process)
		processes_remove(all, process);
}

void processes_drop(struct processes *all)
{
	map_for_each(entry, &all->by_pid)
		process_destroy(entry->value.pointer);
	map_for_each(entry, &all->other_threads)
		free(entry->value.pointer);
	map_drop(&all->by_pid);
	map_drop(&all->other_threads);
}

// The nearest ancestor that is still there.
static pid_t living_relative(const struct processes *all, const struct process *process)
{
	for (int i = 0; i < MAX_ANCESTORS; i++) {
		const struct process *parent = processes_find(all, process->parent);
		if (!parent || !parent->first_thread.has_exited)
			break;
		process = parent;
	}
	return process->parent;
}

static void set_name(struct thread *thread, const char *name)
{
	snprintf(thread->name, sizeof(thread->name), "%s", name);
}

static void apply_fork(struct processes *all, const struct event *event)
{
	if (event->tid == event->parent.pid || event->tid == event->parent.tid)
		return;
	processes_remove_thread(all, event->tid);
	struct process *child =
		event->tid == event->pid ? processes_add(all, event->pid, event->parent.pid) : NULL;
	struct thread *thread = processes_get_thread(all, event->pid, event->tid);
	const struct thread *caller = processes_find_thread(all, event->parent.tid)
					      ?: processes_find_thread(all, event->parent.pid);
	if (caller)
		set_name(thread, caller->name);
	const struct process *parent = processes_find(all, event->parent.pid);
	if (!child || !parent || event->parent.shares_nothing)
		return;
	child->stack_top = parent->stack_top;
	address_space_copy(&child->space, &parent->space);
	vec_for_each(mapping, &child->space)
		tell_mapped(all, child, mapping);
}

static void apply_exec(struct processes *all, struct process *process, const char *name)
{
	tell_ended(all, process);
	address_space_drop(&process->space);
	process->stack_top = 0;
	// If another thread called exec, it has taken the first one's place.
	process->first_thread.has_exited = process->is_gone = false;
	set_name(&process->first_thread, name);
	tell_started(all, process);
}

static void apply_map(struct processes *all, struct process *process,
		      const struct mapped_code *code)
{
	struct mapped_file behind =
		all->find_file ? all->find_file(all->listener.context, process->pid, code)
			       : live_file_find(all->modules, process->pid,
						living_relative(all, process), code);
	const struct mapping *mapping =
		address_space_map(&process->space, code->start, code->end, code->offset, behind);
	if (mapping && mapping->replaced_other && !all->find_file)
		mapping = moved_code_adopt(all->modules, process->pid, &process->space, code->start)
				  ?: address_space_find(&process->space, code->start);
	tell_mapped(all, process, mapping);
}

// The lost records may have mapped other code. That is plausible only where code has come and gone.
static void doubt_reused_addresses(struct processes *all)
{
	map_for_each(entry, &all->by_pid)
		vec_for_each(mapping, &((struct process *)entry->value.pointer)->space)
			mapping->is_in_doubt |= mapping->replaced_other;
}

void processes_apply(struct processes *all, const struct event *event)
{
	struct thread *thread;
	switch (event->kind) {
	case EVENT_MAP:
		if (event->pid != -1) // which is the kernel
			apply_map(all, processes_get(all, event->pid), &event->mapping);
		break;
	case EVENT_STACK_MAP:
		processes_get(all, event->pid)->stack_top = event->mapping.end;
		break;
	case EVENT_NAME:
		set_name(processes_get_thread(all, event->pid, event->tid), event->name);
		break;
	case EVENT_EXEC:
		apply_exec(all, processes_get(all, event->pid), event->name);
		break;
	case EVENT_FORK:
		apply_fork(all, event);
		break;
	case EVENT_EXIT:
		if ((thread = processes_find_thread(all, event->tid)))
			thread->has_exited = true;
		break;
	case EVENT_LOST:
		doubt_reused_addresses(all);
		break;
	case EVENT_SAMPLE:
	case EVENT_DEFERRED_CHAIN:
	case EVENT_NONE:
		break;
	}
}

// Reading /proc

struct proc_reading {
	struct modules *modules;
	pid_t pid;
	const struct address_space *known;
	struct address_space *space;
	uint64_t new_bytes;
};

static uint64_t hash_listing(const struct mapped_code *code)
{
	const uint64_t fields[] = {code->start - code->offset, code->device, code->inode};
	return hash_bytes(fields, sizeof(fields), 0) | 1;
}

// An open file's inode cannot have gone to another, so the same line means the same file.
static const struct mapping *find_unchanged(const struct proc_reading *reading,
					    const struct mapped_code *code)
{
	const struct mapping *old = address_space_find(reading->known, code->start);
	return old && old->listed_as == hash_listing(code) &&
			       (!old->file || open_file_is_current(old->file))
		       ? old
		       : NULL;
}

static void add_listed_code(void *context, const struct mapped_code *code)
{
	struct proc_reading *reading = context;
	if (address_space_find(reading->space, code->start))
		return;
	const struct mapping *old = find_unchanged(reading, code);
	struct mapped_file behind =
		old && old->file ? mapped_open_file(old->file)
				 : live_file_find(reading->modules, reading->pid, 0, code);
	struct mapping *mapping =
		address_space_map(reading->space, code->start, code->end, code->offset, behind);
	if (mapping)
		mapping->listed_as = hash_listing(code);
	reading->new_bytes += code->end - code->start;
}

struct error *processes_read(struct processes *all, pid_t pid)
{
	struct process *process = processes_find(all, pid);
	AUTO(address_space) struct address_space other = {0};
	struct proc_reading reading = {.modules = all->modules,
				       .pid = pid,
				       .known = process ? &process->space
							: &(struct address_space){0},
				       .space = &other};
	uint64_t began_ns = monotonic_ns(), faults = procfs_page_faults(pid);
	TRY(procfs_read_code(pid, add_listed_code, &reading));
	moved_code_adopt_all(all->modules, pid, &other);
	process = processes_get(all, pid);
	process->read_ns = began_ns;
	process->read_until_ns = monotonic_ns();
	process->read_faults = faults;
	process->may_be_gone |= !other.count;
	if (!other.count) // it is exiting: what was known is all there will be
		return NULL;
	struct address_space listed = other;
	other = process->space;
	process->space = listed;
	address_space_note_replaced(&process->space, &other);
	vec_for_each(mapping, &process->space) {
		const struct mapping *old = address_space_find(&other, mapping->start);
		if (!old || old->module != mapping->module || old->file != mapping->file ||
		    old->bias != mapping->bias)
			tell_mapped(all, process, mapping);
	}
	return NULL;
}

bool processes_read_missing(struct processes *all, struct process *process)
{
	struct proc_reading reading = {.modules = all->modules,
				       .pid = process->pid,
				       .known = &process->space,
				       .space = &process->space};
	error_destroy(procfs_read_code(process->pid, add_listed_code, &reading));
	return reading.new_bytes;
}

static void count_unread_code(void *context, const struct mapped_code *code)
{
	struct proc_reading *reading = context;
	const struct mapping *old = address_space_find(reading->known, code->start);
	if (!old || old->end < code->end ||
	    (code->inode ? !find_unchanged(reading, code) : old->file != NULL))
		reading->new_bytes += code->inode ? code->end - code->start : 1;
}

uint64_t process_unread_code(const struct process *process)
{
	struct proc_reading reading = {.known = &process->space};
	if (procfs_page_faults(process->pid) != process->read_faults)
		error_destroy(procfs_read_code(process->pid, count_unread_code, &reading));
	return reading.new_bytes;
}

bool processes_sweep(struct processes *all)
{
	AUTO(vec) struct pid_list gone = {0};
	bool has_found_more = false;
	map_for_each(entry, &all->by_pid) {
		struct process *process = entry->value.pointer;
		if (process->is_gone) {
			vec_push(&gone, process->pid);
		} else if (process->may_be_gone || process->first_thread.has_exited) {
			process->is_gone = procfs_has_ended(process->pid);
			has_found_more |= process->is_gone;
		}
	}
	vec_for_each(pid, &gone)
		processes_remove(all, processes_find(all, *pid));
	return has_found_more;
}
