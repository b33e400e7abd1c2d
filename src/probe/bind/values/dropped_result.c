#include "probe/bind/values/dropped_result.h"

#include "arch/frame_state.h"
#include "base/map.h"
#include "binary/elf/own_section.h"

enum { MAX_STEPS = 256, PROLOGUE_STEPS = 3, MAX_CALLERS_ASKED = 16 };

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

bool function_is_private_to_llvm(struct probe_binary *binary, uint64_t entry)
{
	struct symbol symbol;
	if (!object_symbol_at(binary->object, entry, &symbol) || !symbol.is_local)
		return false;
	const struct function *function = probe_binary_function_at(binary, entry, false);
	if (function && (function_signature(function)->language == LANGUAGE_RUST ||
			 function_may_be_altered(function)))
		return true;
	return is_optimised_by_clang(binary->object, entry);
}

// gcc does it only in a clone, and LLVM in any static function.
static bool may_be_dropped(struct probe_binary *binary, uint64_t entry)
{
	struct symbol symbol;
	const struct function *function = probe_binary_function_at(binary, entry, false);
	if (function && function_signature(function)->language == LANGUAGE_RUST &&
	    !function_may_be_altered(function))
		return false;
	return function_is_private_to_llvm(binary, entry) ||
	       (object_symbol_at(binary->object, entry, &symbol) && symbol.is_local &&
		strstr(symbol.name, ".isra"));
}

// A search for a use of one register of a function's result.
struct use_search {
	struct probe_binary *binary;
	struct code text;
	unsigned number;
	uint64_t size; // of the result, or 0 if that is unknown
	int budget;    // of callers whose own callers may be asked
};

enum use { NEVER_CALLED, NOT_USED, USED };

static enum use use_by_callers(struct use_search *s, uint64_t entry);

// The function at an address returns with the register as the call left it.
static bool passes_on(struct use_search *s, uint64_t address)
{
	const struct function *caller = probe_binary_function_at(s->binary, address, false);
	bool is_first = s->number == s->text.arch->result;
	if (!caller)
		return is_first;
	const struct type *result = function_signature(caller)->result ?: &type_void;
	uint64_t size = type_size(result);
	if (!type_holds_integer(result) ||
	    (s->size && (is_first ? size > s->size : size != s->size)))
		return false;
	return !may_be_dropped(s->binary, caller->entry) ||
	       (s->budget-- > 0 && use_by_callers(s, caller->entry) != NOT_USED);
}

// Whether some path from an address reads the register before it changes it.
static bool is_used_from(struct use_search *s, uint64_t from)
{
	AUTO(vec) VEC(uint64_t) pending = {0};
	AUTO(map) struct map seen = {0};
	vec_push(&pending, from);
	while (pending.count && seen.count < MAX_STEPS) {
		uint64_t address = pending.items[--pending.count], bit = REGISTER_BIT(s->number);
		struct instruction next;
		bool is_new;
		map_slot(&seen, address, &is_new);
		if (!is_new || !instruction_decode(&s->text, address, &next))
			continue;
		if (next.effect.read & bit || (next.flow == FLOW_RETURN && passes_on(s, address)))
			return true;
		if (next.effect.written & bit || next.flow == FLOW_CALL)
			continue;
		if (instruction_jumps_directly(&next))
			vec_push(&pending, next.target);
		if (next.flow <= FLOW_BRANCH)
			vec_push(&pending, address + next.length);
	}
	return false;
}

static enum use use_by_callers(struct use_search *s, uint64_t entry)
{
	struct symbol function = {0};
	object_symbol_at(s->binary->object, entry, &function);
	enum use use = NEVER_CALLED;
	AUTO(vec) struct code_references references = {0};
	s->text.arch->find_references(&s->text, entry, false, &references);
	vec_for_each(reference, &references) {
		uint64_t address = reference->address;
		bool is_call = reference->kind == REFERENCE_CALL;
		struct instruction call;
		if (reference->kind == REFERENCE_OTHER ||
		    !instruction_decode(&s->text, address, &call))
			continue;
		if (!is_call && address - entry < function.size)
			continue; // a loop, or a tail call of itself
		if (is_call ? is_used_from(s, address + call.length) : passes_on(s, address))
			return USED;
		use = NOT_USED;
	}
	return use;
}

// That of the register which is used least.
static enum use use_of(struct probe_binary *binary, uint64_t entry, uint64_t registers)
{
	const struct arch *arch = object_arch(binary->object);
	const struct function *function = probe_binary_function_at(binary, entry, false);
	struct object_section text;
	if (!object_own_section(binary->object, ".text", &text))
		return NEVER_CALLED;
	struct use_search s = {binary,
			       {arch, text.data, text.size, text.address},
			       .size = function ? type_size(function_signature(function)->result)
						: 0};
	enum use use = USED;
	for (; s.number < arch->register_count && use == USED; s.number++) {
		s.budget = MAX_CALLERS_ASKED;
		if (registers & REGISTER_BIT(s.number))
			use = use_by_callers(&s, entry);
	}
	return use;
}

bool result_was_dropped(struct probe_binary *binary, uint64_t entry, uint64_t registers)
{
	return may_be_dropped(binary, entry) && use_of(binary, entry, registers) == NOT_USED;
}

bool result_is_read(struct probe_binary *binary, uint64_t entry, uint64_t registers)
{
	return use_of(binary, entry, registers) == USED;
}
