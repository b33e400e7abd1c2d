// Look-ups in DWARF, in BTF and in the index, which all have to give the same answers.
#include "binary/debuginfo/provider.h"
#include "binary/symbols/symbols.h"
#include "compile.h"
#include "lang/recipe/layout_writer.h"
#include "unit.h"

#include <bpf/btf.h>

struct opened {
	struct object *object;
	struct debuginfo *dwarf, *index;
	struct buffer bytes;
};

static struct opened open_both(const char *path)
{
	struct opened o = {0};
	assert_ok(object_open(HOST_ROOT, path, &o.object));
	assert_ok(debuginfo_open(o.object, &o.dwarf));
	assert_ok(debuginfo_serialize(o.dwarf, &o.bytes));
	assert_ok(debuginfo_from_index(o.bytes.data, o.bytes.size, o.object, &o.index));
	return o;
}

static void opened_drop(struct opened *o)
{
	debuginfo_destroy(o->index);
	debuginfo_destroy(o->dwarf);
	object_destroy(o->object);
	buffer_drop(&o->bytes);
}

static struct opened build_kinds(const char *compiler)
{
	unit_shell("cp \"$PROGRAMS/kinds.cc\" one.c; cp one.c two.c; %s -g -c one.c; %s -g -c "
		   "-DSECOND two.c; "
		   "%s -g -xnone one.o two.o -o kinds",
		   compiler, compiler, compiler);
	return open_both("kinds");
}

static void expect_spelling(const struct type *type, const char *member_name, const char *expected)
{
	struct type_member member;
	assert_true(type_find_member(type, member_name, &member));
	AUTO(buffer) struct buffer text = {0};
	type_spell(member.type, member_name, &text);
	assert_string_equal(text.data, expected);
}

static void expect_gdb_agrees(const struct type *node)
{
	static const char *const names[] = {"flag",   "number", "high", "names",
					    "colour", "text",	"next"};
	AUTO(buffer) struct buffer commands = {0};
	AUTO(buffer) struct buffer ours = {0};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct type_member member;
		assert_true(type_find_member(node, names[i], &member));
		buffer_printf(&commands,
			      " -ex 'printf \"%%d %%d\\n\", (char *)&the_node.%s - (char "
			      "*)&the_node, sizeof(the_node.%s)'",
			      names[i], names[i]);
		buffer_printf(&ours, "%d %d\n", (int)(member.bit_offset / 8),
			      (int)type_size(member.type));
	}
	unit_shell("gdb -nx -batch kinds %s > gdb.txt", commands.data);
	AUTO(buffer) struct buffer theirs = {0};
	assert_ok(file_read("gdb.txt", 4096, &theirs));
	assert_string_equal(ours.data, buffer_text(&theirs));
}

static void check_types(struct debuginfo *info)
{
	const struct type *node = debuginfo_find_type(info, TYPE_STRUCT, "node", NULL);
	struct type_member member;
	assert_true(type_find_member(node, "delta", &member));
	assert_true(member.bit_offset == 11 && member.bit_size == 11 &&
		    type_resolve(member.type)->is_signed);
	assert_true(type_find_member(node, "unseen", &member));
	assert_true(type_find_member(type_resolve(member.type)->target, "hidden", &member));
	assert_false(type_find_member(node, "weight", &member));
	expect_spelling(node, "names", "const char *const *names");
	expect_spelling(node, "rows", "int (*rows)[4]");
	expect_spelling(debuginfo_find_type(info, TYPE_TYPEDEF, "tagless", NULL), "letters",
			"char letters[2][3]");
	int64_t value;
	assert_non_null(debuginfo_find_enumerator(info, "RED", NULL, &value));
	assert_int_equal(value, -1);
	assert_non_null(debuginfo_find_enumerator(info, "BLUE", NULL, &value));
	assert_int_equal(value, 200);
	assert_non_null(debuginfo_find_type(info, TYPE_ENUM, "colour", NULL));
	assert_null(debuginfo_find_type(info, TYPE_UNION, "node", NULL));
}

static size_t count_copies(struct debuginfo *info, const char *pattern)
{
	AUTO(vec) struct function_list found = {0};
	debuginfo_find_functions(info, pattern, &found);
	return found.count;
}

