// Made-up stacks and memory, through every stage of the pipeline. Nothing runs, so no root is
// needed.
#include "compile.h"
#include "unit.h"

#include "arch/host.h"
#include "binary/symbols/symbols.h"
#include "profile/formats/format.h"
#include "record/bpf/stack_record.h"
#include "stacks/pipeline.h"

#include <fcntl.h>

#define BIAS 0x555500000000
#define STACK 0x7ff000000000
#define HEAP 0x10000
#define GENERATED 0x20000000

// Each frame is one word of padding and a return address.
static const char source[] =
	".macro function name\n"
	".globl \\name\n.type \\name,@function\n\\name: .cfi_startproc\n"
	".ifc \\name,root\n.cfi_undefined rip\n.endif\n"
	"push %rax\n.cfi_def_cfa_offset 16\ncall *%rax\nnop\n.cfi_endproc\n.size \\name,.-\\name\n"
	".endm\n"
	"function root\nfunction eval\nfunction sort\n";
enum { AFTER_CALL = 3 };

struct call {
	char name[8];
	uint64_t caller, is_entry;
};

static struct world {
	struct modules modules;
	struct open_file *file;
	struct processes processes;
	struct process *process;
	struct bindings bindings;
	struct pipeline pipeline;
	struct finish_storage storage;
	uint64_t stack[16];
	struct call heap[4];
} w;

static int set_up(void **state)
{
	(void)state;
	unit_shell("cat >vm.s <<'END'\n%sEND\ngcc -shared -nostdlib vm.s -o vm.so", source);
	w = (struct world){.processes.modules = &w.modules,
			   .bindings.recipes = recipe_set_create()};
	assert_ok(open_file_at_path(&w.modules, "vm.so", &w.file));
	w.process = processes_get(&w.processes, 7);
	const struct object_layout *layout = object_layout(w.file->module->object);
	for (const struct object_segment *s = layout->segments;
	     s < layout->segments + layout->segment_count; s++)
		if (s->flags & PF_X)
			address_space_map(&w.process->space, BIAS + s->address,
					  BIAS + s->address + s->file_size, s->offset,
					  mapped_open_file(w.file));
	pipeline_init(&w.pipeline, &w.modules, &w.bindings, profile_create(PROFILE_CPU, 99), 1);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	finish_storage_drop(&w.storage);
	pipeline_drop(&w.pipeline);
	recipe_set_destroy(w.bindings.recipes);
	bindings_drop(&w.bindings);
	processes_drop(&w.processes);
	modules_drop(&w.modules);
	return 0;
}

static uint64_t inside(const char *function)
{
	struct symbol symbol;
	assert_true(object_find_symbol(w.file->module->object, function, &symbol));
	return BIAS + symbol.address + AFTER_CALL;
}

static void bind(const char *pairing, const char *first_statement)
{
	AUTO(heap)
	char *text = xasprintf(
		"runtime vm { struct call { char name[8]; struct call *caller; u64 is_entry; };"
		"frames eval %s { %s for (c = (struct call *)%d; c; c = c->caller) {"
		"yield(name: c->name); if (c->is_entry && c->caller) pause; } } }",
		pairing, first_statement, HEAP);
	assert_ok(recipe_set_add_text(w.bindings.recipes, "vm.recipe", text, strlen(text)));
	assert_ok(bindings_bind(&w.bindings, w.file->module, &(struct module_list){0}, NULL));
}

// Innermost first. A name that starts with a capital began a call of eval.
static void set_script_frames(const char *const *names)
{
	for (size_t i = 0; names[i]; i++) {
		w.heap[i] = (struct call){
			.caller = names[i + 1] ? HEAP + (i + 1) * sizeof(struct call) : 0,
			.is_entry = *names[i] < 'a'};
		snprintf(w.heap[i].name, sizeof(w.heap[i].name), "%s", names[i]);
	}
}

static bool read_heap(void *context, uint64_t address, void *out, size_t size)
{
	(void)context;
	if (address < HEAP || address - HEAP + size > sizeof(w.heap))
		return false;
	memcpy(out, (const char *)w.heap + (address - HEAP), size);
	return true;
}

