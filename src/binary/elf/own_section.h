// binary/elf/own_section.h: sections of the file itself, without a search for its debug file.
#pragma once

#include "binary/elf/object.h"

// False for a section without bytes.
bool object_own_section(struct object *object, const char *name, struct object_section *ret);
// Goes through the sections that hold code. Start with *position at 0.
bool object_next_code_section(struct object *object, size_t *position, const char **name,
			      struct object_section *ret);
