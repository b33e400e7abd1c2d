// binary/dwarf/dwarf.h: an object's DWARF, wherever it is kept.
//
// libdw is shown uncompressed sections and is given the dwz file, so it opens no file itself.
// To keep it so, take units from object_next_unit(), and never ask dwarf_get_units() or
// dwarf_cu_info() for a sub-DIE: that follows a path which the file chose.
#pragma once

#include "binary/elf/object.h"

#include <elfutils/libdw.h>

bool object_has_dwarf(struct object *object); // without opening it
// NULL if there is none. It belongs to the object.
Dwarf *object_dwarf(struct object *object);

// Goes through the units of object_dwarf(). Start with *position NULL. For split DWARF, *ret is
// the unit in the .dwo file, where that can be read.
bool object_next_unit(struct object *object, Dwarf_CU **position, Dwarf_Die *ret);
bool object_lacks_split_units(const struct object *object); // among those asked for so far
// The unit with the code at address. It needs no .debug_aranges.
bool object_unit_at(struct object *object, uint64_t address, Dwarf_Die *ret);
