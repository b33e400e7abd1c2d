#include "process/event.h"

#include <linux/perf_event.h>

void sample_set_registers(struct recorded_sample *sample, uint64_t abi, uint64_t mask,
			  struct cursor words)
{
	if (abi != PERF_SAMPLE_REGS_ABI_32 && abi != PERF_SAMPLE_REGS_ABI_64)
		return;
	const struct arch *arch = arch_of_perf_sample(mask, abi == PERF_SAMPLE_REGS_ABI_32);
	if (!arch)
		return;
	registers_from_perf(arch, mask, words.data, words.size / sizeof(uint64_t),
			    &sample->registers);
	uint64_t needed = REGISTER_BIT(arch->pc) | REGISTER_BIT(arch->sp);
	sample->arch = (sample->registers.known & needed) == needed ? arch : NULL;
}
