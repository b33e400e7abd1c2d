#include "process/event.h"

#include "arch/host.h"

#include <linux/perf_event.h>

void sample_set_registers(struct recorded_sample *sample, uint64_t abi, uint64_t mask,
			  struct cursor words)
{
	if (abi != PERF_SAMPLE_REGS_ABI_32 && abi != PERF_SAMPLE_REGS_ABI_64)
		return;
	const struct arch *arch = abi == PERF_SAMPLE_REGS_ABI_32 ? ARCH_HOST_COMPAT : ARCH_HOST;
	registers_from_perf(arch, mask, words.data, words.size / sizeof(uint64_t),
			    &sample->registers);
	uint64_t needed = REGISTER_BIT(arch->pc) | REGISTER_BIT(arch->sp);
	sample->arch = (sample->registers.known & needed) == needed ? arch : NULL;
}
