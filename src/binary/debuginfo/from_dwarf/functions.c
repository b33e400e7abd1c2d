// The copies of functions, and the variables in each.
#include "base/util.h"
#include "binary/debuginfo/convention/convention.h"
#include "binary/debuginfo/from_dwarf/reader.h"
#include "binary/symbols/symbols.h"

// Linkers leave the DWARF of code that they discard, with its address set to 0, 1 or -1.
static bool is_linked(struct dwarf_reader *reader, uint64_t address)
{
	struct object *object = reader->info.object;
	const struct object_segment *segment = object_segment_at(object, address);
	return address > 1 &&
	       (segment ? segment->flags & PF_X : !object_layout(object)->segment_count);
}

// In the order of the DWARF, in which the entry comes first.
static void read_ranges(struct dwarf_reader *reader, Dwarf_Die *die, struct code_ranges *out)
{
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start <= end && is_linked(reader, start))
			vec_push(out, (struct code_range){start, end});
}

static void die_ranges(struct dwarf_reader *reader, Dwarf_Die *die, struct code_ranges *out)
{
	read_ranges(reader, die, out);
	code_ranges_normalize(out);
}

static uint64_t read_entry(Dwarf_Die *die, uint64_t first_address)
{
	Dwarf_Attribute attribute;
	Dwarf_Addr entry;
	if (!dwarf_attr(die, DW_AT_entry_pc, &attribute))
		return first_address;
	if (dwarf_formaddr(&attribute, &entry) == 0)
		return entry;
	return dwarf_formudata(&attribute, &entry) == 0 ? first_address + entry : first_address;
}

// Only its symbol tells a clone from the function that it was made of.
static void classify_real(struct dwarf_reader *reader, struct function *function)
{
	struct symbol symbol;
	const char *suffix = "";
	if (object_symbol_at(reader->info.object, function->entry, &symbol))
		suffix = symbol.name + symbol_stem_length(symbol.name);
	function->is_split_part = strstr(suffix, ".part.");
	function->is_clone = function->is_split_part || strstr(suffix, ".isra.") ||
			     strstr(suffix, ".constprop.") || strstr(suffix, ".specialized.");
	function->is_call_entry = !function->is_split_part;
}

// gcc splits a function, and may then inline the rest back, as if the declaration had called it.
static bool is_inlined_part(Dwarf_Die *die, const struct function *outer)
{
	return die_origin(die).addr == die_origin(function_die(outer)).addr &&
	       die_number(die, DW_AT_call_line, 0) == die_number(die, DW_AT_decl_line, 1) &&
	       die_number(die, DW_AT_call_column, 0) == die_number(die, DW_AT_decl_column, 0);
}

static const struct function *make_function(struct dwarf_reader *reader, Dwarf_Die *die,
					    const struct function *outer)
{
	const struct function *known = map_pointer(&reader->functions, (uintptr_t)die->addr);
	if (known)
		return known;
	AUTO(vec) struct code_ranges ranges = {0};
	read_ranges(reader, die, &ranges);
	if (!ranges.count)
		return NULL;
	uint64_t entry = read_entry(die, ranges.items[0].start);
	code_ranges_normalize(&ranges);
	if (outer ? !function_contains(outer->real, entry) && !ranges.count
		  : !code_ranges_contain(ranges.items, ranges.count, entry))
		return NULL;

	struct dwarf_function *made = ARENA_NEW(&reader->info.arena, struct dwarf_function);
	struct function *function = &made->function;
	made->die = *die;
	*function = (struct function){
		.name = die_qualified_name(reader, die) ?: die_linkage_name(die) ?: "",
		.linkage_name = die_linkage_name(die),
		.ranges = KEEP(&reader->info, &ranges),
		.range_count = ranges.count,
		.entry = entry,
		.is_split_part = outer && is_inlined_part(die, outer),
		.is_external = die_flag(die, DW_AT_external),
		.inline_depth = outer ? outer->inline_depth + 1 : 0,
		.real = outer ? outer->real : function,
		.info = &reader->info,
	};
	if (!outer)
		classify_real(reader, function);
	else if (!function_contains(outer->real, entry))
		function->entry = ranges.items[0].start;
	map_slot(&reader->functions, (uintptr_t)die->addr, NULL)->pointer = made;
	return function;
}

