// arch/arm64/arm64.h: the operations behind arch_arm64. See arch/arch.h.
#pragma once

#include "arch/arm64/registers.h"
#include "arch/instruction.h"
#include "arch/plt.h"

enum { ARM64_INSTRUCTION_SIZE = 4, ARM64_NOP = (int)0xd503201f };

// `width` bits from bit `low` on.
static inline uint32_t arm64_bits(uint32_t word, unsigned low, unsigned width)
{
	return word >> low & ((1U << width) - 1);
}

static inline int64_t arm64_signed_bits(uint32_t word, unsigned low, unsigned width)
{
	return (int64_t)extend_bits(word >> low, width, true);
}

uint32_t arm64_word_at(const struct code *code, uint64_t address); // 0 outside the code
bool arm64_decode(const struct code *code, uint64_t address, struct instruction *ret);

// The address that an adrp or an adr at `address` gives, or 0 for any other instruction.
uint64_t arm64_relative_address(uint32_t word, uint64_t address);
// What an add, a load or a store names together with the adrp before it, or 0.
uint64_t arm64_paged_address(const struct code *code, uint64_t address);
// Whether the instruction lies between an exclusive load and its store.
bool arm64_is_in_exclusive_run(const struct code *code, uint64_t address);

size_t arm64_padding_length(const struct code *code);
void arm64_find_references(const struct code *code, uint64_t target, bool may_be_absolute,
			   struct code_references *out);
uint64_t arm64_last_call_target(const struct code *code);
uint64_t arm64_after_go_stack_check(const struct code *function);
struct plt_stub arm64_read_plt_stub(const struct plt_section *plt, size_t offset);
extern const struct library_stubs arm64_stubs;
extern const uint8_t arm64_same_order[]; // for what numbers the registers as DWARF does
