// binary/unwind/walker/step.h: from a frame to its caller. One source for BPF and user space.
//
// The host finds the module of walker_lookup_pc(), sets w->target's table and w->rule, and steps.
// With the rule "the CFA is sp + 24, and rbx is in word 2", a step reads the words below the CFA:
//
//	CFA - 8		word 1: the return address, which becomes the pc
//	CFA - 16	word 2: the caller's rbx
//
// and sets sp to the CFA. Callee-saved registers that the rule does not name keep their values, and
// all others become unknown.
#pragma once

#include "binary/unwind/walker/step_frame_pointer.h"
#include "binary/unwind/walker/step_program.h"

#define WALK_MAX_DESCENTS 64

// Gives the callee-saved registers their caller's values, and returns which are known. `pushed` has
// the words from slot `deepest` up.
WALKER_INLINE __u64 walker_restore(struct walker *w, const __u8 *slots, const __u8 *pushed,
				   __u64 deepest)
{
	const __u64 word = target_word_size(&w->target);
	__u64 known = walker_preserved(w);
	TARGET_UNROLL
	for (int i = 0; i < target_callee_saved_count(&w->target); i++) {
		__u64 slot = slots[i], number = target_callee_saved(&w->target, i);
		if (slot == RULE_SLOT_UNCHANGED)
			continue;
		if (slot == RULE_SLOT_LOST) {
			known &= ~REGISTER_BIT(number);
		} else if (!TARGET_COPIES_STACKS || slot <= deepest) {
			w->frame.value[number] =
				walker_word(w, pushed + ((deepest - slot) % RULE_MAX_SLOTS) * word);
			known |= REGISTER_BIT(number);
		}
	}
	return known;
}

WALKER_INLINE enum walk_status walker_step_pushed(struct walker *w)
{
	const __u64 word = target_word_size(&w->target);
	__u64 base = w->rule.cfa_register, deepest = w->rule.deepest_slot;
	target_opaque(base);
	if (base >= TARGET_REGISTERS || deepest - 1 >= RULE_MAX_SLOTS)
		return WALK_BAD_UNWIND_INFO;
	if (!(w->frame.known & REGISTER_BIT(base)))
		return WALK_REGISTER_LOST;
	__u64 cfa = walker_address(w, w->frame.value[base] + (__u64)(__s64)w->rule.cfa_offset);
	w->cfa = cfa;

	const __u8 *pushed = target_stack(&w->target, cfa - deepest * word, deepest * word);
	__u64 on_stack = (cfa - w->frame.value[target_sp(&w->target)]) / word;
	if (TARGET_COPIES_STACKS && !pushed && on_stack - 1 < deepest - 1) {
		// CFI goes on naming the slot of a register that has been popped, and a copy of
		// the stack starts above it.
		deepest = on_stack;
		pushed = target_stack(&w->target, cfa - deepest * word, deepest * word);
	}
	if (!pushed)
		return target_read_failure(&w->target);

	__u64 known = walker_restore(w, w->rule.slots, pushed, deepest);
	target_opaque(deepest);
	walker_return(w, cfa, walker_word(w, pushed + ((deepest - 1) % RULE_MAX_SLOTS) * word),
		      known);
	return WALK_GOING_ON;
}

