// find_function(): finds a function that has no symbol, by a message that it uses.
#include "arch/instruction.h"
#include "binary/dwarf/cfi_index.h"
#include "binary/elf/own_section.h"
#include "lang/check/base_types.h"
#include "lang/check/binder.h"

// The message may be used by a helper that was not inlined, or by that helper's cold part.
enum { MAX_CALLS_OUT = 2 };

const uint8_t *find_in_rodata(struct object *object, const char *text, size_t size,
			      uint64_t *address)
{
	struct object_section data;
	if (!object || !object_section(object, ".rodata", &data) || !data.data)
		return NULL;
	const uint8_t *found = memmem(data.data, data.size, text, size);
	if (found)
		*address = data.address + (uint64_t)(found - data.data);
	return found;
}

// Of the functions that .eh_frame describes. It is empty if none uses the target.
static struct code_range largest_user(struct object *object, uint64_t target)
{
	struct code_range largest = {0};
	struct object_section text;
	AUTO(cfi_section) struct cfi_section cfi = {0};
	if (!object_own_section(object, ".text", &text) || !text.data ||
	    !succeeded(object_eh_frame(object, &cfi)))
		return largest;
	struct code code = {object_arch(object), text.data, text.size, text.address};
	AUTO(vec) struct code_references uses = {0};
	code.arch->find_references(&code, target, !object_layout(object)->is_relocatable, &uses);
	struct cfi_function function;
	for (size_t position = 0;
	     succeeded(cfi_next_function(&cfi, &position, &function)) && function.size;)
		vec_for_each(use, &uses)
			if (use->kind != REFERENCE_SHORT_JUMP &&
			    use->address - function.start < function.size &&
			    function.size > largest.end - largest.start)
				largest = (struct code_range){function.start,
							      function.start + function.size};
	return largest;
}

static bool find_by_text(struct object *object, const char *text, uint64_t least_size,
			 struct code_range *ret)
{
	uint64_t target;
	if (!object_arch(object)->knows_effects ||
	    !find_in_rodata(object, text, strlen(text) + 1, &target))
		return false;
	for (int calls_out = 0; calls_out <= MAX_CALLS_OUT; calls_out++) {
		*ret = largest_user(object, target);
		if (ret->start == ret->end)
			break;
		if (ret->end - ret->start >= least_size)
			return true;
		target = ret->start;
	}
	return false;
}

const struct term *check_find_function(struct binder *b, const struct node *call)
{
	const char *name = evaluate_text(b, call->list), *text = evaluate_text(b, call->list->next);
	uint64_t least_size = (uint64_t)evaluate_integer(b, call->list->next->next);
	const struct type *type = binder_pointer_to(b, binder_base_type(b, "uint8_t"));
	struct object *object = b->site.object;
	struct code_range *range = ARENA_NEW(b->arena, struct code_range);
	struct symbol symbol;
	if (object && object_find_symbol(object, name, &symbol) && symbol.kind == SYMBOL_FUNCTION)
		range->start = symbol.address;
	else if (object && find_by_text(object, text, least_size, range))
		vec_push(&b->unnamed,
			 (struct instance){
				 name, NULL, {range, 1}, range->start, 0, true, true, true});
	else
		return term_constant(b, type, 0);
	struct symbol unnamed = {.name = "", .address = range->start};
	return term_retyped(b, global_address(b, b->modules.items, &unnamed, call->span), type);
}
