// binary/unwind/scan/frame_layout.h: how to leave a frame whose state is known, and the rule for
// that.
//
//	and  $-32,%rsp			the CFA is rax + 8
//	mov  %rax,(%rsp)
//	xor  %eax,%eax			the CFA is the word at sp, + 8
#pragma once

#include "arch/frame_state.h"
#include "binary/unwind/rule_set.h"

enum way_kind {
	WAY_UNKNOWN,
	WAY_UNCHANGED,	 // of a register: it still has the caller's value
	WAY_AT_CFA,	 // in memory at CFA + offset
	WAY_IS_REGISTER, // register `number` + offset
	WAY_AT_REGISTER, // in memory at register `number` + offset
	WAY_OUTERMOST,	 // of the CFA: there is no caller
};

struct way {
	int32_t offset;
	uint16_t kind, number;
};

// It has no padding, so that memcmp compares two.
struct frame_layout {
	struct way cfa;
	int32_t cfa_addend;	    // to what WAY_AT_REGISTER reads
	struct way saved[MAX_KEPT]; // see arch_kept_register()
};

// `doubts_sp` is for a function whose returns show that something moved sp unseen.
struct frame_layout frame_layout_of(const struct arch *arch, const struct frame_state *state,
				    bool doubts_sp);
// At a return, whatever went before.
struct frame_layout frame_layout_at_return(const struct arch *arch);
// Whether a way to the CFA is right in this state too.
bool way_to_cfa_holds(struct way cfa, int32_t addend, const struct frame_state *state);

uint32_t frame_layout_rule(const struct frame_layout *layout, struct rule_set *rules);
