// binary/elf/sdt.h: the SDT (USDT) markers of a file, from the notes in its .note.stapsdt section.
#pragma once

#include "base/vec.h"

#include <stdint.h>

// One place where a marker is. Inlining gives a marker many, each with operands of its own.
struct sdt_note {
	const char *provider, *name;
	const char *arguments;	     // as the assembler saw them; may be empty
	uint64_t address, semaphore; // link-time; the semaphore is 0 if there is none
};

struct sdt_notes VEC_OF(struct sdt_note);

struct sdt_section {
	const void *data;
	size_t size;
	unsigned word_size;
	uint64_t base;	  // the address of .stapsdt.base, or 0 if the file has none
	const char *file; // for warnings
};

// Appends the notes, whose strings point into the section. A malformed one is skipped with a
// warning.
void sdt_notes_parse(const struct sdt_section *section, struct sdt_notes *out);
struct object;
void object_sdt_notes(struct object *object, struct sdt_notes *out);