const struct function *die_as_function(struct dwarf_reader *reader, Dwarf_Die *die)
{
	if (dwarf_tag(die) == DW_TAG_subprogram)
		return make_function(reader, die, NULL);
	return map_pointer(&reader->functions, (uintptr_t)die->addr); // the walk has made it
}

struct function_walk {
	const struct function *function; // that the DIEs are code of, or NULL
	bool is_inner;			 // where the pass for names does not look
	int depth;
};

static void walk_functions(struct dwarf_reader *reader, struct dwarf_unit *unit, Dwarf_Die *parent,
			   struct function_walk walk);

static void walk_function(struct dwarf_reader *reader, struct dwarf_unit *unit, Dwarf_Die *die,
			  struct function_walk walk)
{
	bool is_inlined = dwarf_tag(die) == DW_TAG_inlined_subroutine;
	if (is_inlined && !walk.function)
		return;
	walk.function = make_function(reader, die, is_inlined ? walk.function : NULL);
	if (walk.function)
		vec_push(&unit->functions, walk.function);
	const char *leaf = walk.function && walk.is_inner ? dwarf_diename(die) : NULL;
	if (leaf)
		name_table_add(&reader->inner_functions, leaf,
			       reader_add_name(reader, die, leaf, unit));
	walk.is_inner = true;
	walk_functions(reader, unit, die, walk);
}

static void walk_functions(struct dwarf_reader *reader, struct dwarf_unit *unit, Dwarf_Die *parent,
			   struct function_walk walk)
{
	if (++walk.depth > DWARF_MAX_NESTING)
		return;
	die_for_each_child(child, parent) {
		switch (dwarf_tag(&child)) {
		case DW_TAG_subprogram:
		case DW_TAG_inlined_subroutine:
			if (!dwarf_hasattr(&child, DW_AT_declaration))
				walk_function(reader, unit, &child, walk);
			break;
		case DW_TAG_structure_type:
		case DW_TAG_class_type:
		case DW_TAG_union_type:
			if (!unit_is_c(unit))
				walk_functions(reader, unit, &child, walk);
			break;
		case DW_TAG_namespace:
		case DW_TAG_module:
		case DW_TAG_lexical_block:
		case DW_TAG_try_block:
		case DW_TAG_catch_block:
			walk_functions(reader, unit, &child, walk);
			break;
		default:
			if (walk.function && die_is_call(&child))
				reader_add_call(reader, &child, walk.function->real);
		}
	}
}

static const struct function_list *functions_of(struct dwarf_reader *reader, Dwarf_Die *unit_die)
{
	struct dwarf_unit *unit = die_unit(reader, unit_die);
	if (!unit->has_functions)
		walk_functions(reader, unit, unit_die, (struct function_walk){0});
	unit->has_functions = true;
	return &unit->functions;
}

void reader_walk_all_functions(struct dwarf_reader *reader)
{
	Dwarf_Die die;
	for (Dwarf_CU *position = NULL;
	     !reader->has_all_functions && object_next_unit(reader->info.object, &position, &die);)
		functions_of(reader, &die);
	reader->has_all_functions = true;
}

void reader_functions_near(struct debuginfo *info, uint64_t address, struct function_list *out)
{
	Dwarf_Die die;
	if (!object_unit_at(info->object, address, &die))
		return;
	const struct function_list *functions = functions_of(dwarf_reader_of(info), &die);
	vec_for_each(function, functions)
		if (function_contains(*function, address))
			vec_push(out, *function);
}

