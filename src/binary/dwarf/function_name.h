// binary/dwarf/function_name.h: the name that stacks show for a function's DIE or an inlined
// call's.
#pragma once

#include "base/map.h"

#include <elfutils/libdw.h>

// What is remembered between the functions of one unit. A zeroed one is empty.
struct function_namer {
	struct map outlines; // by unit
};

// Of a DW_LANG_ number. C has no namespaces or methods, so its types need not be searched for code.
bool language_is_c(int language);

// NULL if it has no name. The caller frees it.
char *function_name_of(struct function_namer *namer, Dwarf_Die *die);
void function_namer_drop(struct function_namer *namer);
