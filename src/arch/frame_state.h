// arch/frame_state.h: runs instructions in the abstract, to see what they do to a stack frame.
//
// In place of numbers, registers hold facts such as "the CFA minus 16" or "what rbx held at entry":
//
//				sp		bp		bx		saved
//	push %rbp		CFA-16		entry bp	entry bx	bp at CFA-16
//	mov  %rsp,%rbp		CFA-16		CFA-16		entry bx
//	push %rbx		CFA-24		CFA-16		entry bx	bx at CFA-24
//	mov  %rdi,%rbx		CFA-24		CFA-16		entry di
//	and  $-32,%rsp		aligned		CFA-16		entry di
//
// Where paths meet, only what they agree on is kept. So a state says both where the caller's frame
// is (binary/unwind/scan.h) and which slot an operand means (arch/frame_flow.h).
#pragma once

#include "arch/instruction.h"

#define FRAME_REGISTERS (MAX_REGISTERS - 1) // all but the pc, which comes last

enum frame_base {
	FRAME_UNKNOWN,
	FRAME_CFA,
	FRAME_ENTRY,	    // plus a register's number: its value at entry. Offset 1: a low part
	FRAME_ALIGNED = 64, // plus an instruction's id: the stack pointer that it aligned or grew
};

struct frame_value {
	uint32_t base;
	int32_t offset;
};

enum frame_mark {
	FRAME_TAKEN_DOWN = 1 << 0,	  // sp is back where it began, so a jump is a tail call
	FRAME_HAS_POINTER = 1 << 1,	  // fp is as the prologue set it
	FRAME_AFTER_SYSTEM_CALL = 1 << 2, // which may have started a thread
	FRAME_OUTERMOST = 1 << 3,	  // this is that thread's first frame
	// On any path, so what is pushed next need not be the return address.
	FRAME_RETURN_POPPED = 1 << 4,
};

// What holds before an instruction. Masks have the REGISTER_BIT of each register.
struct frame_state {
	struct frame_value registers[FRAME_REGISTERS];
	// Registers with the same label, other than 0, are copies: in full, or in their low 32
	// bits.
	uint8_t twins[2][FRAME_REGISTERS];
	// Where the caller's value of each arch_kept_register() was put, on some path to here.
	struct frame_value saved_at[MAX_KEPT];
	// A frame that has realigned sp may keep the old one in a slot, to return by.
	struct frame_value spill_slot, spilled;
	uint32_t saved;	    // those whose value is there on every path
	uint32_t untouched; // those that hold the caller's value on some path
	uint8_t marks;	    // those that hold on every path
	bool is_reached;
};

struct frame_state frame_state_at_entry(const struct arch *arch);
// Moves the state past an instruction. `id` tells that from the others of its function.
void frame_state_run(const struct arch *arch, struct frame_state *state, enum instruction_flow flow,
		     const struct instruction_effect *effect, uint32_t id);
// Keeps what also holds on a path that arrives. Returns whether that changed anything.
bool frame_state_meet(const struct arch *arch, struct frame_state *state,
		      const struct frame_state *arriving);

static inline bool frame_value_equal(struct frame_value a, struct frame_value b)
{
	return a.base == b.base && a.offset == b.offset;
}

static inline bool frame_value_is_stack(struct frame_value value)
{
	return value.base == FRAME_CFA || value.base >= FRAME_ALIGNED;
}

static inline struct frame_value frame_value_plus(struct frame_value value, int64_t offset)
{
	int32_t sum;
	if (offset &&
	    (!frame_value_is_stack(value) || __builtin_add_overflow(value.offset, offset, &sum)))
		return (struct frame_value){FRAME_UNKNOWN};
	return offset ? (struct frame_value){value.base, sum} : value;
}

static inline struct frame_value frame_state_value(const struct frame_state *state, unsigned number)
{
	return number < FRAME_REGISTERS ? state->registers[number] : (struct frame_value){0};
}

// How many bytes below the CFA sp points, or 0 if that is not known.
static inline int32_t frame_state_depth(const struct arch *arch, const struct frame_state *state)
{
	struct frame_value sp = state->registers[arch->sp];
	bool is_known = sp.base == FRAME_CFA && sp.offset < 0 && sp.offset > INT32_MIN;
	return is_known && !(state->marks & FRAME_RETURN_POPPED) ? -sp.offset : 0;
}

// The address that an instruction reads or writes, or from which on it does.
static inline struct frame_value frame_state_accessed(const struct frame_state *state,
						      const struct instruction_effect *effect)
{
	return frame_value_plus(
		frame_state_value(state, effect->accessed_size ? effect->base : NO_REGISTER),
		effect->constant);
}

// Whether a register is sure to hold what it did at entry.
static inline bool frame_state_is_unchanged(const struct frame_state *state, unsigned number)
{
	return frame_value_equal(frame_state_value(state, number),
				 (struct frame_value){FRAME_ENTRY + number});
}

static inline bool frame_state_are_twins(const struct frame_state *state, unsigned a, unsigned b,
					 bool in_low_half)
{
	return state->twins[in_low_half][a] &&
	       state->twins[in_low_half][a] == state->twins[in_low_half][b];
}
