// arch/registers.h: a thread's registers, by DWARF number. Compiled for BPF too.
#pragma once

#include <linux/types.h>

#define MAX_REGISTERS 33		// arm64 has the most: x0 to x30, sp and pc
#define MAX_CALLEE_SAVED 11		// likewise: x19 to x29
#define MAX_KEPT (MAX_CALLEE_SAVED + 1) // with the link register
#define NO_REGISTER 0xff
#define REGISTER_BIT(number) (1ULL << (number))

struct registers {
	__u64 known; // REGISTER_BIT of each value that can be believed
	__u64 value[MAX_REGISTERS];
};

// Copies only the first `count`, since a walk does this for each frame.
#define registers_copy(to, from, count)                                                      \
	__builtin_memcpy(__builtin_assume_aligned(to, 8), __builtin_assume_aligned(from, 8), \
			 (1 + (count)) * sizeof(__u64))
