#include "probe/bind/dropped_result.h"

#include "arch/frame_state.h"
#include "base/map.h"
#include "binary/elf/own_section.h"

enum { MAX_STEPS = 256, PROLOGUE_STEPS = 3 };

static bool starts_with_frame_pointer(struct object *object, uint64_t entry)
{
	struct code code = {object_arch(object), .address = entry};
	code.bytes = object_bytes_at(object, entry, &code.size);
	struct frame_state state = frame_state_at_entry(code.arch);
	struct instruction insn = {.address = entry};
	for (uint32_t i = 0;
	     i < PROLOGUE_STEPS && instruction_decode(&code, insn.address + insn.length, &insn);
	     i++)
		frame_state_run(code.arch, &state, insn.flow, &insn.effect, i);
	return state.marks & FRAME_HAS_POINTER;
}

// clang's unoptimised code is the only kind that is sure to start with a frame pointer.
static bool is_optimised_by_clang(struct object *object, uint64_t entry)
{
	static const char clang[] = "clang version";
	struct object_section comment;
	return object_section(object, ".comment", &comment) && comment.data &&
	       memmem(comment.data, comment.size, clang, strlen(clang)) &&
	       !starts_with_frame_pointer(object, entry);
}

// gcc does it only in a clone, and clang in any static function.
static bool may_be_dropped(struct object *object, const struct symbol *function)
{
	return function->is_local && (strstr(function->name, ".isra") ||
				      is_optimised_by_clang(object, function->address));
}

static bool is_in_void_function(struct probe_binary *binary, uint64_t address)
{
	struct debuginfo *info = probe_binary_debuginfo(binary);
	AUTO(vec) struct function_list found = {0};
	if (info)
		debuginfo_functions_at(info, address, &found);
	const struct type *result = found.count ? function_signature(found.items[0])->result : NULL;
	return result && type_resolve(result)->kind == TYPE_VOID;
}

// Whether every path from an address overwrites the result's register before it reads it.
static bool ignores_result(struct probe_binary *binary, const struct code *text, uint64_t from)
{
	AUTO(vec) VEC(uint64_t) pending = {0};
	AUTO(map) struct map seen = {0};
	vec_push(&pending, from);
	while (pending.count) {
		uint64_t address = pending.items[--pending.count];
		struct instruction next;
		bool is_new;
		map_slot(&seen, address, &is_new);
		if (!is_new)
			continue;
		if (seen.count > MAX_STEPS || !instruction_decode(text, address, &next))
			return false;
		uint64_t result = REGISTER_BIT(text->arch->result);
		if (next.effect.read & result ||
		    (next.flow == FLOW_RETURN && !is_in_void_function(binary, address)) ||
		    next.flow == FLOW_INDIRECT_JUMP)
			return false;
		if (next.effect.overwritten & result || next.flow == FLOW_CALL ||
		    next.flow == FLOW_RETURN)
			continue;
		if (instruction_jumps_directly(&next))
			vec_push(&pending, next.target);
		if (next.flow != FLOW_JUMP)
			vec_push(&pending, address + next.length);
	}
	return true;
}

bool result_was_dropped(struct probe_binary *binary, uint64_t entry)
{
	struct object *object = binary->object;
	struct object_section section;
	struct symbol function;
	if (!object_arch(object)->knows_effects || !object_symbol_at(object, entry, &function) ||
	    !may_be_dropped(object, &function) || !object_own_section(object, ".text", &section))
		return false;
	struct code text = {object_arch(object), section.data, section.size, section.address};
	size_t calls = 0;
	AUTO(vec) struct code_references references = {0};
	text.arch->find_references(&text, entry, false, &references);
	vec_for_each(reference, &references) {
		uint64_t address = reference->address;
		bool is_call = reference->kind == REFERENCE_CALL;
		struct instruction call;
		if (reference->kind == REFERENCE_OTHER ||
		    !instruction_decode(&text, address, &call))
			continue;
		if (!is_call && address - entry < function.size)
			continue; // a loop, or a tail call of itself
		if (is_call ? !ignores_result(binary, &text, address + call.length)
			    : !is_in_void_function(binary, address))
			return false;
		calls++;
	}
	return calls;
}
