// arch/x86/registers.h: the registers of x86-64 and i386, by DWARF number. Compiled for BPF too.
#pragma once

enum x86_64_register {
	X86_64_AX,
	X86_64_DX,
	X86_64_CX,
	X86_64_BX,
	X86_64_SI,
	X86_64_DI,
	X86_64_BP,
	X86_64_SP,
	X86_64_R8,
	X86_64_R9,
	X86_64_R10,
	X86_64_R11,
	X86_64_R12,
	X86_64_R13,
	X86_64_R14,
	X86_64_R15,
	X86_64_IP,
};

enum i386_register {
	I386_AX,
	I386_CX,
	I386_DX,
	I386_BX,
	I386_SP,
	I386_BP,
	I386_SI,
	I386_DI,
	I386_IP,
};

// What a call preserves, apart from the stack pointer.
#define X86_64_CALLEE_SAVED X86_64_BX, X86_64_BP, X86_64_R12, X86_64_R13, X86_64_R14, X86_64_R15
#define I386_CALLEE_SAVED I386_BX, I386_BP, I386_SI, I386_DI
