// binary/unwind/walker/host_user.h: the walker's view of a copied stack or a stopped thread. See
// host.h.
#pragma once

#include "arch/arch.h"

#include <string.h>

#define WALKER_FUNCTION static inline
#define WALKER_INLINE static inline
#define TARGET_COPIES_STACKS true
#define TARGET_REGISTERS MAX_REGISTERS
#define TARGET_UNROLL
#define TARGET_ALIGNMENT 1
#define target_opaque(value) ((void)0)
#define target_repeat(times, function, context) \
	for (__u32 i_ = 0; i_ < (times) && !function(i_, context); i_++)

struct walk_target {
	struct unwind_layout layout;
	const uint8_t *pages;
	const struct arch *arch;

	const uint8_t *stack; // a copy, which may be empty
	uint64_t stack_start;
	size_t stack_size;
	// For everything outside the copy.
	bool (*read)(const void *context, uint64_t address, void *out, size_t size);
	const void *context;
	bool has_only_copy; // so a failed read beyond it says nothing about the real stack
	uint64_t failed_at;
	uint8_t peeked[MAX_STACK_PEEK];
};

#define target_word_size(t) ((unsigned)(t)->arch->word_size)
#define target_pc(t) ((t)->arch->pc)
#define target_sp(t) ((t)->arch->sp)
#define target_fp(t) ((t)->arch->fp)
#define target_link(t) ((t)->arch->link)
#define target_unsigned_bits(t) ((t)->arch->unsigned_bits)
#define target_callee_saved_count(t) ((t)->arch->callee_saved.count)
#define target_no_words(t) ((t)->peeked)
#define target_callee_saved(t, i) ((t)->arch->callee_saved.numbers[i])

WALKER_INLINE enum walk_status target_read_failure(const struct walk_target *t)
{
	return t->has_only_copy && t->failed_at >= t->stack_start ? WALK_STACK_COPY_ENDED
								  : WALK_STACK_UNREADABLE;
}

WALKER_INLINE const uint8_t *target_in_copy(const struct walk_target *t, uint64_t address,
					    size_t size)
{
	uint64_t offset = address - t->stack_start;
	return offset < t->stack_size && size <= t->stack_size - offset ? t->stack + offset : NULL;
}

WALKER_INLINE bool target_read(struct walk_target *t, uint64_t address, void *out, size_t size)
{
	const uint8_t *copied = target_in_copy(t, address, size);
	if (copied)
		memcpy(out, copied, size);
	else
		t->failed_at = address;
	return copied || t->read(t->context, address, out, size);
}

WALKER_INLINE const uint8_t *target_stack(struct walk_target *t, uint64_t address, size_t size)
{
	const uint8_t *copied = target_in_copy(t, address, size);
	return copied ? copied : target_read(t, address, t->peeked, size) ? t->peeked : NULL;
}

WALKER_INLINE const void *target_page(const struct walk_target *t, uint32_t page)
{
	return page < t->layout.page_count ? t->pages + (size_t)page * TABLE_PAGE_SIZE : NULL;
}
