// binary/unwind/walker/walker.h: the state of a stack walk, and table look-ups. One source for BPF
// and user space.
#pragma once

#include "binary/unwind/walker/host.h"

struct walker {
	struct registers frame; // of the current frame; a step makes them its caller's
	__u64 cfa;		// of the frame that the last step left; 0 if unknown
	bool interrupted;	// the pc is the next instruction, not a return address
	__u8 descents;		// steps that went down in memory, as to another stack
	struct unwind_rule rule;

	// For RULE_PROGRAM.
	struct registers caller;
	__u64 operands[UNWIND_OP_STACK_DEPTH];
	__u32 operand_count, next_op;
	__u32 fault;   // enum walk_status: why the value being computed is worthless, or 0
	__u32 outcome; // enum walk_status

	struct walk_target target;
};

// What tables and debuginfo know this frame by. A call can be its function's last instruction.
WALKER_INLINE __u64 walker_lookup_pc(const struct walker *w)
{
	return w->frame.value[target_pc(&w->target)] - !w->interrupted;
}

WALKER_INLINE __u64 walker_word(const struct walker *w, const __u8 *bytes)
{
	__u64 word = 0;
	(void)w;
	if (target_word_size(&w->target) == 8)
		__builtin_memcpy(&word, __builtin_assume_aligned(bytes, TARGET_ALIGNMENT), 8);
	else
		__builtin_memcpy(&word, bytes, 4);
	return word;
}

WALKER_INLINE __u64 walker_address(const struct walker *w, __u64 value)
{
	(void)w;
	return target_word_size(&w->target) == 8 ? value : (__u32)value;
}

// Halves without a branch, which would be mispredicted and would multiply the verifier's paths.
WALKER_INLINE __u32 range_page_find(const struct range_row *rows, __u64 offset)
{
	_Static_assert(PER_PAGE(struct range_row) > 256 && PER_PAGE(struct range_row) <= 512, "");
	__u64 step = PER_PAGE(struct range_row) - 256;
	TARGET_UNROLL
	for (__u64 next = 128, i = 0; i < 9; i++, step = next, next /= 2) {
		__u64 is_beyond = (offset - rows[step].start) >> 63;
		target_opaque(is_beyond);
		rows += (is_beyond ^ 1) * step;
		target_opaque(rows);
	}
	return rows->value;
}

// The value at a link-time address, in an index whose pages are those of w->target's table.
WALKER_FUNCTION __u32 walker_find(struct walker *w, __u32 root, __u32 levels, __u64 address)
{
	if (!w || !levels || address - w->target.layout.base >= RANGE_UNUSED)
		return 0;
	__u32 value = root;
	for (__u32 level = 0; level < RANGE_MAX_LEVELS && level < levels; level++) {
		const struct range_row *rows = target_page(&w->target, value);
		if (!rows)
			return 0;
		value = range_page_find(rows, address - w->target.layout.base);
	}
	return value;
}

// Element `number` of an array of rules or ops that starts at first_page.
WALKER_INLINE const void *walker_element(struct walker *w, __u32 first_page, __u32 number,
					 __u32 size)
{
	const __u8 *page = target_page(&w->target, first_page + number / (TABLE_PAGE_SIZE / size));
	__u64 offset = (__u64)(number % (TABLE_PAGE_SIZE / size)) * size;
	if (!page)
		return NULL;
	target_opaque(offset);
	if (offset > TABLE_PAGE_SIZE - size)
		return NULL;
	target_opaque(offset); // or the sum is made before the check
	return page + offset;
}

// Sets w->rule for a link-time address, from w->target's table.
WALKER_INLINE void walker_find_rule(struct walker *w, __u64 address)
{
	const struct unwind_layout *layout = &w->target.layout;
	__u32 number = walker_find(w, layout->rows.root, layout->rows.levels, address);
	const struct unwind_rule *rule =
		walker_element(w, layout->first_rule_page, number, sizeof(*rule));
	if (number && rule)
		w->rule = *rule;
	else
		w->rule = (struct unwind_rule){.kind = number ? RULE_UNSUPPORTED : RULE_NONE};
}

// The registers that a caller still has, of those known now.
WALKER_INLINE __u32 walker_preserved(const struct walker *w)
{
	__u64 mask = 0;
	TARGET_UNROLL
	for (int i = 0; i < target_callee_saved_count(&w->target); i++)
		mask |= REGISTER_BIT(target_callee_saved(&w->target, i));
	return w->frame.known & mask;
}

WALKER_INLINE void walker_return(struct walker *w, __u64 cfa, __u64 return_address, __u64 known)
{
	w->cfa = cfa;
	w->frame.value[target_sp(&w->target)] = cfa;
	w->frame.value[target_pc(&w->target)] = return_address;
	w->frame.known =
		known | REGISTER_BIT(target_sp(&w->target)) | REGISTER_BIT(target_pc(&w->target));
}