struct variable_vec VEC_OF(struct variable);
struct die_list VEC_OF(Dwarf_Die);

static void collect_parameters(Dwarf_Die *parent, bool may_have_packs, struct die_list *out,
			       bool *is_variadic)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);
		*is_variadic |= tag == DW_TAG_unspecified_parameters;
		if (tag == DW_TAG_formal_parameter)
			vec_push(out, child);
		else if (tag == DW_TAG_GNU_formal_parameter_pack && may_have_packs)
			collect_parameters(&child, false, out, is_variadic);
	}
}

static void add_parameter(const struct function *function, Dwarf_Die *die, struct variable_vec *out)
{
	struct variable parameter = die_as_variable(dwarf_reader_of(function->info), die, function);
	parameter.is_parameter = true;
	if (!parameter.name)
		parameter.name = arena_printf(&function->info->arena, "arg%zu", out->count + 1);
	vec_push(out, parameter);
}

// A copy lists its parameters in any order, and may leave some out. Its origin has them all.
static void read_parameters(const struct function *function, struct function_signature *signature)
{
	Dwarf_Die origin = die_origin(function_die(function));
	AUTO(vec) struct die_list declared = {0};
	AUTO(vec) struct die_list own = {0};
	collect_parameters(&origin, true, &declared, &signature->is_variadic);
	collect_parameters(function_die(function), true, &own, &signature->is_variadic);
	AUTO(vec) struct variable_vec parameters = {0};
	vec_for_each(wanted, &declared) {
		Dwarf_Die *match = NULL;
		vec_for_each(candidate, &own)
			if (!match && candidate->addr && die_origin(candidate).addr == wanted->addr)
				match = candidate;
		// The variants of a constructor take different hidden parameters.
		if (match || !starts_with(dwarf_diename(wanted) ?: "", "__") ||
		    !die_flag(wanted, DW_AT_artificial))
			add_parameter(function, match ?: wanted, &parameters);
		if (match)
			match->addr = NULL;
	}
	vec_for_each(extra, &own)
		if (extra->addr && !dwarf_hasattr(extra, DW_AT_abstract_origin))
			add_parameter(function, extra, &parameters);
	signature->parameters = KEEP(function->info, &parameters);
	signature->parameter_count = parameters.count;
}

// Go lists its results among the parameters, some of them twice. They become locals. Only the copy
// itself has those that are blank.
static void read_go_parameters(const struct function *function,
			       struct function_signature *signature, struct variable_vec *locals)
{
	AUTO(vec) struct die_list dies = {0};
	AUTO(vec) struct variable_vec parameters = {0};
	collect_parameters(function_die(function), false, &dies, &signature->is_variadic);
	vec_for_each(die, &dies) {
		bool is_result = die_flag(die, DW_AT_variable_parameter);
		struct variable_vec *list = is_result ? locals : &parameters;
		add_parameter(function, die, list);
		struct variable *added = vec_last(list);
		added->is_parameter = !is_result;
		for (struct variable *earlier = list->items; earlier < added; earlier++) {
			if (!streq(earlier->name, added->name) || streq(added->name, "_"))
				continue;
			if (!earlier->location_count)
				*earlier = *added;
			list->count--;
			break;
		}
	}
	signature->parameters = KEEP(function->info, &parameters);
	signature->parameter_count = parameters.count;
	signature->result = go_results_type(function->info, locals->items, locals->count);
}

// "Go cmd/compile go1.19.8; regabi", or "clang LLVM (rustc version 1.63.0)".
static void read_producer(struct dwarf_unit *unit, Dwarf_Die *die, struct function_body *body)
{
	Dwarf_Attribute found;
	const char *producer =
		dwarf_formstring(dwarf_attr(&unit->die, DW_AT_producer, &found)) ?: "";
	bool is_go = body->signature.language == LANGUAGE_GO;
	const char *lead = is_go ? "go1." : "rustc version 1.", *version = strstr(producer, lead);
	body->signature.compiler_version = version ? strtoul(version + strlen(lead), NULL, 10) : 0;
	body->uses_only_stack = is_go && !strstr(producer, "regabi");
	// clang describes the calls of optimised functions only.
	body->is_optimised_by_clang =
		strstr(producer, "clang version") && (dwarf_hasattr(die, DW_AT_call_all_calls) ||
						      dwarf_hasattr(die, DW_AT_GNU_all_call_sites));
}

