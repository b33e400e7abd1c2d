// binary/unwind/walker/host_bpf.h: the walker's view of the current thread, from BPF. See host.h.
#pragma once

#include "arch/host.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

// A global function is verified once, whatever calls it. Its pointers may be NULL to the verifier.
#define WALKER_FUNCTION __attribute__((noinline))
#define WALKER_INLINE static __always_inline
#define TARGET_COPIES_STACKS false
#define TARGET_REGISTERS HOST_REGISTER_COUNT
#define TARGET_UNROLL _Pragma("unroll")
#define TARGET_ALIGNMENT 8 // the CPU allows any; this keeps a load from being split into bytes
#define target_opaque(value) asm volatile("" : "+r"(value))
#define target_repeat(times, function, context) bpf_loop(times, function, context, 0)

#define STACK_WINDOW 768
#define TARGET_PAGE_SIZE 4096 // the smallest that a host can have

struct table_page_key {
	__u32 module, page;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 17);
	__uint(key_size, sizeof(struct table_page_key));
	__uint(value_size, TABLE_PAGE_SIZE);
} table_pages SEC(".maps");

struct walk_target {
	struct unwind_layout layout;
	__u32 module;
	__u32 window_size;
	__u64 window_start;
	__u8 window[STACK_WINDOW + MAX_STACK_PEEK];
};

#define target_word_size(t) 8U
#define target_pc(t) HOST_PC
#define target_sp(t) HOST_SP
#define target_fp(t) HOST_FP
#define target_link(t) HOST_LINK
#define target_unsigned_bits(t) HOST_UNSIGNED_BITS
#define target_callee_saved_count(t) (int)sizeof((const __u8[]){HOST_CALLEE_SAVED})
#define target_callee_saved(t, i) (((const __u8[]){HOST_CALLEE_SAVED})[i])
#define target_no_words(t) ((t)->window)
#define target_read_failure(t) WALK_STACK_UNREADABLE

WALKER_INLINE bool target_read(struct walk_target *t, __u64 address, void *out, __u32 size)
{
	(void)t;
	return bpf_probe_read_user(out, size, (const void *)address) == 0;
}

// One read serves a run of small frames. It stops at the end of the page, as the stack may.
WALKER_INLINE const __u8 *target_stack(struct walk_target *t, __u64 address, __u32 size)
{
	__u64 offset = address - t->window_start;
	if (offset < STACK_WINDOW && offset + size <= t->window_size)
		return t->window + offset;
	__u64 length = ((address + size - 1) | (TARGET_PAGE_SIZE - 1)) + 1 - address;
	target_opaque(length);
	if (length > STACK_WINDOW)
		length = STACK_WINDOW;
	t->window_start = address;
	t->window_size = length;
	if (target_read(t, address, t->window, length))
		return t->window;
	t->window_size = 0;
	return NULL;
}

WALKER_INLINE const void *target_page(struct walk_target *t, __u32 page)
{
	struct table_page_key key = {t->module, page};
	return bpf_map_lookup_elem(&table_pages, &key);
}
