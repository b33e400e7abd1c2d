// arch/arch.h: what differs between the CPUs whose files truestack reads.
#pragma once

#include "arch/registers.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Registers are DWARF numbers throughout.
struct arch {
	const char *name;
	uint16_t elf_machine;
	uint8_t word_size;
	uint8_t pc, sp, fp, result;
	uint8_t entry_cfa_offset; // CFA - sp at a function's first instruction
	uint8_t register_count;
	const char *const *register_names; // as tracefs spells them: "di", "r8", "x0"
	uint8_t callee_saved_count, argument_count, kernel_argument_count;
	const uint8_t *callee_saved, *arguments, *kernel_arguments;
};

extern const struct arch arch_x86_64, arch_i386, arch_arm64;
#define ARCH_HOST (&arch_x86_64)

const struct arch *arch_of_machine(uint16_t elf_machine); // NULL if it is none of these

// Part of a register: %ah is {X86_64_AX, 8, 8}.
struct register_part {
	uint8_t number, shift, bits;
};

// Takes any spelling without the %: di, rdi, edi, dil, r8d, w3, lr. "di" is the whole register.
bool arch_find_register(const struct arch *arch, const char *name, struct register_part *ret);
bool arch_is_callee_saved(const struct arch *arch, unsigned number);

// From the order of the kernel's struct pt_regs on an x86-64 host, which ptrace shares.
unsigned arch_pt_regs_index(const struct arch *arch, unsigned number);
void registers_from_pt_regs(const struct arch *arch, const uint64_t *words, struct registers *ret);
