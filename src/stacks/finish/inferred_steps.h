// stacks/finish/inferred_steps.h: checks the steps that were taken by rules read from instructions.
//
// Such a rule can be wrong, and the word that it takes for a return address may then be a stale one
// that leads on to a root. So that word must follow a call, and if the call is direct, the code
// that it enters must be able to reach the frame's pc. The files are asked, so this costs the
// target nothing.
#pragma once

#include "stacks/bindings.h"
#include "stacks/raw_stack.h"

// A zeroed one is ready.
struct inferred_steps {
	struct map calls;   // from a return address to what precedes it
	struct map reaches; // from a callee to its struct code_reach
};

// How many of the stack's native frames come before the first step that cannot be right.
size_t inferred_steps_check(struct inferred_steps *checks, const struct bindings *bindings,
			    const struct raw_stack *stack);
void inferred_steps_drop(struct inferred_steps *checks); // leaves it ready
