// arch/instruction.h: machine code, as far as probes need it: where instructions start, where
// control leaves a function, and what the kernel cannot probe.
#pragma once

#include "arch/operand.h"
#include "base/error.h"
#include "base/vec.h"

enum instruction_kind {
	INSTRUCTION_OTHER,
	INSTRUCTION_RETURN,
	INSTRUCTION_JUMP,	   // to target
	INSTRUCTION_BRANCH,	   // to target, or on
	INSTRUCTION_INDIRECT_JUMP, // to the value of destination: a switch or a tail call
};

struct instruction {
	uint64_t address, target;
	uint64_t mentions; // the address that its displacement gives, if that is a link-time one
	enum instruction_kind kind;
	uint8_t length;
	bool is_switch; // an indirect jump that the compiler marked as staying in its function
	struct operand destination;
	// NULL, or why a uprobe here would be refused or would change what the program does.
	const char *hazard;
};

struct instruction_list VEC_OF(struct instruction);

// A run of code and its link-time address.
struct code {
	const struct arch *arch;
	const uint8_t *bytes;
	size_t size;
	uint64_t address;
};

// On arm64, every instruction is an INSTRUCTION_OTHER.
bool instruction_decode(const struct code *code, uint64_t address, struct instruction *ret);

// What an x86 instruction does with the register in which a call has left its result.
enum result_use { RESULT_UNTOUCHED, RESULT_READ, RESULT_OVERWRITTEN };
enum result_use instruction_result_use(const struct code *code, uint64_t address);

// Decodes all of a function. Data among the code would pass for instructions, and a probe would
// corrupt it, so this fails unless all decodes and every jump within lands on an instruction.
MUST_USE struct error *instruction_sweep(const struct code *code, struct instruction_list *ret);
// The instruction that holds address, or NULL.
const struct instruction *instruction_around(const struct instruction_list *list, uint64_t address);

// A Go function that finds its stack too small has it moved, and starts again. Gives the address
// after that check, which each call passes once, with the arguments and sp as they came.
uint64_t instruction_after_stack_check(const struct code *code);
