// Attributes, units, scopes, and the tables of names.
#include "base/util.h"
#include "binary/debuginfo/from_dwarf/reader.h"
#include "binary/dwarf/function_name.h"

enum { MAX_ORIGINS = 16, LANGUAGE_CXX17 = 0x2a, LANGUAGE_CXX20 = 0x2b };

bool die_flag(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	bool flag;
	return dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &flag) == 0 && flag;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t fallback)
{
	Dwarf_Attribute found;
	Dwarf_Word number;
	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &number) == 0
		       ? number
		       : fallback;
}

bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *ret)
{
	Dwarf_Attribute found;
	return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), ret) != NULL;
}

const char *die_linkage_name(Dwarf_Die *die)
{
	Dwarf_Attribute found;
	return dwarf_formstring(
		dwarf_attr_integrate(die, DW_AT_linkage_name, &found)
			?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &found));
}

static Dwarf_Die follow(Dwarf_Die die, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Die next;
	for (int i = 0;
	     i < MAX_ORIGINS && dwarf_formref_die(dwarf_attr(&die, attribute, &found), &next); i++)
		die = next;
	return die;
}

Dwarf_Die die_origin(Dwarf_Die *die)
{
	return follow(*die, DW_AT_abstract_origin);
}

struct dwarf_unit *die_unit(struct dwarf_reader *reader, Dwarf_Die *die)
{
	union map_value *known = map_slot(&reader->units, (uintptr_t)die->cu, NULL);
	if (known->pointer)
		return known->pointer;
	struct dwarf_unit *unit = known->pointer =
		ARENA_NEW(&reader->info.arena, struct dwarf_unit);
	if (!dwarf_diecu(die, &unit->die, NULL, NULL))
		unit->die = *die;
	unit->language = dwarf_srclang(&unit->die);
	unit->path = dwarf_diename(&unit->die);
	Dwarf_Attribute found;
	const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &found));
	if (folder && unit->path && unit->path[0] != '/')
		unit->path = arena_printf(&reader->info.arena, "%s/%s", folder, unit->path);
	return unit;
}

bool unit_is_c(const struct dwarf_unit *unit)
{
	return language_is_c(unit->language);
}

bool unit_is_cxx(const struct dwarf_unit *unit)
{
	int language = unit->language;
	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
	       language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
	       language == LANGUAGE_CXX17 || language == LANGUAGE_CXX20;
}

enum source_language die_language(struct dwarf_reader *reader, Dwarf_Die *die)
{
	int language = die_unit(reader, die)->language;
	return language == DW_LANG_Go	  ? LANGUAGE_GO
	       : language == DW_LANG_Rust ? LANGUAGE_RUST
					  : LANGUAGE_OTHER;
}

static bool is_scope(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_structure_type ||
	       tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static void collect_scopes(struct dwarf_reader *reader, struct dwarf_unit *unit, Dwarf_Die *parent,
			   uint32_t outer, int depth)
{
	uint32_t open = 0; // the scope that the next sibling ends
	die_for_each_child(child, parent) {
		if (open)
			unit->scopes.items[open - 1].end = (uintptr_t)child.addr;
		open = 0;
		if (!is_scope(dwarf_tag(&child)) || dwarf_haschildren(&child) <= 0 ||
		    depth == DWARF_MAX_NESTING)
			continue;
		struct dwarf_scope around =
			outer ? unit->scopes.items[outer - 1] : (struct dwarf_scope){0};
		Dwarf_Die named = follow(child, DW_AT_signature);
		const char *name = dwarf_diename(&named);
		// A nested class that is defined outside has the scope of its declaration.
		if (name && dwarf_hasattr(&child, DW_AT_specification))
			name = die_qualified_name(reader, &child);
		else if (name && around.name)
			name = arena_printf(&reader->info.arena, "%s::%s", around.name, name);
		vec_push(&unit->scopes, (struct dwarf_scope){(uintptr_t)child.addr + 1, UINTPTR_MAX,
							     name ?: around.name, outer});
		open = unit->scopes.count;
		collect_scopes(reader, unit, &child, open, depth + 1);
	}
}

static const char *scope_of(struct dwarf_reader *reader, Dwarf_Die *die)
{
	Dwarf_Die declared = follow(die_origin(die), DW_AT_specification);
	struct dwarf_unit *unit = die_unit(reader, &declared);
	if (!unit->has_scopes && !unit_is_c(unit)) {
		unit->has_scopes = true;
		collect_scopes(reader, unit, &unit->die, 0, 0);
	}
	uintptr_t at = (uintptr_t)declared.addr;
	size_t low = 0, high = unit->scopes.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (unit->scopes.items[middle].start <= at)
			low = middle + 1;
		else
			high = middle;
	}
	// A last child has no end of its own, so the answer is inside every scope that ended.
	size_t found = low;
	for (size_t i = low; i; i = unit->scopes.items[i - 1].outer)
		if (at >= unit->scopes.items[i - 1].end)
			found = unit->scopes.items[i - 1].outer;
	return found ? unit->scopes.items[found - 1].name : NULL;
}

const char *die_qualified_name(struct dwarf_reader *reader, Dwarf_Die *die)
{
	const char *leaf = dwarf_diename(die), *scope = leaf ? scope_of(reader, die) : NULL;
	return scope ? arena_printf(&reader->info.arena, "%s::%s", scope, leaf) : leaf;
}

uint32_t reader_add_name(struct dwarf_reader *reader, Dwarf_Die *die, const char *leaf,
			 struct dwarf_unit *unit)
{
	vec_push(&reader->names, (struct dwarf_name){*die, leaf, unit});
	return reader->names.count - 1;
}

