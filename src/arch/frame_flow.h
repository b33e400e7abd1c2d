// arch/frame_flow.h: what each instruction of an x86 function does to its stack frame.
//
// The code is run in the abstract, along every path, keeping for each register "the CFA plus 8" or
// "what rdi held at entry" where that is so. That tells which slot an operand means.
#pragma once

#include "arch/arch.h"
#include "base/vec.h"

enum frame_base {
	FRAME_UNKNOWN,
	FRAME_CFA,
	FRAME_ENTRY,	    // plus a register's number: its value at entry. Offset 1: a low part
	FRAME_ALIGNED = 64, // plus a step's index: the stack pointer that it aligned or grew
};

struct frame_value {
	uint32_t base;
	int32_t offset;
};

#define FRAME_REGISTERS 16
#define FRAME_NO_STEP UINT32_MAX

struct frame_state {
	struct frame_value registers[FRAME_REGISTERS];
	// For each register, those that are copies of it: in full, and in their low 32 bits.
	uint16_t twins[2][FRAME_REGISTERS];
	uint16_t untouched; // callee-saved registers that may hold the caller's value
	bool is_reached;
	bool is_leaving; // the frame has been taken down
};

enum frame_step_kind {
	FRAME_STEP_PLAIN,
	FRAME_STEP_PADDING,
	FRAME_STEP_CALL,
	FRAME_STEP_BRANCH,
	FRAME_STEP_JUMP,
	FRAME_STEP_SWITCH, // an indirect jump
	FRAME_STEP_EXIT,
};

// An instruction.
struct frame_step {
	uint64_t address;
	uint8_t length;
	enum frame_step_kind kind;
	uint32_t next, target; // the steps that can follow, or FRAME_NO_STEP
	struct frame_state before;

	struct frame_value accessed; // the address that it reads or writes
	uint16_t accessed_size;
	bool is_store;
	bool is_indexed, is_repeated; // so it reaches some place from there on
	struct frame_value stored;    // what it writes there
	struct frame_value exposed;   // an address in the frame that it puts in a register
	uint16_t bases;		      // the registers that it forms an address from
	bool restores_frame_pointer;
};

// The steps are followed by two that are no instructions. Every switch leads to the first, and it
// to each block that no jump names. The second joins calls to exception handlers in the same way.
struct frame_flow {
	const struct arch *arch;
	VEC(struct frame_step) steps; // by address
	uint32_t entry;
	VEC(uint32_t) cases, handlers;
};

struct frame_code {
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
};

// The parts are sorted. NULL if they are not x86 code, do not decode, or are absurdly large.
struct frame_flow *frame_flow_create(const struct arch *arch, const struct frame_code *parts,
				     size_t count, uint64_t entry);
void frame_flow_destroy(struct frame_flow *flow);

struct frame_successors VEC_OF(uint32_t);
// Overwrites *out. An index can be steps.count or the one after, for the two joins.
void frame_flow_successors(const struct frame_flow *flow, uint32_t index,
			   struct frame_successors *out);
// What a register holds in the body of the function, where addresses are formed from it.
struct frame_value frame_flow_home(const struct frame_flow *flow, unsigned number);

static inline bool frame_value_equal(struct frame_value a, struct frame_value b)
{
	return a.base == b.base && a.offset == b.offset;
}

static inline bool frame_value_is_stack(struct frame_value value)
{
	return value.base == FRAME_CFA || value.base >= FRAME_ALIGNED;
}

static inline struct frame_value frame_value_plus(struct frame_value value, int64_t offset)
{
	int32_t sum;
	if (offset &&
	    (!frame_value_is_stack(value) || __builtin_add_overflow(value.offset, offset, &sum)))
		return (struct frame_value){FRAME_UNKNOWN};
	return offset ? (struct frame_value){value.base, sum} : value;
}
