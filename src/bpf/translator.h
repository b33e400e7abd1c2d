// bpf/translator.h: what translate.c and translate_items.c share while they write one program.
#pragma once

#include "bpf/translate.h"

enum { R0, R1, R2, R3, R4, R5, STATE, FRAMES, OUTPUT, ITEM };
enum { WORD = 8 };

#define IN_STATE(member) ((int)offsetof(struct fetch_state, member))
#define IN_FRAME(member) ((int)offsetof(struct fetch_frame, member))

struct translator {
	struct bpf_asm *a;
	const struct translation *t;
	struct cached_reads reads;
	bpf_label *at;	     // each instruction's code
	bpf_label *again_at; // for the targets of backward jumps: code that goes there via bpf_loop
	bpf_label out_of_room;
	size_t index; // of the instruction in hand
	// The slot that r0 holds while the code is this long, since nothing has followed its store.
	unsigned slot_in_r0;
	size_t stored_at;
};

static inline bpf_label target_of(const struct translator *x, const struct fetch_insn *insn)
{
	return (insn->target <= x->index ? x->again_at : x->at)[insn->target];
}

static inline int slot_offset(const struct translator *x, unsigned slot)
{
	return translate_resume_offset(x->t) + (int)(slot + 1) * WORD;
}

static inline void get_slot(struct translator *x, int reg, unsigned slot)
{
	if (x->stored_at != x->a->code.count || x->slot_in_r0 != slot)
		asm_load(x->a, WORD, reg, STATE, slot_offset(x, slot));
	else if (reg != R0)
		asm_move(x->a, reg, R0);
}

// slot = r0.
static inline void set_slot(struct translator *x, unsigned slot)
{
	asm_store(x->a, WORD, STATE, slot_offset(x, slot), R0);
	x->slot_in_r0 = slot;
	x->stored_at = x->a->code.count;
}

static inline void get_b(struct translator *x, int reg, const struct fetch_insn *insn)
{
	if (insn->b == FETCH_CONSTANT)
		asm_set(x->a, reg, insn->value);
	else
		get_slot(x, reg, insn->b);
}

// r3 = slot a + offset.
static inline void get_address(struct translator *x, const struct fetch_insn *insn, int64_t offset)
{
	get_slot(x, R3, insn->a);
	if (offset == (int32_t)offset) {
		asm_address(x->a, R3, R3, (int32_t)offset);
	} else {
		asm_set(x->a, R1, offset);
		asm_alu(x->a, BPF_ADD, R3, R1);
	}
}

// r0 = 0 if r2 bytes from slot a + offset could be copied to base + at, without the cache.
static inline void copy_in(struct translator *x, const struct fetch_insn *insn, int64_t offset,
			   int base, int at)
{
	get_address(x, insn, offset);
	asm_address(x->a, R1, base, at);
	asm_call(x->a, insn->in_kernel	 ? BPF_FUNC_probe_read_kernel
		       : x->t->sleepable ? BPF_FUNC_copy_from_user
					 : BPF_FUNC_probe_read_user);
}

// r0 = the value of the state's key, or else the instruction fails.
static inline void look_up_or_fail(struct translator *x, const struct fetch_insn *insn, int map_fd)
{
	if (map_fd) {
		asm_lookup(x->a, map_fd, STATE, IN_STATE(key));
		asm_jump_if_constant(x->a, R0, BPF_JEQ, 0, target_of(x, insn));
	} else {
		asm_jump(x->a, target_of(x, insn));
	}
}

// Translates an instruction that writes the output, or moves in it.
void translate_item(struct translator *x, const struct fetch_insn *insn);