static bool has_variable(const struct variable_vec *variables, uint64_t key)
{
	vec_for_each(variable, variables)
		if (variable->key == key)
			return true;
	return false;
}

// `block` has the scope of those in `parent`. Under an origin, only the missing ones are wanted.
static void read_block_variables(Dwarf_Die *parent, const struct variable *block, bool is_origin,
				 struct variable_vec *out)
{
	die_for_each_child(child, parent) {
		if (dwarf_tag(&child) != DW_TAG_variable ||
		    dwarf_hasattr(&child, DW_AT_declaration) ||
		    (is_origin && has_variable(out, (uintptr_t)child.addr)))
			continue;
		struct variable local = die_as_variable(dwarf_reader_of(block->function->info),
							&child, block->function);
		local.scope = block->scope;
		local.scope_count = block->scope_count;
		local.scope_depth = block->scope_depth;
		if (local.name &&
		    !(die_flag(&child, DW_AT_artificial) && starts_with(local.name, "__")))
			vec_push(out, local);
	}
}

static void read_locals(Dwarf_Die *parent, const struct variable *block, struct variable_vec *out)
{
	struct debuginfo *info = block->function->info;
	Dwarf_Die origin = die_origin(parent);
	read_block_variables(parent, block, false, out);
	// Only the origin has the static ones, and those that are optimised out.
	if (origin.addr != parent->addr)
		read_block_variables(&origin, block, true, out);
	die_for_each_child(child, parent) {
		if (dwarf_tag(&child) != DW_TAG_lexical_block ||
		    block->scope_depth == DWARF_MAX_NESTING)
			continue;
		struct variable inner = *block;
		inner.scope_depth++;
		if (dwarf_hasattr(&child, DW_AT_low_pc) || dwarf_hasattr(&child, DW_AT_ranges)) {
			AUTO(vec) struct code_ranges ranges = {0};
			die_ranges(dwarf_reader_of(info), &child, &ranges);
			if (!ranges.count)
				continue;
			inner.scope = KEEP(info, &ranges);
			inner.scope_count = ranges.count;
		}
		read_locals(&child, &inner, out);
	}
}

void reader_read_body(const struct function *function, struct function_body *body)
{
	struct dwarf_reader *reader = dwarf_reader_of(function->info);
	Dwarf_Die *die = function_die(function), origin = die_origin(die);
	struct dwarf_unit *unit = die_unit(reader, &origin);
	if (!unit->path)
		unit = die_unit(reader, die);
	body->unit = unit->path;
	body->signature.file = die_declaring_file(die);
	body->signature.line = die_number(die, DW_AT_decl_line, 0);
	body->signature.result = die_type(reader, die);
	body->signature.language = die_language(reader, &unit->die);
	read_producer(unit, die, body);
	AUTO(vec) struct variable_vec locals = {0};
	if (body->signature.language == LANGUAGE_GO)
		read_go_parameters(function, &body->signature, &locals);
	else
		read_parameters(function, &body->signature);
	read_locals(die, &(struct variable){.function = function}, &locals);
	body->locals = KEEP(function->info, &locals);
	body->local_count = locals.count;
	body->base_register = function_base_register(function->real);
	body->follows_convention =
		!function->inline_depth && !function->is_clone &&
		(unit_is_c(unit) || unit_is_cxx(unit) ||
		 body->signature.language != LANGUAGE_OTHER) &&
		die_number(die, DW_AT_calling_convention, DW_CC_normal) == DW_CC_normal;
}
