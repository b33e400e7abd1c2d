#include "process/process.h"

#include "base/util.h"
#include "process/live_module.h"

#include <errno.h>
#include <signal.h>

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

struct process *processes_add(struct processes *all, pid_t pid, pid_t parent)
{
	struct process *process = processes_find(all, pid);
	if (process)
		processes_remove(all, process);
	process = NEW(struct process);
	*process = (struct process){.pid = pid, .parent = parent};
	map_slot(&all->by_pid, (uint64_t)pid, NULL)->pointer = process;
	tell_started(all, process);
	return process;
}

// The nearest ancestor that is still there.
static pid_t living_relative(const struct processes *all, const struct process *process)
{
	for (int i = 0; i < MAX_ANCESTORS; i++) {
		const struct process *parent = processes_find(all, process->parent);
		if (!parent || !parent->may_be_gone)
			break;
		process = parent;
	}
	return process->parent;
}

static const struct mapping *map_code(struct processes *all, struct process *process,
				      const struct mapped_code *code)
{
	struct module *module =
		live_module(all->modules, process->pid, living_relative(all, process), code);
	address_space_map(&process->space, code->start, code->end, code->offset, module);
	return address_space_find(&process->space, code->start);
}

void processes_map(struct processes *all, struct process *process, const struct mapped_code *code)
{
	tell_mapped(all, process, map_code(all, process, code));
}

struct reading {
	struct processes *all;
	struct process process;
};

static void add_read_code(void *context, const struct mapped_code *code)
{
	struct reading *reading = context;
	map_code(reading->all, &reading->process, code);
}

struct error *processes_read(struct processes *all, pid_t pid)
{
	struct reading reading = {all, {.pid = pid}};
	// What changes while its files are being opened is not in what was read.
	uint64_t began_ns = monotonic_ns();
	TRY(procfs_read_code(pid, add_read_code, &reading));
	struct process *process = processes_find(all, pid) ?: processes_add(all, pid, 0);
	process->read_ns = began_ns;
	if (!reading.process.space.count) // it is exiting: what was known is all there will be
		return NULL;

	AUTO(address_space) struct address_space before = process->space;
	process->space = reading.process.space;
	vec_for_each(mapping, &process->space) {
		const struct mapping *old = address_space_find(&before, mapping->start);
		if (!old || old->module != mapping->module || old->bias != mapping->bias)
			tell_mapped(all, process, mapping);
	}
	return NULL;
}

void processes_fork(struct processes *all, struct process *parent, pid_t child)
{
	struct process *process = processes_add(all, child, parent->pid);
	address_space_copy(&process->space, &parent->space);
	vec_for_each(mapping, &process->space)
		tell_mapped(all, process, mapping);
}

void processes_exec(struct processes *all, struct process *process)
{
	tell_ended(all, process);
	address_space_drop(&process->space);
	process->may_be_gone = process->is_gone = false;
	tell_started(all, process);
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

void processes_sweep(struct processes *all)
{
	AUTO(vec) struct pid_list gone = {0};
	map_for_each(entry, &all->by_pid) {
		struct process *process = entry->value.pointer;
		if (process->is_gone)
			vec_push(&gone, process->pid);
		else if (process->may_be_gone)
			process->is_gone = kill(process->pid, 0) < 0 && errno == ESRCH;
	}
	vec_for_each(pid, &gone)
		processes_remove(all, processes_find(all, *pid));
}

void processes_drop(struct processes *all)
{
	map_for_each(entry, &all->by_pid)
		process_destroy(entry->value.pointer);
	map_drop(&all->by_pid);
}
