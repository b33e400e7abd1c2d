// Binds recipes to this very program, and runs their hooks on its own memory.
#include "binary/symbols/symbols.h"
#include "lang/fetch/interpret.h"
#include "lang/recipe/line_tables.h"
#include "lang/recipe/recipe_set.h"
#include "lang/recipe/script_frames.h"
#include "lang/recipe/stored_hooks.h"
#include "unit.h"

#include <sys/mman.h>
#include <sys/uio.h>

struct link {
	const char *name;
	struct link *next, *back;
	int line;
	char full[4], after[4];
	double ratio;
};

struct link chain[] = {{"a", &chain[1], NULL, 10, {'f', 'u', 'l', 'l'}, "ab", 0.5},
		       {"b", &chain[2], &chain[0], 20},
		       {NULL, NULL, &chain[1], 30}};
struct link ring[] = {{"r0", &ring[1]}, {"r1", &ring[2]}, {"r2", &ring[3]}, {"r3", &ring[1]}};
struct link *wild = (struct link *)0x100000;
uint16_t ucs2_text[] = {'x', 0x3c0, 0xd835, 0xdcb3, 0xd835};
uint32_t ucs4_text[] = {0x1f40d};
char latin1_text[] = "caf\xe9";
int8_t line_deltas[] = {1, 2, -1, 5, 0, 0, 0, 0, 3};

void subject(void);
__attribute__((noinline)) void subject(void)
{
	chain[2].line++;
}

static struct object *self;
static uint64_t bias;

static int open_self(void **state __attribute__((unused)))
{
	struct symbol symbol;
	assert_ok(object_open(HOST_ROOT, "/proc/self/exe", &self));
	assert_true(object_find_symbol(self, "subject", &symbol));
	bias = (uintptr_t)subject - symbol.address;
	return 0;
}

static int close_self(void **state __attribute__((unused)))
{
	object_destroy(self);
	return 0;
}

