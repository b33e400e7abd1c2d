// binary/unwind/walker/step_frame_pointer.h: leaving code that has no CFI, such as a JIT's. One
// source for BPF and user space.
//
// The frame pointer is right wherever it has been set up. Before that and after `pop`, and in a
// leaf that never sets it, it still belongs to the caller, and following it would skip a frame.
// So an interrupted frame's instructions are looked at first.
#pragma once

#include "binary/unwind/walker/walker.h"

#include "arch/arm64/prologue.h"
#include "arch/x86/prologue.h"

#define MAX_GUESSED_FRAME_SIZE (16 << 20)

WALKER_INLINE __u32 code_at(struct walker *w, __u64 address)
{
	__u32 code = 0;
	return target_read(&w->target, address, &code, sizeof(code)) ? code : 0;
}

// How many words lie below the return address, where the frame pointer is not in force; or -1.
WALKER_FUNCTION int walker_words_pushed(struct walker *w, __u64 linked)
{
	if (!w)
		return -1;
	__u64 top = 0;
	target_read(&w->target, w->frame.value[target_sp(&w->target)], &top,
		    target_word_size(&w->target));
	return words_pushed(w, w->frame.value[target_pc(&w->target)], top, linked);
}

WALKER_FUNCTION int walker_lacks_record(struct walker *w, __u64 in_register, __u64 linked)
{
	return w && lacks_frame_record(w, w->frame.value[target_pc(&w->target)],
				       in_register & target_unsigned_bits(&w->target),
				       linked & target_unsigned_bits(&w->target));
}

// With a link register, the two words may lie anywhere in their frame. So the caller's sp is only a
// lower bound, and its frame is found by its own frame pointer.
WALKER_INLINE void walker_lose_sp(struct walker *w)
{
	w->frame.known &= ~REGISTER_BIT(target_sp(&w->target));
}

WALKER_FUNCTION enum walk_status walker_step_frame_pointer(struct walker *w)
{
	if (!w)
		return WALK_NO_UNWIND_INFO;
	const __u64 word = target_word_size(&w->target);
	__u64 sp = w->frame.value[target_sp(&w->target)],
	      fp = w->frame.value[target_fp(&w->target)];
	bool is_plausible = (w->frame.known & REGISTER_BIT(target_fp(&w->target))) &&
			    fp - sp < MAX_GUESSED_FRAME_SIZE && fp % word == 0;
	// The caller's frame pointer, then the return address.
	const __u8 *link = is_plausible ? target_stack(&w->target, fp, 2 * word) : NULL;
	enum walk_status failure = target_read_failure(&w->target);
	__u64 caller_fp = link ? walker_word(w, link) : 0;
	__u64 linked = link ? walker_word(w, link + word) : 0;

	bool has_link = target_link(&w->target) != NO_REGISTER;
	if (has_link && w->interrupted) {
		__u64 in_register = w->frame.value[target_link(&w->target) % TARGET_REGISTERS];
		if (!(w->frame.known >> target_link(&w->target) % TARGET_REGISTERS & 1))
			return WALK_REGISTER_LOST;
		if (walker_lacks_record(w, in_register, linked)) {
			walker_return(w, sp, in_register,
				      w->frame.known & REGISTER_BIT(target_fp(&w->target)));
			walker_lose_sp(w);
			return WALK_GOING_ON;
		}
	}
	int pushed = w->interrupted && !has_link ? walker_words_pushed(w, linked) : -1;
	if (pushed >= 0) {
		__u64 slot = sp + (__u64)pushed * word;
		const __u8 *top = target_stack(&w->target, slot, word);
		if (!top)
			return target_read_failure(&w->target);
		walker_return(w, slot + word, walker_word(w, top), walker_preserved(w));
		return WALK_GOING_ON;
	}
	if (!link)
		return is_plausible && failure == WALK_STACK_COPY_ENDED ? failure
									: WALK_NO_UNWIND_INFO;
	w->frame.value[target_fp(&w->target)] = caller_fp;
	walker_return(w, fp + 2 * word, linked, REGISTER_BIT(target_fp(&w->target)));
	if (has_link)
		walker_lose_sp(w);
	return WALK_GOING_ON;
}
