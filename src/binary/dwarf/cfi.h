// binary/dwarf/cfi.h: reads DWARF call frame information: .eh_frame, its header, and .debug_frame.
//
// A section is a list of FDEs, each a program that describes one function row by row, and of the
// CIEs that they start from. Rows here say what the DWARF says; rule_set.h makes rules of them.
//
// This is the only reader of CFI. libdw's answers one address at a time and allocates for each,
// while a table needs every row of a file in one pass, and has to go on past a damaged entry.
#pragma once

#include "arch/arch.h"
#include "base/cursor.h"
#include "base/map.h"

struct object;

struct cfi_section {
	const struct arch *arch;
	const uint8_t *data;
	size_t size;
	uint64_t address;
	bool is_debug_frame;
	uint64_t text_base, data_base; // what relative pointers may count from
	struct object *object;	       // for indirect pointers; may be NULL
	struct map cies;	       // by offset, each read once
};

void cfi_section_drop(struct cfi_section *section);

// How to find the CFA, or one register of the caller.
enum cfi_how {
	CFI_UNSTATED,
	CFI_UNDEFINED,
	CFI_SAME_VALUE,
	CFI_AT_CFA,	   // in memory at CFA + offset
	CFI_IS_CFA,	   // CFA + offset
	CFI_IS_REGISTER,   // register `number` + offset
	CFI_AT_EXPRESSION, // in memory where the expression points
	CFI_IS_EXPRESSION,
};

struct cfi_rule {
	int64_t offset;
	const uint8_t *expression;
	uint32_t expression_size;
	uint8_t how;
	uint8_t number; // MAX_REGISTERS for any that the walker does not have
};

struct cfi_row {
	struct cfi_rule cfa;
	struct cfi_rule registers[MAX_REGISTERS];
	uint8_t return_column;
	bool is_signal_frame;
	bool is_return_signed; // by pointer authentication
};

struct cfi_function {
	uint64_t start, size;
	size_t offset; // of its FDE
};

// Gives the next FDE, and a size of 0 at the end. Start with *position at 0. After an error it
// goes on with what can still be found.
MUST_USE struct error *cfi_next_function(struct cfi_section *section, size_t *position,
					 struct cfi_function *ret);

// Rows come in rising order, the first at the function's start. Each holds until the next.
typedef void cfi_row_sink(void *context, uint64_t address, const struct cfi_row *row);

// Runs the FDE at offset. From where it is damaged, the sink gets a NULL row.
MUST_USE struct error *cfi_run(struct cfi_section *section, size_t offset, cfi_row_sink *sink,
			       void *context);

// What PT_GNU_EH_FRAME says of .eh_frame, which need not end with a terminator.
struct cfi_header {
	uint64_t eh_frame;
	uint64_t last_fde; // its address; 0 if the header has no table
};

// If `listed` is not NULL, the address of each FDE in its table becomes a key of that.
MUST_USE struct error *cfi_read_header(const struct cfi_section *header, struct map *listed,
				       struct cfi_header *ret);
// Cuts the section after the entry at offset. If there is none, cuts it at its first terminator.
void cfi_section_end_after(struct cfi_section *section, uint64_t offset);

// For cfi_program.c: an FDE or a CIE, up to its instructions.
struct cfi_cie {
	uint64_t code_factor;
	int64_t data_factor;
	uint8_t pointer_encoding, address_size, segment_size;
	bool has_augmentation_data;
	struct cfi_row initial;
};

struct cfi_fde {
	const struct cfi_cie *cie;
	uint64_t start, size;
	struct cursor instructions; // like every cursor here, it counts from the section's start
};

MUST_USE struct error *cfi_read_fde(struct cfi_section *section, size_t offset,
				    struct cfi_fde *ret);
MUST_USE struct error *cfi_run_initial(const struct cfi_section *section, struct cursor program,
				       struct cfi_cie *cie);
// Reads a DW_EH_PE_* value. An encoding that does not exist counts as an overrun.
uint64_t cfi_read_pointer(const struct cfi_section *section, struct cursor *c, uint8_t encoding,
			  unsigned address_size, uint64_t function);
