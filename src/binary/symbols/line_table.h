// binary/symbols/line_table.h: the lines and inlined calls of one DWARF unit, as one run of bytes.
//
// A header, blocks, scopes, rows and strings, all little-endian. A row says that from its address
// on, code is at some line of some file, within some scope. Rows are deltas from the row before,
// and start afresh in each block, so a look-up decodes one block.
// docs/internals/formats.md has the encoding.
#pragma once

#include "base/buffer.h"
#include "binary/dwarf/line_program.h"
#include "binary/symbols/symbolize.h"

#include <elfutils/libdw.h>

struct line_table_header {
	uint32_t block_count, scope_count, rows_size, strings_size;
};

struct line_block {
	uint64_t address; // of its first row
	uint64_t rows;	  // the offset of that row
};

// A function, or a call inlined into another scope. Names and files are offsets in the strings.
struct line_scope {
	uint32_t name;
	uint32_t caller; // how many scopes back it is; 0 for a real function
	uint32_t call_file, call_line;
};

enum { ROW_HAS_SCOPE = 1, ROW_HAS_FILE = 2, ROW_FLAG_BITS = 2 };

// Appends a multiple of 8 bytes. False if inlined calls are missing for want of a .dwo file.
bool line_table_build(struct object *object, Dwarf_Die *unit, struct buffer *out);

// Overwrites out->frames, unless nothing is known. `table` is untrusted, and aligned to 8.
void line_table_find(struct cursor table, uint64_t address, struct source_frames *out);
