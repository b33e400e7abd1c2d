// arch/convention.h: where a C call puts each argument, going by what its type is made of.
//
// An assigner hands out registers and stack space from the first argument to the last:
//
//	f(long a, struct { double x; int y; } b, struct { long z[3]; } c)	on x86-64
//	a: di	b: word 1 in si, word 0 in a float register	c: on the stack, at 0
#pragma once

#include "arch/arch.h"

enum { FLOAT_ARGUMENT_REGISTERS = 8, MAX_ARGUMENT_WORDS = 3 };

struct value_shape {
	uint64_t size, alignment;
	bool has_integer[2], has_float[2]; // in each of its first two eightbytes
	bool is_aggregate, is_vector;	   // as a whole
	bool has_long_double, has_vector, is_misaligned;
	bool is_indirect;	     // C++ passes a pointer to it
	uint64_t float_size, floats; // float_size is 0 unless all its leaves are alike floats
};

// A zeroed one is nowhere that a probe can read.
struct argument_location {
	struct argument_word {
		uint8_t index, number; // which word of the value is in which register
	} words[MAX_ARGUMENT_WORDS];
	uint8_t word_count;
	bool is_on_stack, is_pointer_to_it;
	uint64_t stack_offset; // from sp at the function's first instruction
};

// Set the first two; the rest starts zeroed.
struct argument_assigner {
	const struct arch *arch;
	struct register_list registers;
	unsigned used, floats_used;
	uint64_t stack; // bytes of arguments so far
	bool is_lost;	// so the places of all later arguments are unknown
};

// Gives a register to each word of the value, or to each that holds an integer.
struct argument_location assign_registers(struct argument_assigner *a,
					  const struct value_shape *shape, bool only_integers);
struct argument_location assign_stack(struct argument_assigner *a, uint64_t size,
				      uint64_t alignment);
struct argument_location assign_pointer(struct argument_assigner *a);