WALKER_FUNCTION enum walk_status walker_step_linked(struct walker *w)
{
	if (!w)
		return WALK_BAD_UNWIND_INFO;
	const struct save_area *stored = walker_element(w, w->target.layout.first_rule_page,
							w->rule.save_area, sizeof(*stored));
	if (!stored)
		return WALK_BAD_UNWIND_INFO;
	const struct save_area area = *stored;
	const __u64 word = target_word_size(&w->target), link = target_link(&w->target);
	__u64 base = w->rule.cfa_register, deepest = w->rule.deepest_slot;
	target_opaque(base);
	if (link >= TARGET_REGISTERS || base >= TARGET_REGISTERS || deepest > RULE_MAX_SLOTS)
		return WALK_BAD_UNWIND_INFO;
	// In a caller the link is known only if it was saved: the call has overwritten it.
	bool is_in_link = area.return_slot == RULE_SLOT_UNCHANGED;
	__s64 cfa_offset = w->rule.cfa_offset;
	// After a step by the frame pointer, that leads to where this frame has saved its caller's.
	__u8 fp_slot = area.slots[target_callee_saved_count(&w->target) - 1];
	if (!(w->frame.known & REGISTER_BIT(base)) && base == target_sp(&w->target) &&
	    fp_slot != RULE_SLOT_UNCHANGED && fp_slot != RULE_SLOT_LOST) {
		base = target_fp(&w->target);
		cfa_offset = (__s64)(fp_slot * word) - area.top;
	}
	if (!(w->frame.known & REGISTER_BIT(base)) || area.return_slot == RULE_SLOT_LOST ||
	    (is_in_link && !(w->frame.known & REGISTER_BIT(link))))
		return WALK_REGISTER_LOST;
	// The kernel starts a program with both at 0, which its CFI tells only an instruction
	// later.
	if (is_in_link && !w->frame.value[link] && !w->frame.value[target_fp(&w->target)])
		return WALK_COMPLETE;
	w->cfa = w->frame.value[base] + (__u64)cfa_offset;
	__u64 top = w->cfa + (__u64)(__s64)area.top, return_address = w->frame.value[link];
	const __u8 *saved = deepest ? target_stack(&w->target, top - deepest * word, deepest * word)
				    : target_no_words(&w->target);
	if (!saved)
		return target_read_failure(&w->target);
	__u64 index = (deepest - area.return_slot) % RULE_MAX_SLOTS;
	if (!is_in_link && area.return_slot <= deepest)
		return_address = walker_word(w, saved + index * word);
	walker_return(w, w->cfa, return_address, walker_restore(w, area.slots, saved, deepest));
	return WALK_GOING_ON;
}

// Takes a step that a recipe has worked out.
WALKER_INLINE enum walk_status walker_step_to(struct walker *w, const struct registers *caller,
					      bool is_interrupted)
{
	__u64 sp = w->frame.value[target_sp(&w->target)];
	registers_copy(&w->frame, caller, TARGET_REGISTERS);
	w->cfa = w->frame.value[target_sp(&w->target)];
	w->interrupted = is_interrupted;
	w->rule = (struct unwind_rule){.kind = RULE_PROGRAM}; // it was no guess
	if (target_link(&w->target) != NO_REGISTER)
		w->frame.value[target_pc(&w->target)] &= target_unsigned_bits(&w->target);
	return w->cfa <= sp && ++w->descents > WALK_MAX_DESCENTS ? WALK_STACK_LOOPS : WALK_GOING_ON;
}

WALKER_INLINE enum walk_status walker_step(struct walker *w)
{
	__u64 sp = w->frame.value[target_sp(&w->target)];
	enum walk_status status;
	w->cfa = 0;
	bool has_link = target_link(&w->target) != NO_REGISTER;
	if (__builtin_expect(!has_link && w->rule.kind == RULE_PUSHED, true))
		status = walker_step_pushed(w);
	else if (has_link && w->rule.kind == RULE_LINKED)
		status = walker_step_linked(w);
	else if (w->rule.kind == RULE_PROGRAM)
		status = walker_step_program(w);
	else if (w->rule.kind == RULE_NONE)
		status = walker_step_frame_pointer(w);
	else
		status = w->rule.kind == RULE_OUTERMOST	   ? WALK_COMPLETE
			 : w->rule.kind == RULE_NO_WAY_OUT ? WALK_NO_UNWIND_INFO
							   : WALK_BAD_UNWIND_INFO;
	if (status != WALK_GOING_ON)
		return status;
	if (has_link) // signed or not: only CFI says which
		w->frame.value[target_pc(&w->target)] &= target_unsigned_bits(&w->target);
	w->interrupted = w->rule.flags & RULE_SIGNAL_FRAME;
	if (!w->frame.value[target_pc(&w->target)] && !w->interrupted && w->rule.kind != RULE_NONE)
		return w->rule.flags & RULE_MAY_BE_ROOT ? WALK_COMPLETE : WALK_ZERO_RETURN_ADDRESS;
	if (w->frame.value[target_sp(&w->target)] <= sp && ++w->descents > WALK_MAX_DESCENTS)
		return WALK_STACK_LOOPS;
	return WALK_GOING_ON;
}
