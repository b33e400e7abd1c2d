// binary/dwarf/cfi_index.h: finds an object's CFI, and the row for one address in it.
#pragma once

#include "binary/dwarf/cfi.h"

// Both are empty if the object has none.
MUST_USE struct error *object_eh_frame(struct object *object, struct cfi_section *ret);
struct cfi_section object_debug_frame(struct object *object);

// The function that .eh_frame describes at an address. Its size is 0 if there is none.
struct cfi_function object_described_function(struct object *object, uint64_t address);

// BOLT leaves the old FDE of a function that it has rewritten beside the new one. Where FDEs
// overlap, those that .eh_frame_hdr lists hold, as they do for exceptions. This makes the address
// of each a key of *ret, which stays empty if there is no such list.
void object_listed_fdes(struct object *object, struct map *ret);

// The FDEs of both, by address. A zeroed one is empty, and fills on first use.
struct cfi_index {
	struct indexed_section {
		struct cfi_section cfi;
		VEC(struct cfi_function) functions;
	} sections[2];
	bool is_filled;
};

bool cfi_index_row_at(struct cfi_index *index, struct object *object, uint64_t address,
		      struct cfi_row *ret);
void cfi_index_drop(struct cfi_index *index);