struct name_pass {
	struct dwarf_reader *reader;
	enum debuginfo_name_kind kind;
	struct dwarf_unit *unit;
	struct map imported;
};

static bool is_of_kind(int tag, enum debuginfo_name_kind kind)
{
	switch (tag) {
	case DW_TAG_subprogram:
		return kind == DEBUGINFO_FUNCTION;
	case DW_TAG_variable:
		return kind == DEBUGINFO_GLOBAL;
	case DW_TAG_typedef:
	case DW_TAG_base_type:
		return kind == DEBUGINFO_TYPEDEF;
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
		return kind == DEBUGINFO_STRUCT;
	case DW_TAG_union_type:
		return kind == DEBUGINFO_UNION;
	case DW_TAG_enumeration_type:
		return kind == DEBUGINFO_ENUM || kind == DEBUGINFO_ENUMERATOR;
	default:
		return false;
	}
}

static void add_name(struct name_pass *pass, Dwarf_Die *die, const char *leaf)
{
	if (leaf)
		name_table_add(&pass->reader->tables[pass->kind], leaf,
			       reader_add_name(pass->reader, die, leaf, pass->unit));
}

static void add_names_of(struct name_pass *pass, Dwarf_Die *die)
{
	if (pass->kind == DEBUGINFO_ENUMERATOR) {
		die_for_each_child(enumerator, die)
			add_name(pass, die, dwarf_diename(&enumerator));
		return;
	}
	bool is_defined = pass->kind == DEBUGINFO_GLOBAL
				  ? dwarf_hasattr(die, DW_AT_location) ||
					    dwarf_hasattr(die, DW_AT_const_value)
				  : !dwarf_hasattr(die, DW_AT_declaration) &&
					    !dwarf_hasattr(die, DW_AT_signature);
	if (is_defined)
		add_name(pass, die, dwarf_diename(die));
}

static void collect_names(struct name_pass *pass, Dwarf_Die *parent, int depth)
{
	if (depth == DWARF_MAX_NESTING)
		return;
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);
		if (is_of_kind(tag, pass->kind))
			add_names_of(pass, &child);
		Dwarf_Die imported;
		bool is_new = false;
		if (tag == DW_TAG_imported_unit && die_reference(&child, DW_AT_import, &imported) &&
		    dwarf_tag(&imported) == DW_TAG_partial_unit)
			map_slot(&pass->imported, (uintptr_t)imported.addr, &is_new);
		if (is_new)
			collect_names(pass, &imported, depth + 1);
		else if (is_scope(tag) && !unit_is_c(pass->unit))
			collect_names(pass, &child, depth + 1);
	}
}

static const struct name_table *table_of(struct dwarf_reader *reader, enum debuginfo_name_kind kind)
{
	struct name_pass pass = {reader, kind};
	Dwarf_Die die;
	for (Dwarf_CU *position = NULL;
	     !reader->has_table[kind] && reader_next_unit(reader, &position, &die);) {
		pass.unit = die_unit(reader, &die);
		if (dwarf_tag(&die) != DW_TAG_partial_unit)
			collect_names(&pass, &die, 0);
	}
	map_drop(&pass.imported);
	reader->has_table[kind] = true;
	return &reader->tables[kind];
}

static bool has_code(Dwarf_Die *die)
{
	return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

// A function that has no code of its own is the origin of copies, which could be anywhere.
static void add_inner_functions(struct dwarf_reader *reader, const char *leaf,
				struct number_list *numbers)
{
	size_t kept = 0;
	vec_for_each(number, numbers)
		if (has_code(&reader->names.items[*number].die))
			numbers->items[kept++] = *number;
	bool may_have_more =
		!leaf || kept < numbers->count || (kept && starts_with(leaf, "operator"));
	numbers->count = kept;
	if (may_have_more) {
		reader_walk_all_functions(reader);
		name_table_find(&reader->inner_functions, leaf, numbers);
	}
}

// Link-time optimisation moves definitions to a unit of its own, and leaves origins behind.
static const char *source_of(struct dwarf_reader *reader, struct dwarf_name *entry)
{
	Dwarf_Die origin = die_origin(&entry->die);
	return (origin.cu != entry->die.cu ? die_unit(reader, &origin)->path : NULL)
		       ?: entry->unit->path;
}

void reader_names(struct debuginfo *info, enum debuginfo_name_kind kind, const char *leaf,
		  struct name_list *out)
{
	struct dwarf_reader *reader = dwarf_reader_of(info);
	AUTO(vec) struct number_list numbers = {0};
	name_table_find(table_of(reader, kind), leaf, &numbers);
	if (kind == DEBUGINFO_FUNCTION)
		add_inner_functions(reader, leaf, &numbers);
	vec_for_each(number, &numbers) {
		struct dwarf_name entry = reader->names.items[*number];
		struct name name = {entry.leaf, .unit = source_of(reader, &entry), .key = *number};
		// The constants of an `enum class` are in its scope.
		bool is_scoped =
			kind == DEBUGINFO_ENUMERATOR && die_flag(&entry.die, DW_AT_enum_class);
		name.scope = is_scoped ? die_qualified_name(reader, &entry.die)
				       : scope_of(reader, &entry.die);
		if (kind == DEBUGINFO_FUNCTION)
			name.linkage = die_linkage_name(&entry.die);
		name.is_external = kind == DEBUGINFO_GLOBAL && die_flag(&entry.die, DW_AT_external);
		vec_push(out, name);
	}
}
