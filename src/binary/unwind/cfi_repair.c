#include "binary/unwind/cfi_repair.h"

#include "binary/unwind/scan.h"
#include "binary/unwind/scan/linked.h"

#include <dwarf.h>

// Looking at the start of every leaf of a large file would page most of it in.
enum { MAX_CODE_TO_INSPECT = 8 << 20, MIN_FUNCTION_SIZE = 96, PROLOGUE_INSTRUCTIONS = 6 };
enum { MAX_STUB_SIZE = 16, MAX_PADDING = 64 };

static bool is_blank(struct cfi_section *cfi, size_t offset)
{
	struct cfi_fde fde;
	if (!succeeded(cfi_read_fde(cfi, offset, &fde)))
		return false;
	while (cursor_left(&fde.instructions))
		if (cursor_u8(&fde.instructions)) // DW_CFA_nop is 0
			return false;
	const struct cfi_row *row = &fde.cie->initial;
	return !row->is_signal_frame && row->cfa.number == cfi->arch->sp &&
	       row->registers[row->return_column].how == CFI_AT_CFA;
}

static bool builds_frame(const struct code *function)
{
	struct instruction insn;
	uint64_t address = function->address;
	for (int i = 0; i < PROLOGUE_INSTRUCTIONS && instruction_decode(function, address, &insn) &&
			insn.flow == FLOW_NEXT;
	     i++, address += insn.length)
		if (insn.effect.written & REGISTER_BIT(function->arch->sp))
			return insn.effect.action == ACTION_PUSH ||
			       (insn.effect.action == ACTION_COPY && insn.effect.constant < 0);
	return false;
}

static void replace_blank_fdes(struct table_builder *builder)
{
	const struct code_list *code = &builder->code;
	AUTO(vec) struct code_list functions = {0};
	AUTO(scan_hints) struct scan_hints hints = {0};
	uint64_t done = 0;
	vec_for_each(claim, &builder->claims) {
		uint64_t start = builder->base + claim->start, end = builder->base + claim->end;
		const struct code *run = code_list_at(code, start);
		if (!run || claim->source != CLAIM_EH_FRAME || start < done ||
		    end - start < MIN_FUNCTION_SIZE ||
		    !is_blank(&builder->cfi[CLAIM_EH_FRAME], claim->value))
			continue;
		struct code function = code_between(run, start, end);
		if (!builds_frame(&function))
			continue;
		claim->end = claim->start;
		vec_push(&functions, function);
		vec_push(&hints.entries, start);
		done = end;
	}
	scan_gaps(builder, &functions, &hints);
}

// Where the FDE first says anything of the frame.
static uint64_t first_change(struct cfi_fde *fde)
{
	uint64_t address = fde->start;
	for (uint8_t op; (op = cursor_u8(&fde->instructions));) {
		if ((op & 0xc0) == DW_CFA_advance_loc)
			address += (op & 0x3f) * fde->cie->code_factor;
		else if (op != DW_CFA_AARCH64_negate_ra_state)
			break;
	}
	return address;
}

static bool is_late(struct cfi_section *cfi, size_t offset, const struct code *function)
{
	struct cfi_fde fde;
	struct instruction insn;
	uint64_t change = succeeded(cfi_read_fde(cfi, offset, &fde)) ? first_change(&fde) : 0;
	for (uint64_t at = function->address;
	     at < change && instruction_decode(function, at, &insn); at += insn.length)
		if (insn.effect.written & REGISTER_BIT(function->arch->sp) ||
		    (insn.effect.writeback && insn.effect.base == function->arch->sp))
			return at + insn.length < change;
	return false;
}

// For arm64, LLVM before 15 describes a frame only once it is whole, and never its end.
static void replace_late_fdes(struct table_builder *builder)
{
	for (size_t i = 0, count = builder->claims.count; i < count; i++) {
		struct claim claim = builder->claims.items[i];
		const struct code *run = code_list_at(&builder->code, builder->base + claim.start);
		if (!run || claim.source != CLAIM_EH_FRAME)
			continue;
		struct code function =
			code_between(run, builder->base + claim.start, builder->base + claim.end);
		if (is_late(&builder->cfi[CLAIM_EH_FRAME], claim.value, &function) &&
		    scan_linked_function(builder, &function))
			builder->claims.items[i].end = claim.start;
	}
}

static bool runs_on(const struct code *function)
{
	struct instruction insn = {.flow = FLOW_TRAP};
	for (size_t done = 0; done < function->size; done += insn.length)
		if (!instruction_decode(function, function->address + done, &insn))
			return false;
	return insn.flow == FLOW_NEXT || insn.flow == FLOW_BRANCH;
}

static void extend_stubs(struct table_builder *builder)
{
	for (size_t i = 0; i + 1 < builder->claims.count; i++) {
		struct claim *stub = &builder->claims.items[i];
		uint64_t start = builder->base + stub->start, end = builder->base + stub->end;
		uint64_t next = builder->base + stub[1].start;
		const struct code *run = code_list_at(&builder->code, start);
		if (!run || end - start > MAX_STUB_SIZE || next <= end || next - end > MAX_PADDING)
			continue;
		struct code code = code_between(run, start, end),
			    gap = code_between(run, end, next);
		if (gap.arch->padding_length(&gap) == next - end && runs_on(&code))
			stub->end = stub[1].start;
	}
}

void repair_cfi(struct table_builder *builder)
{
	const struct code_list *code = &builder->code;
	if (!code->count ||
	    vec_last(code)->address + vec_last(code)->size - builder->base > MAX_CODE_TO_INSPECT)
		return;
	extend_stubs(builder);
	if (builder->rules.arch->link == NO_REGISTER)
		replace_blank_fdes(builder);
	else
		replace_late_fdes(builder);
}
