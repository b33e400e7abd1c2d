// stacks/later.h: runs a recipe's `later:` calls on the live process.
//
// Naming a JIT's frame can take hundreds of reads, so the sample carries only a few words, such as
// a code object's address and its id. By the time that they are looked up, the runtime may have
// freed the object. The function checks the id first, and fails if it differs. It is then run a
// second time on memory read afresh, and counts only if it gives the same. So the id held from
// before the first read of the object until after the last.
#pragma once

#include "lang/fetch/fetch.h"
#include "lang/recipe/table_store.h"
#include "stacks/raw_stack.h"

// `module` is the number of the hook's. `tables` keeps the indexes of source texts. Appends to
// *out.
bool later_run(const struct fetch_program *later, const struct registers *arguments,
	       const struct raw_stack *stack, uint32_t module, struct table_store *tables,
	       struct buffer *out);