// Innermost first.
static struct thread_view thread_in(const char *const *functions)
{
	struct thread_view view = {.arch = &arch_x86_64,
				   .space = &w.process->space,
				   .stack = (const uint8_t *)w.stack,
				   .stack_start = STACK,
				   .stack_size = sizeof(w.stack),
				   .read = read_heap};
	view.registers.known = REGISTER_BIT(view.arch->pc) | REGISTER_BIT(view.arch->sp);
	view.registers.value[view.arch->pc] = inside(functions[0]);
	view.registers.value[view.arch->sp] = STACK;
	for (size_t i = 1; functions[i]; i++)
		w.stack[2 * i - 1] = inside(functions[i]);
	return view;
}

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static uint32_t count(const struct raw_stack *stack)
{
	struct raw_stack labelled = *stack;
	labelled.labels.comm = "vm";
	uint32_t id = pipeline_add(&w.pipeline, &labelled).id;
	pipeline_count(&w.pipeline, &(struct sample){.stack = id, .values = {1}});
	return id;
}

static uint32_t finish_and_count(struct raw_stack begun, const struct thread_view *rest)
{
	begun.process = w.process;
	struct hook_context hooks = pipeline_hooks(&w.pipeline, &(struct fetch_thread){0});
	struct raw_stack stack = finish_walk(&begun, rest, &hooks, &w.storage);
	return count(&stack);
}

static uint32_t sample(const char *const *functions)
{
	struct thread_view view = thread_in(functions);
	return finish_and_count((struct raw_stack){0}, &view);
}

static void assert_profile(const char *expected)
{
	pipeline_flush(&w.pipeline, &(struct stack_ids){0});
	AUTO(profile) struct profile *profile = pipeline_take(&w.pipeline);
	const struct format *folded;
	assert_ok(format_find("folded", "-", &folded));
	AUTO(heap) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	folded->write(profile, &(struct write_options){0}, out);
	fclose(out);
	assert_string_equal(text, expected);
}

TEST(script_frames_take_the_places_of_their_native_frames)
{
	bind("", "");
	set_script_frames(LIST("Key", "load", "Main"));
	sample(LIST("eval", "sort", "eval", "root"));
	assert_profile("vm;root;Main_[j];load_[j];sort;Key_[j] 1\n");
}

// The inner eval has been called, and has not yet pushed its script frame.
static void assert_half_entered(const char *expected)
{
	set_script_frames(LIST("load", "Main"));
	sample(LIST("eval", "sort", "eval", "root"));
	assert_profile(expected);
}

#define FROM_OUTERMOST "vm;root;Main_[j];load_[j];sort;eval 1\n"
#define FROM_INNERMOST "vm;root;eval;sort;Main_[j];load_[j] 1\n"

TEST(by_default_frames_are_paired_from_the_outermost)
{
	bind("", "");
	assert_half_entered(FROM_OUTERMOST);
}

TEST(a_block_that_reads_its_frame_is_paired_from_the_innermost)
{
	bind("", "if (!$cfa) stop;");
	assert_half_entered(FROM_INNERMOST);
}

TEST(a_block_can_declare_the_innermost)
{
	bind("paired innermost", "");
	assert_half_entered(FROM_INNERMOST);
}

TEST(a_block_can_declare_the_outermost)
{
	bind("paired outermost", "if (!$cfa) stop;");
	assert_half_entered(FROM_OUTERMOST);
}

TEST(a_script_frame_that_is_pushed_but_not_entered_is_left_out)
{
	bind("", "");
	set_script_frames(LIST("Key", "load", "Main"));
	sample(LIST("sort", "eval", "root"));
	assert_profile("vm;root;Main_[j];load_[j];sort 1\n");
}

TEST(script_frames_that_are_left_over_go_at_the_root)
{
	bind("", "");
	set_script_frames(LIST("Fiber", "Resume", "Main"));
	sample(LIST("eval", "root"));
	assert_profile("vm;root;Main_[j];Resume_[j];Fiber_[j] 1\n");
}

// The kernel has walked `sort`, and sends the rest as a copy.
static void count_deferred_record(void)
{
	struct thread_view rest = thread_in(LIST("eval", "root"));
	const struct module *module = w.file->module;
	struct {
		struct stack_record head;
		uint64_t frame;
		struct deferred_walk walk;
		uint64_t stack[ARRAY_SIZE(w.stack)];
	} record = {.head = {.pid = 7,
			     .tid = 7,
			     .user_count = 1,
			     .status = WALK_DEFERRED,
			     .stack_size = sizeof(w.stack)},
		    .frame = FRAME_IN_MODULE | (uint64_t)module->number << FRAME_MODULE_SHIFT |
			     (inside("sort") - BIAS - module_table(w.file->module)->layout.base),
		    .walk = {.registers = rest.registers, .stack_start = STACK, .in_call = true}};
	memcpy(record.stack, w.stack, sizeof(w.stack));
	assert_true(stack_record_is_whole(&record.head, sizeof(record)));
	assert_false(stack_record_is_whole(&record.head, sizeof(record) - 1));

	AUTO(stack_record_storage) struct stack_record_storage storage = {0};
	struct decoded_record decoded =
		stack_record_decode(&record.head, sizeof(record), &w.modules, &storage);
	decoded.rest.space = &w.process->space;
	finish_and_count(decoded.stack, &decoded.rest);
}

