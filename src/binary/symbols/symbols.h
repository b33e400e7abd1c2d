// binary/symbols/symbols.h: the symbols that a file defines.
//
// They come from .symtab, .dynsym, the debug file, MiniDebugInfo, Go's own table or a cache entry,
// merged, with versions (@GLIBC_2.2.5) removed. Nothing here opens DWARF. Strings belong to the
// object.
#pragma once

#include "base/vec.h"
#include "binary/elf/object.h"

enum symbol_kind {
	SYMBOL_FUNCTION,
	SYMBOL_INDIRECT, // an IFUNC: the address is that of its resolver
	SYMBOL_DATA,
	SYMBOL_THREAD_LOCAL, // the address is an offset in the file's TLS segment
	SYMBOL_LABEL,	     // of no stated type
	SYMBOL_PLT,	     // a stub, named "name@plt"
};

struct symbol {
	const char *name; // as the linker saw it: mangled, and with any .cold or .isra.0
	const char *file; // the source file of a local symbol, else ""
	uint64_t address, size;
	enum symbol_kind kind;
	bool is_local;
	bool is_size_inferred; // from its code, as it states none
	bool is_exported;      // in .dynsym
	bool is_old_version;   // name@VERSION, which new programs do not link to
};

struct symbol_list VEC_OF(struct symbol);

// Cheap enough to ask of every file that a process maps.
bool object_defines(struct object *object, const char *name);

// Appends every symbol of that name: global ones first, and the current version before old ones.
void object_find_symbols(struct object *object, const char *name, struct symbol_list *out);
// The first of those.
bool object_find_symbol(struct object *object, const char *name, struct symbol *ret);
// Appends all code of a function: f, f.cold, f.part.0, f.isra.0, f.constprop.0, f.lto_priv.0,
// f.llvm.1. A C++ or Rust function is also found by the name that stacks show: ns::Class::f.
void object_find_function(struct object *object, const char *name, struct symbol_list *out);

// The symbol whose extent holds address. Of aliases, the one that users know.
bool object_symbol_at(struct object *object, uint64_t address, struct symbol *ret);
// The function that a part or a clone was made from, by the alias that users know.
bool object_function_of_part(struct object *object, const struct symbol *part, struct symbol *ret);

// All of them, by address.
size_t object_symbol_count(struct object *object);
struct symbol object_symbol(struct object *object, size_t index);

// The length of name without what a compiler adds to a part or a clone: 1 for "f.isra.0.cold".
size_t symbol_stem_length(const char *name);
bool symbol_is_cold_part(const char *name); // which is jumped to, never called
// The name that stacks show: the stem, demangled, with no parameters or hash. The caller frees it.
NEVER_NULL char *symbol_display_name(const char *name);
// The parameters of a C++ function, as in "(int) const", or NULL. The caller frees it.
char *symbol_signature(const char *name);
