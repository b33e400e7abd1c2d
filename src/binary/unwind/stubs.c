#include "binary/unwind/stubs.h"

#include "binary/unwind/scan/linked.h"

#include <dwarf.h>

enum { MAX_ENTRY_BYTES = 256, MAX_C_LIBRARY_SIZE = 2 << 20 };

// A lazy entry pushes its number and jumps to the header, which pushes a word from the GOT.
static void claim_plt_block(struct table_builder *builder, const struct code *plt,
			    uint64_t *address)
{
	const struct arch *arch = plt->arch;
	struct instruction insn;
	int words = 1;
	for (uint64_t at = *address; instruction_decode(plt, at, &insn); at += insn.length) {
		if (insn.effect.action == ACTION_PUSH && insn.effect.accessed_size)
			words = 2;
		if (insn.flow != FLOW_NEXT || insn.effect.written & REGISTER_BIT(arch->sp))
			break;
	}
	while (instruction_decode(plt, *address, &insn)) {
		bool pushes = insn.effect.action == ACTION_PUSH;
		if (insn.flow == FLOW_CALL || insn.flow == FLOW_RETURN ||
		    (!pushes && insn.effect.written & REGISTER_BIT(arch->sp)))
			break; // a retpoline
		struct cfi_row row = cfi_row_of_call(arch, arch->sp, words * arch->word_size);
		table_builder_claim(builder, *address, insn.length,
				    rule_set_add_row(&builder->rules, &row, RULE_FROM_PROLOGUE));
		*address += insn.length;
		words += pushes;
		if (insn.flow != FLOW_NEXT)
			return;
	}
	uint64_t end = plt->address + plt->size;
	table_builder_claim(builder, *address, end - *address,
			    rule_set_add_kind(&builder->rules, RULE_NO_WAY_OUT));
	*address = end;
}

void stubs_claim_plt(struct table_builder *builder, const struct code *plt)
{
	if (plt->arch->link != NO_REGISTER)
		return scan_linked_plt(builder, plt);
	for (uint64_t address = plt->address;;) {
		struct code rest = code_between(plt, address, UINT64_MAX);
		size_t padding = plt->arch->padding_length(&rest);
		if (padding == rest.size)
			return;
		address += padding;
		claim_plt_block(builder, plt, &address);
	}
}

// The interrupted registers are in a struct sigcontext at sp + offset.
static uint32_t signal_rule(struct rule_set *rules, int offset)
{
	const struct arch *arch = rules->arch;
	struct cfi_row row = {.return_column = arch->pc, .is_signal_frame = true};
	uint8_t expressions[MAX_REGISTERS][4];
	for (unsigned number = 0; number < arch->register_count; number++) {
		unsigned index = arch->stubs->sigcontext_words[number];
		unsigned at = (unsigned)offset + index * arch->word_size;
		const uint8_t load[] = {DW_OP_breg0 + arch->sp, 0x80 | at, at >> 7, DW_OP_deref};
		row.registers[number] = (struct cfi_rule){
			.expression = memcpy(expressions[number], load, sizeof(load)),
			.expression_size = sizeof(load),
			.how = CFI_IS_EXPRESSION,
		};
	}
	row.cfa = row.registers[arch->sp];
	return rule_set_add_row(rules, &row, RULE_FROM_PROLOGUE);
}

// Both threads return from the system call into this code. The child, whose result is 0, has no
// return address, and its stack may have no page yet.
static uint32_t clone_rule(struct rule_set *rules)
{
	const struct arch *arch = rules->arch;
	// clang-format off
	const uint8_t return_address[] = {
		DW_OP_breg0 + arch->result, 0, DW_OP_bra, 4, 0,
		DW_OP_lit0, DW_OP_skip, 3, 0,
		DW_OP_breg0 + arch->sp, 0, DW_OP_deref,
	};
	// clang-format on
	struct cfi_row row = cfi_row_of_call(arch, arch->sp, arch->entry_cfa_offset);
	row.registers[arch->pc] = (struct cfi_rule){.expression = return_address,
						    .expression_size = sizeof(return_address),
						    .how = CFI_IS_EXPRESSION};
	return rule_set_add_row(rules, &row, RULE_FROM_PROLOGUE | RULE_MAY_BE_ROOT);
}