static const struct function *only_copy(struct debuginfo *info, const char *pattern)
{
	AUTO(vec) struct function_list found = {0};
	debuginfo_find_functions(info, pattern, &found);
	assert_int_equal(found.count, 1);
	return found.items[0];
}

static void check_globals(struct debuginfo *info, struct object *object)
{
	assert_string_equal(
		type_resolve(debuginfo_find_global(info, "twin", "one.c", NULL)->type)->name,
		"int");
	const struct variable *second =
		debuginfo_find_global(info, "twin", NULL, only_copy(info, "second_unit"));
	assert_true(starts_with(type_resolve(second->type)->name, "long"));
	assert_null(debuginfo_find_global(info, "twin", "ne.c", NULL));
	static const char *const names[] = {"the_node", "per_thread"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		uint64_t address;
		bool is_thread_local;
		struct symbol symbol;
		assert_true(
			variable_fixed_address(debuginfo_find_global(info, names[i], NULL, NULL),
					       &address, &is_thread_local));
		assert_true(object_find_symbol(object, names[i], &symbol));
		assert_true(address == symbol.address &&
			    is_thread_local == (symbol.kind == SYMBOL_THREAD_LOCAL));
	}
}

static void check_cxx(struct debuginfo *info)
{
	assert_int_equal(count_copies(info, "toy::Vm::run"), 2);
	assert_int_equal(count_copies(info, "Vm::run"), 2);
	assert_int_equal(count_copies(info, "Vm::r*"), 2);
	assert_int_equal(count_copies(info, "m::run"), 0);
	assert_string_equal(
		function_signature(only_copy(info, "_ZN3toy2Vm3runEi"))->parameters[1].name,
		"steps");
	assert_string_equal(only_copy(info, "larger")->name, "toy::larger<int>");
	only_copy(info, "toy::(anonymous namespace)::secret");
	expect_spelling(debuginfo_find_type(info, TYPE_TYPEDEF, "Vm", NULL), "inherited",
			"int inherited");
	assert_non_null(debuginfo_find_global(info, "toy::Vm::instances", NULL, NULL));
	int64_t value;
	assert_true(debuginfo_find_enumerator(info, "State::BUSY", NULL, &value) && value == 1);
}

static void check_lines(struct opened *o)
{
	const struct function *first = only_copy(o->dwarf, "first_unit");
	AUTO(vec) struct code_points places = {0};
	assert_ok(debuginfo_find_line(o->dwarf, "one.c", function_signature(first)->line - 3,
				      &places));
	assert_int_equal(places.count, 2);
	vec_for_each(place, &places)
		assert_true(streq(place->function->name, "helper") &&
			    place->function->inline_depth == 1);
	assert_ok(function_find_line(first, 3, &places));
	assert_error(function_find_line(first, 4, &places), "no code at first_unit:4");
	assert_error(debuginfo_find_line(o->dwarf, "onne.c", 1, &places), "did you mean 'one.c'");
	assert_error(debuginfo_find_line(o->index, "one.c", 60, &places),
		     "truestack cache add kinds --probe 'one.c:60'");
}

static void look_ups(void **state)
{
	AUTO(opened) struct opened o = build_kinds(*state);
	for (struct debuginfo *info = o.dwarf; info; info = info == o.dwarf ? o.index : NULL) {
		check_types(info);
		check_globals(info, o.object);
		assert_int_equal(count_copies(info, "helper"), 2);
		assert_int_equal(count_copies(info, "*_unit"), 2);
		if (strstr(*state, "++"))
			check_cxx(info);
	}
	expect_gdb_agrees(debuginfo_find_type(o.dwarf, TYPE_STRUCT, "node", NULL));
	check_lines(&o);
}

TEST(types_that_dwz_shares_are_found)
{
	struct opened built = build_kinds("gcc -O2 -gdwarf-4");
	opened_drop(&built);
	unit_shell("cp kinds a; cp kinds b; dwz -m common.debug -M \"$PWD/common.debug\" a b");
	AUTO(opened) struct opened o = open_both("a");
	check_types(o.dwarf);
	check_globals(o.dwarf, o.object);
	assert_int_equal(count_copies(o.dwarf, "helper"), 2);
}

