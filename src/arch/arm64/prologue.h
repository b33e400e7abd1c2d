// arch/arm64/prologue.h: whether arm64 code that was interrupted has its frame record in force,
// from the link register and the code around its pc. One source for BPF and user space, so it
// cannot use the decoder.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

struct walker;
static inline __u32 code_at(struct walker *w, __u64 address); // four bytes, or 0; from the walker

#define ARM64_MAX_LEAF_SIZE 512
#define ARM64_CALL_REACH (128 << 20)

// `link` is the register, and `linked` the return address that the frame pointer leads to.
static inline __attribute__((always_inline)) bool lacks_frame_record(struct walker *w, __u64 pc,
								     __u64 link, __u64 linked)
{
	__u32 next = code_at(w, pc), call = code_at(w, link - 4);
	bool saves_record = (next & 0xfe407fff) == 0xa8007bfd; // stp x29, x30, [sp ...
	bool sets_pointer = (next & 0xffc003ff) == 0x910003fd;
	bool signs_or_checks = (next & 0xffffff3f) == 0xd503233f; // paciasp, autiasp and their like
	if (saves_record || sets_pointer || signs_or_checks || next == 0xd65f03c0)
		return true;
	// A call of its own leaves an address nearby in the register.
	bool is_direct = call >> 26 == 0x25;
	if (link == linked || (!is_direct && (call & 0xfffffc1f) != 0xd63f0000))
		return false;
	__u64 leaf = link - 4 + (__u64)((__s64)((__u64)call << 38) >> 36);
	return is_direct ? pc - leaf < ARM64_MAX_LEAF_SIZE && (link < leaf || link > pc)
			 : link - pc + ARM64_CALL_REACH > 2ULL * ARM64_CALL_REACH;
}
