// binary/dwarf/dwarf_view.h: one file's DWARF, laid out so that libdw can use it in place.
//
// Left to itself, libdw unpacks every compressed section onto the heap, knows no zstd, and opens
// whatever dwz path the file names. So it gets a made-up ELF image instead, in one stretch of
// addresses: new section headers, then the file, then a temporary file that holds the unpacked
// sections. Only the pages that are touched take memory, and they can be given back.
#pragma once

#include "binary/elf/elf_file.h"

#include <elfutils/libdw.h>

struct dwarf_view;

// file has to outlive *ret.
MUST_USE struct error *dwarf_view_create(struct elf_file *file, struct dwarf_view **ret);
void dwarf_view_destroy(struct dwarf_view *view); // NULL is fine
DEFINE_DROP(dwarf_view)

Dwarf *dwarf_view_dwarf(const struct dwarf_view *view);
struct cursor dwarf_view_section(const struct dwarf_view *view, const char *name);
// Location lists are large and names need none, so they read as zeros until this is called.
MUST_USE struct error *dwarf_view_unpack_locations(struct dwarf_view *view);
// Pairs a skeleton unit of the view with its split unit, whose .dwo file is given.
void dwarf_view_pair(struct dwarf_view *view, Dwarf_Attribute *dwo_name, const struct buffer *dwo,
		     Dwarf_Die *ret);
bool dwarf_view_is_intact(struct dwarf_view *view);  // NULL is intact
void dwarf_view_trim(const struct dwarf_view *view); // NULL is fine