static void claim_sigreturn(struct table_builder *builder, const struct code *gap,
			    const struct sigreturn_stub *stub, size_t offset)
{
	// A handler returns to the first byte, and callers are looked up one byte earlier. After
	// the system call is where a thread is seen while the kernel restores it, unless the next
	// function starts there.
	uint64_t end = gap->address + offset + stub->size;
	struct code after = code_between(gap, end, UINT64_MAX);
	struct code code = code_between(gap, gap->address + offset - 1,
					end + (gap->arch->padding_length(&after) > 0));
	table_builder_claim(builder, code.address, code.size,
			    signal_rule(&builder->rules, stub->context_offset));
	if (stub->pops) {
		code = code_between(&code, gap->address + offset + 1, UINT64_MAX);
		table_builder_claim(
			builder, code.address, code.size,
			signal_rule(&builder->rules, stub->context_offset - gap->arch->word_size));
	}
}

void stubs_claim_system_calls(struct table_builder *builder, const struct code *gap)
{
	const struct library_stubs *stubs = gap->arch->stubs;
	if (stubs->is_clone_tail && stubs->is_clone_tail(gap))
		table_builder_claim(builder, gap->address, gap->size, clone_rule(&builder->rules));
	for (const struct sigreturn_stub *stub = stubs->sigreturns; stub->bytes; stub++) {
		const uint8_t *at = gap->bytes, *end = gap->bytes + gap->size;
		while ((at = memmem(at, (size_t)(end - at), stub->bytes, stub->size))) {
			claim_sigreturn(builder, gap, stub, (size_t)(at - gap->bytes));
			at += stub->size;
		}
	}
}

void stubs_claim_context_start(struct table_builder *builder)
{
	const char *stub = builder->rules.arch->stubs->context_start;
	if (!stub)
		return;
	vec_for_each(run, &builder->code) {
		// The C library is small, or is linked last.
		size_t size = MIN(run->size, MAX_C_LIBRARY_SIZE);
		const uint8_t *at = memmem(run->bytes + run->size - size, size, stub, strlen(stub));
		uint64_t before = at ? run->address + (uint64_t)(at - run->bytes) - 1 : 0;
		if (at && !table_builder_claim_at(builder, before))
			table_builder_claim(builder, before, 1,
					    rule_set_add_kind(&builder->rules, RULE_OUTERMOST));
	}
}

void stubs_claim_make_fcontext(struct table_builder *builder, const struct code *function)
{
	uint64_t end = function->address;
	struct instruction insn = {.flow = FLOW_NEXT};
	while (insn.flow != FLOW_RETURN && instruction_decode(function, end, &insn))
		end += insn.length;
	struct code called = code_between(function, function->address, end);
	scan_function(builder, &called);
	table_builder_claim(builder, end, function->size - called.size,
			    rule_set_add_kind(&builder->rules, RULE_OUTERMOST));
}

static bool begins_frame(const struct code *code, uint64_t address, const struct instruction *first)
{
	const struct arch *arch = code->arch;
	struct instruction next;
	return first->effect.action == ACTION_PUSH && first->effect.source == arch->fp &&
	       instruction_decode(code, address + first->length, &next) &&
	       next.effect.action == ACTION_COPY && next.effect.destination == arch->fp &&
	       next.effect.source == arch->sp;
}

void stubs_claim_entry(struct table_builder *builder, const struct code *code, bool is_program)
{
	// Nothing need mark the stub's end, so it stops short of whatever could be a function.
	uint64_t start = code->address, limit = start + MAX_ENTRY_BYTES, after_call = start;
	uint64_t end = start;
	struct instruction insn = {.flow = FLOW_NEXT};
	while (insn.flow <= FLOW_BRANCH && end < limit && instruction_decode(code, end, &insn)) {
		if (insn.flow == FLOW_RETURN ||
		    (after_call > start && begins_frame(code, end, &insn))) {
			end = after_call;
			break;
		}
		end += insn.length;
		if (insn.flow == FLOW_CALL)
			after_call = end;
		if (insn.flow == FLOW_CALL && insn.target >= end)
			limit = MIN(limit, insn.target);
	}
	if (is_program || after_call > start)
		table_builder_claim(builder, start, end - start,
				    rule_set_add_kind(&builder->rules, RULE_OUTERMOST));
}
