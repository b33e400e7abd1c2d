// Random fetch programs have to give the same output in the kernel as in the interpreter.
#include "unit.h"

#include "bpf/translate.h"
#include "lang/fetch/interpret.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

enum { SLOTS = 6, POINTER = SLOTS, COUNTER, LENGTH = 60, ROUNDS = 300, ROOM = 16384, PAGE = 4096 };
enum { BLOCKS = 4, BLOCK_SIZE = 128 }; // few, so that they push each other out

struct probe_scratch {
	struct fetch_state state;
	uint64_t cache[READ_CACHE_WORDS(BLOCKS, BLOCK_SIZE)];
	struct fetch_frame frames[2];
	uint8_t output[ROOM];
};

// One page, with none after it.
static uint8_t *memory;

static bool read_memory(void *context, uint64_t address, bool in_kernel, void *out, size_t size)
{
	(void)context;
	uint64_t offset = address - (uintptr_t)memory;
	if (in_kernel || offset > PAGE || size > PAGE - offset)
		return !size;
	return memcpy(out, memory + offset, size);
}

static struct fetch_insn random_insn(uint64_t *seed, uint32_t target)
{
	static const int64_t numbers[] = {0, 1, -1, 7, 63, 64, INT32_MIN, UINT32_MAX, INT64_MIN};
	struct fetch_insn insn = {.op = unit_random(seed) % (FETCH_EMIT_TEXT + 1),
				  .size = unit_random(seed) % 64 + 1,
				  .is_signed = unit_random(seed) & 1,
				  .dst = unit_random(seed) % SLOTS,
				  .a = unit_random(seed) % SLOTS,
				  .b = unit_random(seed) % 2 ? unit_random(seed) % SLOTS
							     : FETCH_CONSTANT,
				  .target = target,
				  .value = numbers[unit_random(seed) % ARRAY_SIZE(numbers)]};
	if (insn.op == FETCH_MODULE_BIAS || insn.op == FETCH_EMIT_MARK)
		insn.op = FETCH_LOAD;
	if (insn.op == FETCH_LOAD || insn.op == FETCH_EMIT_STRING || insn.op == FETCH_EMIT_TEXT) {
		insn.a = POINTER;
		insn.b = FETCH_CONSTANT;
		insn.size = 1 << unit_random(seed) % 4;
		insn.value = (int64_t)(unit_random(seed) % 200) + 1;
		insn.value -=
			insn.op == FETCH_LOAD && unit_random(seed) % 2 ? BLOCKS * BLOCK_SIZE : 0;
		insn.form = FETCH_FORM_UTF8;
	} else if (insn.op == FETCH_REGISTER || insn.op == FETCH_INPUT) {
		insn.value = (int64_t)(unit_random(seed) % FETCH_INPUT_COUNT);
		insn.detail = unit_random(seed) % 3;
	}
	return insn;
}

static void add(struct fetch_program *program, struct fetch_insn insn)
{
	vec_push(&program->insns, insn);
}

// The body runs three times, while its pointer moves off the end of the memory.
static void make_program(struct fetch_program *program, uint64_t *seed)
{
	enum { RESET = 2, BODY = RESET + SLOTS + 1, SHOW = BODY + LENGTH, NEXT = SHOW + SLOTS };
	program->slot_count = COUNTER + 1;
	add(program,
	    (struct fetch_insn){FETCH_MOVE, .dst = COUNTER, .b = FETCH_CONSTANT, .value = 3});
	add(program, (struct fetch_insn){FETCH_MOVE, .dst = POINTER, .b = FETCH_CONSTANT,
					 .value = (int64_t)(uintptr_t)memory + PAGE - 480});
	add(program,
	    (struct fetch_insn){FETCH_ADD, .dst = POINTER, .a = POINTER, .b = FETCH_CONSTANT,
				.value = 117 + unit_random(seed) % 8});
	for (int slot = 0; slot < SLOTS; slot++)
		add(program, (struct fetch_insn){FETCH_MOVE, .dst = slot, .b = FETCH_CONSTANT,
						 .value = (int64_t)unit_random(seed) >> slot * 12});
	for (uint32_t at = BODY; at < SHOW; at++) {
		struct fetch_insn insn = random_insn(seed, MIN(at + 2, SHOW));
		if (insn.op == FETCH_INPUT) // its slot is undefined if it fails
			insn.target = NEXT;
		add(program, insn);
	}
	for (int slot = 0; slot < SLOTS; slot++)
		add(program, (struct fetch_insn){FETCH_EMIT_NUMBER, .a = slot});
	add(program, (struct fetch_insn){FETCH_SUBTRACT, .dst = COUNTER, .a = COUNTER,
					 .b = FETCH_CONSTANT, .value = 1});
	add(program, (struct fetch_insn){FETCH_JUMP_NOT_EQUAL, .a = COUNTER, .b = FETCH_CONSTANT,
					 .target = RESET});
	add(program, (struct fetch_insn){FETCH_END});
}

