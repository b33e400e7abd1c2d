// binary/unwind/table.h: how to leave the frame at any pc of one ELF file.
//
// Addresses are link-time ones: subtract the load bias first. A finished table never changes.
#pragma once

#include "base/error.h"
#include "binary/unwind/rule.h"

#include <stdbool.h>
#include <stdint.h>

struct object;

struct unwind_table {
	struct unwind_layout layout;
	const uint8_t *pages;
	const struct unwind_extent {
		uint32_t start, end; // from layout.base
	} * functions;		     // what each FDE or scanned function covers, sorted
	size_t function_count;
	// All of the above as one little-endian run of bytes, for the cache.
	const void *image;
	size_t image_size;
	bool owns_image;
};

// Damaged CFI gives a warning and RULE_UNSUPPORTED rows, not an error. *ret may outlive object.
MUST_USE struct error *unwind_table_create(struct object *object, struct unwind_table **ret);
// Uses an image in place, which is aligned to 8 and must outlive the table. The walker checks
// every page, rule and op number that it follows, so only the outline is checked here.
MUST_USE struct error *unwind_table_from_image(const void *image, size_t size,
					       struct unwind_table **ret);
void unwind_table_destroy(struct unwind_table *table); // NULL is fine
DEFINE_DROP(unwind_table)

// The start of the function around address. It names code that has no symbol.
bool unwind_table_function_start(const struct unwind_table *table, uint64_t address, uint64_t *ret);
