// binary/unwind/rule_set.h: the distinct rules of one table, made from rows of CFI.
#pragma once

#include "binary/dwarf/cfi.h"
#include "binary/unwind/expression.h"

struct rule_set {
	const struct arch *arch;
	struct interner rules;	  // a rule's number is its id
	struct interner programs; // with jumps that count from their own start
	VEC(uint32_t) first_ops;  // by program
	struct unwind_op_list ops, scratch;
};

void rule_set_init(struct rule_set *set, const struct arch *arch);
void rule_set_drop(struct rule_set *set);

// These give the rule's number.
uint32_t rule_set_add_kind(struct rule_set *set, enum unwind_rule_kind kind);
uint32_t rule_set_add_row(struct rule_set *set, const struct cfi_row *row, uint8_t flags);
// The same step as rule `number`, which also leaves the caller these scratch registers as they are.
uint32_t rule_set_add_keeping(struct rule_set *set, uint32_t number, uint64_t registers);

// The scratch registers without which a rule cannot find the CFA.
uint64_t rule_set_scratch_needed(const struct rule_set *set, uint32_t number);

// The row of a frame whose CFA is a register plus offset, with the return address just below it.
struct cfi_row cfi_row_of_call(const struct arch *arch, unsigned cfa_register, int64_t offset);
