// Probe specs, SDT notes and their operands.
#include "arch/host.h"
#include "base/buffer.h"
#include "binary/elf/sdt.h"
#include "probe/bind/spec.h"
#include "probe/bind/values/sdt_argument.h"
#include "unit.h"

static void expect_spec(const char *text, const char *expected)
{
	static const char *const places[] = {"entry",	"return",  "offset", "line",
					     "pattern", "address", "event"};
	AUTO(spec) struct spec spec = {0};
	AUTO(buffer) struct buffer seen = {0};
	assert_ok(spec_parse(text, &spec));
	buffer_printf(&seen, "%s:%s|%s %s|%s|%s|%lu", spec.group ?: "", spec.event ?: "",
		      places[spec.kind], spec.name, spec.provider ?: "", spec.file ?: "",
		      spec.number);
	vec_for_each(argument, &spec.arguments)
		buffer_printf(&seen, "|%s=%s:%d", argument->name ?: "", argument->expression,
			      argument->type.bits);
	assert_string_equal(seen.data, expected);
}

TEST(places)
{
	expect_spec(" f ", ":|entry f|||0");
	expect_spec("g:e=f@a.c%return", "g:e|return f||a.c|0");
	expect_spec("f+0x10", ":|offset f|||16");
	expect_spec("f:3@a.c", ":|line f||a.c|3");
	expect_spec("c++/vector.h:12", ":|line c++/vector.h|||12");
	expect_spec("0x1234", ":|address 0x1234|||4660");
	expect_spec("sdt_a:b", ":|event b|a||0");
	expect_spec("%b", ":|event b|||0");
	expect_spec("a\\@b\\:c", ":|entry a@b:c|||0");
}

TEST(names_of_other_languages)
{
	expect_spec("a::b<int, c::d>::e%return", ":|return a::b<int, c::d>::e|||0");
	expect_spec("a::operator+=%return x", ":|return a::operator+=|||0|=x:0");
	expect_spec("a::operator%%return", ":|return a::operator%|||0");
	expect_spec("operator==", ":|entry operator==|||0");
	expect_spec("operator new", ":|entry operator new|||0");
	expect_spec("main.(*T).run:2", ":|line main.(*T).run|||2");
}

TEST(arguments)
{
	expect_spec("f n=a->b.c[2]:u16 *p", ":|entry f|||0|n=a->b.c[2]:16|=*p:0");
	expect_spec("f a?b:c:s8 a==b", ":|entry f|||0|=a?b:c:8|=a==b:0");
	expect_spec("f a ?? b + 1 ns::v", ":|entry f|||0|=a ?? b + 1:0|=ns::v:0");
	expect_spec("f (char *)p:string@user", ":|entry f|||0|=(char *)p:0");
	expect_spec("f @var(\"a :b\") x:b3@2/32", ":|entry f|||0|=@var(\"a :b\"):0|=x:32");
}

TEST(mistakes)
{
	static const char *const cases[][2] = {
		{"", "must be named"},
		{"f+", "an offset"},
		{"f:3+4", "only one of"},
		{"a:b%return", "no suffix"},
		{"f (a", "never closed"},
		{"f a]", "closes nothing"},
		{"f \"a", "quote"},
		{"f x=", "missing"},
		{"f a:u7", "unknown type"},
		{"f a:strings", "unknown type"},
		{"f a:u8[65]", "64 elements"},
		{"f a:b9@0/8", "unknown type"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(spec) struct spec spec = {0};
		assert_error(spec_parse(cases[i][0], &spec), cases[i][1]);
	}
}

TEST(limits)
{
	AUTO(buffer) struct buffer text = {0};
	AUTO(spec) struct spec most = {0}, more = {0};
	buffer_puts(&text, "f");
	for (int i = 0; i < SPEC_MAX_ARGUMENTS; i++)
		buffer_puts(&text, " a");
	assert_ok(spec_parse(text.data, &most));
	buffer_puts(&text, " a");
	assert_error(spec_parse(text.data, &more), "at most 128");
}

TEST(operands_that_only_a_linked_file_could_show)
{
	AUTO(arena) struct arena arena = {0};
	struct sdt_arguments parsed;
	sdt_arguments_parse(&arch_i386, "-4@4+n.0@GOTOFF(%eax,%edx,2) -4@arr(,%esi,4) -8@%eax",
			    &arena, &parsed);
	assert_int_equal(parsed.count, 3);
	assert_string_equal(parsed.items[0].symbol, "n.0");
	assert_int_equal(parsed.items[0].relocation, RELOCATION_GOT_OFFSET);
	assert_int_equal(parsed.items[0].operand.displacement, 4);
	assert_int_equal(parsed.items[1].operand.base.bits, 0);
	assert_int_equal(parsed.items[1].operand.index.number, I386_SI);
	assert_non_null(strstr(parsed.items[2].problem, "only one of the registers"));

	sdt_arguments_parse(&arch_arm64, "8@[x1, w2, sxtw 3] -4@[x0, #:lo12:count] 8@d0", &arena,
			    &parsed);
	assert_true(parsed.items[0].operand.index_is_signed);
	assert_int_equal(parsed.items[0].operand.scale, 8);
	assert_string_equal(parsed.items[1].symbol, "count");
	assert_non_null(strstr(parsed.items[2].problem, "floating-point"));
}

TEST(a_section_that_is_cut_keeps_its_whole_notes)
{
	static const char note[] = "\10\0\0\0\24\0\0\0\3\0\0\0stapsdt\0"
				   "\0\20\0\0\0\40\0\0\0\0\0\0p\0n\0%ax";
	AUTO(buffer) struct buffer section = {0};
	buffer_append(&section, note, sizeof(note));
	buffer_append(&section, note, sizeof(note));
	for (size_t size = 0; size <= section.size; size++) {
		AUTO(vec) struct sdt_notes notes = {0};
		AUTO(heap) void *exact = xmemdup(section.data, size);
		sdt_notes_parse(&(struct sdt_section){exact, size, 4, 0x2100, "cut"}, &notes);
		assert_int_equal(notes.count, size / sizeof(note));
		vec_for_each(each, &notes)
			assert_int_equal(each->address, 0x1100);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(places),
		cmocka_unit_test(names_of_other_languages),
		cmocka_unit_test(arguments),
		cmocka_unit_test(mistakes),
		cmocka_unit_test(limits),
		cmocka_unit_test(operands_that_only_a_linked_file_could_show),
		cmocka_unit_test(a_section_that_is_cut_keeps_its_whole_notes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
