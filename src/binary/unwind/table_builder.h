// binary/unwind/table_builder.h: gathers what is known of a file's code, and lays it out as a
// table.
//
// Sources claim ranges of code, the most trusted first, each from what the others left. An FDE is
// run only at the end, in the order of addresses, so that its rows need no sorting.
#pragma once

#include "arch/instruction.h"
#include "binary/unwind/rule_set.h"
#include "binary/unwind/table.h"

struct code_list VEC_OF(struct code);

enum claim_source { CLAIM_EH_FRAME, CLAIM_DEBUG_FRAME, CLAIM_RULE };

struct claim {
	uint32_t start, end; // from the base
	uint32_t value;	     // a rule's number, or an FDE's offset
	uint8_t source;
	bool is_outermost; // whatever its FDE says
};

struct table_builder {
	struct code_list code; // sorted and apart, within 4 GiB of the first
	uint64_t base;
	struct rule_set rules;
	struct cfi_section cfi[2]; // by source
	bool is_go;		   // whose CFI is silent on the registers that it overwrites
	VEC(struct claim) claims;
	VEC(struct unwind_extent) functions; // those that have no FDE
	struct error *damage;		     // the first that was met
};

// code is copied; its bytes, and those of the CFI, must outlive the builder.
void table_builder_init(struct table_builder *builder, const struct arch *arch,
			const struct code_list *code);
void table_builder_drop(struct table_builder *builder);

// The functions of the section that start in unclaimed code. Once for each kind of section.
void table_builder_add_cfi(struct table_builder *builder, const struct cfi_section *section);
// Where claims overlap, the one that starts later holds from its start on.
void table_builder_claim(struct table_builder *builder, uint64_t start, uint64_t size,
			 uint32_t rule);
// Notes the extent of a function that has no FDE.
void table_builder_add_function(struct table_builder *builder, uint64_t start, uint64_t size);
struct claim *table_builder_claim_at(struct table_builder *builder, uint64_t address); // or NULL
void table_builder_release(struct table_builder *builder, uint64_t address);	  // the claim there
void table_builder_note_damage(struct table_builder *builder, struct error *err); // consumes err

// Replaces *gaps with the unclaimed code, in order, leaving out what is only padding.
void table_builder_gaps(struct table_builder *builder, struct code_list *gaps);

NEVER_NULL struct unwind_table *table_builder_finish(struct table_builder *builder);

// The run that holds address, or NULL.
const struct code *code_list_at(const struct code_list *list, uint64_t address);
