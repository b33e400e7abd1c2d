// binary/unwind/walker/step_frame_pointer.h: leaving x86 code that has no CFI, such as a JIT's. One
// source for BPF and user space.
//
// The frame pointer is right wherever it has been set up. Before that and after `pop`, and in a
// leaf that never sets it, it still belongs to the caller, and following it would skip a frame.
// So an interrupted frame's instructions are looked at first.
#pragma once

#include "binary/unwind/walker/walker.h"

#define MAX_GUESSED_FRAME_SIZE (16 << 20)
#define MAX_FRAMELESS_LEAF_SIZE 512

enum {
	X86_PUSH_BP = 0x55,
	X86_RETURN = 0xc3,
	X86_RETURN_AND_POP = 0xc2,
	X86_CALL = 0xe8,
	X86_REX_W = 0x48,
	X86_MOVE_SP_TO_BP = 0xe589,
	X86_MOVE_BP_FROM_SP = 0xec8b,
	X86_END_BRANCH = 0x1e0ff3, // the first three bytes of endbr64 and endbr32
};

WALKER_INLINE __u32 code_at(struct walker *w, __u64 address)
{
	__u32 code = 0;
	return target_read(&w->target, address, &code, sizeof(code)) ? code : 0;
}

WALKER_INLINE bool sets_frame_pointer(__u32 code)
{
	__u16 move = (__u8)code == X86_REX_W ? code >> 8 : code;
	return move == X86_MOVE_SP_TO_BP || move == X86_MOVE_BP_FROM_SP;
}

WALKER_INLINE bool begins_frame(struct walker *w, __u64 address)
{
	if ((code_at(w, address) & 0xffffff) == X86_END_BRANCH)
		address += 4;
	return (__u8)code_at(w, address) == X86_PUSH_BP &&
	       sets_frame_pointer(code_at(w, address + 1));
}

// Where the direct call before a return address went, or 0.
WALKER_INLINE __u64 called_before(struct walker *w, __u64 return_address)
{
	if ((__u8)code_at(w, return_address - 5) != X86_CALL)
		return 0;
	return walker_address(w, return_address + (__u64)(__s32)code_at(w, return_address - 4));
}

// Whether `top`, the word at sp, is the return address of a leaf that keeps no frame.
// `linked` is the return address that the frame pointer leads to.
WALKER_INLINE bool is_frameless_leaf(struct walker *w, __u64 top, __u64 linked)
{
	__u64 pc = w->frame.value[target_pc(&w->target)], leaf = called_before(w, top);
	if (!leaf || pc - leaf > MAX_FRAMELESS_LEAF_SIZE || begins_frame(w, leaf))
		return false;
	// If a function starts between the two, `top` is left over from an earlier call.
	__u64 framed = called_before(w, linked);
	return !(framed > leaf && framed <= pc) && !(top > leaf && top <= pc);
}

// How many words lie below the return address, where the frame pointer is not in force; or -1.
WALKER_FUNCTION int walker_words_pushed(struct walker *w, __u64 linked)
{
	if (!w)
		return -1;
	__u64 pc = w->frame.value[target_pc(&w->target)], top = 0;
	__u32 code = code_at(w, pc);
	if ((__u8)code == X86_RETURN || (__u8)code == X86_RETURN_AND_POP || begins_frame(w, pc))
		return 0;
	if (sets_frame_pointer(code) && (__u8)code_at(w, pc - 1) == X86_PUSH_BP)
		return 1;
	target_read(&w->target, w->frame.value[target_sp(&w->target)], &top,
		    target_word_size(&w->target));
	return is_frameless_leaf(w, top, linked) ? 0 : -1;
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

	int pushed = w->interrupted ? walker_words_pushed(w, linked) : -1;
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
	return WALK_GOING_ON;
}
