// Call sites, which say what an argument was after its register has been reused.
#include "arch/instruction.h"
#include "binary/debuginfo/from_dwarf/reader.h"
#include "binary/symbols/symbols.h"

enum { MAX_TAIL_CALLEES = 64 };

bool die_is_call(Dwarf_Die *die)
{
	return dwarf_tag(die) == DW_TAG_call_site || dwarf_tag(die) == DW_TAG_GNU_call_site;
}

static bool is_tail_call(Dwarf_Die *call)
{
	return dwarf_hasattr(call, DW_AT_call_tail_call) ||
	       dwarf_hasattr(call, DW_AT_GNU_tail_call);
}

// NULL for an indirect call.
static const char *callee_name(Dwarf_Die *call, Dwarf_Die *callee)
{
	Dwarf_Attribute attribute;
	bool is_direct =
		dwarf_formref_die(dwarf_attr(call, DW_AT_call_origin, &attribute)
					  ?: dwarf_attr(call, DW_AT_abstract_origin, &attribute),
				  callee);
	return is_direct ? dwarf_diename(callee) : NULL;
}

void reader_add_call(struct dwarf_reader *reader, Dwarf_Die *die, const struct function *caller)
{
	Dwarf_Die callee;
	const char *name =
		dwarf_haschildren(die) > 0 && !is_tail_call(die) ? callee_name(die, &callee) : NULL;
	if (!name)
		return;
	name_table_add(&reader->calls_by_callee, name, reader->calls.count);
	vec_push(&reader->calls, (struct dwarf_call){*die, caller});
}

static bool lists_all_tail_calls(Dwarf_Die *function)
{
	return dwarf_hasattr(function, DW_AT_call_all_calls) ||
	       dwarf_hasattr(function, DW_AT_call_all_tail_calls) ||
	       dwarf_hasattr(function, DW_AT_GNU_all_call_sites) ||
	       dwarf_hasattr(function, DW_AT_GNU_all_tail_call_sites);
}

static bool add_callees(struct debuginfo *info, Dwarf_Die *call, struct function_list *out)
{
	Dwarf_Die callee;
	const char *name = callee_name(call, &callee);
	AUTO(vec) struct function_list copies = {0};
	if (name)
		debuginfo_find_functions(info, die_linkage_name(&callee) ?: name, &copies);
	if (name && !copies.count)
		debuginfo_find_functions(info, name, &copies);
	size_t before = out->count;
	vec_for_each(copy, &copies)
		if ((*copy)->inline_depth == 0)
			vec_push(out, *copy);
	return out->count > before;
}

// Appends what the code under a DIE may jump to. Returns false if that could be anything.
static bool add_tail_callees(struct debuginfo *info, Dwarf_Die *parent, int depth,
			     struct function_list *out)
{
	die_for_each_child(child, parent) {
		if (die_is_call(&child)) {
			if (is_tail_call(&child) && !add_callees(info, &child, out))
				return false;
		} else if (dwarf_tag(&child) != DW_TAG_subprogram &&
			   (depth == DWARF_MAX_NESTING ||
			    !add_tail_callees(info, &child, depth + 1, out))) {
			return false;
		}
	}
	return true;
}

// If tail calls can lead back to a function, its caller may have passed other values than it got.
static bool may_reenter_by_tail_calls(const struct function *function)
{
	AUTO(vec) struct function_list reached = {0};
	AUTO(map) struct map seen = {0};
	vec_push(&reached, function);
	for (size_t i = 0; i < reached.count; i++) {
		const struct function *next = reached.items[i];
		bool is_new;
		map_slot(&seen, next->entry, &is_new);
		if ((i && next->entry == function->entry) || seen.count > MAX_TAIL_CALLEES)
			return true;
		if (is_new && (!lists_all_tail_calls(function_die(next)) ||
			       !add_tail_callees(function->info, function_die(next), 0, &reached)))
			return true;
	}
	return false;
}

// The name in the DWARF is shared by clones and static functions, so the instruction decides.
static bool calls_directly(const struct function *function, Dwarf_Die *call,
			   uint64_t return_address)
{
	struct debuginfo *info = function->info;
	const struct object_segment *segment = object_segment_at(info->object, return_address - 1);
	if (!segment)
		return false;
	struct code code = {info->arch, .address = segment->address};
	code.bytes = object_bytes_at(info->object, code.address, &code.size);
	code = code_between(&code, code.address, return_address);
	uint64_t target = code.address + code.size == return_address
				  ? info->arch->last_call_target(&code)
				  : 0;
	if (!target)
		return false;
	if (target == function->entry)
		return true;
	// A library calls its own exported functions through the PLT.
	Dwarf_Die callee;
	const char *name = callee_name(call, &callee);
	struct symbol stub, symbol;
	return object_symbol_at(info->object, target, &stub) && stub.kind == SYMBOL_PLT &&
	       object_find_symbol(info->object, die_linkage_name(&callee) ?: name, &symbol) &&
	       symbol.is_exported && symbol.address == function->entry;
}

static bool is_wanted(Dwarf_Die *argument, struct location_op wanted)
{
	Dwarf_Attribute attribute;
	if (wanted.code == LOCATION_ENTRY_PARAMETER) {
		Dwarf_Die parameter;
		return dwarf_formref_die(
			       dwarf_attr(argument, DW_AT_call_parameter, &attribute)
				       ?: dwarf_attr(argument, DW_AT_abstract_origin, &attribute),
			       &parameter) &&
		       (uintptr_t)die_origin(&parameter).addr == (uint64_t)wanted.value;
	}
	Dwarf_Op *ops;
	size_t count;
	return dwarf_getlocation(dwarf_attr(argument, DW_AT_location, &attribute), &ops, &count) ==
		       0 &&
	       count == 1 && ops->atom == DW_OP_reg0 + wanted.value;
}

static void add_passed_value(const struct function *function, struct dwarf_call *call,
			     struct location_op wanted, struct passed_values *out)
{
	Dwarf_Attribute attribute;
	Dwarf_Addr return_address;
	if (dwarf_formaddr(dwarf_attr(&call->die, DW_AT_call_return_pc, &attribute)
				   ?: dwarf_attr(&call->die, DW_AT_low_pc, &attribute),
			   &return_address) != 0 ||
	    !calls_directly(function, &call->die, return_address))
		return;
	struct passed_value passed = {return_address - 1, call->caller};
	die_for_each_child(argument, &call->die) {
		if (!is_wanted(&argument, wanted))
			continue;
		if ((dwarf_attr(&argument, DW_AT_call_value, &attribute) ||
		     dwarf_attr(&argument, DW_AT_GNU_call_site_value, &attribute)) &&
		    attribute_as_value(call->caller, &attribute, passed.pc, &passed.value))
			vec_push(out, passed);
		return;
	}
}

void function_passed_values(const struct function *function, struct location_op op,
			    struct passed_values *out)
{
	if (debuginfo_format(function->info) != DEBUGINFO_DWARF ||
	    may_reenter_by_tail_calls(function))
		return;
	struct dwarf_reader *reader = dwarf_reader_of(function->info);
	reader_walk_all_functions(reader);
	AUTO(vec) struct number_list numbers = {0};
	name_table_find(&reader->calls_by_callee, name_leaf(function->name), &numbers);
	vec_for_each(number, &numbers)
		add_passed_value(function, &reader->calls.items[*number], op, out);
}
