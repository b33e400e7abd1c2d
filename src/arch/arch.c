#include "arch/arch.h"

#include "base/util.h"

const struct arch *arch_of_machine(uint16_t elf_machine)
{
	static const struct arch *const all[] = {&arch_x86_64, &arch_i386, &arch_arm64, NULL};
	for (const struct arch *const *arch = all; *arch; arch++)
		if ((*arch)->elf_machine == elf_machine)
			return *arch;
	return NULL;
}

const struct arch *arch_of_name(const char *name)
{
	if (streq(name, "aarch64") || streq(name, "arm64"))
		return &arch_arm64;
	return strstr(name, "86") || streq(name, "amd64") ? &arch_x86_64 : NULL;
}

const struct arch *arch_of_perf_sample(uint64_t mask, bool is_32_bit)
{
	if ((mask >> arch_arm64.sp & 3) == 3) // sp and pc, where x86 has no register
		return is_32_bit ? NULL : &arch_arm64;
	return is_32_bit ? &arch_i386 : &arch_x86_64;
}

const struct arch *arch_of_kernel_types(size_t pointer_size, bool has_user_pt_regs)
{
	return pointer_size == 4 ? &arch_i386 : has_user_pt_regs ? &arch_arm64 : &arch_x86_64;
}

bool arch_find_register(const struct arch *arch, const char *name, struct register_part *ret)
{
	for (uint8_t number = 0; number < arch->register_count; number++) {
		unsigned bits = streq(name, arch->register_names[number])
					? arch->word_size * 8U
					: arch->register_bits(arch, number, name);
		if (bits) {
			*ret = (struct register_part){number, ends_with(name, "h") ? 8 : 0,
						      (uint8_t)bits};
			return true;
		}
	}
	return false;
}

int arch_callee_saved_index(const struct arch *arch, unsigned number)
{
	for (int i = 0; i < arch->callee_saved.count; i++)
		if (arch->callee_saved.numbers[i] == number)
			return i;
	return -1;
}

uint64_t arch_scratch_registers(const struct arch *arch)
{
	uint64_t mask = (REGISTER_BIT(arch->pc) - 1) & ~REGISTER_BIT(arch->sp);
	for (unsigned i = 0; i < arch->callee_saved.count; i++)
		mask &= ~REGISTER_BIT(arch->callee_saved.numbers[i]);
	return mask;
}

enum got_slot arch_got_slot(const struct arch *arch, uint32_t relocation_type)
{
	for (enum got_slot kind = GOT_ADDRESS; relocation_type && kind < GOT_KINDS; kind++)
		if (arch->relocations[kind] == relocation_type)
			return kind;
	return GOT_OTHER;
}

void registers_from_pt_regs(const struct arch *arch, const uint64_t *words, struct registers *ret)
{
	*ret = (struct registers){.known = REGISTER_BIT(arch->register_count) - 1};
	for (unsigned i = 0; i < arch->register_count; i++)
		ret->value[i] =
			extend_bits(words[arch->pt_regs_words[i]], arch->word_size * 8U, false);
}

void registers_from_perf(const struct arch *arch, uint64_t mask, const uint8_t *words, size_t count,
			 struct registers *ret)
{
	uint64_t by_bit[64], present = 0;
	for (size_t i = 0; mask && i < count; i++, mask &= mask - 1) {
		memcpy(&by_bit[__builtin_ctzll(mask)], words + i * sizeof(*by_bit),
		       sizeof(*by_bit));
		present |= mask & -mask;
	}
	uint64_t word_mask = extend_bits(UINT64_MAX, arch->word_size * 8U, false);
	ret->known = 0;
	for (unsigned number = 0; number < arch->register_count; number++) {
		uint64_t is_present = present >> arch->perf_bits[number] & 1;
		ret->value[number] = is_present ? by_bit[arch->perf_bits[number]] & word_mask : 0;
		ret->known |= is_present << number;
	}
}
