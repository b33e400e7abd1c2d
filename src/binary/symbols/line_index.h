// binary/symbols/line_index.h: the line tables of an object, made one unit at a time as they are
// needed.
//
// As one run of bytes, for the cache: a range count and a unit count (32 bits each), the ranges
// (struct unit_range, with the unit's index), each unit's table size (64 bits), and the tables.
// A size of 0 stands for a unit that has not been read yet.
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "binary/elf/object.h"

// The table (line_table.h) for the code at address; empty if there is none.
struct cursor object_line_table_at(struct object *object, uint64_t address);

// Whether any table has been made from DWARF, and not found among the attachments.
bool object_lines_are_new(struct object *object);
// Reads further units until the monotonic clock reaches the deadline.
void object_lines_complete(struct object *object, uint64_t deadline_ns);
// Appends the index, or nothing if the object has no lines. A table that lacks its inlined calls,
// for want of a .dwo file, is included only on request.
void object_lines_serialize(struct object *object, bool include_poor, struct buffer *out);
