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
	uint64_t values[24];
	uint32_t present = 0;
	for (unsigned bit = 0; bit < ARRAY_SIZE(values); bit++) {
		values[bit] = mask >> bit & 1 ? cursor_le64(&words) : 0;
		present |= words.overrun ? 0 : (uint32_t)mask & 1U << bit;
	}
	for (unsigned number = 0; number < arch->register_count; number++) {
		unsigned bit = arch == &arch_i386 ? of_i386[number] : of_x86_64[number];
		sample->registers.value[number] =
			extend_bits(values[bit], arch->word_size * 8U, false);
		sample->registers.known |= (present >> bit & 1) << number;
	}
	uint32_t needed = REGISTER_BIT(arch->pc) | REGISTER_BIT(arch->sp);
	sample->arch = (sample->registers.known & needed) == needed ? arch : NULL;
}
