// binary/debuginfo/stack_slot.h: when a variable's place in the stack frame holds its value.
#pragma once

#include "arch/frame_flow.h"
#include "binary/debuginfo/provider.h"

struct stack_slot {
	struct frame_value start;
	uint64_t size;
	uint64_t wanted_offset, wanted_size;
};

// Whether the piece is at, or is reached through a pointer at, a fixed place in the frame.
// *ret wants all of it.
bool slot_of_piece(const struct frame_flow *flow, const struct variable *variable,
		   const struct location_piece *piece, struct stack_slot *ret);
bool slot_is_argument(const struct stack_slot *slot); // the caller filled it

// Clears usable[i] unless, on every path to step i, this call has stored the wanted bytes and has
// not begun to take its frame down.
void slot_keep_stored(const struct frame_flow *flow, const struct variable *variable,
		      const struct stack_slot *slot, bool *usable);

// The register whose value at entry the prologue saves in the slot, or -1.
int slot_saved_register(const struct frame_flow *flow, const struct stack_slot *slot);
