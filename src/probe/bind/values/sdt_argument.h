// probe/bind/values/sdt_argument.h: the arguments of an SDT note, which are operands in assembler
// syntax.
//
//	-4@%edi  8@$5  -8@8+stats(%rip)  4f@-4(%rbp)  -4@%fs:count@tpoff      x86-64 and i386
//	-4@DWORD PTR 8[rdi+rsi*4]                                             -masm=intel
//	8@x22  -4@[sp, 152]  -4@1                                             arm64
//
// Parsing needs only the text. probe/bind/values/sdt_bind.h then looks the symbols up.
#pragma once

#include "arch/operand.h"
#include "base/vec.h"

#define SDT_MAX_ARGUMENTS 12

struct sdt_argument {
	const char *text; // this argument's part of the note
	uint8_t size;	  // in bytes
	bool is_signed, is_float;
	struct operand operand;
	const char *symbol; // if not NULL, its value is still to be added to the displacement
	enum symbol_relocation relocation;
	const char *problem; // NULL, or why it cannot be read
};

struct sdt_arguments {
	struct sdt_argument items[SDT_MAX_ARGUMENTS];
	size_t count;
	bool has_more; // than any marker may have
};

// An argument that makes no sense keeps its position, and gets a problem. Strings go in arena.
void sdt_arguments_parse(const struct arch *arch, const char *text, struct arena *arena,
			 struct sdt_arguments *ret);

// "s32", "u8", "f64".
const char *sdt_argument_type(const struct sdt_argument *argument, struct arena *arena);
