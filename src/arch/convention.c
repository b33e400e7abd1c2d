#include "arch/convention.h"

#include "base/util.h"

struct argument_location assign_registers(struct argument_assigner *a,
					  const struct value_shape *shape, bool only_integers)
{
	struct argument_location location = {0};
	uint64_t word = a->arch->word_size;
	for (uint8_t i = 0;
	     i < MAX_ARGUMENT_WORDS && i * word < shape->size && a->used < a->registers.count; i++)
		if (!only_integers || (i < 2 && shape->has_integer[i]))
			location.words[location.word_count++] =
				(struct argument_word){i, a->registers.numbers[a->used++]};
	return location;
}

struct argument_location assign_stack(struct argument_assigner *a, uint64_t size,
				      uint64_t alignment)
{
	uint64_t offset = align_up(a->stack, MAX(alignment, a->arch->word_size));
	a->stack = offset + size;
	return (struct argument_location){.is_on_stack = true,
					  .stack_offset = a->arch->entry_cfa_offset + offset};
}

struct argument_location assign_pointer(struct argument_assigner *a)
{
	struct value_shape pointer = {.size = a->arch->word_size};
	struct argument_location location = a->used < a->registers.count
						    ? assign_registers(a, &pointer, false)
						    : assign_stack(a, pointer.size, 1);
	location.is_pointer_to_it = true;
	return location;
}
