// Finds what has no symbol in a stripped file: a function by a message that it uses or by its
// caller, and a variable by a function that uses it.
#include "arch/instruction.h"
#include "binary/dwarf/cfi_index.h"
#include "binary/elf/own_section.h"
#include "binary/elf/sdt.h"
#include "lang/check/binder.h"

// The message may be used by a helper that was not inlined, or by that helper's cold part.
enum { MAX_CALLS_OUT = 2 };
// Only a small function is a dependable signpost, and each callee costs a pass over .eh_frame.
enum { MAX_DECODED_BYTES = 1 << 16, MAX_CALLEES = 32 };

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
	if (!find_in_rodata(object, text, strlen(text) + 1, &target))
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

// The function that .eh_frame has at exactly that address. It is empty if there is none.
static struct code_range function_at(struct object *object, uint64_t start)
{
	struct cfi_function function = object_described_function(object, start);
	return function.start == start ? (struct code_range){start, start + function.size}
				       : (struct code_range){0};
}

// The list stays empty unless all of the function is in .text and decodes.
static void decode_function(struct object *object, struct code_range range,
			    struct instruction_list *ret)
{
	struct object_section text;
	if (!object_own_section(object, ".text", &text) || !text.data ||
	    range.end - range.start > MAX_DECODED_BYTES)
		return;
	struct code all = {object_arch(object), text.data, text.size, text.address};
	struct code code = code_between(&all, range.start, range.end);
	if (!code.size || !succeeded(instruction_sweep(&code, ret)))
		ret->count = 0;
}

static bool find_named(struct object *object, const char *name, struct code_range *ret)
{
	struct symbol symbol;
	if (!object || !object_find_symbol(object, name, &symbol) || symbol.kind != SYMBOL_FUNCTION)
		return false;
	*ret = (struct code_range){symbol.address, symbol.address + symbol.size};
	return true;
}

// Where `caller` hands over to: the target of its tail call, or else its largest callee.
static struct code_range main_callee(struct object *object, struct code_range caller)
{
	AUTO(vec) struct instruction_list code = {0};
	decode_function(object, caller, &code);
	struct code_range largest = {0};
	unsigned calls = 0;
	vec_for_each(insn, &code) {
		bool leaves =
			insn->target && (insn->target < caller.start || insn->target >= caller.end);
		if (!leaves || (insn->flow != FLOW_JUMP && insn->flow != FLOW_CALL))
			continue;
		if (++calls > MAX_CALLEES)
			return (struct code_range){0};
		struct code_range callee = function_at(object, insn->target);
		if (insn->flow == FLOW_JUMP && callee.start)
			return callee;
		if (callee.end - callee.start > largest.end - largest.start)
			largest = callee;
	}
	return largest;
}

// The lowest address in .data that the function names, or 0.
static uint64_t lowest_data_used(struct object *object, struct code_range function)
{
	struct object_section data;
	AUTO(vec) struct instruction_list code = {0};
	if (object_own_section(object, ".data", &data))
		decode_function(object, function, &code);
	uint64_t lowest = 0;
	vec_for_each(insn, &code)
		if (insn->mentions - data.address < data.size &&
		    (!lowest || insn->mentions < lowest))
			lowest = insn->mentions;
	return lowest;
}

// From here on, the name stands for that code.
static void name_function(struct binder *b, const char *name, struct code_range found)
{
	struct code_range *range = ARENA_NEW(b->arena, struct code_range);
	*range = found;
	vec_push(&b->unnamed,
		 (struct instance){name, NULL, {range, 1}, range->start, 0, true, true, true});
}

const struct term *check_find_function(struct binder *b, const struct node *call)
{
	const struct node *message = call->list->next, *size = message ? message->next : NULL;
	const char *name = evaluate_text(b, call->list);
	const char *text = message ? evaluate_text(b, message) : NULL;
	uint64_t least_size = size ? (uint64_t)evaluate_integer(b, size) : 0;
	struct object *object = b->site.object;
	struct code_range found;
	if (find_named(object, name, &found))
		return pointer_into_file(b, found.start, call->span);
	if (!object || !text || !find_by_text(object, text, least_size, &found))
		return pointer_into_file(b, 0, call->span);
	name_function(b, name, found);
	return pointer_into_file(b, found.start, call->span);
}

// A marker is seldom enabled, so it may lie in a cold part, which jumps back into its function.
static struct cfi_function function_around_marker(struct object *object, uint64_t address)
{
	struct cfi_function part = object_described_function(object, address);
	struct code code = {object_arch(object), .address = address};
	code.bytes = object_bytes_at(object, address, &code.size);
	code = code_between(&code, address, part.start + part.size);
	struct instruction insn = {.flow = FLOW_NEXT};
	while (insn.flow <= FLOW_BRANCH && instruction_decode(&code, address, &insn))
		address += insn.length;
	if (insn.flow != FLOW_JUMP)
		return part;
	struct cfi_function other = object_described_function(object, insn.target);
	return other.size && other.start != insn.target ? other : part;
}

const struct term *check_find_marked(struct binder *b, const struct node *call)
{
	const char *name = evaluate_text(b, call->list),
		   *marker = evaluate_text(b, call->list->next);
	AUTO(vec) struct sdt_notes notes = {0};
	if (b->site.object)
		object_sdt_notes(b->site.object, &notes);
	uint64_t last = 0;
	vec_for_each(note, &notes) {
		struct cfi_function function =
			streq(note->name, marker)
				? function_around_marker(b->site.object, note->address)
				: (struct cfi_function){0};
		if (function.size && function.start != last)
			name_function(b, name,
				      (struct code_range){function.start,
							  function.start + function.size});
		last = function.size ? function.start : last;
	}
	return pointer_into_file(b, last, call->span);
}

const struct term *check_find_callee(struct binder *b, const struct node *call)
{
	const char *name = evaluate_text(b, call->list);
	const char *caller_name = evaluate_text(b, call->list->next);
	struct object *object = b->site.object;
	struct code_range found = {0}, caller;
	if (!find_named(object, name, &found) && find_named(object, caller_name, &caller)) {
		found = main_callee(object, caller);
		if (found.start)
			name_function(b, name, found);
	}
	return pointer_into_file(b, found.start, call->span);
}

const struct term *check_find_variable(struct binder *b, const struct node *call)
{
	const char *name = evaluate_text(b, call->list);
	const char *user_name = call->list->next ? evaluate_text(b, call->list->next) : NULL;
	struct object *object = b->site.object;
	struct symbol symbol;
	struct code_range user;
	uint64_t address = 0;
	if (object && object_find_symbol(object, name, &symbol) &&
	    symbol.kind != SYMBOL_THREAD_LOCAL)
		address = symbol.address;
	else if (user_name && find_named(object, user_name, &user))
		address = lowest_data_used(object, user)
				  ?: lowest_data_used(object, main_callee(object, user));
	return pointer_into_file(b, address, call->span);
}
