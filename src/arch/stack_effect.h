// arch/stack_effect.h: what an x86 instruction does to the stack, the registers and the flow of
// control, for finding the way out of code that has no CFI.
#pragma once

#include "arch/instruction.h"

enum effect_flow {
	FLOW_NEXT,
	FLOW_CALL,	  // to target, or 0 if it is indirect
	FLOW_SYSTEM_CALL, // and on
	FLOW_BRANCH,	  // to target, or on
	FLOW_JUMP,	  // to target
	FLOW_INDIRECT_JUMP,
	FLOW_RETURN,
	FLOW_TRAP,
};

// Of whole words. Registers are DWARF numbers.
enum effect_action {
	ACTION_OTHER,
	ACTION_PUSH, // value, which may be EFFECT_NO_REGISTER
	ACTION_PUSH_MEMORY,
	ACTION_POP,   // into value, likewise
	ACTION_ADD,   // value = base + offset
	ACTION_STORE, // [base + offset] = value
	ACTION_LOAD,  // value = [base + offset]
	ACTION_CLEAR, // value = 0
	ACTION_LEAVE,
};

#define EFFECT_NO_REGISTER 31

struct stack_effect {
	uint64_t target;
	int64_t offset;
	uint32_t written; // REGISTER_BIT of each that it changes; a call leaves sp as it was
	uint8_t length, flow, action, value, base;
};

bool stack_effect_decode(const struct code *code, uint64_t address, struct stack_effect *ret);

// How many bytes at the start are the filler that assemblers and linkers put between functions.
size_t padding_length(const struct code *code);
