// Unwind tables, as the walker reads them: against libdw, and on CFI and code that are made here.
#include "unit.h"

#include "arch/host.h"
#include "binary/elf/object.h"
#include "binary/unwind/scan.h"
#include "binary/unwind/stubs.h"
#include "binary/unwind/walker/step.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define BYTES(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})
enum { CODE = 0x1000, SECTION = 0x8000 };

// In this imaginary thread, each register and each word of memory has a value of its own.
static uint64_t register_value(unsigned number)
{
	return 0x100000ULL * (number + 1);
}

static uint64_t word_at(uint64_t address)
{
	return (uint32_t)address ^ 0x40000000;
}

static bool read_memory(const void *context, uint64_t address, void *out, size_t size)
{
	const struct arch *arch = context;
	for (size_t done = 0; done < size; done += arch->word_size)
		memcpy((char *)out + done, &(uint64_t){word_at(address + done)},
		       MIN(size - done, arch->word_size));
	return true;
}

static enum walk_status step(const struct arch *arch, const struct unwind_table *table,
			     uint64_t address, struct walker *w)
{
	*w = (struct walker){.target = {table->layout, table->pages, arch, .read = read_memory,
					.context = arch}};
	for (unsigned i = 0; i < arch->register_count; i++)
		w->frame.value[i] = i == arch->pc ? address : register_value(i);
	w->frame.known = REGISTER_BIT(arch->register_count) - 1;
	walker_find_rule(w, address);
	return w->rule.kind == RULE_NONE ? WALK_DEFERRED : walker_step(w);
}

// The few operations that real libraries use.
static uint64_t evaluate(const struct arch *arch, const Dwarf_Op *ops, size_t count, uint64_t pc,
			 uint64_t cfa, bool is_value)
{
	uint64_t stack[16] = {0}, *top = stack;
	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		bool is_x = op->atom == DW_OP_bregx || op->atom == DW_OP_regx;
		uint64_t number = is_x ? op->number : (uint64_t)op->atom - DW_OP_breg0;
		uint64_t offset = is_x ? op->number2 : op->number;
		is_value |= op->atom == DW_OP_stack_value || op->atom == DW_OP_regx;
		if (is_x || number < 32)
			*++top = (number == arch->pc ? pc : register_value(number)) + offset;
		else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
			*++top = op->atom - DW_OP_lit0;
		else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
			*++top = op->number;
		else if (op->atom == DW_OP_call_frame_cfa)
			*++top = cfa;
		else if (op->atom == DW_OP_plus_uconst)
			*top += op->number;
		else if (op->atom == DW_OP_deref)
			*top = word_at(*top);
		else if (op->atom != DW_OP_stack_value) {
			uint64_t b = *top--, a = *top;
			assert_non_null(strchr((char[]){DW_OP_and, DW_OP_ge, DW_OP_shl, DW_OP_plus,
							DW_OP_minus, DW_OP_drop, 0},
					       op->atom));
			*top = op->atom == DW_OP_and	 ? a & b
			       : op->atom == DW_OP_ge	 ? a >= b
			       : op->atom == DW_OP_shl	 ? a << (b % 64)
			       : op->atom == DW_OP_plus	 ? a + b
			       : op->atom == DW_OP_minus ? a - b
							 : a;
		}
	}
	return extend_bits(is_value ? *top : word_at(*top), arch->word_size * 8U, false);
}

static void compare_row(const struct arch *arch, const struct unwind_table *table,
			Dwarf_Frame *frame, uint64_t pc)
{
	struct walker w;
	enum walk_status status = step(arch, table, pc, &w);
	Dwarf_Op memory[3], *ops;
	size_t count;
	bool is_signal;
	int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal);
	assert_int_equal(dwarf_frame_register(frame, return_column, memory, &ops, &count), 0);
	bool is_outermost = !count && ops; // "undefined"
	assert_int_equal(status, is_outermost ? WALK_COMPLETE : WALK_GOING_ON);
	if (is_outermost)
		return;
	assert_int_equal(w.interrupted, is_signal);
	assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
	uint64_t cfa = evaluate(arch, ops, count, pc, 0, true);
	assert_int_equal(w.cfa, cfa);
	for (unsigned i = 0; i < arch->register_count; i++) {
		if (!is_signal && i != arch->pc && i != arch->sp && !arch_is_callee_saved(arch, i))
			continue;
		int column = i == arch->pc ? return_column : (int)i;
		uint64_t kept_bits =
			i == arch->pc && arch->unsigned_bits ? arch->unsigned_bits : ~0ULL;
		assert_int_equal(dwarf_frame_register(frame, column, memory, &ops, &count), 0);
		if (!(w.frame.known & REGISTER_BIT(i)))
			assert_true(!count && ops);
		else if (i == arch->sp && !count)
			assert_int_equal(w.frame.value[i], cfa);
		else
			assert_int_equal(w.frame.value[i],
					 kept_bits &
						 (count ? evaluate(arch, ops, count, pc, cfa, false)
							: register_value((unsigned)column)));
	}
}

