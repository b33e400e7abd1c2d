// binary/debuginfo/debuginfo.h: the types, functions and variables of one file.
//
// They come from DWARF, from BTF, or from an index that the cache made of either. Everything is
// read on first use, belongs to the debuginfo and lasts as long as it does. One thread at a time
// may use it. Addresses are link-time ones. What is damaged is treated as absent.
#pragma once

#include "arch/arch.h"
#include "arch/code_range.h"
#include "base/error.h"
#include "base/vec.h"
#include "binary/debuginfo/type.h"

struct object;
struct debuginfo;

// A parameter, a local or a global. lang/codegen/location.h reads its value.
struct variable {
	const char *name;
	const struct type *type;
	const struct function *function; // NULL for a global
	bool is_parameter;
	// Where its name is visible. With no ranges, that is all of its function.
	const struct code_range *scope;
	size_t scope_count;
	uint32_t scope_depth; // an inner variable hides an outer one

	// The rest is read through binary/debuginfo/variable_location.h.
	bool is_blanket; // one location is claimed for all of its scope, prologue and all
	const struct location *locations;
	size_t location_count;
	uint64_t key;
};
struct variable_list VEC_OF(const struct variable *);

// One copy of a function's code: the function itself, a clone of it, or an inlined call.
struct function {
	const char *name;	  // as in the source; qualified in C++, with no parameter list
	const char *linkage_name; // NULL unless it is mangled or otherwise differs
	// Sorted and apart, with any .cold part. An inlined copy can have none.
	const struct code_range *ranges;
	size_t range_count;
	uint64_t entry;
	// Calls to the function arrive at `entry`. Not so for an inlined copy or a .part clone.
	bool is_call_entry;
	// The rest of a function that gcc split (.part): its entry is not the start of a call.
	bool is_split_part;
	bool is_clone; // .isra, .constprop, .part: its arguments may not follow the convention
	bool is_external;
	uint32_t inline_depth;	     // 0 is a real function, 1 a call inlined into one, ...
	const struct function *real; // the real function that holds it, which may be itself

	struct debuginfo *info;
	uint64_t key;
	struct function_body *body;
};
struct function_list VEC_OF(const struct function *);

// The index stores these numbers.
enum source_language { LANGUAGE_OTHER, LANGUAGE_GO, LANGUAGE_RUST, LANGUAGE_COUNT };

struct function_signature {
	const char *file; // where it is declared; NULL if unknown
	uint32_t line;
	enum source_language language;
	uint32_t compiler_version; // of Go or rustc: 19 for 1.19, or 0 if it is unknown
	const struct type *result; // in Go, a struct with a member for each result
	bool is_variadic;
	const struct variable *parameters; // in the source's order, even those optimised out
	size_t parameter_count;
};

// A place in the code, and the innermost function there.
struct code_point {
	uint64_t address;
	const struct function *function;
};
struct code_points VEC_OF(struct code_point);

enum debuginfo_format {
	DEBUGINFO_DWARF,
	DEBUGINFO_BTF,	 // this and the next know no lines and no locals, and know parameters
	DEBUGINFO_INDEX, // only at a function's entry
};

// Takes the object's DWARF, else its "debuginfo" attachment, else its BTF. ERROR_NOT_FOUND if it
// has none of them. The object must outlive *ret.
MUST_USE struct error *debuginfo_open(struct object *object, struct debuginfo **ret);
// The same, but the attachment comes first. It opens at once, and serves a function's entry.
MUST_USE struct error *debuginfo_open_for_entries(struct object *object, struct debuginfo **ret);
// From raw BTF, such as /sys/kernel/btf/vmlinux. Addresses come from the symbols of `object`.
// That may be NULL: then every function's entry is 0 and there are no globals.
MUST_USE struct error *debuginfo_open_btf(const char *path, struct object *object,
					  struct debuginfo **ret);
// For types alone, from any file that has them: a program, a relocatable .o file, or raw BTF.
MUST_USE struct error *debuginfo_open_types(const char *path, struct debuginfo **ret);
void debuginfo_destroy(struct debuginfo *info); // NULL is fine
DEFINE_DROP(debuginfo)