static bool read_self(void *context __attribute__((unused)), uint64_t address, bool in_kernel,
		      void *out, size_t size)
{
	struct iovec local = {out, size}, remote = {(void *)address, size};
	return !in_kernel && process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool has_table(void *context, uint64_t key)
{
	return table_store_has(context, key);
}

static struct error *bind(const char *declarations, const char *body, struct hook_list *ret)
{
	AUTO(heap)
	char *text = xasprintf("struct link { char *name; struct link *next, *back; int line; char "
			       "full[4], after[4];"
			       " double ratio; }; extern struct link chain[3], ring[4], *wild;"
			       "extern void *ucs2_text[1], *ucs4_text[1]; extern char "
			       "latin1_text[5], line_deltas[9];"
			       "\nruntime t { %s frames subject { %s } }",
			       declarations, body);
	AUTO(recipe_set) struct recipe_set *set = recipe_set_create();
	TRY(recipe_set_add_text(set, "t.recipe", text, strlen(text)));
	AUTO(binding) struct binding binding = {0};
	struct error *err = recipe_set_bind(set, self, (struct object_group){0},
					    (struct live_process){0}, &binding);
	*ret = binding.hooks;
	binding.hooks = (struct hook_list){0};
	return err;
}

static void describe(const struct script_frames *decoded, struct buffer *out)
{
	vec_for_each(frame, &decoded->frames) {
		buffer_printf(out, "%s%s%s", frame->name, frame->file[0] ? "@" : "", frame->file);
		if (frame->line)
			buffer_printf(out, ":%u", frame->line);
		buffer_putc(out, ' ');
	}
	buffer_puts(out, decoded->keep_native ? "(kept) " : "");
	if (decoded->incomplete)
		buffer_printf(out, "[%s] ", decoded->incomplete);
}

// Runs it until it no longer pauses. A | marks each pause. Returns the bytes of output.
static size_t run(const struct hook *hook, struct table_store *tables, struct buffer *out)
{
	struct interpreter_state state = {0};
	struct fetch_frame frame = {.bias = bias, .pc = hook->ranges.items->start};
	AUTO(buffer) struct buffer items = {0};
	AUTO(script_frames) struct script_frames decoded = {0};
	struct fetch_host host = {tables, read_self, .has_table = has_table};
	struct fetch_run run = {&host, &(struct fetch_thread){0}, &frame, 1, 0, 1000, &items, 4096};
	for (enum fetch_outcome outcome = FETCH_PAUSED; outcome == FETCH_PAUSED;) {
		size_t start = items.size;
		outcome = fetch_interpret(&hook->program, &state, &run);
		script_frames_decode(&decoded, &hook->program, buffer_text(&items) + start,
				     items.size - start, outcome, &(struct yield_context){tables});
		describe(&decoded, out);
		buffer_puts(out, outcome == FETCH_PAUSED ? "| " : "");
	}
	buffer_truncate(out, out->size - 1);
	return items.size;
}

static void assert_gives(const char *declarations, const char *body, const char *expected)
{
	AUTO(hook_list) struct hook_list hooks = {0};
	AUTO(table_store) struct table_store *tables = table_store_create();
	AUTO(buffer) struct buffer found = {0};
	assert_ok(bind(declarations, body, &hooks));
	run(hooks.items, tables, &found);
	if (!streq(buffer_text(&found), expected))
		fail_msg("%s\ngave '%s', not '%s'", body, buffer_text(&found), expected);
}

TEST(text_of_every_kind)
{
	static const char *const cases[][2] = {
		{"chain->name", "a"},
		{"chain->full", "full"},
		{"chain->after", "ab"},
		{"-chain[1].line", "-20"},
		{"chain->ratio", "0.5"},
		{"wild", "0x100000"},
		{"utf8(chain->full, 2)", "fu"},
		{"utf8(chain->after, 3)", "ab\\x00"},
		{"latin1(latin1_text, 4)", "café"},
		{"ucs2(ucs2_text, 2)", "xπ"},
		{"ucs2(ucs2_text, 5)", "xπ𝒳\ufffd"},
		{"ucs4(ucs4_text, 1)", "🐍"},
		{"concat(chain->name, \"::\", chain->line)", "a::10"},
		{"chain[2].name ?? \"null\"", "null"},
		{"wild->name ?? chain[2].name ?? chain->full", "full"},
		{"(char *)wild ?? 7", "7"},
		{"concat(\"half\", wild->name) ?? \"whole\"", "whole"},
		{"wild->line ?? -1", "-1"},
		{"chain->line / (chain->line - 10) ?? 3", "3"},
		{"chain->line > 5 ? chain->full : \"no\"", "full"},
		{"(chain->line < 5 ? chain->name : NULL) ?? \"none\"", "none"},
		{"concat(readable(wild->line), readable(*chain), readable(utf8(wild, 1)))", "010"},
		{"concat(chain->name == \"a\", chain->name == \"ab\", \"\" != chain->name)", "101"},
		{"concat(chain->full == \"full\", chain->full == \"fulla\")", "10"},
		{"concat(starts_with(chain->full, \"fu\"), utf8(chain->full, 2) == \"fu\")", "11"},
		{"concat(in_function(subject), in_function(main), called_from(main))", "100"},
		{"(char *)wild", "(kept)"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(heap) char *body = xasprintf("yield(name: %s);", cases[i][0]);
		assert_gives("", body, cases[i][1]);
	}
}

// Only the first `readable` bytes lie before a page that cannot be read.
TEST(a_comparison_is_unknown_only_if_all_that_can_be_read_is_equal)
{
	static const char literal[] = "abcdefghijklmnopqr";
	AUTO(heap)
	char *body = xasprintf("yield(name: ((char *)wild == \"%s\") ?? 2);", literal);
	AUTO(hook_list) struct hook_list hooks = {0};
	AUTO(table_store) struct table_store *tables = table_store_create();
	assert_ok(bind("", body, &hooks));
	size_t page = (size_t)getpagesize();
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_int_equal(mprotect(pages + page, page, PROT_NONE), 0);
	struct link *before = wild;
	for (size_t readable = 0; readable <= sizeof(literal); readable++) {
		for (size_t changed = 0; changed <= readable; changed++) {
			char *text = memcpy(pages + page - readable, literal, readable);
			if (changed < readable)
				text[changed] ^= 0x40;
			wild = (struct link *)(void *)text;
			AUTO(buffer) struct buffer found = {0};
			run(hooks.items, tables, &found);
			const char *unchanged = readable < sizeof(literal) ? "2" : "1";
			assert_string_equal(buffer_text(&found),
					    changed < readable ? "0" : unchanged);
		}
	}
	wild = before;
	munmap(pages, 2 * page);
}

TEST(statements)
{
	static const char *const cases[][2] = {
		{"for (l = chain; l->name; l = l->next) { yield(name: l->name); pause; }",
		 "a | b |"},
		{"for (i = 0; i < 9; i++) { if (i == 1) continue; if (i > 2) break; yield(name: "
		 "i); }",
		 "0 2"},
		{"n = 3; do yield(name: n--); while (n > 1); yield(name: ++n);", "3 2 2"},
		{"x = 1; { let x = 2; x <<= 2; yield(name: x); } yield(name: x);", "8 1"},
		{"u8 x = 255; x++; y = (u8)255; y++; yield(name: x); yield(name: y);", "0 256"},
		{"if (wild == NULL) x = 5; yield(name: x);", "0"},
		{"l = wild; ok = readable(l = l->next); yield(name: concat(ok, l));", "00x100000"},
		{"yield(name: 1); retract; yield(name: 2); keep;", "2 (kept)"},
		{"yield(name: 1, file: chain[2].name, line: 4); stop; yield(name: nothing);",
		 "1:4"},
		{"yield(name: 1); yield(name: 2, file: wild->name);",
		 "1 [script frame unreadable]"},
		{"yield(name: 1); yield(name: (char *)wild);",
		 "1 (kept) [script frame unreadable]"},
		{"for (;;) {}", "[recipe ran out of steps]"},
		{"if (has_member(struct link, nothing)) yield(name: chain->nothing); else "
		 "yield(name: 0);",
		 "0"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_gives("", cases[i][0], cases[i][1]);
}

TEST(functions_are_inlined)
{
	const char *functions =
		"function label(l) { if (!l->name) return \"?\"; return concat(l->name, l->line); }"
		"function twice(text) { return concat(text, text); }"
		"function show(struct link *l) { yield(name: \"x\", line: l->line); pause; }"
		"function bump(n) { n++; return n; }"
		"function odd(n) { if (n % 2) return n; }";
	assert_gives(functions, "yield(name: twice(label(chain)), file: label(chain + 2));",
		     "a10a10@?");
	assert_gives(functions, "n = 1; yield(name: bump(n)); yield(name: n);", "2 1");
	assert_gives(functions, "yield(name: odd(chain->line) ?? \"even\");", "even");
	assert_gives(functions, "ok = readable(show(wild)); show(chain); yield(name: ok);",
		     "x:10 | 0");
}

TEST(constants_come_from_the_file)
{
	const char *declarations =
		"function count(l) { for (n = 0; l; l = l->next) n++; return n; }"
		"version = count(chain); const second = chain->next;"
		"when version == 2 { include \"missing\"; } else when version == 3 { const word = "
		"\"three\"; }"
		"else { unsupported(\"no\"); }";
	assert_gives(declarations, "yield(name: word, file: second->name, line: version);",
		     "three@b:3");
}

TEST(cycles_are_noticed)
{
	const char *next = "function after(l) { return l->next; }",
		   *lap = "r0 r1 r2 r3 [cyclic frame list]";
	assert_gives(next, "for (l = ring; l; l = l->next) yield(name: l->name);", lap);
	assert_gives(next, "l = ring; while (l) { yield(name: l->name); l = after(l); }", lap);
	assert_gives(next, "for (l = ring; l; l = n) { n = l->next; yield(name: l->name); }", lap);
	// These meet a pointer again without any cycle.
	assert_gives(next,
		     "l = chain; for (i = 0; i < 4; i++) { yield(name: l->name);"
		     " if (i % 2) l = l->back; else l = l->next; }",
		     "a b a b");
	assert_gives(next,
		     "for (i = 0; i < 2; i++) for (l = chain; l->name; l = l->next) yield(name: "
		     "l->name);",
		     "a b a b");
}

TEST(a_line_table_is_sent_once_and_again_when_it_changes)
{
	AUTO(hook_list) struct hook_list hooks = {0};
	AUTO(table_store) struct table_store *tables = table_store_create();
	AUTO(buffer) struct buffer found = {0};
	assert_ok(bind("",
		       "yield(name: \"f\", start: 100, line: line_table(\"signed-deltas\", data: "
		       "line_deltas, size: 9, at: 8, key: chain, compare: 16));",
		       &hooks));
	size_t first = run(hooks.items, tables, &found);
	assert_int_equal(run(hooks.items, tables, &found), first - 16);
	line_deltas[8]++;
	assert_int_equal(run(hooks.items, tables, &found), first);
	assert_string_equal(found.data, "f:110f:110f:111");
	assert_gives(
		"",
		"yield(name: 1, line: line_table(\"cpython-3.11\", data: wild, size: 9, at: 0));",
		"1");
}

static void assert_lines(const char *decoder, const void *table, size_t size, const char *expected)
{
	AUTO(buffer) struct buffer found = {0};
	for (int pc = 0; pc < 12; pc += 2)
		buffer_printf(&found, "%d ",
			      (int)line_decoder_find(decoder)(cursor_over(table, size), 10, pc));
	assert_string_equal(found.data, expected);
}

TEST(line_tables_decode)
{
	assert_lines("cpython-lnotab", (int8_t[]){0, 1, 4, 127, 0, 3, 4, -2}, 8,
		     "11 11 141 141 139 139 ");
	assert_lines("cpython-3.10", (int8_t[]){2, 1, 2, -128, 0, 127, 4, -3}, 8,
		     "11 0 135 135 0 0 ");
	// One line down, no line, 70 down without columns, a short form, and 2 up in the long form.
	assert_lines("cpython-3.11",
		     (uint8_t[]){0xd8, 1, 2, 0xf8, 0xe8, 0x4c, 2, 0x80, 0x11, 0xf0, 5, 0, 1, 1}, 14,
		     "11 0 81 81 79 0 ");
}

static void assert_refused(const char *declarations, const char *body, const char *message)
{
	AUTO(hook_list) struct hook_list hooks = {0};
	assert_error(bind(declarations, body, &hooks), message);
}

TEST(mistakes_are_named)
{
	static const char *const bodies[][2] = {
		{"yield(name: chain->nmae);", "did you mean 'name'"},
		{"yield(name: chian);", "did you mean 'chain'"},
		{"yield(nmae: 1);", "did you mean 'name'"},
		{"yeild(name: 1);", "did you mean 'yield'"},
		{"puase;", "did you mean 'pause'"},
		{"yield(name: $cfaa);", "did you mean '$cfa'"},
		{"yield(name: ((struct lnik *)0)->a);", "did you mean 'link'"},
		{"yield(name: @var(\"rnig\"));", "did you mean 'ring'"},
		{"yield(name: 1, line: line_table(\"cpython3.11\"));",
		 "did you mean 'cpython-3.11'"},
		{"yield(name: %r99);", "no register %r99"},
		{"yield(file: 1);", "yield needs a name"},
		{"yield(name: 1, name: 2);", "given twice"},
		{"yield(name: *chain);", "expected text or a number, but this is struct link"},
		{"yield(name: $arg1);", "only at the function's entry"},
		{"chain->line = 1;", "the target is never written to"},
		{"x = \"text\";", "text cannot be kept in a variable"},
		{"x = chain; x = &chain->line;", "that needs a cast"},
		{"x += 1;", "has not been given a value"},
		{"x = chain->ratio + 1;", "shown, but not computed with"},
		{"x = 1 / 0;", "divides by zero"},
		{"x = chain * 2;", "cast to uintptr_t"},
		{"x = chain->line.y;", "int is not a struct"},
		{"x = 1; y = (x)-1;", "drop its parentheses"},
		{"break;", "outside any loop"},
		{"x = 1.5;", "only whole numbers"},
		{"x = 99999999999999999999;", "does not fit"},
		{"x = \"open;", "never closed"},
		{"x = 1", "expected ';'"},
	};
	static const char *const declarations[][2] = {
		{"function f() { return f(); } const c = f();", "calls itself"},
		{"const c = c + 1;", "defined by itself"},
		{"const c = $cfa;", "has to be a constant"},
		{"struct s { struct s s; }; const c = sizeof(struct s);", "contains itself"},
		{"typedef T *T; const c = sizeof(T);", "defined by itself"},
		{"struct s size 4 { @2 int x; }; const c = sizeof(struct s);", "past the end"},
		{"struct s { char x : 9; }; const c = sizeof(struct s);", "cannot be a bit field"},
		{"extern int c;", "has no such symbol"},
		{"include \"missing.layout\";", "there is no file"},
		{"frame f {}", "did you mean 'frames'"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++)
		assert_refused("", bodies[i][0], bodies[i][1]);
	for (size_t i = 0; i < ARRAY_SIZE(declarations); i++)
		assert_refused(declarations[i][0], "yield(name: c);", declarations[i][1]);
}

// In `format`, # is the number of the repeat and ^ is the next one.
static char *repeated(const char *before, const char *format, int count, const char *after)
{
	struct buffer text = {0};
	buffer_puts(&text, before);
	for (int i = 0; i < count; i++)
		for (const char *c = format; *c; c++)
			if (*c == '#' || *c == '^')
				buffer_printf(&text, "%d", i + (*c == '^'));
			else
				buffer_putc(&text, *c);
	buffer_puts(&text, after);
	return buffer_take(&text);
}

TEST(limits_are_stated)
{
	static const struct {
		const char *before, *format;
		int count;
		const char *after, *message;
	} bodies[] =
		{
			{"x = ", "(", 100000, "", "nested more than 200"},
			{"x = 1", "+1", 100000, ";", "nested more than 200"},
			{"x = chain", "->next", 100000, ";", "nested more than 200"},
			{"", "{", 100000, "", "nested more than 200"},
			{"", "x# = 1;", 100000, "", "at most 256 variables"},
			{"", "yield(name: chain->line);", 20000, "", "too complex"},
		},
	  declarations[] = {
		  {"", "function f#(x) { return f^(x); }", 99, "", "nested more than 32"},
		  {"function f30(x) { return x->line; }",
		   "function f#(x) { return f^(x) + f^(x); }", 30, "", "too complex"},
		  {"function f30(x) { return concat(x, x); }",
		   "function f#(x) { return f^(concat(x, x)); }", 30, "", "too complex"},
		  {"function f0(x) { return c0; }", "const c# = c^;", 5000, "", "nested more than"},
	  };
	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++) {
		AUTO(heap)
		char *text = repeated(bodies[i].before, bodies[i].format, bodies[i].count,
				      bodies[i].after);
		assert_refused("", text, bodies[i].message);
	}
	for (size_t i = 0; i < ARRAY_SIZE(declarations); i++) {
		AUTO(heap)
		char *text = repeated(declarations[i].before, declarations[i].format,
				      declarations[i].count, "");
		assert_refused(text, "yield(name: f0(chain));", declarations[i].message);
	}
}

TEST(stored_hooks_come_back_whole_or_not_at_all)
{
	AUTO(hook_list) struct hook_list hooks = {0};
	AUTO(hook_list) struct hook_list copy = {0};
	AUTO(buffer) struct buffer bytes = {0};
	AUTO(buffer) struct buffer found = {0};
	assert_ok(bind("", "yield(name: chain->name, file: \"f\", line: -chain->line / -2);",
		       &hooks));
	stored_hooks_write(hooks.items, hooks.count, &bytes);
	assert_ok(stored_hooks_read(self, bytes.data, bytes.size, &copy));
	run(copy.items, NULL, &found);
	assert_string_equal(found.data, "a@f:5");
	for (size_t size = 0; size < bytes.size; size++)
		assert_error(stored_hooks_check(self, bytes.data, size), "");

	hooks.items->program.insns.items->in_kernel = true;
	buffer_truncate(&bytes, 0);
	stored_hooks_write(hooks.items, hooks.count, &bytes);
	assert_error(stored_hooks_check(self, bytes.data, bytes.size), "kernel's memory");
	hooks.items->ranges.items->end += 1ULL << 40;
	buffer_truncate(&bytes, 0);
	stored_hooks_write(hooks.items, hooks.count, &bytes);
	assert_error(stored_hooks_check(self, bytes.data, bytes.size), "outside the file's code");
}

TEST(a_module_that_is_not_loaded_yet_is_waited_for)
{
	const char *text =
		"runtime t { frames subject { yield(name: @var(\"x\", \"liblater\")); } }";
	AUTO(recipe_set) struct recipe_set *set = recipe_set_create();
	struct object_group group = {&self, 1};
	AUTO(binding) struct binding binding = {0};
	assert_ok(recipe_set_add_text(set, "t.recipe", text, strlen(text)));
	assert_ok(recipe_set_bind(set, self, group, (struct live_process){0}, &binding));
	assert_true(binding.wants_more_modules && !binding.hooks.count);
	assert_error(recipe_set_check_used(set, group), "no loaded file is named 'liblater'");
}

static bool count_and_fail(void *count, const struct fetch_program *later __attribute__((unused)),
			   const struct registers *arguments __attribute__((unused)),
			   struct buffer *out __attribute__((unused)))
{
	++*(int *)count;
	return false;
}

TEST(a_failed_later_call_is_retried_at_once_and_then_rarely)
{
	AUTO(hook_list) struct hook_list hooks = {0};
	AUTO(table_store) struct table_store *tables = table_store_create();
	AUTO(buffer) struct buffer items = {0};
	AUTO(script_frames) struct script_frames decoded = {0};
	assert_ok(bind("function f() { fail(); }", "yield(name: \"?\", later: f());", &hooks));
	const struct fetch_program *program = &hooks.items->program;
	struct fetch_frame frame = {.bias = bias, .pc = hooks.items->ranges.items->start};
	struct fetch_host host = {tables, read_self, .has_table = has_table};
	struct fetch_run run = {&host, &(struct fetch_thread){0}, &frame, 1, 0, 1000, &items, 4096};
	enum fetch_outcome outcome = fetch_interpret(program, &(struct interpreter_state){0}, &run);

	int calls = 0, by_ms[2001];
	for (size_t ms = 0; ms < ARRAY_SIZE(by_ms); ms++) {
		script_frames_decode(&decoded, program, items.data, items.size, outcome,
				     &(struct yield_context){.tables = tables,
							     .run_later = count_and_fail,
							     .context = &calls,
							     .now_ns = ms * NS_PER_MS});
		by_ms[ms] = calls;
	}
	assert_int_equal(by_ms[2], 3);
	assert_int_equal(by_ms[2000] - by_ms[1000], 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_of_every_kind),
		cmocka_unit_test(a_comparison_is_unknown_only_if_all_that_can_be_read_is_equal),
		cmocka_unit_test(statements),
		cmocka_unit_test(functions_are_inlined),
		cmocka_unit_test(constants_come_from_the_file),
		cmocka_unit_test(cycles_are_noticed),
		cmocka_unit_test(a_line_table_is_sent_once_and_again_when_it_changes),
		cmocka_unit_test(line_tables_decode),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(limits_are_stated),
		cmocka_unit_test(stored_hooks_come_back_whole_or_not_at_all),
		cmocka_unit_test(a_module_that_is_not_loaded_yet_is_waited_for),
		cmocka_unit_test(a_failed_later_call_is_retried_at_once_and_then_rarely),
	};
	return cmocka_run_group_tests(tests, open_self, close_self);
}
