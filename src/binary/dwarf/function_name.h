// binary/dwarf/function_name.h: the name that stacks show for a function's DIE or an inlined
// call's.
#pragma once

#include "base/map.h"

#include <elfutils/libdw.h>

// What is remembered between the functions of one unit. A zeroed one is empty.
struct function_namer {
	struct map outlines; // by unit
};

// Whether the unit's language is known to have no namespaces or methods.
bool unit_is_plain_c(Dwarf_Die *unit);

// NULL if it has no name. The caller frees it.
char *function_name_of(struct function_namer *namer, Dwarf_Die *die);
void function_namer_drop(struct function_namer *namer);
