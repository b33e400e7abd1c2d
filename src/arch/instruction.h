// arch/instruction.h: one machine instruction, in terms that are the same for every CPU.
//
// Each CPU has one decoder, and it serves three users: probes (where instructions start, and where
// control leaves), arch/frame_state.h (what happens to the stack frame), and the search for how a
// result is used. An instruction is reduced to where control goes next, and to one action:
//
//	push %rbx		FLOW_NEXT	ACTION_PUSH	source bx
//	sub $0x18,%rsp		FLOW_NEXT	ACTION_COPY	sp = sp + -24
//	mov %edi,-4(%rbp)	FLOW_NEXT	ACTION_STORE	4 bytes at bp + -4 = di
//	imul %esi,%eax		FLOW_NEXT	ACTION_OTHER	written: ax
//	jne 0x1140		FLOW_BRANCH	ACTION_OTHER	target 0x1140
#pragma once

#include "arch/operand.h"
#include "base/error.h"
#include "base/util.h"
#include "base/vec.h"

// Control can reach the next instruction after those up to FLOW_BRANCH.
enum instruction_flow {
	FLOW_NEXT,
	FLOW_CALL, // to target, or 0 if it is indirect
	FLOW_SYSTEM_CALL,
	FLOW_BRANCH,	    // to target, or on
	FLOW_JUMP,	    // to target
	FLOW_INDIRECT_JUMP, // a switch or a tail call
	FLOW_RETURN,
	FLOW_BREAKPOINT, // filler between functions, or a debugger's stop within one
	FLOW_TRAP,
};

enum instruction_action {
	ACTION_OTHER,
	ACTION_COPY,	   // destination = source + constant
	ACTION_COPY_PART,  // destination = the low source_size bytes of source
	ACTION_LOAD,	   // destination = the memory at base + constant
	ACTION_STORE,	   // the memory at base + constant = source
	ACTION_PUSH,	   // a word: source, if there is one
	ACTION_POP,	   // a word: to destination, if there is one
	ACTION_LEAVE,	   // sp = fp, and then pop fp
	ACTION_CLEAR,	   // destination = 0
	ACTION_LOAD_PAIR,  // two words: to destination, and to second
	ACTION_STORE_PAIR, // two words: source, and second
};

// What an instruction does, apart from where it goes. An absent register is NO_REGISTER.
struct instruction_effect {
	int64_t constant;
	// REGISTER_BIT of each that it reads, may change, and is sure to change. A call's callee
	// does not count.
	uint64_t read, written, overwritten;
	int16_t writeback;	// what it then adds to base
	uint16_t accessed_size; // of its memory operand; 0 if it has none
	uint8_t action;
	uint8_t destination, source, second, base, source_size;
	bool is_store;
	bool is_indexed, is_repeated; // so it reaches some place from base + constant on
};

struct instruction {
	uint64_t address, target;
	uint64_t mentions;  // the address that its displacement gives, if that is a link-time one
	uint32_t immediate; // the low half of a constant that it puts in a register or pushes; or 0
	enum instruction_flow flow;
	uint8_t length;
	uint16_t popped; // of a return: the bytes of arguments that it takes off the stack
	bool is_padding, starts_with_lock;
	bool is_emulated; // by the kernel under a uprobe, which spares a costly single step
	bool is_switch;	  // an indirect jump that the compiler marked as staying in its function
	struct operand jumps_through; // of an indirect jump
	struct instruction_effect effect;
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

// Bytes that look as if they named an address. Only decoding tells whether they are an instruction.
struct code_reference {
	uint64_t address; // where a call or a jump starts; for the others, somewhere inside
	enum { REFERENCE_CALL, REFERENCE_JUMP, REFERENCE_SHORT_JUMP, REFERENCE_OTHER } kind;
};
struct code_references VEC_OF(struct code_reference);

// What a run has between two addresses, which may be nothing.
static inline struct code code_between(const struct code *code, uint64_t start, uint64_t end)
{
	if (!code->size)
		return *code; // its bytes may be NULL
	start = MIN(MAX(start, code->address), code->address + code->size);
	end = MAX(MIN(end, code->address + code->size), start);
	return (struct code){code->arch, code->bytes + (start - code->address), end - start, start};
}

static inline bool instruction_decode(const struct code *code, uint64_t address,
				      struct instruction *ret)
{
	return address - code->address < code->size && code->arch->decode(code, address, ret);
}

static inline bool instruction_jumps_directly(const struct instruction *insn)
{
	return insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH;
}

// Decodes all of a function. Data among the code would pass for instructions, and a probe would
// corrupt it, so this fails unless all decodes and every jump within lands on an instruction.
MUST_USE struct error *instruction_sweep(const struct code *code, struct instruction_list *ret);
// The instruction that holds address, or NULL.
const struct instruction *instruction_around(const struct instruction_list *list, uint64_t address);
