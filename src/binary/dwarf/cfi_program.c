// Runs the DW_CFA_* instructions of a CIE or an FDE.
#include "binary/dwarf/cfi.h"

#include <dwarf.h>

enum { MAX_REMEMBERED = 1024, PACKED_OPCODE = 0xc0, PACKED_OPERAND = 0x3f };

struct cfi_machine {
	const struct cfi_section *section;
	const struct cfi_cie *cie;
	struct cursor program;
	uint64_t start, location; // an instruction may move the location, which ends a row
	struct cfi_row row;
	VEC(struct cfi_row) remembered;
	struct cfi_rule ignored; // stands in for vector and other registers
	const char *fault;
};

static struct cfi_rule *column(struct cfi_machine *m, uint64_t number)
{
	return number < m->section->arch->register_count ? &m->row.registers[number] : &m->ignored;
}

static uint8_t read_register(struct cfi_machine *m)
{
	uint64_t number = cursor_uleb(&m->program);
	return number < m->section->arch->register_count ? (uint8_t)number : MAX_REGISTERS;
}

static int64_t read_factored(struct cfi_machine *m, bool is_signed)
{
	return (int64_t)(cursor_leb(&m->program, is_signed) * (uint64_t)m->cie->data_factor);
}

static struct cfi_rule read_expression(struct cfi_machine *m, enum cfi_how how)
{
	struct cursor bytes = cursor_slice(&m->program, cursor_uleb(&m->program));
	return (struct cfi_rule){.how = how,
				 .expression = bytes.data,
				 .expression_size = (uint32_t)MIN(bytes.size, UINT32_MAX)};
}

static void advance(struct cfi_machine *m, uint64_t delta)
{
	if (__builtin_mul_overflow(delta, m->cie->code_factor, &delta) ||
	    __builtin_add_overflow(m->location, delta, &m->location))
		m->location = UINT64_MAX;
}

static void restore(struct cfi_machine *m, uint64_t number)
{
	if (number < MAX_REGISTERS)
		m->row.registers[number] = m->cie->initial.registers[number];
}

// What an instruction that starts with a register's number says of that register.
static struct cfi_rule read_rule(struct cfi_machine *m, uint8_t opcode)
{
	switch (opcode) {
	case DW_CFA_undefined:
		return (struct cfi_rule){.how = CFI_UNDEFINED};
	case DW_CFA_same_value:
		return (struct cfi_rule){.how = CFI_SAME_VALUE};
	case DW_CFA_register:
		return (struct cfi_rule){.how = CFI_IS_REGISTER, .number = read_register(m)};
	case DW_CFA_expression:
		return read_expression(m, CFI_AT_EXPRESSION);
	case DW_CFA_val_expression:
		return read_expression(m, CFI_IS_EXPRESSION);
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		return (struct cfi_rule){read_factored(m, opcode == DW_CFA_val_offset_sf),
					 .how = CFI_IS_CFA};
	case DW_CFA_GNU_negative_offset_extended:
		return (struct cfi_rule){(int64_t)(0 - (uint64_t)read_factored(m, false)),
					 .how = CFI_AT_CFA};
	default:
		return (struct cfi_rule){read_factored(m, opcode == DW_CFA_offset_extended_sf),
					 .how = CFI_AT_CFA};
	}
}

// Hand-written CFI goes from an expression back to a register by naming only the register, so
// the offset outlives an expression, as it does in libgcc.
static void define_cfa(struct cfi_machine *m, uint8_t opcode)
{
	struct cfi_rule *cfa = &m->row.cfa;
	if (opcode == DW_CFA_def_cfa_expression) {
		struct cfi_rule rule = read_expression(m, CFI_IS_EXPRESSION);
		rule.offset = cfa->offset;
		*cfa = rule;
		return;
	}
	if (opcode != DW_CFA_def_cfa_offset && opcode != DW_CFA_def_cfa_offset_sf) {
		cfa->how = CFI_IS_REGISTER;
		cfa->number = read_register(m);
	}
	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
		cfa->offset = (int64_t)cursor_uleb(&m->program);
	else if (opcode != DW_CFA_def_cfa_register)
		cfa->offset = read_factored(m, true);
}

