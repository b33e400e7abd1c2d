#include "record/bpf/probed_process.h"

#include "base/notice.h"
#include "process/files/code_move.h"
#include "record/target_code.h"

enum { MAX_HELPER_LIBRARY = 1 << 20 }; // bytes: a larger one is not there to move others' code

static bool is_held_launch(const struct process_probes *probes, pid_t pid)
{
	return pid == probes->recording->launch.pid && probes->recording->launch.gate >= 0;
}

static bool is_small_library(const struct module *module)
{
	return module->source && !object_linkage(module->object)->is_program &&
	       module->source->opened.size <= MAX_HELPER_LIBRARY;
}

// A program's probes are set before its libraries are mapped, so those have to be foreseen.
static bool will_load_mover(struct process_probes *probes, const struct module *module)
{
	AUTO(vec) struct module_list loaded = {0};
	if (object_linkage(module->object)->is_program && object_is_on_host(module->object))
		predict_modules(&probes->recording->modules, module->path, &loaded);
	vec_for_each(library, &loaded)
		if ((*library)->object && is_small_library(*library) &&
		    module_can_move_code(probes, *library))
			return true;
	return false;
}

bool module_can_move_code(struct process_probes *probes, const struct module *module)
{
	if (!module->object || getenv(CODE_STAYS_VARIABLE))
		return false;
	const union map_value *known = map_find(&probes->movers, module->content_hash);
	if (known)
		return known->number;
	bool can = code_move_is_possible(module->object) || will_load_mover(probes, module);
	map_slot(&probes->movers, module->content_hash, NULL)->number = can;
	return can;
}

static void list_modules(const struct process_probes *probes, const struct probed_process *probed,
			 struct module_list *out)
{
	const struct process *process = process_of(probes, probed);
	if (is_held_launch(probes, probed->pid))
		target_code_modules(probes->recording->code, out);
	for (size_t i = 0; process && i < process->space.count; i++)
		if (process->space.items[i].module)
			vec_push(out, process->space.items[i].module);
}

// Searching every large library would take too long.
static bool is_worth_searching(const struct probed_process *probed, const struct module *module)
{
	vec_for_each(set, &probed->sets)
		if (set->file->module == module)
			return true;
	return module->source &&
	       (object_linkage(module->object)->is_program || is_small_library(module));
}

// False if /proc cannot tell yet, as in the middle of an exec.
static bool read_invocation(const struct process_probes *probes, pid_t pid, struct buffer *words,
			    struct buffer *environment)
{
	if (!is_held_launch(probes, pid))
		procfs_command_line(pid, words);
	else
		for (char **word = probes->recording->options.target->command; *word; word++)
			buffer_append(words, *word, strlen(*word) + 1);
	procfs_environment(pid, environment);
	return words->size;
}

static uint64_t end_of_start_up(const struct process_probes *probes, pid_t pid)
{
	const struct event *event = probes->event;
	uint64_t now = monotonic_ns(), span = START_UP_SECONDS * NS_PER_SECOND;
	if (event && event->kind == EVENT_FORK) {
		pid = event->parent.pid;
		const struct probed_process *parent = map_pointer(&probes->by_pid, (uint64_t)pid);
		if (parent && parent->mover)
			return parent->held_until_ns;
	} else if (event) {
		return now + span;
	}
	return now + span - MIN(span, clock_ns(CLOCK_REALTIME) - procfs_start_time(pid));
}

