// probe/bind/exits.h: where calls of a function end.
//
// The kernel's return probe replaces the return address, which crashes a program that unwinds or
// moves its stack. So %return is plain probes on the function's exits, each paired with the entry
// by thread and stack pointer. A tail call keeps that stack pointer, so where its target is known
// it is followed, and the exits of the callee count as the function's own:
//
//	f:  ...  jmp g      EXIT_HAND_OVER: this call of f goes on in g
//	g:  ...             EXIT_ARRIVE: if no call was handed over just now, g has its own caller
//	         ret        EXIT_RETURN, is_borrowed
#pragma once

#include "probe/bind/probe_binary.h"

// Where several are at one address, they act in this order.
enum exit_kind {
	EXIT_ARRIVE,
	EXIT_HAND_OVER,
	EXIT_JUMP_INSIDE, // hands over to the middle of another function, where nothing arrives
	EXIT_RETURN,
	EXIT_LEAVE,	  // a tail call that cannot be followed: the result is never seen
	EXIT_MAYBE_LEAVE, // the same, unless `destination` is in the code that was explored
};

struct function_exit {
	uint64_t address;
	enum exit_kind kind;
	bool is_borrowed; // in another function: it counts only for a call that was handed over
	struct operand destination;
};

struct function_exits {
	VEC(struct function_exit) list;
	struct code_ranges explored;
};
void function_exits_drop(struct function_exits *exits);

MUST_USE struct error *function_exits_find(struct probe_binary *binary, uint64_t entry,
					   struct function_exits *out);