enum debuginfo_format debuginfo_format(const struct debuginfo *info);
const struct arch *debuginfo_arch(const struct debuginfo *info);

// NULL for DWARF. Otherwise an ERROR_NOT_FOUND which says that `what` ("the local variable x") is
// not known, and gives the `truestack cache add` line, ending in `flag` ("--probe 'f:3 x'").
MUST_USE struct error *debuginfo_require_dwarf(const struct debuginfo *info, const char *what,
					       const char *flag);

// Appends the index: all that BTF could say, and every function's parameters at its entry.
MUST_USE struct error *debuginfo_serialize(struct debuginfo *info, struct buffer *out);

// In the look-ups, a C++ name may leave out leading scopes: `run`, `Vm::run` or `toy::Vm::run`.
// An exact match comes first. Those that return a pointer return NULL if there is no such thing.

// kind is TYPE_STRUCT, TYPE_UNION or TYPE_ENUM for a tag. TYPE_TYPEDEF is for a bare name: a
// typedef, a base type or a C++ class. Where files define a name differently, the definition in
// the file of `context` wins. That may be NULL.
const struct type *debuginfo_find_type(struct debuginfo *info, enum type_kind kind,
				       const char *name, const struct function *context);
// Returns the enum that has the constant.
const struct type *debuginfo_find_enumerator(struct debuginfo *info, const char *name,
					     const struct function *context, int64_t *ret);
// A global, file-local or thread-local variable. `file` (or NULL) is the end of its source file's
// path. Without it the file of `context` (or NULL) comes first, and then external variables.
const struct variable *debuginfo_find_global(struct debuginfo *info, const char *name,
					     const char *file, const struct function *context);

// Appends every copy of the functions whose source or linkage name matches a name or a glob, in
// order of entry. A clone's symbol, such as `f.isra.0`, gives that clone.
void debuginfo_find_functions(struct debuginfo *info, const char *pattern,
			      struct function_list *out);
// Appends the real function at an address, and then each call inlined there, outermost first.
void debuginfo_functions_at(struct debuginfo *info, uint64_t address, struct function_list *out);

// Append where a line's code starts: once in each copy of each function that has some. `file` is
// the end of a path. If the line has no code, the error names the nearest ones that have.
MUST_USE struct error *debuginfo_find_line(struct debuginfo *info, const char *file, uint32_t line,
					   struct code_points *out);
// The same within one copy, for the line `offset` lines below its declaration.
MUST_USE struct error *function_find_line(const struct function *function, uint32_t offset,
					  struct code_points *out);

enum debuginfo_name_kind {
	DEBUGINFO_FUNCTION,
	DEBUGINFO_GLOBAL,
	DEBUGINFO_TYPEDEF,
	DEBUGINFO_STRUCT,
	DEBUGINFO_UNION,
	DEBUGINFO_ENUM,
	DEBUGINFO_ENUMERATOR,
	DEBUGINFO_NAME_KIND_COUNT,
};
void debuginfo_offer_names(struct debuginfo *info, enum debuginfo_name_kind kind,
			   struct near *near);

const struct function_signature *function_signature(const struct function *function); // not NULL
// Whether LLVM may have dropped parameters or results, if it could see all the function's callers.
bool function_may_be_altered(const struct function *function);
bool function_contains(const struct function *function, uint64_t address);

#define ANY_ADDRESS UINT64_MAX
// Appends the parameters and then the locals that are visible at an address, without those that
// are hidden. With ANY_ADDRESS it appends them all, so a name can come more than once.
void function_variables(const struct function *function, uint64_t address,
			struct variable_list *out);
// Appends the place (return address minus 1) of each call in the function's ranges.
void function_calls(const struct function *function, struct code_points *out);

// Whether a global or a static local has one address. A thread-local one's is its offset in the
// file's TLS block, as in the symbol table.
bool variable_fixed_address(const struct variable *variable, uint64_t *address,
			    bool *is_thread_local);
