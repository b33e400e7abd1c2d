// arch/operand.h: where a machine instruction or an SDT marker finds a value.
#pragma once

#include "arch/arch.h"

enum operand_kind {
	OPERAND_CONSTANT, // the sum below, which has no registers
	OPERAND_REGISTER, // base
	OPERAND_MEMORY,	  // what the sum points at
};

// The sum is displacement + base + index * scale. A register of 0 bits is absent.
struct operand {
	enum operand_kind kind;
	struct register_part base, index;
	uint8_t scale;
	bool index_is_signed;
	bool in_image;	// the displacement is a link-time address: the load bias is added
	bool in_thread; // the thread pointer is added
	int64_t displacement;
};

// What an operand means by the symbol that it names.
enum symbol_relocation {
	RELOCATION_ADDRESS,	  // symbol
	RELOCATION_GOT_SLOT,	  // symbol@GOTPCREL or symbol@GOT: a word with its address
	RELOCATION_GOT_OFFSET,	  // symbol@GOTOFF
	RELOCATION_THREAD_OFFSET, // symbol@tpoff or symbol@ntpoff
	RELOCATION_BLOCK_OFFSET,  // symbol@dtpoff: from the start of the file's thread-locals
};
