// arch/x86/prologue.h: whether x86 code that was interrupted has its frame pointer in force, from
// the bytes around its pc. One source for BPF and user space, so it cannot use the decoder.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

// The walker defines these.
struct walker;
static inline __u32 code_at(struct walker *w, __u64 address); // four bytes, or 0
static inline __u64 walker_address(const struct walker *w, __u64 value);

#define PROLOGUE_INLINE static inline __attribute__((always_inline))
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

PROLOGUE_INLINE bool sets_frame_pointer(__u32 code)
{
	__u16 move = (__u8)code == X86_REX_W ? code >> 8 : code;
	return move == X86_MOVE_SP_TO_BP || move == X86_MOVE_BP_FROM_SP;
}

PROLOGUE_INLINE bool begins_frame(struct walker *w, __u64 address)
{
	if ((code_at(w, address) & 0xffffff) == X86_END_BRANCH)
		address += 4;
	return (__u8)code_at(w, address) == X86_PUSH_BP &&
	       sets_frame_pointer(code_at(w, address + 1));
}

// Where the direct call before a return address went, or 0.
PROLOGUE_INLINE __u64 called_before(struct walker *w, __u64 return_address)
{
	if ((__u8)code_at(w, return_address - 5) != X86_CALL)
		return 0;
	return walker_address(w, return_address + (__u64)(__s32)code_at(w, return_address - 4));
}

// Whether `top`, the word at sp, is the return address of a leaf that keeps no frame.
// `linked` is the return address that the frame pointer leads to.
PROLOGUE_INLINE bool is_frameless_leaf(struct walker *w, __u64 pc, __u64 top, __u64 linked)
{
	__u64 leaf = called_before(w, top);
	if (!leaf || pc - leaf > MAX_FRAMELESS_LEAF_SIZE || begins_frame(w, leaf))
		return false;
	// If a function starts between the two, `top` is left over from an earlier call.
	__u64 framed = called_before(w, linked);
	return !(framed > leaf && framed <= pc) && !(top > leaf && top <= pc);
}

// How many words lie below the return address, or -1 if the frame pointer is to be followed.
PROLOGUE_INLINE int words_pushed(struct walker *w, __u64 pc, __u64 top, __u64 linked)
{
	__u32 code = code_at(w, pc);
	if ((__u8)code == X86_RETURN || (__u8)code == X86_RETURN_AND_POP || begins_frame(w, pc))
		return 0;
	if (sets_frame_pointer(code) && (__u8)code_at(w, pc - 1) == X86_PUSH_BP)
		return 1;
	return is_frameless_leaf(w, pc, top, linked) ? 0 : -1;
}
