// arch/plt.h: where a stub of the procedure linkage table jumps through.
#pragma once

#include "arch/arch.h"

struct plt_section {
	const struct arch *arch;
	const uint8_t *code;
	size_t size;
	uint64_t address;
	uint64_t got; // DT_PLTGOT, which i386 stubs count from
};

struct plt_stub {
	size_t size; // never 0
	// Either the address of the slot that it jumps through, or, for the lazy half of a stub
	// that is split in two, the index of its relocation in DT_JMPREL.
	enum { PLT_UNKNOWN, PLT_SLOT, PLT_RELOCATION } kind;
	uint64_t value;
};
