// binary/dwarf/line_program.h: runs one unit's DWARF line program, of version 2 to 5.
//
// libdw keeps every row that it ever decoded, at some 60 bytes each, and sorts the rows of code
// that the linker discarded in among the real ones. So this is the only reader of rows. libdw
// is still asked for the file that a DIE names, as that can be in a .dwo or an unrelocated .o.
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

struct line_sections {
	struct cursor line, line_strings, strings;
};

struct line_file {
	const char *folder, *name;
};

struct line_row {
	uint64_t address;
	uint32_t file; // an index in files, or out of range
	uint32_t line;
	bool is_statement, ends_prologue;
};

// Rows first to first + count - 1, in the program's order, describe the code up to `end`.
struct line_sequence {
	uint64_t start, end;
	size_t first, count;
};

struct line_program {
	VEC(struct line_file) files;
	VEC(struct line_row) rows;
	VEC(struct line_sequence) sequences;
	const char *base_folder;
	// The reader's caller sets this. Otherwise, of several rows for one address, only the last
	// is kept, which describes the instruction there.
	bool keeps_all_rows;
};

// Keeps what it could read before any damage. Strings lie in the sections.
void line_program_read(const struct line_sections *sections, uint64_t offset,
		       const char *base_folder, struct line_program *out);
// Only the list of files, which is quick.
void line_program_read_files(const struct line_sections *sections, uint64_t offset,
			     const char *base_folder, struct line_program *out);
void line_program_drop(struct line_program *program);

// NULL if there is no such file. The caller frees it.
char *line_program_path(const struct line_program *program, uint64_t file);
