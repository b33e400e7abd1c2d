// arch/code_range.h: sets of addresses, as ranges that are sorted and apart.
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

struct code_range {
	uint64_t start, end;
};
struct code_ranges VEC_OF(struct code_range);

void code_ranges_normalize(struct code_ranges *ranges); // sorts and merges them
bool code_ranges_contain(const struct code_range *ranges, size_t count, uint64_t address);