TEST(a_deferred_record_is_finished)
{
	count_deferred_record();
	assert_profile("vm;root;eval;sort 1\n");
}

TEST(a_copy_of_a_stack_cannot_give_script_frames)
{
	bind("", "");
	count_deferred_record();
	assert_profile("vm;[incomplete: recipe not loaded yet];root;eval;sort 1\n");
}

static void count_chain(const uint64_t *addresses, size_t length)
{
	struct raw_stack stack = finish_chain(&(struct raw_stack){.process = w.process}, addresses,
					      length, &w.storage);
	count(&stack);
}

TEST(a_recorded_chain_is_complete_only_with_its_root)
{
	const uint64_t chain[] = {inside("sort"), inside("eval"), inside("root")};
	count_chain(chain, 3);
	count_chain(chain, 2);
	assert_profile(
		"vm;[incomplete: recorded without its root];eval;sort 1\nvm;root;eval;sort 1\n");
}

TEST(after_lost_events_an_address_that_has_changed_hands_is_in_doubt)
{
	struct mapping code = w.process->space.items[0];
	uint64_t offset;
	assert_true(object_address_to_offset(code.module->object, code.start - BIAS, &offset));
	processes_apply(&w.processes, &(struct event){.kind = EVENT_LOST});
	sample(LIST("eval", "root"));
	address_space_map(&w.process->space, code.start, code.end, 0,
			  (struct mapped_file){modules_unreadable(&w.modules, "/other.so")});
	address_space_map(&w.process->space, code.start, code.end, offset,
			  mapped_open_file(w.file));
	processes_apply(&w.processes, &(struct event){.kind = EVENT_LOST});
	sample(LIST("eval", "root"));
	assert_profile("vm;[incomplete: mappings in doubt] 1\nvm;root;eval 1\n");
}

TEST(names_outlast_their_file)
{
	sample(LIST("sort", "root"));
	processes_remove(&w.processes, w.process);
	pipeline_close_file(&w.pipeline, w.file);
	assert_int_equal(w.modules.files.count, 0);
	unit_shell(": >vm.so");
	assert_profile("vm;root;sort 1\n");
}

TEST(a_held_stack_outlasts_a_flush)
{
	bind("", "");
	sample(LIST("sort", "root"));
	set_script_frames(LIST("Main"));
	uint32_t id = sample(LIST("eval", "root")), *held = &id;
	pipeline_flush(&w.pipeline, &(struct stack_ids){&held, 1});
	pipeline_count(&w.pipeline, &(struct sample){.stack = id, .values = {4}});
	assert_profile("vm;root;Main_[j] 5\nvm;root;sort 1\n");
}

TEST(a_recordings_generated_code_is_named_unless_its_address_was_reused)
{
	unit_shell("mkdir -p tmp; printf '%x 10 once\\n%x 10 old\\n%x 10 new\\n' >tmp/perf-7.map",
		   GENERATED, GENERATED + 16, GENERATED + 16);
	AUTO(fd) int root = open(".", O_PATH | O_CLOEXEC);
	address_space_map(&w.process->space, GENERATED, GENERATED + 32, 0, (struct mapped_file){0});
	w.pipeline.jits.are_recorded = true;
	w.pipeline.jits.recorded_root = root;
	count_chain((const uint64_t[]){GENERATED, inside("root")}, 2);
	count_chain((const uint64_t[]){GENERATED + 16, inside("root")}, 2);
	assert_profile("vm;root;[generated code] 1\nvm;root;once_[j] 1\n");
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		CASE(script_frames_take_the_places_of_their_native_frames),
		CASE(by_default_frames_are_paired_from_the_outermost),
		CASE(a_block_that_reads_its_frame_is_paired_from_the_innermost),
		CASE(a_block_can_declare_the_innermost),
		CASE(a_block_can_declare_the_outermost),
		CASE(a_script_frame_that_is_pushed_but_not_entered_is_left_out),
		CASE(script_frames_that_are_left_over_go_at_the_root),
		CASE(a_deferred_record_is_finished),
		CASE(a_copy_of_a_stack_cannot_give_script_frames),
		CASE(a_recorded_chain_is_complete_only_with_its_root),
		CASE(after_lost_events_an_address_that_has_changed_hands_is_in_doubt),
		CASE(names_outlast_their_file),
		CASE(a_held_stack_outlasts_a_flush),
		CASE(a_recordings_generated_code_is_named_unless_its_address_was_reused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
