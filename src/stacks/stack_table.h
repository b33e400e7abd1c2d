// stacks/stack_table.h: the third stage, which counts stacks by their addresses.
//
// Reading debuginfo can take seconds, so names wait until a profile is wanted. Until then a stack
// is a path of steps from the root, each of which is an address or a frame that came with its name:
//
//	python3+0x1f00 -> python3+0x52a0, replaced -> main (app.py) -> libz.so+0x5d80
//
// Stacks share their outer steps, so memory follows the number of distinct stacks.
#pragma once

#include "profile/profile.h"

enum address_kind { ADDRESS_NATIVE, ADDRESS_GENERATED, ADDRESS_KERNEL, ADDRESS_KERNEL_OR_OURS };
enum { INNERMOST_INLINED = UINT8_MAX };

// Script frames can come between the calls inlined at one address, so this is a range of those.
struct address {
	uint64_t pc;
	uint32_t owner; // the number of its module or, for generated code, of its struct jit
	uint8_t kind;
	uint8_t from, to; // inline depths
	bool is_replaced; // script frames take the place of the call at `to`
};

struct stack_table {
	struct profile *parts; // holds the labels and the named frames, and no stacks
	struct interner addresses;
	struct pairs paths;  // (the caller's path, a step)
	struct pairs stacks; // (a path, labels)
	VEC(uint64_t) sums;  // parts->value_count of them for each stack
	struct timeline timeline;
	uint64_t first_time_ns, last_time_ns;
};

void stack_table_init(struct stack_table *table, const struct profile *model);
void stack_table_drop(struct stack_table *table);

// These extend a path, starting at PROFILE_ROOT. `frame` is an id in table->parts.
uint32_t stack_table_add_address(struct stack_table *table, uint32_t path, struct address address);
uint32_t stack_table_add_frame(struct stack_table *table, uint32_t path, uint32_t frame);
uint32_t stack_table_add_stack(struct stack_table *table, uint32_t path,
			       const struct labels *labels);
void stack_table_count(struct stack_table *table, const struct sample *sample);

const struct labels *stack_table_labels(const struct stack_table *table, uint32_t stack);
struct sample stack_table_sum(const struct stack_table *table, uint32_t stack);

// Rebuilds a table's paths elsewhere, step by step, and each only once. Set all but `done`.
struct path_translation {
	uint32_t (*address)(void *context, uint32_t path, const struct address *address);
	uint32_t (*frame)(void *context, uint32_t path, const struct frame *frame);
	void *context;
	struct id_vec done; // by path
};

uint32_t stack_table_translate(const struct stack_table *table, uint32_t stack,
			       struct path_translation *translation);