void probed_process_judge(struct process_probes *probes, struct probed_process *probed)
{
	AUTO(vec) struct module_list modules = {0};
	if (!probed->is_judged && !probed->mover)
		list_modules(probes, probed, &modules);
	probed->is_judged = true;
	vec_for_each(each, &modules) {
		const struct module *module = *each;
		if (map_find(&probed->stayers, module->content_hash) ||
		    !is_worth_searching(probed, module) || !module_can_move_code(probes, module))
			continue;
		uint64_t started_up_ns = end_of_start_up(probes, probed->pid);
		AUTO(buffer) struct buffer words = {0}, environment = {0};
		if (!read_invocation(probes, probed->tid ?: probed->pid, &words, &environment)) {
			probed->is_judged = false;
		} else if (started_up_ns <= monotonic_ns() ||
			   code_move_is_declined(module->object, probed->pid, &words,
						 &environment)) {
			map_slot(&probed->stayers, module->content_hash, NULL);
		} else {
			probed->mover = module->content_hash;
			probed->held_until_ns = started_up_ns;
			probed->is_judged = probed->is_uninspected = true;
			return;
		}
	}
}

struct inspection {
	const struct module *module;
	uint64_t bias;
	VEC(struct mapped_code) foreign; // what lies where the file's code should
};

static void note_foreign_code(void *context, const struct mapped_code *code)
{
	struct inspection *inspection = context;
	const struct object *object = inspection->module->object;
	uint64_t start = code->start - inspection->bias, end = code->end - inspection->bias, own;
	if (code->inode && !mapped_code_is_anonymous(code) &&
	    object_mapping_address(object, code->offset, true, &own) && own == start)
		return;
	const struct object_layout *layout = object_layout(object);
	for (size_t i = 0; i < layout->segment_count; i++) {
		const struct object_segment *segment = &layout->segments[i];
		if (segment->flags & PF_X && start < segment->address + segment->file_size &&
		    end > segment->address)
			vec_push(&inspection->foreign, (struct mapped_code){start, end});
	}
}

static int by_falling_address(const void *a, const void *b)
{
	return COMPARE(((const struct uprobe *)b)->address, ((const struct uprobe *)a)->address);
}

// Finds the uprobes that lie in a copy. Where the move was not foreseen, their breakpoints are in
// the copy too, and are taken out, if that is still in time.
static void inspect_set(struct process_probes *probes, struct probed_process *probed,
			const struct probe_set *set)
{
	const struct module *module = set->file->module;
	struct inspection inspection = {module, set->bias};
	if (!set->is_mapped || !module->object)
		return;
	error_destroy(procfs_read_code(probed->pid, note_foreign_code, &inspection));
	AUTO(vec) VEC(struct uprobe) affected = {0};
	vec_for_each(code, &inspection.foreign)
		vec_for_each(uprobe, &set->uprobes->list)
			if (uprobe->address >= code->start && uprobe->address < code->end)
				vec_push(&affected, *uprobe);
	if (inspection.foreign.count)
		probed->held_until_ns = MIN(probed->held_until_ns, monotonic_ns() + MOVE_NS);
	vec_drop(&inspection.foreign);
	vec_sort(&affected, by_falling_address); // each is known by the bytes after it
	const char *label = NULL;
	vec_for_each(uprobe, &affected)
		if (code_move_clean_copy(probed->tid ?: probed->pid, module->object,
					 uprobe->address, set->bias, set->set_ns))
			label = uprobe->label;
	if (!label)
		return;
	map_slot(&probes->movers, module->content_hash, NULL)->number = true;
	notice(NOTICE_WARNING,
	       "%s%s cannot fire in a process that has moved its code out of %s: the kernel "
	       "probes only a file's own pages",
	       label, affected.count > 1 ? " and other probes" : "", module->path);
}

void probed_process_inspect(struct process_probes *probes, struct probed_process *probed)
{
	probed->is_uninspected = false;
	vec_for_each(set, &probed->sets)
		inspect_set(probes, probed, set);
}

bool probe_set_is_in_use(const struct process_probes *probes, const struct probed_process *probed,
			 const struct probe_set *set)
{
	AUTO(vec) struct module_list modules = {0};
	if (!set->is_mapped && is_held_launch(probes, probed->pid))
		list_modules(probes, probed, &modules);
	vec_for_each(module, &modules)
		if (*module == set->file->module)
			return true;
	return set->is_mapped;
}
