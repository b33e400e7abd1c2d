#include "unit.h"

#include "arch/host.h"
#include "binary/elf/attachment.h"
#include "binary/symbols/kallsyms.h"
#include "binary/symbols/symbolize.h"
#include "binary/symbols/symbols.h"

#include <link.h>
#include <sys/auxv.h>

static void expect_shown(const char *name, const char *expected)
{
	AUTO(heap) char *shown = symbol_display_name(name);
	assert_string_equal(shown, expected);
}

TEST(parts_and_clones_show_their_function)
{
	static const char *const names[] = {"f.cold",
					    "f.cold.12",
					    "f.part.0",
					    "f.isra.0.cold",
					    "f.lto_priv.1",
					    "f.llvm.7",
					    "f.constprop.0.isra.0",
					    "f.123",
					    "f.__uniq.12345",
					    "f.localalias"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		expect_shown(names[i], "f");
	expect_shown("main.init.0", "main.init.0");
	expect_shown("main.part", "main.part");
	expect_shown(".cold", ".cold");
	assert_true(symbol_is_cold_part("f.isra.0.cold"));
	assert_false(symbol_is_cold_part("f.part.0"));
	assert_false(symbol_is_cold_part("pkg.coldStart"));
}

TEST(names_are_demangled)
{
	expect_shown("_ZN6shapes6Solver5solveEi.cold", "shapes::Solver::solve");
	expect_shown("_ZNSt6vectorIiSaIiEE9push_backERKi",
		     "std::vector<int, std::allocator<int> >::push_back");
	expect_shown("_Znwm@plt", "operator new@plt");
	expect_shown("_ZN4core3fmt5write17h0123456789abcdefE.llvm.99", "core::fmt::write");
	expect_shown("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE",
		     "core::ptr::drop_in_place<u8>");
	expect_shown("_RNvCs6GmmlP4bgsG_1r4main", "r::main");
	expect_shown("_RINvMCs6GmmlP4bgsG_1rNtB3_1A2gomEB3_", "<r::A>::go::<u32>");
	expect_shown("_Znot_mangled", "_Znot_mangled");
	expect_shown("i", "i");
}

TEST(a_name_that_expands_without_end_stays_mangled)
{
	AUTO(buffer) struct buffer name = {0};
	buffer_puts(&name, "_Z1fI1AIiiE");
	for (const char *earlier = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *earlier; earlier++)
		buffer_printf(&name, "S0_IS%c_S%c_E", *earlier, *earlier);
	buffer_puts(&name, "Evv");
	expect_shown(name.data, name.data);
}

static struct error *parse_kallsyms(const char *text, struct kallsyms **ret)
{
	AUTO(stdio) FILE *stream = fmemopen((void *)text, strlen(text), "r");
	return kallsyms_parse(stream, ret);
}

static void expect_kernel(const struct kallsyms *table, uint64_t address, const char *name,
			  const char *module)
{
	struct kernel_symbol symbol = {"(none)", ""};
	kallsyms_at(table, address, &symbol);
	assert_string_equal(symbol.name, name);
	assert_string_equal(symbol.module, module);
}

TEST(kernel_symbols)
{
	AUTO(kallsyms) struct kallsyms *table = NULL;
	assert_ok(parse_kallsyms("0000000000001000 A cpu_debug_store\n"
				 "ffffffff81000000 T _stext\n"
				 "ffffffff81000000 T startup_64\n"
				 "ffffffff810000f0 T __pfx___x64_sys_getpid\n"
				 "ffffffff81000100 T __ia32_sys_getpid\n"
				 "ffffffff81000100 t __do_sys_getpid\n"
				 "ffffffff81000100 T __x64_sys_getpid\n"
				 "ffffffff81000200 T _etext\n"
				 "not a symbol\n"
				 "ffffffffc0400000 t bpf_prog_1234_tick\t[bpf]\n"
				 "ffffffffc0001000 t ext4_read\t[ext4]\n"
				 "ffffffffc0002000 d ext4_table\t[ext4]",
				 &table));
	expect_kernel(table, 0xffffffff80ffffff, "(none)", "");
	expect_kernel(table, 0xffffffff81000001, "startup_64", "");
	expect_kernel(table, 0xffffffff810001ff, "__x64_sys_getpid", "");
	expect_kernel(table, 0xffffffff81000200, "(none)", "");
	expect_kernel(table, 0xffffffffc0001fff, "ext4_read", "ext4");
	expect_kernel(table, 0xffffffffc0002000, "(none)", "");
	expect_kernel(table, 0xffffffffc0400010, "bpf_prog_1234_tick", "bpf");
	expect_kernel(table, 0xffffffffc0500000, "(none)", "");
}

TEST(hidden_kernel_symbols_say_why)
{
	struct kallsyms *table;
	assert_error(parse_kallsyms("0000000000000000 T startup_64\n", &table), "kptr_restrict");
}

static int take_bias(struct dl_phdr_info *info, size_t size, void *bias)
{
	(void)size;
	*(uint64_t *)bias = info->dlpi_addr;
	return 1;
}

TEST(this_program_matches_its_memory)
{
	static const char constant[] = "in the file";
	static int variable = 1;
	uint64_t bias, offset;
	int stored;
	dl_iterate_phdr(take_bias, &bias);
	AUTO(object) struct object *object = NULL;
	assert_ok(object_open(HOST_ROOT, "/proc/self/exe", &object));
	assert_int_equal(object_layout(object)->entry + bias, getauxval(AT_ENTRY));
	assert_true(object_linkage(object)->is_program);
	assert_non_null(strstr(object_linkage(object)->interpreter, "ld-linux"));

	size_t size;
	assert_string_equal(object_bytes_at(object, (uintptr_t)constant - bias, &size), constant);
	assert_true(object_is_read_only(object, (uintptr_t)constant - bias));
	assert_false(object_is_read_only(object, (uintptr_t)&variable - bias));
	assert_true(object_address_to_offset(object, (uintptr_t)&variable - bias, &offset));
	assert_int_equal(pread(object_fd(object), &stored, sizeof(stored), (off_t)offset),
			 sizeof(stored));
	assert_int_equal(stored, variable);

	// Before there is an index, and after.
	for (int i = 0; i < 2; i++) {
		assert_true(object_defines(object, "take_bias"));
		assert_false(object_defines(object, "take_bia"));
		assert_false(object_defines(object, "fmemopen"));
		struct symbol symbol;
		assert_true(object_find_symbol(object, "take_bias", &symbol));
		assert_int_equal(symbol.address + bias, (uintptr_t)take_bias);
		assert_string_equal(symbol.file, "test_object.c");
	}

	bool has_import = false;
	struct object_relocation relocation;
	for (size_t position = 0; object_next_relocation(object, &position, &relocation);)
		has_import |= streq(relocation.symbol, "fmemopen");
	assert_true(has_import);
}

TEST(the_vdso_opens_from_memory)
{
	const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
	AUTO(object) struct object *object = NULL;
	assert_ok(object_open_memory(image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr),
				     "[vdso]", &object));
	struct symbol symbol;
	assert_true(object_find_symbol(object, "__vdso_clock_gettime", &symbol));
	AUTO(source_frames) struct source_frames found = {0};
	object_symbolize(object, symbol.address, &found);
	assert_string_equal(found.frames.items[0].function, "clock_gettime");
}

TEST(the_hint_is_a_line_for_a_shell)
{
	AUTO(object)
	struct object *object =
		object_create_absent("ab", "/my app", &(struct object_layout){ARCH_HOST});
	assert_error(object_hint_cache_add(object, error_create(ERROR_FAILED, "no"), "--frame",
					   "f=c == 'x'"),
		     "truestack cache add '/my app' --frame 'f=c == '\\''x'\\'''");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(parts_and_clones_show_their_function),
		cmocka_unit_test(names_are_demangled),
		cmocka_unit_test(a_name_that_expands_without_end_stays_mangled),
		cmocka_unit_test(kernel_symbols),
		cmocka_unit_test(hidden_kernel_symbols_say_why),
		cmocka_unit_test(this_program_matches_its_memory),
		cmocka_unit_test(the_vdso_opens_from_memory),
		cmocka_unit_test(the_hint_is_a_line_for_a_shell),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
