// binary/symbols/go_table.h: the functions of a Go program, from the table that its runtime reads.
//
// `strip` and `-ldflags=-s` leave that table, and nothing else that names or unwinds Go code. Its
// form is that of Go 1.18 and later.
#pragma once

#include "base/cursor.h"
#include "binary/elf/object.h"

struct go_table {
	struct cursor names, depths, functions;
	uint64_t text, text_size; // functions are counted from there
	uint64_t count, next, done;
	uint8_t instruction_unit; // in which the lengths of spans are given
};

struct go_function {
	const char *name; // in the file
	uint32_t name_length;
	uint64_t address, size;
	struct cursor depths;
	uint8_t instruction_unit;
};

// A run of a function's code, and how many bytes lie below the return address there.
struct go_span {
	uint64_t address, size;
	int32_t depth;
};

// False if the file has none, or it is not sure which code the table is about.
bool go_table_open(struct object *object, struct go_table *ret);
// By address. Damage ends the list.
bool go_table_next(struct go_table *table, struct go_function *ret);
// How many bytes of its caller's frame are for the arguments and results of the function there.
bool go_argument_size(struct object *object, uint64_t entry, uint32_t *ret);
// Start with a zeroed *span. It uses up function->depths.
bool go_function_next_span(struct go_function *function, struct go_span *span);
