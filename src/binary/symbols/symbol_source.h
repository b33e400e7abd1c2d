// binary/symbols/symbol_source.h: an object's symbols as its files hold them, unmerged and
// unsorted.
#pragma once

#include "binary/elf/internal.h"

enum symbol_flag {
	SYMBOL_IS_LOCAL = 1 << 0,
	SYMBOL_IS_WEAK = 1 << 1,
	SYMBOL_IS_EXPORTED = 1 << 2,
	SYMBOL_IS_OLD_VERSION = 1 << 3,
	SYMBOL_IS_SIZE_INFERRED = 1 << 4,
};

// Strings lie in the files.
struct raw_symbol {
	const char *name, *file;
	uint64_t address;
	uint32_t size;
	uint32_t name_length; // without a version
	uint8_t kind, flags;
};

struct raw_symbols {
	VEC(struct raw_symbol) list;
	struct elf_file *mini_debug_info;
	struct arena arena;
};

void raw_symbols_read(struct object *object, struct raw_symbols *out);
void raw_symbols_drop(struct raw_symbols *symbols);

// Grows with what the files on this host offer, so that a stored index made from less is not used.
uint64_t object_symbol_wealth(struct object *object);

// Searches the tables in place, and answers in *ret. False if the names are in MiniDebugInfo or in
// Go's table, which cannot be searched so.
bool raw_symbols_define(struct object *object, const char *name, bool *ret);
