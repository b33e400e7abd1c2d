#include "arch/arch.h"

#include "base/util.h"

#include <elf.h>
#include <stdio.h>
#include <sys/reg.h>

#define NAMES(...)                                            \
	.register_names = (const char *const[]){__VA_ARGS__}, \
	.register_count = ARRAY_SIZE(((const char *const[]){__VA_ARGS__}))
#define LIST(list, count, ...) \
	.list = (const uint8_t[]){__VA_ARGS__}, .count = sizeof((uint8_t[]){__VA_ARGS__})
#define X86_64_ARGUMENTS X86_64_DI, X86_64_SI, X86_64_DX, X86_64_CX, X86_64_R8, X86_64_R9
#define ARM64_ARGUMENTS 0, 1, 2, 3, 4, 5, 6, 7

enum { ARM64_FP = 29, ARM64_LR, ARM64_SP, ARM64_PC };

const struct arch arch_x86_64 = {
	.name = "x86-64",
	.elf_machine = EM_X86_64,
	.word_size = 8,
	.pc = X86_64_IP,
	.sp = X86_64_SP,
	.fp = X86_64_BP,
	.result = X86_64_AX,
	.entry_cfa_offset = 8,
	NAMES("ax", "dx", "cx", "bx", "si", "di", "bp", "sp", "r8", "r9", "r10", "r11", "r12",
	      "r13", "r14", "r15", "ip"),
	LIST(callee_saved, callee_saved_count, X86_64_CALLEE_SAVED),
	LIST(arguments, argument_count, X86_64_ARGUMENTS),
	LIST(kernel_arguments, kernel_argument_count, X86_64_ARGUMENTS),
};

const struct arch arch_i386 = {
	.name = "i386",
	.elf_machine = EM_386,
	.word_size = 4,
	.pc = I386_IP,
	.sp = I386_SP,
	.fp = I386_BP,
	.result = I386_AX,
	.entry_cfa_offset = 4,
	NAMES("ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "ip"),
	LIST(callee_saved, callee_saved_count, I386_CALLEE_SAVED),
	LIST(kernel_arguments, kernel_argument_count, I386_AX, I386_DX, I386_CX),
};

const struct arch arch_arm64 = {
	.name = "arm64",
	.elf_machine = EM_AARCH64,
	.word_size = 8,
	.pc = ARM64_PC,
	.sp = ARM64_SP,
	.fp = ARM64_FP,
	NAMES("x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
	      "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24",
	      "x25", "x26", "x27", "x28", "x29", "x30", "sp", "pc"),
	LIST(callee_saved, callee_saved_count, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, ARM64_FP),
	LIST(arguments, argument_count, ARM64_ARGUMENTS),
	LIST(kernel_arguments, kernel_argument_count, ARM64_ARGUMENTS),
};

const struct arch *arch_of_machine(uint16_t elf_machine)
{
	static const struct arch *const all[] = {&arch_x86_64, &arch_i386, &arch_arm64, NULL};
	for (const struct arch *const *arch = all; *arch; arch++)
		if ((*arch)->elf_machine == elf_machine)
			return *arch;
	return NULL;
}

static bool spelled(const char *name, const char *prefix, const char *stem, const char *suffix)
{
	char spelling[16];
	snprintf(spelling, sizeof(spelling), "%s%s%s", prefix, stem, suffix);
	return streq(name, spelling);
}

// How many bits of the register `whole` the name means, or 0.
static unsigned x86_bits(const struct arch *arch, const char *whole, const char *name)
{
	if (whole[0] == 'r')
		return spelled(name, "", whole, "d")   ? 32
		       : spelled(name, "", whole, "w") ? 16
		       : spelled(name, "", whole, "b") ? 8
						       : 0;
	if (spelled(name, "r", whole, ""))
		return arch->word_size == 8 ? 64 : 0;
	if (spelled(name, "e", whole, ""))
		return 32;
	if (whole[1] != 'x')
		return spelled(name, "", whole, "l") ? 8 : 0;
	return name[0] == whole[0] && (streq(name + 1, "l") || streq(name + 1, "h")) ? 8 : 0;
}

static unsigned arm64_bits(unsigned number, const char *whole, const char *name)
{
	if ((number == ARM64_FP && streq(name, "fp")) || (number == ARM64_LR && streq(name, "lr")))
		return 64;
	return whole[0] == 'x' && spelled(name, "w", whole + 1, "") ? 32 : 0;
}

bool arch_find_register(const struct arch *arch, const char *name, struct register_part *ret)
{
	for (uint8_t number = 0; number < arch->register_count; number++) {
		const char *whole = arch->register_names[number];
		unsigned bits = streq(name, whole)    ? arch->word_size * 8U
				: arch == &arch_arm64 ? arm64_bits(number, whole, name)
						      : x86_bits(arch, whole, name);
		if (bits) {
			*ret = (struct register_part){number, ends_with(name, "h") ? 8 : 0,
						      (uint8_t)bits};
			return true;
		}
	}
	return false;
}

bool arch_is_callee_saved(const struct arch *arch, unsigned number)
{
	return memchr(arch->callee_saved, (int)number, arch->callee_saved_count) != NULL;
}

unsigned arch_pt_regs_index(const struct arch *arch, unsigned number)
{
	static const uint8_t of_x86_64[] = {RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8,
					    R9,	 R10, R11, R12, R13, R14, R15, RIP};
	static const uint8_t of_i386[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, RIP};
	return arch == &arch_i386 ? of_i386[number] : of_x86_64[number];
}

void registers_from_pt_regs(const struct arch *arch, const uint64_t *words, struct registers *ret)
{
	*ret = (struct registers){.known = REGISTER_BIT(arch->register_count) - 1};
	for (unsigned i = 0; i < arch->register_count; i++)
		ret->value[i] = extend_bits(words[arch_pt_regs_index(arch, i)],
					    arch->word_size * 8U, false);
}