static bool is_padding_after_fde(struct object *object, Dwarf_CFI *cfi, uint64_t pc)
{
	struct code code = {object_arch(object), .address = pc};
	AUTO(heap) Dwarf_Frame *frame = NULL;
	while (dwarf_cfi_addrframe(cfi, code.address - 1, &frame) != 0 && pc - code.address < 64)
		code.address--;
	code.bytes = object_bytes_at(object, code.address, &code.size);
	return frame && code.arch->padding_length(&code) > pc - code.address;
}

static void compare_with_libdw(const char *path)
{
	AUTO(object) struct object *object = NULL;
	AUTO(unwind_table) struct unwind_table *table = NULL;
	assert_ok(object_open(HOST_ROOT, path, &object));
	assert_ok(unwind_table_create(object, &table));
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(object_fd(object), ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
	const struct object_segment *code = object_segment_at(object, table->layout.base);
	size_t rows = 0, blank = 0;
	for (uint64_t pc = code->address, end; pc < code->address + code->memory_size; pc = end) {
		AUTO(heap) Dwarf_Frame *frame = NULL;
		uint64_t start;
		end = pc + 1;
		bool has_row = dwarf_cfi_addrframe(cfi, pc, &frame) == 0;
		struct walker w;
		step(object_arch(object), table, pc, &w);
		bool is_in_function = unwind_table_function_start(table, pc, &start);
		bool is_scanned = w.rule.flags & RULE_INFERRED || w.rule.kind == RULE_NO_WAY_OUT;
		assert_true(has_row ? is_in_function
				    : !is_in_function || is_scanned ||
					      is_padding_after_fde(object, cfi, pc));
		if (!has_row)
			continue;
		dwarf_frame_info(frame, NULL, &end, NULL);
		if (w.rule.flags & RULE_INFERRED) { // its FDE is blank, and so false
			blank++;
			continue;
		}
		if (pc == object_layout(object)->entry && w.rule.kind == RULE_OUTERMOST)
			continue; // its CFI may say so only from the second instruction
		compare_row(object_arch(object), table, frame, pc);
		compare_row(object_arch(object), table, frame, end - 1);
		rows++;
	}
	assert_true(rows > 10000 && blank < 10);
	dwarf_cfi_end(cfi);
	elf_end(elf);
}

// The tests of arm64 name one of its files.
TEST(rows_agree_with_libdw)
{
	if (getenv("ROWS_OF"))
		return compare_with_libdw(getenv("ROWS_OF"));
	compare_with_libdw("/usr/lib/x86_64-linux-gnu/libc.so.6");
	compare_with_libdw("/usr/lib/x86_64-linux-gnu/libstdc++.so.6");
	compare_with_libdw("/usr/bin/python3");
	compare_with_libdw("/usr/lib32/libc.so.6");
}

static void init_builder(struct table_builder *builder, const uint8_t *bytes, size_t size)
{
	struct code code = {&arch_x86_64, bytes, size, CODE};
	table_builder_init(builder, &arch_x86_64, &(struct code_list){&code, 1});
}

// A table of one function. `cie` goes from its version to its augmentation data.
static struct unwind_table *table_of_cfi(const uint8_t *cie, size_t cie_size, const uint8_t *fde,
					 size_t fde_size, bool *is_damaged)
{
	static const uint8_t code[0x100], initial[] = {DW_CFA_def_cfa, 7, 8, DW_CFA_offset | 16, 1};
	AUTO(buffer) struct buffer bytes = {0};
	buffer_put_le(&bytes, 4 + cie_size + sizeof(initial), 8);
	buffer_append(&bytes, cie, cie_size);
	buffer_append(&bytes, initial, sizeof(initial));
	buffer_put_le(&bytes, 4 + fde_size, 4);
	buffer_put_le(&bytes, bytes.size, 4);
	buffer_append(&bytes, fde, fde_size);
	AUTO(table_builder) struct table_builder builder;
	init_builder(&builder, code, sizeof(code));
	table_builder_add_cfi(&builder,
			      &(struct cfi_section){&arch_x86_64, (uint8_t *)bytes.data, bytes.size,
						    SECTION, .text_base = CODE,
						    .data_base = CODE + 0x10});
	struct unwind_table *table = table_builder_finish(&builder);
	*is_damaged = builder.damage;
	return table;
}

#define CIE(encoding) BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, encoding)
#define PROGRAM(...) CIE(DW_EH_PE_udata2), BYTES(0, 0x10, 0x40, 0, 0, __VA_ARGS__)
#define SP register_value(X86_64_SP)
#define BP register_value(X86_64_BP)

// A cfa of 0 stands for CFI that is refused.
static void expect_cfa(const uint8_t *cie, size_t cie_size, const uint8_t *fde, size_t fde_size,
		       unsigned offset, uint64_t cfa)
{
	bool is_damaged;
	AUTO(unwind_table)
	struct unwind_table *table = table_of_cfi(cie, cie_size, fde, fde_size, &is_damaged);
	struct walker w;
	assert_int_equal(step(&arch_x86_64, table, CODE + offset, &w),
			 cfa ? WALK_GOING_ON : WALK_BAD_UNWIND_INFO);
	assert_int_equal(w.cfa, cfa);
	assert_true(!cfa || w.frame.value[X86_64_IP] == word_at(cfa - 8));
	assert_int_equal(step(&arch_x86_64, table, CODE + 0x40, &w), WALK_DEFERRED);
}

TEST(encodings_and_versions)
{
	expect_cfa(CIE(DW_EH_PE_uleb128), BYTES(0x80, 0x20, 0x40, 0), 0x3f, SP + 8);
	expect_cfa(CIE(DW_EH_PE_textrel | DW_EH_PE_udata2), BYTES(0, 0, 0x40, 0, 0), 0, SP + 8);
	expect_cfa(CIE(DW_EH_PE_datarel | DW_EH_PE_sleb128), BYTES(0x70, 0x20, 0), 0, SP + 8);
	expect_cfa(BYTES(3, 'z', 'P', 'L', 'R', 0, 1, 0x78, 16, 5, 0x82, 0, 0, 2, 2),
		   BYTES(0, 0x10, 0x40, 0, 2, 0, 0), 0, SP + 8);
	expect_cfa(BYTES(4, 0, 4, 0, 4, 0x78, 16),
		   BYTES(0, 0x10, 0, 0, 0x40, 0, 0, 0, 0x41, DW_CFA_def_cfa_offset, 16), 3, SP + 8);
}

TEST(odd_instructions)
{
	expect_cfa(PROGRAM(DW_CFA_def_cfa_sf, 6, 0x7e), 0, BP + 16);
	expect_cfa(PROGRAM(DW_CFA_set_loc, 8, 0x10, DW_CFA_def_cfa_offset_sf, 0x7d), 8, SP + 24);
	expect_cfa(PROGRAM(DW_CFA_remember_state, DW_CFA_def_cfa, 6, 16, DW_CFA_advance_loc4, 4, 0,
			   0, 0, DW_CFA_GNU_args_size, 8, DW_CFA_restore_state),
		   4, SP + 8);
	expect_cfa(PROGRAM(DW_CFA_offset_extended, 0x81, 1, 2, DW_CFA_undefined, 16,
			   DW_CFA_restore_extended, 16),
		   0, SP + 8);
	expect_cfa(PROGRAM(DW_CFA_def_cfa_expression, 13, DW_OP_breg6, 0, DW_OP_const1s, 0xe0,
			   DW_OP_abs, DW_OP_dup, DW_OP_bra, 1, 0, DW_OP_neg, DW_OP_plus,
			   DW_OP_plus_uconst, 8),
		   0, BP + 40);
}

TEST(a_signal_frame_starts_a_byte_early)
{
	expect_cfa(BYTES(1, 'z', 'R', 'S', 0, 1, 0x78, 16, 1, DW_EH_PE_udata2),
		   BYTES(0x10, 0x10, 0x30, 0, 0), 0xf, SP + 8);
}

TEST(damaged_cfi_is_refused_from_the_damage_on)
{
	expect_cfa(PROGRAM(0x44, 0x3f), 3, SP + 8);
	expect_cfa(PROGRAM(0x44, 0x3f), 4, 0);
	expect_cfa(PROGRAM(DW_CFA_restore_state), 0, 0);
	expect_cfa(PROGRAM(DW_CFA_def_cfa, 7), 0, 0);
	expect_cfa(PROGRAM(DW_CFA_def_cfa, 99, 8), 0, 0);
	expect_cfa(PROGRAM(DW_CFA_def_cfa_expression, 3, DW_OP_skip, 9, 0), 0, 0);
	expect_cfa(PROGRAM(DW_CFA_def_cfa_expression, 3, DW_OP_skip, 0xfd, 0xff), 0, 0);
	bool is_damaged;
	AUTO(unwind_table)
	struct unwind_table *table = table_of_cfi(BYTES(9, 0), BYTES(0, 0), &is_damaged);
	assert_true(is_damaged);
	struct unwind_table *copy = NULL;
	assert_error(unwind_table_from_image(table->image, table->image_size - 8, &copy),
		     "damaged");
	assert_ok(unwind_table_from_image(table->image, table->image_size, &copy));
	unwind_table_destroy(copy);
}

// The state of the walker after a step from `offset` in code that has no CFI.
static struct walker after_code(void (*claim)(struct table_builder *, const struct code *),
				const uint8_t *bytes, size_t size, unsigned offset)
{
	AUTO(table_builder) struct table_builder builder;
	init_builder(&builder, bytes, size);
	claim(&builder, builder.code.items);
	AUTO(unwind_table) struct unwind_table *table = table_builder_finish(&builder);
	struct walker w;
	step(&arch_x86_64, table, CODE + offset, &w);
	return w;
}

TEST(rows_from_instructions)
{
	// push %rbp; mov %rsp,%rbp; push %rbx; mov %rax,%rbx; mov %rax,%r12; pop %rbx; leave; ret
	const uint8_t framed[] = {0x55, 0x48, 0x89, 0xe5, 0x53, 0x48, 0x89,
				  0xc3, 0x49, 0x89, 0xc4, 0x5b, 0xc9, 0xc3};
	const uint64_t cfa_at[] = {[0] = SP + 8, SP + 16, [4] = BP + 16, [12] = BP + 16, SP + 8};
	for (unsigned i = 0; i < ARRAY_SIZE(cfa_at); i++)
		if (cfa_at[i])
			assert_int_equal(after_code(scan_function, framed, sizeof(framed), i).cfa,
					 cfa_at[i]);
	struct registers caller = after_code(scan_function, framed, sizeof(framed), 11).frame;
	assert_int_equal(caller.value[X86_64_BX], word_at(BP - 8));
	assert_int_equal(caller.value[X86_64_BP], word_at(BP));
	assert_false(caller.known & REGISTER_BIT(X86_64_R12));
	// sub $24,%rsp; sub %rax,%rsp; nop
#define MOVES_SP BYTES(0x48, 0x83, 0xec, 24, 0x48, 0x29, 0xc4, 0x90)
	assert_int_equal(after_code(scan_function, MOVES_SP, 4).cfa, SP + 32);
	assert_int_equal(after_code(scan_function, MOVES_SP, 7).rule.kind, RULE_NO_WAY_OUT);
}

TEST(rows_of_stubs)
{
#define PLT                                                                                       \
	BYTES(0xff, 0x35, 1, 1, 0, 0, 0xff, 0x25, 1, 1, 0, 0, 0x0f, 0x1f, 0x40, 0, 0xff, 0x25, 1, \
	      1, 0, 0, 0x68, 0, 0, 0, 0, 0xe9, 0xe0, 0xff, 0xff, 0xff)
	assert_int_equal(after_code(stubs_claim_plt, PLT, 0).cfa, SP + 16);
	assert_int_equal(after_code(stubs_claim_plt, PLT, 6).cfa, SP + 24);
	assert_int_equal(after_code(stubs_claim_plt, PLT, 22).cfa, SP + 8);
	assert_int_equal(after_code(stubs_claim_plt, PLT, 27).cfa, SP + 16);
	// ret; push %rbp; jmp *%rbx
#define FCONTEXT BYTES(0xc3, 0x55, 0xff, 0xe3)
	assert_int_equal(after_code(stubs_claim_make_fcontext, FCONTEXT, 0).cfa, SP + 8);
	assert_int_equal(after_code(stubs_claim_make_fcontext, FCONTEXT, 3).rule.kind,
			 RULE_OUTERMOST);
	struct walker w = after_code(stubs_claim_system_calls,
				     BYTES(0x90, 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05), 0);
	assert_true(w.interrupted);
	assert_int_equal(w.frame.value[X86_64_IP], word_at(SP + 168));
	assert_int_equal(w.frame.value[X86_64_SP], word_at(SP + 160));
}

TEST(the_dynamic_linker_starts_at_a_root)
{
	const char *const paths[] = {"/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux.so.2"};
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		AUTO(object) struct object *object = NULL;
		AUTO(unwind_table) struct unwind_table *table = NULL;
		assert_ok(object_open(HOST_ROOT, paths[i], &object));
		assert_ok(unwind_table_create(object, &table));
		struct walker w;
		for (unsigned offset = 0; offset < 56; offset++)
			assert_int_equal(step(object_arch(object), table,
					      object_layout(object)->entry + offset, &w),
					 WALK_COMPLETE);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_agree_with_libdw),
		cmocka_unit_test(encodings_and_versions),
		cmocka_unit_test(odd_instructions),
		cmocka_unit_test(a_signal_frame_starts_a_byte_early),
		cmocka_unit_test(damaged_cfi_is_refused_from_the_damage_on),
		cmocka_unit_test(rows_from_instructions),
		cmocka_unit_test(rows_of_stubs),
		cmocka_unit_test(the_dynamic_linker_starts_at_a_root),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
