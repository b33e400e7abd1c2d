// process/address_space.h: where a process has code, and which file each piece comes from.
#pragma once

#include "process/files/open_file.h"

// What is behind a piece of code. Generated code has neither, and the vDSO has no file.
struct mapped_file {
	struct module *module;
	struct open_file *file;
};

static inline struct mapped_file mapped_open_file(struct open_file *file)
{
	return (struct mapped_file){file->module, file};
}

struct mapping {
	uint64_t start, end;
	struct module *module; // NULL for generated code
	uint64_t bias;	       // run-time minus link-time; minus file offset if there is no object
	struct open_file *file;
	uint64_t listed_as;    // a hash of its line in /proc, or 0
	bool is_moved_library; // see process/files/moved_code.h
	bool replaced_other;   // another file's code had been at its address
	bool is_in_doubt;      // and may be again, unnoticed
};

// Sorted and apart. A zeroed one is empty. Its modules must outlive it.
struct address_space VEC_OF(struct mapping);

// Replaces whatever was there. offset is in the file. NULL if the range is empty.
struct mapping *address_space_map(struct address_space *space, uint64_t start, uint64_t end,
				  uint64_t offset, struct mapped_file behind);
void address_space_copy(struct address_space *space, const struct address_space *parent);
// Notes where the mappings differ from those that the process had earlier.
void address_space_note_replaced(struct address_space *space, const struct address_space *earlier);
void address_space_drop(struct address_space *space); // leaves it empty, as exec does

const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
const struct mapping *address_space_of_module(const struct address_space *space,
					      uint32_t number); // the first
// What the process must hold from address on, because its file says so and it is read-only.
const uint8_t *address_space_constant(const struct address_space *space, uint64_t address,
				      size_t *size);
