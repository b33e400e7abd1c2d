// arch/code_reach.h: all the code that can run from an entry until it returns.
//
// This tells where a function without a size ends, which registers a helper leaves alone, and
// whether a call can have led to a pc.
#pragma once

#include "arch/code_range.h"
#include "arch/instruction.h"

struct code_reach {
	struct code_ranges ranges; // sorted and apart
	uint64_t written;	   // REGISTER_BIT of each register that any of it may change
	uint16_t popped;	   // by the first return that was found
	bool returns;
	bool has_indirect_jump;
	bool is_open; // more can run: it jumps indirectly or out of `code`, or is too long
};

enum reach_calls { REACH_OVER_CALLS, REACH_INTO_CALLS };

// Overwrites *ret, which the caller drops.
void code_reach_find(const struct code *code, uint64_t entry, enum reach_calls calls,
		     struct code_reach *ret);
void code_reach_drop(struct code_reach *reach);

bool code_reach_holds(const struct code_reach *reach, uint64_t address);