static void describe_parameters(const struct function *function, struct buffer *out)
{
	const struct function_signature *signature = function_signature(function);
	for (const struct variable *p = signature->parameters;
	     p && p < signature->parameters + signature->parameter_count; p++) {
		struct location location = {0};
		variable_location_at(p, 0, 1, function->entry, &location);
		type_spell(p->type, p->name, out);
		for (size_t i = 0; i < location.piece_count; i++) {
			const struct location_piece *piece = &location.pieces[i];
			buffer_puts(out, piece->in_memory ? " at" : " is");
			for (const struct location_op *op = piece->ops;
			     op < piece->ops + piece->op_count; op++)
				if (op->code == LOCATION_REGISTER)
					buffer_printf(
						out, " %s",
						function->info->arch->register_names[op->value]);
				else if (op->code != LOCATION_ENTRY_PARAMETER)
					buffer_printf(out,
						      op->code == LOCATION_OFFSET ? " %+jd"
										  : " (%jd)",
						      (intmax_t)op->value);
		}
		buffer_puts(out, "; ");
	}
}

static void expect_parameters(struct debuginfo *info, const char *name, const char *expected)
{
	AUTO(buffer) struct buffer text = {0};
	describe_parameters(only_copy(info, name), &text);
	assert_string_equal(buffer_text(&text), expected);
}

TEST(arm64_parameters_are_found_before_the_prologue)
{
	unit_shell("echo 'struct two { long a, b; }; struct big { long a[3]; }; struct big f(int "
		   "a, double d, struct two t, "
		   "struct big b, int e, int g, int h, struct two s, int z) { return b; }' > a.c; "
		   "clang --target=aarch64-linux-gnu -g -O0 -nostdlib -shared -fuse-ld=lld a.c -o "
		   "a.so");
	AUTO(opened) struct opened o = open_both("a.so");
	expect_parameters(
		o.dwarf, "f",
		"int a is x0; double d; struct two t is x1 is x2; struct big b at x3; int e is x4; "
		"int g is x5; int h is x6; struct two s at sp +0; int z at sp +16; ");
}

TEST(regparm_is_seen_in_the_prologue)
{
	unit_shell("echo '__attribute__((regparm(3))) int f(int a, long long b, int c) { return a; "
		   "}' > a.c; gcc -m32 -g -O0 -shared a.c -o a.so");
	AUTO(opened) struct opened o = open_both("a.so");
	expect_parameters(o.dwarf, "f",
			  "int a is ax; long long int b is dx is cx; int c at sp +4; ");
}

TEST(btf_prototypes_are_placed_by_the_convention)
{
	struct btf *btf = btf__new_empty();
	int word = btf__add_int(btf, "long", 8, BTF_INT_SIGNED),
	    pair = btf__add_struct(btf, "pair", 16);
	btf__add_field(btf, "low", word, 3, 5);
	btf__add_field(btf, "high", word, 64, 0);
	int prototype = btf__add_func_proto(btf, word);
	for (int i = 0; i < 4; i++)
		btf__add_func_param(btf, (char[]){'a' + i, 0}, i ? pair : word);
	btf__add_func_param(btf, "e", word);
	btf__add_func(btf, "f", BTF_FUNC_GLOBAL, prototype);
	uint32_t size;
	const void *data = btf__raw_data(btf, &size);
	AUTO(opened) struct opened o = {0};
	assert_error(debuginfo_from_btf(data, size - 9, NULL, &o.dwarf), "damaged");
	assert_ok(debuginfo_from_btf(data, size, NULL, &o.dwarf));
	btf__free(btf);
	assert_ok(debuginfo_serialize(o.dwarf, &o.bytes));
	assert_ok(debuginfo_from_index(o.bytes.data, o.bytes.size, NULL, &o.index));
	for (struct debuginfo *info = o.dwarf; info; info = info == o.dwarf ? o.index : NULL) {
		expect_parameters(info, "f",
				  "long a is di; struct pair b is si is dx; struct pair c is cx is "
				  "r8; struct pair d at sp +8; long e is r9; ");
		struct type_member low;
		assert_true(type_find_member(debuginfo_find_type(info, TYPE_STRUCT, "pair", NULL),
					     "low", &low));
		assert_true(low.bit_offset == 3 && low.bit_size == 5);
	}
}

