// lang/codegen/location_ops.h: runs a location's stack machine at compile time, leaving fetch
// instructions.
#pragma once

#include "binary/debuginfo/variable_location.h"
#include "lang/fetch/emit.h"

// Which of a program's frames has the registers for LOCATION_EXIT_REGISTER.
#define LOCATION_EXIT_FRAME 3

// The frame that operations are evaluated in.
struct location_frame {
	const struct arch *arch;
	const struct function *function; // the real one; NULL for a global
	unsigned calls_out;
	bool in_kernel;
	bool is_caller;	   // known to be in a call, so that scratch registers are gone
	bool is_at_entry;  // known to be at the real function's first instruction
	bool sees_callers; // the program is given the frames further out
	// Shared by all the frames of one value.
	struct location_usage {
		unsigned call_sites; // that have been emitted
	} * usage;
};

// dst + *offset is the result: the last addition is left for a load to absorb. On false, the caller
// rewinds the emitter.
bool location_emit_ops(struct emitter *emitter, const struct location_frame *frame,
		       const struct location_piece *piece, fetch_slot dst, fetch_label fail,
		       int64_t *offset);
// dst = the `size` (1 to 8) bytes at dst + offset.
void location_emit_load(struct emitter *emitter, const struct location_frame *frame, fetch_slot dst,
			int64_t offset, unsigned size, bool is_signed, fetch_label fail);
