// binary/dwarf/unit_map.h: which DWARF unit describes the code at an address.
#pragma once

#include "base/vec.h"
#include "binary/dwarf/line_program.h"
#include "binary/elf/object.h"

#include <elfutils/libdw.h>

struct unit_range {
	uint64_t start, end;
	uint64_t unit; // the offset of its DIE
};

struct unit_ranges VEC_OF(struct unit_range); // sorted and apart

// Each unit's own DIE is asked, since clang writes no .debug_aranges.
void unit_ranges_read(struct object *object, Dwarf *dwarf, struct unit_ranges *out);
const struct unit_range *unit_range_find(const struct unit_range *ranges, size_t count,
					 uint64_t address);

// Linkers move the DWARF of code that they discard to address 0, 1 or -1, where it would
// overlap real code.
bool object_is_live_code(const struct object *object, uint64_t start, uint64_t end);

const struct unit_ranges *object_unit_ranges(struct object *object); // NULL without DWARF
struct line_sections object_line_sections(struct object *object);    // once the DWARF is open
// Like object_unit_at(), but it stops at a skeleton, and its location lists cannot be read.
bool object_skeleton_at(struct object *object, uint64_t address, Dwarf_Die *ret);
// Replaces a skeleton with its unit in the .dwo file. False if that cannot be read.
bool object_follow_skeleton(struct object *object, Dwarf_Die *unit);
