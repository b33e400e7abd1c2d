#include "probe/trace/traps.h"

#include "arch/host.h"
#include "base/notice.h"
#include "base/util.h"
#include "binary/symbols/kallsyms.h"

#include <errno.h>

struct actions VEC_OF(struct action);

void trap_loader_drop(struct trap_loader *loader)
{
	map_for_each(entry, &loader->programs)
		close((int)entry->value.number);
	map_drop(&loader->programs);
	hit_maps_drop(&loader->maps);
}

void traps_drop(struct traps *traps)
{
	vec_drop(&traps->list);
	vec_drop(&traps->uprobes.list);
}

// A call arrives before it is entered, and a callee returns before the function that jumped to it.
static int rank(const struct action *action)
{
	const struct function_exit *exit = action->exit;
	return !exit ? 1 : exit->kind == EXIT_ARRIVE ? 0 : 2 * (int)exit->kind + exit->is_borrowed;
}

static int compare_actions(const void *left, const void *right)
{
	const struct action *a = left, *b = right;
	return COMPARE(a->address, b->address)
		       ?: COMPARE(rank(a), rank(b)) ?: COMPARE(a->live->number, b->live->number);
}

static void list_actions(const struct live_points *points, bool in_kernel, struct actions *out)
{
	static const struct function_exit kernel_return = {.kind = EXIT_RETURN};
	vec_for_each(each, points) {
		const struct live_point *live = *each;
		vec_push(out, (struct action){live->point->address, live});
		if (in_kernel && live->point->is_return)
			vec_push(out, (struct action){live->point->address, live, &kernel_return});
		vec_for_each(exit, &live->exits.list)
			vec_push(out, (struct action){exit->address, live, exit});
	}
	vec_sort(out, compare_actions);
}

static uint64_t hash_code(const struct bpf_asm *a, const struct bpf_asm_options *options)
{
	uint64_t hash = options->type << 16 | options->attach_type << 1 | options->sleepable;
	vec_for_each(at, &a->code) {
		hash = hash_bytes(&at->insn, sizeof(at->insn), hash);
		hash += at->has_target ? a->labels.items[at->target] : 0;
	}
	return hash;
}

static struct error *add_trap(struct trap_loader *loader, const struct program_options *options,
			      const struct actions *here, struct trap trap, struct traps *traps)
{
	AUTO(bpf_asm) struct bpf_asm a = {0};
	struct bpf_asm_options load = {"truestack_probe", prog_type_for_kernel(options->prog_type),
				       options->in_kernel ? 0 : uprobe_attach_type(),
				       options->sleepable};
	TRY(program_assemble(&loader->maps, options, here->items, here->count, &a));
	uint64_t hash = hash_code(&a, &load);
	const union map_value *loaded = map_find(&loader->programs, hash);
	if (loaded)
		trap.program_fd = (int)loaded->number;
	else
		TRY(bpf_asm_load(&a, &load, &trap.program_fd));
	map_slot(&loader->programs, hash, NULL)->number = (uint64_t)trap.program_fd;
	trap.touches = options->task == PROGRAM_TOUCHES;
	vec_push(&traps->list, trap);
	return NULL;
}

static bool reads_memory(const struct actions *here)
{
	vec_for_each(action, here) {
		const struct fetch_program *program = &action->live->program;
		bool runs = !action->live->point->is_return ||
			    (action->exit && action->exit->kind >= EXIT_RETURN);
		if (runs && (fetch_program_uses(program, FETCH_LOAD) ||
			     fetch_program_uses(program, FETCH_EMIT_STRING) ||
			     fetch_program_uses(program, FETCH_EMIT_TEXT) ||
			     (action->exit && action->exit->kind == EXIT_MAYBE_LEAVE)))
			return true;
	}
	return false;
}

static bool can_sleep(const struct trap_loader *loader)
{
	return loader->task != PROGRAM_SENDS_WITH_STACK && !loader->maps.shared->has_cgroup;
}

static uint64_t semaphore_at(const struct actions *here)
{
	vec_for_each(action, here)
		if (!action->exit && action->live->point->semaphore)
			return action->live->point->semaphore;
	return 0;
}

// The kernel counts in the first writable mapping that has the semaphore's page. lld may put the
// end of the data that later becomes read-only in that page too.
static void check_semaphore(struct object *object, uint64_t offset)
{
	const struct object_layout *layout = object_layout(object);
	uint64_t page = offset - offset % (uint64_t)getpagesize();
	for (size_t i = 0; i < layout->segment_count; i++) {
		uint64_t end = layout->segments[i].offset + layout->segments[i].file_size;
		if (layout->segments[i].flags & PF_W && end > page && end <= offset)
			notice(NOTICE_WARNING,
			       "%s: markers with semaphores may not fire in a process that starts "
			       "from now on; link it with -z separate-loadable-segments",
			       object_path(object));
	}
}

