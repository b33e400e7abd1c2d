// lang/codegen/location.h: emits the fetch instructions that read a parameter or a local.
//
// The code never gives a stale value: wherever the variable is out of scope, optimised out, not yet
// stored or already torn down, it goes to `fail`. For a variable that has a
// variable_fixed_address(), the caller adds the bias or the thread's block itself.
#pragma once

#include "binary/debuginfo/debuginfo.h"
#include "lang/fetch/emit.h"

// Where the program will run.
struct location_context {
	// With ranges, it runs in any frame there, and asks FETCH_INPUT_PC where it is.
	// They are sorted and apart.
	const struct code_range *ranges;
	size_t range_count;
	// With none, it runs in a thread stopped at this one address, and looks at no caller.
	uint64_t pc;
	bool in_kernel;
};

// The bytes of a variable that are wanted. Asking for a member, not for the whole struct, works
// even when the struct is spread over registers or is half assigned.
struct location_part {
	uint64_t offset, size;
	bool is_signed;
	bool is_unread; // only its address is used, so it need not hold a value yet
};

// Both return false, having emitted only a jump to `fail`, if they could never succeed.

// dst = the part (1 to 8 bytes), extended to 64 bits.
bool location_emit_value(struct emitter *emitter, const struct location_context *context,
			 const struct variable *variable, struct location_part part, fetch_slot dst,
			 fetch_label fail);
// dst = the address of the part, wherever it is in memory.
bool location_emit_address(struct emitter *emitter, const struct location_context *context,
			   const struct variable *variable, struct location_part part,
			   fetch_slot dst, fetch_label fail);

enum location_odds {
	LOCATION_NEVER,
	LOCATION_SOMETIMES, // it depends on who called the function
	LOCATION_ALWAYS,
};

// Whether the start of a variable can be read at a place. In a caller's frame, which is at a place
// from function_calls(), only the stack and the callee-saved registers survive.
enum location_odds location_odds(const struct variable *variable, uint64_t pc, bool is_caller,
				 bool is_unread);
