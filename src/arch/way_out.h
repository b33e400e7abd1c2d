// arch/way_out.h: how code that nothing describes will leave its frame, read from what comes next.
//
// A JIT's function has no known start, but from any pc its instructions lead on to a return:
//
//	pc ─►	add $0x18,%rsp		mov %rbp,%rsp
//		pop %rbx		pop %rbp
//		ret			ret
//
//		CFA = sp + 0x28		the frame pointer is in force
//
// On the left, following the frame pointer would skip the caller.
#pragma once

#include "arch/frame_state.h"

struct way_out {
	enum { WAY_OUT_UNKNOWN, WAY_OUT_BY_FRAME_POINTER, WAY_OUT_BY_STACK_POINTER } kind;
	// For WAY_OUT_BY_STACK_POINTER.
	uint32_t frame_size; // CFA - sp
	// How far below the CFA the caller's frame pointer is; 0 if it is still in its register.
	uint32_t fp_slot;
};

// pc is the next instruction to run. It is unknown unless all the paths that return agree.
struct way_out way_out_find(const struct arch *arch, uint64_t pc, memory_reader *read,
			    void *context);
