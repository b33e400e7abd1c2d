#include "stacks/finish/inferred_steps.h"

#include "arch/code_reach.h"
#include "process/walk.h"

enum { MAX_CALL_LENGTH = 8, MAX_CALLS = 1 << 16, MAX_REACHES = 1 << 12 };

// In place of a callee's address.
enum { NO_CALL, INDIRECT_CALL };

void inferred_steps_drop(struct inferred_steps *checks)
{
	map_for_each(entry, &checks->reaches) {
		code_reach_drop(entry->value.pointer);
		free(entry->value.pointer);
	}
	map_drop(&checks->reaches);
	map_drop(&checks->calls);
}

static uint64_t key_of(const struct module *module, uint64_t address)
{
	return (uint64_t)module->number << 32 | (uint32_t)address;
}

static struct code code_around(struct object *object, uint64_t address)
{
	const struct object_segment *segment = object_segment_at(object, address);
	struct code code = {object_arch(object), .address = segment ? segment->address : 0};
	code.bytes = segment ? object_bytes_at(object, code.address, &code.size) : NULL;
	return code;
}

// Instructions cannot be read backwards, so each length is tried.
static uint64_t call_ending_at(const struct code *code, uint64_t end)
{
	uint64_t found = NO_CALL;
	for (unsigned length = 1; length <= MAX_CALL_LENGTH; length++) {
		struct instruction insn;
		if (!instruction_decode(code, end - length, &insn) || insn.length != length ||
		    insn.flow != FLOW_CALL)
			continue;
		if (!insn.target)
			return INDIRECT_CALL;
		found = insn.target - code->address < code->size ? insn.target
			: found					 ?: INDIRECT_CALL;
	}
	return found;
}

static const struct code_reach *reach_from(struct inferred_steps *checks, struct module *module,
					   uint64_t callee)
{
	union map_value *known = map_slot(&checks->reaches, key_of(module, callee), NULL);
	if (!known->pointer) {
		struct code code = code_around(module->object, callee);
		known->pointer = NEW(struct code_reach);
		code_reach_find(&code, callee, REACH_OVER_CALLS, known->pointer);
	}
	return known->pointer;
}

static bool can_have_called(struct inferred_steps *checks, const struct native_frame *caller,
			    const struct native_frame *callee)
{
	struct module *module = caller->module;
	if (!module || !module->object || !object_has_bytes(module->object))
		return true;
	// The kernel, or whoever made the stack, put these return addresses there.
	struct unwind_rule rule = module_rule_at(module, caller->pc);
	if (rule.flags & RULE_SIGNAL_FRAME || rule.kind == RULE_OUTERMOST)
		return true;
	if (checks->calls.count >= MAX_CALLS || checks->reaches.count >= MAX_REACHES)
		inferred_steps_drop(checks);
	bool is_new;
	union map_value *call = map_slot(&checks->calls, key_of(module, caller->pc), &is_new);
	if (is_new) {
		struct code code = code_around(module->object, caller->pc);
		call->number = code.size ? call_ending_at(&code, caller->pc + 1) : INDIRECT_CALL;
	}
	if (call->number == NO_CALL || call->number == INDIRECT_CALL)
		return call->number == INDIRECT_CALL;
	const struct code_reach *reach = reach_from(checks, module, call->number);
	return reach->is_open || (callee->module == module && code_reach_holds(reach, callee->pc));
}

static bool recipe_may_step(const struct bindings *bindings, const struct native_frame *frame)
{
	const struct module_hooks *hooks = bindings ? bindings_of(bindings, frame->module) : NULL;
	if (hooks && hooks->has_steps)
		vec_for_each(hook, &hooks->list)
			if (hook->kind == HOOK_STEP && hook_covers(hook, frame->pc))
				return true;
	return false;
}

size_t inferred_steps_check(struct inferred_steps *checks, const struct bindings *bindings,
			    const struct raw_stack *stack)
{
	for (size_t depth = 0; depth + 1 < stack->native_count; depth++) {
		const struct native_frame *frame = &stack->native[depth];
		if (frame->module &&
		    module_rule_at(frame->module, frame->pc).flags & RULE_INFERRED &&
		    !recipe_may_step(bindings, frame) && !can_have_called(checks, frame + 1, frame))
			return depth + 1;
	}
	return stack->native_count;
}
