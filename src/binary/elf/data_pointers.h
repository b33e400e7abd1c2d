// binary/elf/data_pointers.h: a file's data as it is once loaded at its link-time address, and
// which words of it point where. Tables of methods are found through the functions in them.
#pragma once

#include "base/map.h"
#include "binary/elf/object.h"

struct data_pointer {
	uint64_t address, value;
};

struct data_pointers {
	struct object *object;
	struct map relocated;		   // values by address
	VEC(struct data_pointer) by_value; // those that point into the file
};

struct data_pointers data_pointers_of(struct object *object);
void data_pointers_drop(struct data_pointers *pointers);

bool data_pointers_read(const struct data_pointers *pointers, uint64_t address, void *out,
			size_t size);
// The lowest address above `after` that holds the value, or 0.
uint64_t data_pointers_find(const struct data_pointers *pointers, uint64_t value, uint64_t after);
