#include "process/walk.h"

#include "binary/unwind/walker/step.h"

// Most frames of a stack were in the one before.
enum { RECENT_RULE_BITS = 9 };
enum { FEW_REGISTERS = 17 }; // on a CPU with no more, the rest are not copied
_Static_assert(RULE_NONE == 0, "a zeroed recent_rule is empty");

struct recent_rule {
	uint64_t pc;
	struct unwind_rule rule;
};

bool thread_view_read(const struct thread_view *thread, uint64_t address, void *out, size_t size)
{
	uint64_t offset = address - thread->stack_start;
	size_t available = thread->stack_size - offset;
	const uint8_t *bytes = NULL;
	if (offset < thread->stack_size && size <= available)
		bytes = thread->stack + offset;
	else if (thread->read)
		return thread->read(thread->context, address, out, size);
	else
		bytes = address_space_constant(thread->space, address, &available);
	if (!bytes || size > available)
		return false;
	memcpy(out, bytes, size);
	return true;
}

static bool read_for_walker(const void *thread, uint64_t address, void *out, size_t size)
{
	return thread_view_read(thread, address, out, size);
}

static enum walk_method method_of(const struct unwind_rule *rule)
{
	if (rule->kind == RULE_NONE || (rule->flags & RULE_FROM_PROLOGUE))
		return WALK_BY_FRAME_POINTER;
	return rule->flags & RULE_DEBUG_FRAME ? WALK_BY_DEBUG_FRAME : WALK_BY_EH_FRAME;
}

static void find_rule(struct walker *w, struct module *module, uint64_t pc)
{
	if (!module->recent_rules)
		module->recent_rules = xcalloc(1 << RECENT_RULE_BITS, sizeof(struct recent_rule));
	struct recent_rule *recent =
		&module->recent_rules[pc * 0x9e3779b97f4a7c15 >> (64 - RECENT_RULE_BITS)];
	if (recent->pc == pc && recent->rule.kind != RULE_NONE) {
		w->rule = recent->rule;
	} else {
		walker_find_rule(w, pc);
		*recent = (struct recent_rule){pc, w->rule};
	}
}

struct unwind_rule module_rule_at(struct module *module, uint64_t pc)
{
	const struct unwind_table *table = module_table(module);
	if (!table)
		return (struct unwind_rule){.kind = RULE_NONE};
	struct walker w; // only what a look-up reads is set, as this is done for many frames
	w.target.layout = table->layout;
	w.target.pages = table->pages;
	find_rule(&w, module, pc);
	return w.rule;
}

static enum walk_status leave_frame(struct walker *w, struct walked_frame *frame)
{
	w->rule = (struct unwind_rule){.kind = RULE_NONE};
	if (frame->module) {
		const struct unwind_table *table = module_table(frame->module);
		if (!table || object_arch(frame->module->object) != w->target.arch)
			return WALK_FILE_UNREADABLE;
		w->target.layout = table->layout;
		w->target.pages = table->pages;
		find_rule(w, frame->module, frame->pc);
	}
	enum walk_status status = walker_step(w);
	frame->cfa = w->cfa;
	frame->method = method_of(&w->rule);
	return status;
}

static enum walk_status take_own_step(struct walker *w, struct walked_frame *frame,
				      const struct own_step *step)
{
	frame->method = WALK_BY_RECIPE;
	if (step->status != WALK_GOING_ON)
		return step->status;
	frame->cfa = step->caller.value[w->target.arch->sp];
	return walker_step_to(w, &step->caller, step->is_interrupted);
}

// The first thread's stack lies above all libraries, and another's just below its control block.
static bool is_on_own_stack(const struct thread_view *thread, uint64_t address)
{
	if (thread->thread_pointer)
		return thread->thread_pointer - address <= WALK_THREAD_STACK_SIZE;
	vec_for_each(mapping, thread->space)
		if (mapping->start > address && mapping->module && mapping->module->path[0] == '/')
			return false;
	return true;
}

enum walk_status walk_thread(const struct thread_view *thread, struct walked_frames *out,
			     uint64_t *failed_at)
{
	struct walker w = {.frame = thread->registers,
			   .interrupted = !thread->in_call,
			   .target = {.arch = thread->arch,
				      .stack = thread->stack,
				      .stack_start = thread->stack_start,
				      .stack_size = thread->stack_size,
				      .read = read_for_walker,
				      .context = thread,
				      .has_only_copy = !thread->read}};
	const struct mapping *mapping = NULL;
	enum walk_status status = WALK_GOING_ON;
	for (out->count = 0; status == WALK_GOING_ON;) {
		uint64_t pc = walker_lookup_pc(&w);
		if (!mapping || pc < mapping->start || pc >= mapping->end)
			mapping = address_space_find(thread->space, pc);
		if (!mapping) // after a guess, it is the guess that was wrong
			return out->count && w.rule.kind == RULE_NONE ? WALK_NO_UNWIND_INFO
								      : WALK_BAD_RETURN_ADDRESS;
		if (mapping->is_in_doubt)
			return WALK_MAPPINGS_IN_DOUBT;
		if (out->count == WALK_MAX_FRAMES)
			return WALK_TOO_DEEP;
		vec_reserve(out, 1);
		struct walked_frame *frame = &out->items[out->count++];
		// Member by member, as a compound literal would zero the registers first.
		frame->module = mapping->module;
		frame->pc = pc - mapping->bias;
		frame->bias = mapping->bias;
		frame->cfa = 0;
		if (thread->arch->register_count <= FEW_REGISTERS)
			registers_copy(&frame->registers, &w.frame, FEW_REGISTERS);
		else
			frame->registers = w.frame;
		frame->interrupted = w.interrupted;
		frame->method = WALK_BY_EH_FRAME;
		struct own_step step;
		status = thread->step && thread->step(thread->step_context, frame, out->count - 1,
						      &step)
				 ? take_own_step(&w, frame, &step)
				 : leave_frame(&w, frame);
	}
	if (status == WALK_ZERO_RETURN_ADDRESS && !is_on_own_stack(thread, w.cfa))
		return WALK_COMPLETE;
	if (failed_at)
		*failed_at = w.target.failed_at;
	return status;
}
