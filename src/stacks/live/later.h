// stacks/live/later.h: runs a recipe's `later:` calls on the live process.
//
// Naming a JIT's frame can take hundreds of reads, so the sample carries only a few words, such as
// a code object's address and its id. By the time that they are looked up, the runtime may have
// freed the object. The function checks the id first, and fails if it differs. All that it has read
// is then read afresh, and it counts only if that gives the same result. So the id held from the
// sample until after the last read of the object.
#pragma once

#include "stacks/live/live_reader.h"
#include "stacks/raw_stack.h"

// For the calls of one stack, which share what they read. Set the first two members.
struct later_runner {
	const struct raw_stack *stack;
	struct table_store *tables; // keeps the indexes of source texts
	uint32_t module;	    // that the reader is for, or 0
	struct live_reader reader;
};

// `module` is the number of the hook's. *out has to be empty.
bool later_run(struct later_runner *runner, uint32_t module, const struct fetch_program *later,
	       const struct registers *arguments, struct buffer *out);
void later_runner_drop(struct later_runner *runner);
