#include "probe/bind/dropped_result.h"

#include "base/cursor.h"
#include "base/map.h"
#include "binary/elf/own_section.h"

enum { X86_CALL = 0xe8, X86_JUMP = 0xe9, X86_SHORT_JUMP = 0xeb, MAX_STEPS = 256 };

// clang's unoptimised code is the only kind that is sure to start with a frame pointer.
static bool is_optimised_by_clang(struct object *object, uint64_t entry)
{
	static const char clang[] = "clang version", frame_set_up[] = "\x55\x48\x89\xe5";
	struct object_section comment;
	size_t size;
	const void *code = object_bytes_at(object, entry, &size);
	return object_section(object, ".comment", &comment) && comment.data &&
	       memmem(comment.data, comment.size, clang, strlen(clang)) && code &&
	       !memmem(code, MIN(size, 2 * strlen(frame_set_up)), frame_set_up,
		       strlen(frame_set_up));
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
		enum result_use use = instruction_result_use(text, address);
		if (use == RESULT_READ ||
		    (next.kind == INSTRUCTION_RETURN && !is_in_void_function(binary, address)) ||
		    next.kind == INSTRUCTION_INDIRECT_JUMP)
			return false;
		if (use == RESULT_OVERWRITTEN || next.kind == INSTRUCTION_RETURN)
			continue;
		if (next.kind != INSTRUCTION_OTHER)
			vec_push(&pending, next.target);
		if (next.kind != INSTRUCTION_JUMP)
			vec_push(&pending, address + next.length);
	}
	return true;
}

static bool leads_to(const struct code *text, size_t at, uint64_t target)
{
	unsigned size = text->bytes[at] == X86_SHORT_JUMP ? 1 : 4;
	struct cursor c = cursor_over(text->bytes + at + 1, text->size - at - 1);
	uint64_t distance = extend_bits(cursor_le(&c, size), 8 * size, true);
	return text->address + at + 1 + size + distance == target;
}

bool result_was_dropped(struct probe_binary *binary, uint64_t entry)
{
	struct object *object = binary->object;
	struct object_section section;
	struct symbol function;
	if (object_arch(object) == &arch_arm64 || !object_symbol_at(object, entry, &function) ||
	    !may_be_dropped(object, &function) || !object_own_section(object, ".text", &section))
		return false;
	struct code text = {object_arch(object), section.data, section.size, section.address};
	size_t calls = 0;
	for (size_t at = 0; at < text.size; at++) {
		uint8_t opcode = text.bytes[at];
		uint64_t address = text.address + at;
		struct instruction call;
		if ((opcode != X86_CALL && opcode != X86_JUMP && opcode != X86_SHORT_JUMP) ||
		    !leads_to(&text, at, entry) || !instruction_decode(&text, address, &call))
			continue;
		if (opcode != X86_CALL && address - entry < function.size)
			continue; // a loop, or a tail call of itself
		if (opcode == X86_CALL ? !ignores_result(binary, &text, address + call.length)
				       : !is_in_void_function(binary, address))
			return false;
		calls++;
	}
	return calls;
}