static struct error *add_user_trap(struct trap_loader *loader, struct probe_binary *binary,
				   const struct actions *here, struct traps *traps)
{
	struct trap trap = {here->items[0]};
	uint64_t semaphore = semaphore_at(here);
	object_address_to_offset(binary->object, trap.first.address, &trap.offset);
	if (semaphore &&
	    object_address_to_offset(binary->object, semaphore, &trap.semaphore_offset))
		check_semaphore(binary->object, trap.semaphore_offset);
	bool faults = reads_memory(here);
	struct program_options options = {object_arch(binary->object), loader->task,
					  PROG_TYPE_PROBE,
					  .sleepable = faults && can_sleep(loader)};
	TRY(add_trap(loader, &options, here, trap, traps));
	if (!faults || options.sleepable)
		return NULL;
	options.task = PROGRAM_TOUCHES;
	options.sleepable = true;
	return add_trap(loader, &options, here, trap, traps);
}

// How far the running kernel is from where its vmlinux was linked.
static struct error *find_kernel_bias(struct probe_binary *binary, uint64_t *ret)
{
	struct symbol linked;
	*ret = 0;
	if (!object_find_symbol(binary->object, "_stext", &linked))
		return NULL;
	const struct kallsyms *table = probe_binary_kallsyms(binary);
	for (size_t i = 0; table && i < kallsyms_count(table); i++) {
		struct kernel_symbol symbol = kallsyms_symbol(table, i);
		if ((streq(symbol.name, "_stext") || streq(symbol.name, "_text")) &&
		    object_find_symbol(binary->object, symbol.name, &linked)) {
			*ret = symbol.address - linked.address;
			return NULL;
		}
	}
	return error_create(ERROR_PERMISSION, "/proc/kallsyms does not say where the kernel is");
}

static struct error *add_kernel_trap(struct trap_loader *loader, uint64_t bias,
				     const struct actions *here, struct traps *traps)
{
	const struct probe_point *point = here->items[0].live->point;
	struct program_options options = {ARCH_HOST, loader->task,
					  point->is_tracepoint ? PROG_TYPE_TRACEPOINT
							       : PROG_TYPE_PROBE,
					  .in_kernel = true, .kernel_bias = bias};
	struct trap trap = {here->items[0], point->address ? point->address + bias : 0};
	return add_trap(loader, &options, here, trap, traps);
}

// Of the probes at one address, the kernel runs the newest first.
static int compare_traps(const void *left, const void *right)
{
	const struct trap *a = left, *b = right;
	return COMPARE(a->touches, b->touches)
		       ?: COMPARE(a->program_fd, b->program_fd) ?: COMPARE(a->offset, b->offset);
}

struct error *traps_load(struct trap_loader *loader, struct probe_binary *binary,
			 const struct live_points *points, struct traps *ret)
{
	*ret = (struct traps){0};
	uint64_t bias = 0;
	if (binary->in_kernel)
		TRY(find_kernel_bias(binary, &bias));

	AUTO(vec) struct actions actions = {0};
	list_actions(points, binary->in_kernel, &actions);
	for (size_t start = 0, end; start < actions.count; start = end) {
		end = start + 1;
		while (!binary->in_kernel && end < actions.count &&
		       actions.items[end].address == actions.items[start].address)
			end++;
		struct actions here = {actions.items + start, end - start};
		struct error *err = binary->in_kernel ? add_kernel_trap(loader, bias, &here, ret)
						      : add_user_trap(loader, binary, &here, ret);
		if (err)
			return error_wrap(err, "%s", here.items[0].live->point->label);
	}
	vec_sort(&ret->list, compare_traps);
	ret->uprobes.pid_shift = COOKIE_PID_SHIFT;
	for (const struct trap *trap = ret->list.items;
	     !binary->in_kernel && ret->uprobes.list.count < ret->list.count; trap++)
		vec_push(&ret->uprobes.list,
			 (struct uprobe){.address = trap->first.address,
					 .offset = trap->offset,
					 .semaphore_offset = trap->semaphore_offset,
					 .program_fd = trap->program_fd,
					 .cookie = program_cookie(&trap->first),
					 .label = trap->first.live->point->label});
	return NULL;
}

struct error *traps_attach_to_kernel(const struct traps *traps, struct fd_list *out)
{
	AUTO(error) struct error *first = NULL;
	size_t refused = 0;
	vec_for_each(trap, &traps->list) {
		int link;
		AUTO(error)
		struct error *err =
			kernel_point_attach(trap->first.live->point, trap->offset, trap->first.exit,
					    trap->program_fd, program_cookie(&trap->first), &link);
		if (!err)
			vec_push(out, link);
		else if (err->kind == ERROR_PERMISSION || err->errno_value == EMFILE)
			return TAKE(err);
		else if (!refused++)
			first = TAKE(err);
	}
	if (refused && refused < traps->list.count)
		notice_error(error_wrap(TAKE(first), "leaving out %zu of %zu probes", refused,
					traps->list.count));
	return TAKE(first);
}
