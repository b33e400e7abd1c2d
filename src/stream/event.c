#include "stream/event.h"

#include <linux/perf_event.h>

void sample_set_registers(struct recorded_sample *sample, uint64_t abi, uint64_t mask,
			  struct cursor words)
{
	// By DWARF number.
	static const uint8_t of_x86_64[] = {0,	3,  2,	1,  4,	5,  6,	7, 16,
					    17, 18, 19, 20, 21, 22, 23, 8};
	static const uint8_t of_i386[] = {0, 2, 3, 1, 7, 6, 4, 5, 8};
	if (abi != PERF_SAMPLE_REGS_ABI_32 && abi != PERF_SAMPLE_REGS_ABI_64)
		return;
	const struct arch *arch = abi == PERF_SAMPLE_REGS_ABI_32 ? &arch_i386 : &arch_x86_64;
	uint64_t values[24] = {0};
	uint32_t present = 0;
	mask &= (1U << ARRAY_SIZE(values)) - 1;
	for (size_t at = 0; mask && at + sizeof(*values) <= words.size; at += sizeof(*values)) {
		memcpy(&values[__builtin_ctzll(mask)], words.data + at, sizeof(*values));
		present |= 1U << __builtin_ctzll(mask);
		mask &= mask - 1;
	}
	uint64_t word_mask = extend_bits(UINT64_MAX, arch->word_size * 8U, false);
	const uint8_t *bits = arch == &arch_i386 ? of_i386 : of_x86_64;
	for (unsigned number = 0; number < arch->register_count; number++) {
		sample->registers.value[number] = values[bits[number]] & word_mask;
		sample->registers.known |= (present >> bits[number] & 1) << number;
	}
	uint32_t needed = REGISTER_BIT(arch->pc) | REGISTER_BIT(arch->sp);
	sample->arch = (sample->registers.known & needed) == needed ? arch : NULL;
}
