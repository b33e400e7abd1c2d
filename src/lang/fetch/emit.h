// lang/fetch/emit.h: builds a fetch program, with labels for targets and a pool of slots.
//
// Nothing here fails until emit_finish(), which reports a program that outgrew the limits.
// A zeroed emitter is empty.
#pragma once

#include "lang/fetch/fetch.h"

typedef uint16_t fetch_slot;
typedef uint32_t fetch_label;

struct emitter {
	struct fetch_program program; // until it is finished, each target is a label
	VEC(uint32_t) labels;	      // the instruction that each stands before
	bool slot_is_taken[FETCH_MAX_SLOTS];
	bool out_of_slots;
};

fetch_slot emit_take_slot(struct emitter *emitter);
void emit_release_slot(struct emitter *emitter, fetch_slot slot);

fetch_label emit_new_label(struct emitter *emitter);
void emit_bind(struct emitter *emitter, fetch_label label); // to the next instruction

void emit(struct emitter *emitter, struct fetch_insn insn); // insn.target is a label
void emit_constant(struct emitter *emitter, fetch_slot dst, int64_t value);
void emit_move(struct emitter *emitter, fetch_slot dst, fetch_slot source);
// dst = a OP b, for an operation that cannot fail.
void emit_binary(struct emitter *emitter, enum fetch_opcode op, fetch_slot dst, fetch_slot a,
		 fetch_slot b);
// The same with a constant. Adding or shifting by 0 costs nothing.
void emit_binary_constant(struct emitter *emitter, enum fetch_opcode op, fetch_slot dst,
			  fetch_slot a, int64_t value);
void emit_extend(struct emitter *emitter, fetch_slot slot, unsigned bits, bool is_signed);
void emit_jump(struct emitter *emitter, fetch_label target);
// Jumps if a OP value, unsigned.
void emit_jump_if(struct emitter *emitter, enum fetch_opcode op, fetch_slot a, int64_t value,
		  fetch_label target);
// These two read the frame `calls_out` from the program's own.
void emit_register(struct emitter *emitter, fetch_slot dst, unsigned number, unsigned calls_out,
		   fetch_label fail);
void emit_input(struct emitter *emitter, fetch_slot dst, enum fetch_input input, unsigned calls_out,
		fetch_label fail);
void emit_end(struct emitter *emitter, enum fetch_outcome outcome);

// The index of a copy of the text in the program's strings, or in its modules.
uint32_t emit_string(struct emitter *emitter, const char *text);
uint32_t emit_module(struct emitter *emitter, const char *id);

// To try something out: emit_rewind() forgets the instructions since emit_position().
size_t emit_position(const struct emitter *emitter);
void emit_rewind(struct emitter *emitter, size_t position);

// Resolves labels, drops code that cannot be reached and jumps to the next instruction, and checks
// the program. The caller owns *ret.
MUST_USE struct error *emit_finish(struct emitter *emitter, struct fetch_program *ret);
void emitter_drop(struct emitter *emitter);
