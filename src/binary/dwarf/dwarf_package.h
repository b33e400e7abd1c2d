// binary/dwarf/dwarf_package.h: a .dwp file, which holds the split units of one program.
//
// Its sections are those of all the .dwo files, one after another, and .debug_cu_index says which
// part of each belongs to which unit. libdw before 0.191 reads only .dwo files, so a unit is cut
// out as one when it is first needed.
#pragma once

#include "binary/elf/elf_file.h"
#include "binary/elf/object.h"

struct dwarf_package;

// Looks beside the object and beside its debug file. NULL if there is none that can be read.
struct dwarf_package *dwarf_package_find(struct object *object);
void dwarf_package_destroy(struct dwarf_package *package); // NULL is fine

// Fills an empty buffer with the .dwo file of the unit with that id. False if the package lacks it.
bool dwarf_package_extract(struct dwarf_package *package, uint64_t unit_id, struct buffer *out);