static void run_extended(struct cfi_machine *m, uint8_t opcode)
{
	switch (opcode) {
	case DW_CFA_nop:
		break;
	case DW_CFA_set_loc:
		m->location = cfi_read_pointer(m->section, &m->program, m->cie->pointer_encoding,
					       m->cie->address_size, m->start);
		break;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		advance(m, cursor_le(&m->program, 1U << (opcode - DW_CFA_advance_loc1)));
		break;
	case DW_CFA_MIPS_advance_loc8:
		advance(m, cursor_le64(&m->program));
		break;
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
	case DW_CFA_GNU_negative_offset_extended:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
	case DW_CFA_undefined:
	case DW_CFA_same_value:
	case DW_CFA_register:
	case DW_CFA_expression:
	case DW_CFA_val_expression: {
		struct cfi_rule *rule = column(m, cursor_uleb(&m->program));
		*rule = read_rule(m, opcode);
		break;
	}
	case DW_CFA_restore_extended:
		restore(m, cursor_uleb(&m->program));
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
	case DW_CFA_def_cfa_expression:
		define_cfa(m, opcode);
		break;
	case DW_CFA_remember_state:
		if (m->remembered.count < MAX_REMEMBERED)
			vec_push(&m->remembered, m->row);
		else
			m->fault = "it remembers too many states";
		break;
	case DW_CFA_restore_state:
		if (m->remembered.count)
			m->row = m->remembered.items[--m->remembered.count];
		else
			m->fault = "it restores a state that it did not remember";
		break;
	case DW_CFA_AARCH64_negate_ra_state:
		m->row.is_return_signed ^= true;
		if (!m->section->arch->unsigned_bits)
			m->fault = "it has an unknown instruction";
		break;
	case DW_CFA_GNU_args_size: // only for landing pads
		cursor_uleb(&m->program);
		break;
	default:
		m->fault = "it has an unknown instruction";
	}
}

// Runs until the location moves or the program ends. Returns whether all is well.
static bool run_row(struct cfi_machine *m)
{
	uint64_t location = m->location;
	while (cursor_left(&m->program) && m->location == location && !m->fault) {
		uint8_t opcode = cursor_u8(&m->program), operand = opcode & PACKED_OPERAND;
		if ((opcode & PACKED_OPCODE) == DW_CFA_advance_loc)
			advance(m, operand);
		else if ((opcode & PACKED_OPCODE) == DW_CFA_offset)
			*column(m, operand) =
				(struct cfi_rule){read_factored(m, false), .how = CFI_AT_CFA};
		else if ((opcode & PACKED_OPCODE) == DW_CFA_restore)
			restore(m, operand);
		else
			run_extended(m, opcode);
	}
	if (m->program.overrun)
		m->fault = "it is cut short";
	else if (m->location < location)
		m->fault = "it goes backwards";
	return !m->fault;
}

struct error *cfi_run_initial(const struct cfi_section *section, struct cursor program,
			      struct cfi_cie *cie)
{
	struct cfi_machine m = {section, cie, program, .row = cie->initial};
	while (cursor_left(&m.program) && run_row(&m))
		continue;
	vec_drop(&m.remembered);
	cie->initial = m.row;
	return m.fault ? error_create(ERROR_CORRUPT, "its CIE: %s", m.fault) : NULL;
}

struct error *cfi_run(struct cfi_section *section, size_t offset, cfi_row_sink *sink, void *context)
{
	struct cfi_fde fde;
	TRY(cfi_read_fde(section, offset, &fde));
	struct cfi_machine m = {.section = section,
				.cie = fde.cie,
				.program = fde.instructions,
				.start = fde.start,
				.location = fde.start,
				.row = fde.cie->initial};
	uint64_t location;
	do {
		location = m.location;
		sink(context, location, run_row(&m) ? &m.row : NULL);
	} while (!m.fault && m.location != location && m.location - fde.start < fde.size);
	vec_drop(&m.remembered);
	if (m.fault)
		return error_create(ERROR_CORRUPT, "the FDE at offset %#zx: %s", offset, m.fault);
	return NULL;
}
