#include "binary/unwind/stubs.h"

#include "arch/stack_effect.h"
#include "binary/unwind/scan.h"

#include <dwarf.h>

enum { MAX_ENTRY_BYTES = 256, MAX_C_LIBRARY_SIZE = 2 << 20 };

// A lazy entry pushes its number and jumps to the header, which pushes a word from the GOT.
static void claim_plt_block(struct table_builder *builder, const struct code *plt,
			    uint64_t *address)
{
	const struct arch *arch = plt->arch;
	struct stack_effect effect;
	int words = 1;
	for (uint64_t at = *address; stack_effect_decode(plt, at, &effect); at += effect.length) {
		if (effect.action == ACTION_PUSH_MEMORY)
			words = 2;
		if (effect.flow != FLOW_NEXT || effect.written & REGISTER_BIT(arch->sp))
			break;
	}
	while (stack_effect_decode(plt, *address, &effect)) {
		bool pushes = effect.action == ACTION_PUSH || effect.action == ACTION_PUSH_MEMORY;
		if (effect.flow == FLOW_CALL || effect.flow == FLOW_RETURN ||
		    (!pushes && effect.written & REGISTER_BIT(arch->sp)))
			break; // a retpoline
		struct cfi_row row = cfi_row_of_call(arch, arch->sp, words * arch->word_size);
		table_builder_claim(builder, *address, effect.length,
				    rule_set_add_row(&builder->rules, &row, RULE_FROM_PROLOGUE));
		*address += effect.length;
		words += pushes;
		if (effect.flow != FLOW_NEXT)
			return;
	}
	uint64_t end = plt->address + plt->size;
	table_builder_claim(builder, *address, end - *address,
			    rule_set_add_kind(&builder->rules, RULE_NO_WAY_OUT));
	*address = end;
}

void stubs_claim_plt(struct table_builder *builder, const struct code *plt)
{
	for (uint64_t address = plt->address;;) {
		struct code rest = code_between(plt, address, UINT64_MAX);
		size_t padding = padding_length(&rest);
		if (padding == rest.size)
			return;
		address += padding;
		claim_plt_block(builder, plt, &address);
	}
}

