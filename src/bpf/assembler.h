// bpf/assembler.h: writes BPF programs at run time, so that no compiler is needed there.
//
// Registers and operations are the kernel's own names: BPF_REG_1, BPF_ADD, BPF_JGT. Arithmetic and
// comparisons are 64 bits wide. Code that nothing reaches is dropped before loading.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

typedef uint32_t bpf_label;

// A zeroed one is empty. The program starts at the first instruction.
struct bpf_asm {
	VEC(struct bpf_asm_insn {
		struct bpf_insn insn;
		bool has_target;
		bool starts_function;
		bpf_label target;
		uint32_t argument_sizes[2]; // if it starts a global function
	}) code;
	VEC(size_t) labels; // where each is bound
};
void bpf_asm_drop(struct bpf_asm *a);

bpf_label asm_label(struct bpf_asm *a);
void asm_bind(struct bpf_asm *a, bpf_label label);
// Binds the label as the start of a function, for asm_call_function() and asm_loop().
void asm_function(struct bpf_asm *a, bpf_label label);
// The same for one that is verified once, whatever calls it. It takes two pointers to that many
// bytes, which it has to check for NULL, and two numbers.
void asm_global_function(struct bpf_asm *a, bpf_label label, uint32_t first_size,
			 uint32_t second_size);

void asm_raw(struct bpf_asm *a, struct bpf_insn insn);
void asm_move(struct bpf_asm *a, int dst, int src);
void asm_set(struct bpf_asm *a, int dst, int64_t value);
void asm_alu(struct bpf_asm *a, int op, int dst, int src);
void asm_alu_constant(struct bpf_asm *a, int op, int dst, int32_t value);
void asm_address(struct bpf_asm *a, int dst, int base, int32_t offset); // dst = base + offset
void asm_map(struct bpf_asm *a, int dst, int map_fd);
void asm_map_value(struct bpf_asm *a, int dst, int map_fd, uint32_t offset); // of a 1-entry array

// size is in bytes.
void asm_load(struct bpf_asm *a, unsigned size, int dst, int base, int offset);
void asm_store(struct bpf_asm *a, unsigned size, int base, int offset, int src);
void asm_store_constant(struct bpf_asm *a, unsigned size, int base, int offset, int32_t value);
void asm_atomic(struct bpf_asm *a, int op, int base, int offset, int src); // 8 bytes

void asm_jump(struct bpf_asm *a, bpf_label target);
void asm_jump_if(struct bpf_asm *a, int left, int op, int right, bpf_label target);
void asm_jump_if_constant(struct bpf_asm *a, int left, int op, int32_t right, bpf_label target);
void asm_call(struct bpf_asm *a, enum bpf_func_id helper);
void asm_call_function(struct bpf_asm *a, bpf_label function);
// r0 = the value of the key at base + offset, or NULL.
void asm_lookup(struct bpf_asm *a, int map_fd, int base, int offset);
// Calls function(index, r3) until it returns 1, at most `times` times. r3 points into the stack.
void asm_loop(struct bpf_asm *a, uint32_t times, bpf_label function);
// Comes back only if that element of the program array is empty. context holds the program's r1.
void asm_tail_call(struct bpf_asm *a, int context, int programs_fd, uint32_t index);
void asm_exit(struct bpf_asm *a);
void asm_return(struct bpf_asm *a, int32_t value);

struct bpf_asm_options {
	const char *name; // up to 15 of [A-Za-z0-9_]
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type;
	bool sleepable;
};
// The caller closes *ret. A refusal carries the end of the verifier's log.
MUST_USE struct error *bpf_asm_load(struct bpf_asm *a, const struct bpf_asm_options *options,
				    int *ret);

// With TRUESTACK_DEBUG_BPF set, says how many instructions the verifier went through.
void bpf_note_verified(int program_fd);
