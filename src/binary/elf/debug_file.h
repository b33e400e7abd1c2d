// binary/elf/debug_file.h: finding the files that hold what was stripped from an object.
//
// Paths that a file names are followed only under its own root. The host is searched by build id
// alone. Every candidate has to match the build id, or else the debuglink's CRC.
#pragma once

#include "binary/elf/elf_file.h"
#include "binary/elf/object.h"

// NULL if there is none, or if the object lacks nothing. It belongs to the object.
struct elf_file *object_debug_file(struct object *object);
// The object's own file or its debug file, whichever has DWARF; else NULL.
struct elf_file *object_dwarf_file(struct object *object);

// The build id of the dwz file that `file` shares its DWARF with, or NULL. The caller frees it.
char *elf_file_dwz_id(const struct elf_file *file);
// NULL if it cannot be found. The caller owns the result.
struct elf_file *object_find_dwz_file(struct object *object, const struct elf_file *file);

// The build id of the debug or dwz file that the object still lacks, or NULL. The caller frees it.
char *object_missing_debug_id(struct object *object);
// Takes that file from a place of the user's own, such as a download. Names are looked up anew.
MUST_USE struct error *object_offer_debug_file(struct object *object, const char *path);