static void run_in_kernel(const struct fetch_program *program, int map,
			  struct probe_scratch *scratch, bool as_hook)
{
	AUTO(bpf_asm) struct bpf_asm a = {0};
	struct translation t = {program, asm_label(&a), .frames = 2, .output_room = ROOM};
	asm_map_value(&a, TRANSLATE_STATE, map, offsetof(struct probe_scratch, state));
	asm_map_value(&a, TRANSLATE_FRAMES, map, offsetof(struct probe_scratch, frames));
	asm_map_value(&a, TRANSLATE_OUTPUT, map, offsetof(struct probe_scratch, output));
	if (as_hook) {
		t.cache = (struct read_cache){offsetof(struct probe_scratch, cache), BLOCKS,
					      BLOCK_SIZE};
		read_cache_empty(&a, t.cache);
	}
	translate_call(&a, &t, -TRANSLATE_STACK_BYTES);
	asm_return(&a, 0);
	translate_body(&a, &t);
	AUTO(fd) int loaded = -1;
	assert_ok(bpf_asm_load(&a, &(struct bpf_asm_options){"test", BPF_PROG_TYPE_RAW_TRACEPOINT},
			       &loaded));
	LIBBPF_OPTS(bpf_test_run_opts, run);
	assert_int_equal(bpf_map_update_elem(map, &(int){0}, scratch, BPF_ANY), 0);
	assert_int_equal(bpf_prog_test_run_opts(loaded, &run), 0);
	assert_int_equal(bpf_map_lookup_elem(map, &(int){0}, scratch), 0);
}

static void compare(const struct fetch_program *program, int map, uint64_t *seed)
{
	static struct probe_scratch scratch;
	scratch =
		(struct probe_scratch){.state = {.thread = {1, 2, 3, 4, 5, 6}, .steps_left = 100}};
	for (uint32_t i = 0; i < 2; i++) {
		scratch.frames[i] =
			(struct fetch_frame){{(uint32_t)unit_random(seed), {7, 8, 9, 10, 11, 12}},
					     unit_random(seed) % 2,
					     13,
					     14,
					     unit_random(seed) % 2,
					     i,
					     .flags = i};
	}
	AUTO(buffer) struct buffer expected = {0};
	struct fetch_run run = {&(struct fetch_host){.read = read_memory},
				&scratch.state.thread,
				scratch.frames,
				2,
				0,
				100,
				&expected,
				ROOM};
	enum fetch_outcome outcome = fetch_interpret(program, &(struct interpreter_state){0}, &run);
	run_in_kernel(program, map, &scratch, unit_random(seed) % 4);
	assert_int_equal(scratch.state.outcome, outcome);
	assert_int_equal(scratch.state.output_size, expected.size);
	assert_memory_equal(scratch.output, buffer_text(&expected), expected.size);
}

TEST(the_kernel_agrees_with_the_interpreter)
{
	AUTO(fd)
	int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(int),
				 sizeof(struct probe_scratch), 1, NULL);
	if (map < 0)
		skip();
	uint64_t seed = 3;
	memory = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(memory + PAGE, PAGE, PROT_NONE);
	for (size_t i = 0; i < PAGE; i++)
		memory[i] = i % 50 == 45 ? 0 : (uint8_t)(unit_random(&seed) | 1);
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(fetch_program) struct fetch_program program = {0};
		make_program(&program, &seed);
		assert_ok(fetch_program_check(&program));
		compare(&program, map, &seed);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernel_agrees_with_the_interpreter)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
