// lang/fetch/fetch.h: fetch programs, which read typed values out of a thread.
//
// Binding an expression or a recipe to a file gives a fetch program, which needs no debuginfo any
// more. It can be cached, shipped to another host, run in user space (lang/fetch/interpret.h) or
// translated to BPF. It cannot write to the target, and its backward jumps are counted.
//
// The machine has 64-bit slots, which start undefined and keep their values across a pause.
// An instruction that "fails" leaves its slot undefined, emits nothing and goes to `target`. So
// `yield(name: fn->name ?? "none")`, with fn in rbx, is in outline:
//
//	0  slot 0 = register rbx		or go to 4
//	1  slot 0 = the 8 bytes at slot 0 + 16	or go to 4
//	2  emit the string at slot 0		or go to 4
//	3  go to 5
//	4  emit the literal "none"
//	5  emit the end of a frame
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "lang/fetch/fetch_abi.h"

#include <stdbool.h>
#include <stdint.h>

enum fetch_opcode {
	FETCH_MOVE, // dst = B, where B is slot b, or `value` if b is FETCH_CONSTANT

	// dst = a OP B. Shift counts are taken modulo 64.
	FETCH_ADD,
	FETCH_SUBTRACT,
	FETCH_MULTIPLY,
	FETCH_AND,
	FETCH_OR,
	FETCH_XOR,
	FETCH_SHIFT_LEFT,
	FETCH_SHIFT_RIGHT, // this and the next two look at is_signed
	FETCH_DIVIDE,	   // this and the next fail if B is 0
	FETCH_MODULO,
	FETCH_EXTEND, // dst = the low `size` bits of a, extended by is_signed

	// Go to target: always, or if a OP B, by is_signed.
	FETCH_JUMP,
	FETCH_JUMP_EQUAL,
	FETCH_JUMP_NOT_EQUAL,
	FETCH_JUMP_LESS,
	FETCH_JUMP_LESS_EQUAL,
	FETCH_JUMP_GREATER,
	FETCH_JUMP_GREATER_EQUAL,

	// dst = the `size` (1, 2, 4 or 8) bytes at a + value, extended by is_signed. Can fail.
	FETCH_LOAD,
	// dst = register `value` of the frame `detail` calls out (0 is the program's own). Can
	// fail.
	FETCH_REGISTER,
	// dst = input `value` (enum fetch_input) of the frame `detail` calls out. Can fail.
	FETCH_INPUT,
	// dst = the bias of the program's module number `value`, in this process. Can fail.
	FETCH_MODULE_BIAS,

	// These emit one item with `field` and `form`.
	FETCH_EMIT_NUMBER, // slot a, with `detail`
	FETCH_EMIT_MARK,   // nothing but `detail`
	FETCH_EMIT_STRING, // text at a, up to a NUL or B bytes. Can fail
	FETCH_EMIT_TEXT,   // B bytes at a. Can fail
	FETCH_EMIT_TABLE,  // the key in slot dst and, on its first sight, B bytes at a. Can fail
	// Emits what the entry of this frame's function left for it (--capture entry). Can fail.
	FETCH_EMIT_REMEMBERED,

	FETCH_TELL,   // dst = how much has been emitted
	FETCH_REWIND, // forgets what was emitted since the FETCH_TELL, in this run, that set slot a
	// dst = a hash of the item emitted at position a: its header, first 32 and last 8 bytes.
	FETCH_DIGEST,

	FETCH_END,	  // with the outcome `value`. FETCH_PAUSED resumes at the next instruction
	FETCH_SET_CALLER, // in a step, the caller's register `value` = a

	// Only user space can answer these four, and they fail elsewhere.
	// dst = how many lines end in the B bytes of `form` text at a, which dst identifies.
	FETCH_COUNT_LINES,
	FETCH_IS_IN_FILE, // dst = whether a is an address in the code of a mapped file
	// dst = the length of the instruction at a, for the ELF machine B.
	FETCH_INSTRUCTION_LENGTH,
	FETCH_FIND_POINTER, // dst = the first address after B in the file's data that holds a, or 0
	FETCH_OPCODE_COUNT,
};

enum fetch_input {
	FETCH_INPUT_CFA,
	FETCH_INPUT_BIAS, // this and the next fail for a caller in another module
	FETCH_INPUT_PC,
	FETCH_INPUT_FLAGS, // enum fetch_frame_flag
	// Of the thread, whatever the frame.
	FETCH_INPUT_THREAD_POINTER,
	FETCH_INPUT_SPACE,
	FETCH_INPUT_PID,
	FETCH_INPUT_TID,
	FETCH_INPUT_OWN_PID,
	FETCH_INPUT_OWN_TID,
	FETCH_INPUT_COUNT,
};

#define FETCH_CONSTANT 0xffff
#define FETCH_MAX_INSNS 65536

struct fetch_insn {
	uint8_t op;
	uint8_t size;
	bool is_signed;
	bool in_kernel; // a load, string or text reads the kernel's memory
	uint8_t field, form;
	uint16_t dst, a, b;
	uint32_t detail;
	uint32_t target; // an index into insns
	int64_t value;
};

struct fetch_program {
	VEC(struct fetch_insn) insns; // it starts at the first
	uint32_t slot_count;
	VEC(char *) strings; // for FETCH_FORM_LITERAL
	VEC(char *) modules; // identities (object_id) of other files that hold its globals
	// What its output can ask user space to run later. Their arguments are their frame's
	// registers.
	VEC(struct fetch_program) later;
};

// Which fields of an instruction an opcode uses.
enum fetch_trait {
	FETCH_WRITES_DST = 1 << 0,
	FETCH_READS_DST = 1 << 1,
	FETCH_READS_A = 1 << 2,
	FETCH_READS_B = 1 << 3,
	FETCH_HAS_TARGET = 1 << 4,
};
unsigned fetch_traits(enum fetch_opcode op);

// Nothing runs or translates a program that has not passed this.
MUST_USE struct error *fetch_program_check(const struct fetch_program *program);
bool fetch_program_uses(const struct fetch_program *program, enum fetch_opcode op);
bool fetch_program_pauses(const struct fetch_program *program);
// How many calls out it looks.
unsigned fetch_program_reach(const struct fetch_program *program);
void fetch_program_drop(struct fetch_program *program);

// Steps through output, which is not trusted to be well formed.
struct fetch_output {
	const uint8_t *data;
	size_t size, pos;
};
// *payload has item->size bytes. Returns false at the end.
bool fetch_output_next(struct fetch_output *output, struct fetch_item *item,
		       const uint8_t **payload);
