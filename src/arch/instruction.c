#include "arch/instruction.h"

static int compare_with_instruction(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct instruction *insn = element;
	return address < insn->address ? -1 : address - insn->address >= insn->length;
}

const struct instruction *instruction_around(const struct instruction_list *list, uint64_t address)
{
	return list->count ? bsearch(&address, list->items, list->count, sizeof(*list->items),
				     compare_with_instruction)
			   : NULL;
}

static bool jumps_inside_another(const struct instruction_list *list,
				 const struct instruction *insn)
{
	if (!instruction_jumps_directly(insn))
		return false;
	const struct instruction *there = instruction_around(list, insn->target);
	if (!there || there->address == insn->target)
		return false;
	// Code for a single thread jumps over a lock prefix.
	return insn->target != there->address + 1 || !there->starts_with_lock;
}

struct error *instruction_sweep(const struct code *code, struct instruction_list *ret)
{
	AUTO(vec) struct instruction_list list = {0};
	for (size_t offset = 0; offset < code->size; offset += vec_last(&list)->length) {
		struct instruction insn;
		if (!instruction_decode(code, code->address + offset, &insn))
			return error_create(ERROR_UNSUPPORTED,
					    "the bytes at %#lx are no instruction that is known",
					    code->address + offset);
		vec_push(&list, insn);
	}
	vec_for_each(insn, &list)
		if (jumps_inside_another(&list, insn))
			return error_create(ERROR_UNSUPPORTED,
					    "the jump at %#lx lands inside an instruction, so the "
					    "code may hold data",
					    insn->address);
	*ret = list;
	list = (struct instruction_list){0};
	return NULL;
}
