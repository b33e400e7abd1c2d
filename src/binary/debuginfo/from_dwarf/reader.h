// binary/debuginfo/from_dwarf/reader.h: the state that the files which read DWARF share.
//
// Nothing is read until it is asked for. Each kind of name costs one pass over the top level of
// every unit. The insides of functions are walked a unit at a time, and all of them only to find
// the copies of an inline function or the callers of a function.
#pragma once

#include "binary/debuginfo/name_table.h"
#include "binary/dwarf/cfi_index.h"
#include "binary/dwarf/dwarf.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

enum { DWARF_MAX_NESTING = 256 };

struct dwarf_function {
	struct function function;
	Dwarf_Die die;
};

// A namespace or a class, and the DIEs inside it.
struct dwarf_scope {
	uintptr_t start, end;
	const char *name; // qualified
	uint32_t outer;	  // index + 1, or 0
};

struct dwarf_unit {
	Dwarf_Die die;
	const char *path;
	int language;
	bool has_scopes, has_functions;
	VEC(struct dwarf_scope) scopes; // by start
	struct function_list functions; // each real one, followed by those inlined into it
};

// A DIE that has a name. For an enumerator it is the enum's.
struct dwarf_name {
	Dwarf_Die die;
	const char *leaf;
	struct dwarf_unit *unit; // that holds or imports it
};

struct dwarf_call {
	Dwarf_Die die;
	const struct function *caller; // a real function
};

struct dwarf_reader {
	struct debuginfo info;
	struct map units;	      // by Dwarf_CU
	struct map types, functions;  // by the DIE's address in memory
	struct map definitions;	      // of declared types, by a hash of name and kind
	VEC(struct dwarf_name) names; // a name's key indexes these
	struct name_table tables[DEBUGINFO_NAME_KIND_COUNT];
	bool has_table[DEBUGINFO_NAME_KIND_COUNT];
	struct name_table inner_functions; // inlined or nested, in the units walked so far
	VEC(struct dwarf_call) calls;
	struct name_table calls_by_callee;
	bool has_all_functions;
	int type_depth;
	struct cfi_index cfi;
	Dwfl *relocator; // these two stand in for the object, for a .o file
	Dwarf *relocated;
};

static inline struct dwarf_reader *dwarf_reader_of(struct debuginfo *info)
{
	return (struct dwarf_reader *)info;
}

static inline Dwarf_Die *function_die(const struct function *function)
{
	return &((struct dwarf_function *)function)->die;
}

#define die_for_each_child(child, parent)                                                       \
	for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) == 0 ? &child : NULL; more_; \
	     more_ = dwarf_siblingof(&child, &child) == 0 ? &child : NULL)

// reader.c. As object_next_unit().
bool reader_next_unit(struct dwarf_reader *reader, Dwarf_CU **position, Dwarf_Die *ret);

// names.c. Attributes are inherited from a DIE's origin or declaration.
bool die_flag(Dwarf_Die *die, unsigned attribute);
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t fallback);
bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *ret);
const char *die_linkage_name(Dwarf_Die *die);
Dwarf_Die die_origin(Dwarf_Die *die); // the abstract DIE that it is a copy of, or itself
const char *die_qualified_name(struct dwarf_reader *reader, Dwarf_Die *die); // NULL if it has none
NEVER_NULL struct dwarf_unit *die_unit(struct dwarf_reader *reader, Dwarf_Die *die);
bool unit_is_c(const struct dwarf_unit *unit);
bool unit_is_cxx(const struct dwarf_unit *unit);
enum source_language die_language(struct dwarf_reader *reader, Dwarf_Die *die);
uint32_t reader_add_name(struct dwarf_reader *reader, Dwarf_Die *die, const char *leaf,
			 struct dwarf_unit *unit);
void reader_names(struct debuginfo *info, enum debuginfo_name_kind kind, const char *leaf,
		  struct name_list *out);

// types.c
const struct type *die_as_type(struct dwarf_reader *reader, Dwarf_Die *die);
const struct type *die_type(struct dwarf_reader *reader, Dwarf_Die *die); // its DW_AT_type

// functions.c
const struct function *die_as_function(struct dwarf_reader *reader, Dwarf_Die *die); // or NULL
void reader_walk_all_functions(struct dwarf_reader *reader);
void reader_functions_near(struct debuginfo *info, uint64_t address, struct function_list *out);
void reader_read_body(const struct function *function, struct function_body *body);

// locations.c. `function` may be NULL for a global.
struct variable die_as_variable(struct dwarf_reader *reader, Dwarf_Die *die,
				const struct function *function);
bool attribute_as_value(const struct function *function, Dwarf_Attribute *attribute, uint64_t pc,
			struct location_piece *ret);
int function_base_register(const struct function *function);
// The CFA is register + offset.
bool function_cfa_rule(const struct function *function, uint64_t pc, unsigned *number,
		       int64_t *offset);

// calls.c
bool die_is_call(Dwarf_Die *die);
void reader_add_call(struct dwarf_reader *reader, Dwarf_Die *die, const struct function *caller);

// lines.c
const char *die_declaring_file(Dwarf_Die *die); // or NULL