TEST(the_index_of_python_answers_as_its_dwarf_does)
{
	if (access("/usr/bin/python3.11-dbg", R_OK) != 0)
		skip();
	AUTO(opened) struct opened o = open_both("/usr/bin/python3.11-dbg");
	AUTO(vec) struct function_list expected = {0};
	AUTO(vec) struct function_list found = {0};
	debuginfo_find_functions(o.dwarf, "*", &expected);
	debuginfo_find_functions(o.index, "*", &found);
	assert_true(expected.count > 10000);
	assert_int_equal(found.count, expected.count);
	for (size_t i = 0; i < expected.count; i++) {
		AUTO(buffer) struct buffer ours = {0};
		AUTO(buffer) struct buffer theirs = {0};
		describe_parameters(found.items[i], &ours);
		describe_parameters(expected.items[i], &theirs);
		assert_string_equal(buffer_text(&ours), buffer_text(&theirs));
		assert_int_equal(found.items[i]->entry, expected.items[i]->entry);
	}
}

TEST(a_damaged_index_is_refused_or_read_safely)
{
	AUTO(opened) struct opened o = build_kinds("g++ -O2 -xc++");
	struct debuginfo *info;
	assert_error(debuginfo_from_index(o.bytes.data, o.bytes.size - 1, NULL, &info),
		     "truncated");
	uint64_t seed = 1;
	for (int round = 0; round < 300; round++) {
		AUTO(heap) char *bytes = xmemdup(o.bytes.data, o.bytes.size);
		for (int i = 0; i < 6; i++)
			bytes[unit_random(&seed) % o.bytes.size] = (char)unit_random(&seed);
		if (!succeeded(debuginfo_from_index(bytes, o.bytes.size, NULL, &info)))
			continue;
		AUTO(buffer) struct buffer again = {0};
		assert_ok(debuginfo_serialize(info, &again));
		debuginfo_destroy(info);
	}
}

TEST(layouts_come_from_a_relocatable_file)
{
	unit_shell("gcc -g -c -xc \"$PROGRAMS/kinds.cc\" -o kinds.o");
	AUTO(debuginfo) struct debuginfo *info = NULL;
	assert_ok(debuginfo_open_types("kinds.o", &info));
	AUTO(buffer) struct buffer text = {0};
	const char *selections[] = {
		"struct node: delta, high, unseen, rows, colour, inner.weight, next->text",
		"enum colour", "tagless"};
	assert_ok(layout_write(info, selections, ARRAY_SIZE(selections), &text));
	assert_string_equal(
		text.data,
		"enum colour size 4 {\n    RED = -1,\n    GREEN = 0,\n    BLUE = 200,\n};\n"
		"struct tagless size 6 {\n    @0 char letters[2][3];\n};\n"
		"struct node size 80 {\n"
		"    @1.3 int32_t delta : 11;\n"
		"    @10 int16_t high;\n"
		"    @24 void *unseen;\n"
		"    @40 int32_t (*rows)[4];\n"
		"    @48 enum colour colour;\n"
		"    @52 struct tagless text;\n"
		"    @64 struct size 8 {\n        @0 double weight;\n    } inner;\n"
		"    @72 struct node *next;\n"
		"};\n"
		"typedef struct tagless tagless;\n");
	assert_error(layout_write(info, (const char *[]){"node: nxet"}, 1, &text),
		     "did you mean 'next'");
	assert_error(layout_write(info, (const char *[]){"struct nod"}, 1, &text),
		     "did you mean 'node'");
}

#define BUILD(command)                                                           \
	{                                                                        \
		.name = command, .test_func = look_ups, .initial_state = command \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BUILD("gcc -O0"),
		BUILD("gcc -O2 -gdwarf-4 -m32"),
		BUILD("gcc -O1 -gsplit-dwarf"),
		BUILD("clang -O1"),
		BUILD("g++ -O2 -xc++"),
		BUILD("g++ -O0 -xc++ -gdwarf-4 -fdebug-types-section"),
		BUILD("clang++ -O0 -xc++"),
		cmocka_unit_test(types_that_dwz_shares_are_found),
		cmocka_unit_test(arm64_parameters_are_found_before_the_prologue),
		cmocka_unit_test(regparm_is_seen_in_the_prologue),
		cmocka_unit_test(btf_prototypes_are_placed_by_the_convention),
		cmocka_unit_test(the_index_of_python_answers_as_its_dwarf_does),
		cmocka_unit_test(a_damaged_index_is_refused_or_read_safely),
		cmocka_unit_test(layouts_come_from_a_relocatable_file),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