// The interrupted registers are in a struct sigcontext at sp + offset.
static uint32_t signal_rule(struct rule_set *rules, int offset)
{
	static const uint8_t of_x86_64[] = {13, 12, 14, 11, 9, 8, 10, 15, 0,
					    1,	2,  3,	4,  5, 6, 7,  16};
	static const uint8_t of_i386[] = {11, 10, 9, 8, 7, 6, 5, 4, 14};
	const struct arch *arch = rules->arch;
	struct cfi_row row = {.return_column = arch->pc, .is_signal_frame = true};
	uint8_t expressions[REGISTER_COUNT][4];
	for (unsigned number = 0; number < arch->register_count; number++) {
		unsigned index = arch == &arch_i386 ? of_i386[number] : of_x86_64[number];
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

// Both threads return from the system call into this code. The child, whose ax is 0, has no
// return address on its stack, and is given 0.
static uint32_t clone_rule(struct rule_set *rules)
{
	static const uint8_t return_address[] = {
		DW_OP_breg7, 0, DW_OP_deref, DW_OP_breg0, 0, DW_OP_lit0, DW_OP_ne, DW_OP_mul,
	};
	struct cfi_row row = cfi_row_of_call(&arch_x86_64, X86_64_SP, 8);
	row.registers[X86_64_IP] = (struct cfi_rule){.expression = return_address,
						     .expression_size = sizeof(return_address),
						     .how = CFI_IS_EXPRESSION};
	return rule_set_add_row(rules, &row, RULE_FROM_PROLOGUE);
}

static bool is_clone_tail(const struct code *gap)
{
	// syscall; test %rax or %eax; jl error; jz child; ret
	static const char end[] = "\x74\x01\xc3";
	return gap->arch == &arch_x86_64 && (gap->size == 9 || gap->size == 10) &&
	       !memcmp(gap->bytes, "\x0f\x05", 2) &&
	       !memcmp(gap->bytes + gap->size - strlen(end), end, strlen(end));
}

#define BYTES(text) text, sizeof(text) - 1

static const struct sigreturn {
	const struct arch *arch;
	const char *bytes;
	size_t size;
	int context_offset;
	bool pops; // a word, with its first byte
} sigreturns[] = {
	{&arch_x86_64, BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), 40},
	{&arch_x86_64, BYTES("\xb8\x0f\0\0\0\x0f\x05"), 40},
	{&arch_i386, BYTES("\xb8\xad\0\0\0\xcd\x80"), 160},
	{&arch_i386, BYTES("\x58\xb8\x77\0\0\0\xcd\x80"), 4, true},
};

static void claim_sigreturn(struct table_builder *builder, const struct code *gap,
			    const struct sigreturn *stub, size_t offset)
{
	// A handler returns to the first byte, and callers are looked up one byte earlier. After
	// the system call is where a thread is seen while the kernel restores it.
	struct code code = code_between(gap, gap->address + offset - 1,
					gap->address + offset + stub->size + 1);
	table_builder_claim(builder, code.address, code.size,
			    signal_rule(&builder->rules, stub->context_offset));
	if (stub->pops) {
		code = code_between(&code, gap->address + offset + 1, UINT64_MAX);
		table_builder_claim(builder, code.address, code.size,
				    signal_rule(&builder->rules, stub->context_offset - 4));
	}
}

void stubs_claim_system_calls(struct table_builder *builder, const struct code *gap)
{
	if (is_clone_tail(gap))
		table_builder_claim(builder, gap->address, gap->size, clone_rule(&builder->rules));
	for (const struct sigreturn *stub = sigreturns; stub < sigreturns + ARRAY_SIZE(sigreturns);
	     stub++) {
		const uint8_t *at = gap->bytes, *end = gap->bytes + gap->size;
		while (stub->arch == gap->arch &&
		       (at = memmem(at, (size_t)(end - at), stub->bytes, stub->size))) {
			claim_sigreturn(builder, gap, stub, (size_t)(at - gap->bytes));
			at += stub->size;
		}
	}
}

void stubs_claim_context_start(struct table_builder *builder)
{
	const char *stub = builder->rules.arch == &arch_i386
				   ? "\x8d\x24\x9c\x83\x3c\x24"
				   : "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff";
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
	struct stack_effect effect = {.flow = FLOW_NEXT};
	while (effect.flow != FLOW_RETURN && stack_effect_decode(function, end, &effect))
		end += effect.length;
	struct code called = code_between(function, function->address, end);
	scan_function(builder, &called);
	table_builder_claim(builder, end, function->size - called.size,
			    rule_set_add_kind(&builder->rules, RULE_OUTERMOST));
}

static bool begins_frame(const struct code *code, uint64_t address,
			 const struct stack_effect *first)
{
	const struct arch *arch = code->arch;
	struct stack_effect next;
	return first->action == ACTION_PUSH && first->value == arch->fp &&
	       stack_effect_decode(code, address + first->length, &next) &&
	       next.action == ACTION_ADD && next.value == arch->fp && next.base == arch->sp;
}

void stubs_claim_entry(struct table_builder *builder, const struct code *code, bool is_program)
{
	// Nothing need mark the stub's end, so it stops short of whatever could be a function.
	uint64_t start = code->address, limit = start + MAX_ENTRY_BYTES, after_call = start;
	uint64_t end = start;
	struct stack_effect effect = {.flow = FLOW_NEXT};
	while (effect.flow <= FLOW_BRANCH && end < limit &&
	       stack_effect_decode(code, end, &effect)) {
		if (effect.flow == FLOW_RETURN ||
		    (after_call > start && begins_frame(code, end, &effect))) {
			end = after_call;
			break;
		}
		end += effect.length;
		if (effect.flow == FLOW_CALL)
			after_call = end;
		if (effect.flow == FLOW_CALL && effect.target >= end)
			limit = MIN(limit, effect.target);
	}
	if (is_program || after_call > start)
		table_builder_claim(builder, start, end - start,
				    rule_set_add_kind(&builder->rules, RULE_OUTERMOST));
}
