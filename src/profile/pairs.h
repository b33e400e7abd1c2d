// profile/pairs.h: gives each distinct pair of ids an id of its own, counting from 0.
//
// With (parent, child's name) as the pair this is a tree. A profile holds millions of them, so
// one costs about 16 bytes here, a fifth of what an interner takes. A zeroed table is empty.
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

#define PAIR_NONE UINT32_MAX

struct pair {
	uint32_t first, second;
};

struct pairs {
	struct pair *items;
	size_t count, capacity;
	uint32_t *slots; // open addressing: an id plus one, or 0
	size_t slot_count, slots_used;
	bool is_tree;
};

uint32_t pairs_intern(struct pairs *pairs, uint32_t first, uint32_t second);
// For a table in which every `parent` is one of its own ids, or PAIR_NONE. Do not mix the two.
uint32_t pairs_intern_child(struct pairs *pairs, uint32_t parent, uint32_t name);
void pairs_drop(struct pairs *pairs);
