// stacks/finish/unclaimed.h: steps through generated code that no recipe has claimed, and checks
// such steps.
//
// The kernel can only follow the frame pointer there, and a function that keeps none then hides its
// caller. So user space reads the code afterwards (arch/way_out.h), and cuts a stack where the two
// disagree. From then on, that process's generated code is walked in user space, by what the code
// says.
#pragma once

#include "process/walk.h"
#include "stacks/naming/jit.h"
#include "stacks/raw_stack.h"

// Returns false where the frame pointer is the best there is.
bool unclaimed_step(struct jit *jit, pid_t tid, const struct thread_view *view,
		    const struct walked_frame *frame, struct own_step *ret);
// Whether the step that was taken out of the frame is contradicted by its code.
bool unclaimed_step_was_wrong(struct jit *jit, pid_t tid, const struct native_frame *frame);
