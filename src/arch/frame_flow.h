// arch/frame_flow.h: the state of the stack frame before each instruction of a function whose
// extent is known.
//
// Debuginfo says "x is at CFA-20" for a whole function, though the slot holds x only once it has
// been stored. With the states of arch/frame_state.h along every path, that can be worked out.
#pragma once

#include "arch/frame_state.h"

#define FRAME_NO_STEP UINT32_MAX

// An instruction.
struct frame_step {
	uint64_t address;
	uint8_t length;
	bool is_padding;
	enum instruction_flow flow;
	uint32_t next, target; // the steps that can follow, or FRAME_NO_STEP
	struct instruction_effect effect;
	struct frame_state before;
};

// The steps are followed by two that are no instructions. Every switch leads to the first, and it
// to each block that no jump names. The second joins calls to exception handlers in the same way.
struct frame_flow {
	const struct arch *arch;
	VEC(struct frame_step) steps; // by address
	uint32_t entry;
	VEC(uint32_t) cases, handlers;
};

// The parts are sorted. NULL if they do not decode or are absurdly large.
struct frame_flow *frame_flow_create(const struct arch *arch, const struct code *parts,
				     size_t count, uint64_t entry);
void frame_flow_destroy(struct frame_flow *flow);

struct frame_successors VEC_OF(uint32_t);
// Overwrites *out. An index can be steps.count or the one after, for the two joins.
void frame_flow_successors(const struct frame_flow *flow, uint32_t index,
			   struct frame_successors *out);
// What a register holds in the body of the function, where addresses are formed from it.
struct frame_value frame_flow_home(const struct frame_flow *flow, unsigned number);

static inline struct frame_value frame_step_accessed(const struct frame_step *step)
{
	return frame_state_accessed(&step->before, &step->effect);
}

// The address in the frame, if any, that the step puts in a register other than sp.
struct frame_value frame_step_exposed(const struct frame_flow *flow, const struct frame_step *step);
