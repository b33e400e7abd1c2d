// process/address_space.h: where a process has code, and which file each piece comes from.
#pragma once

#include "process/module.h"

struct mapping {
	uint64_t start, end;
	struct module *module; // NULL for generated code
	uint64_t bias;	       // run-time minus link-time; minus file offset if there is no object
};

// Sorted and apart. A zeroed one is empty. Its modules must outlive it.
struct address_space VEC_OF(struct mapping);

// Replaces whatever was there. offset is in the module's file.
void address_space_map(struct address_space *space, uint64_t start, uint64_t end, uint64_t offset,
		       struct module *module);
void address_space_unmap(struct address_space *space, uint64_t start, uint64_t end);
void address_space_copy(struct address_space *space, const struct address_space *parent);
void address_space_drop(struct address_space *space); // leaves it empty, as exec does

const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
// What the process must hold from address on, because its file says so and it is read-only.
const uint8_t *address_space_constant(const struct address_space *space, uint64_t address,
				      size_t *size);
