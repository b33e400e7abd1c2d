// Walks arm64 frames, whose CFI an assembler wrote, over a stack that is laid out by hand.
#include "compile.h"
#include "process/walk.h"
#include "unit.h"

enum { X19 = 19, X28 = 28, FP, LR, SP, PC };
enum { BIAS = 0x100000, STACK = 0x7000000, TEXT = 0x10000, FUNCTION_SIZE = 64 };
enum { LEAF = BIAS + TEXT, SIGNER = LEAF + FUNCTION_SIZE, ROOT = SIGNER + FUNCTION_SIZE };
#define SIGNATURE (0x3aULL << 48)

static const char source[] =
	"leaf: .cfi_startproc; nop; ret; .cfi_endproc; .balign 64\n"
	"signer: .cfi_startproc\n"
	"hint #25; .cfi_negate_ra_state\n" // paciasp
	"sub sp, sp, #1024; .cfi_def_cfa_offset 1024\n"
	"stp x29, x30, [sp]; .cfi_offset 29, -1024; .cfi_offset 30, -1016\n"
	"stp x19, x28, [sp, #16]; .cfi_offset 19, -1008; .cfi_offset 28, -1000\n"
	"bl leaf; nop; .cfi_endproc; .balign 64\n"
	"root: .cfi_startproc; .cfi_undefined 30; bl signer; nop; .cfi_endproc\n";

static struct modules modules;
static struct address_space space;
static struct walked_frames frames;

static int set_up(void **state)
{
	(void)state;
	unit_shell("echo '%s' | clang --target=aarch64-linux-gnu -xassembler - -shared -nostdlib "
		   "-fuse-ld=lld -Wl,-Ttext=%#x -o arm64.so",
		   source, TEXT);
	struct object *object;
	uint64_t offset;
	assert_ok(object_open(HOST_ROOT, "arm64.so", &object));
	assert_true(object_address_to_offset(object, TEXT, &offset));
	address_space_map(&space, LEAF, ROOT + FUNCTION_SIZE, offset,
			  (struct mapped_file){modules_add(&modules, 1, "arm64.so", object)});
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	vec_drop(&frames);
	address_space_drop(&space);
	modules_drop(&modules);
	return 0;
}

static enum walk_status walk_from(uint64_t pc, uint64_t link)
{
	const uint64_t stack[] = {29, (ROOT + 4) | SIGNATURE, 19, 28};
	struct thread_view view = {.arch = &arch_arm64,
				   .space = &space,
				   .registers = {REGISTER_BIT(MAX_REGISTERS) - 1,
						 {[LR] = link, [SP] = STACK, [PC] = pc}},
				   .stack = (const uint8_t *)stack,
				   .stack_start = STACK,
				   .stack_size = sizeof(stack)};
	return walk_thread(&view, &frames, NULL);
}

TEST(a_leaf_returns_through_the_link_register_and_its_caller_through_the_stack)
{
	assert_int_equal(walk_from(LEAF, SIGNER + 20), WALK_COMPLETE);
	assert_int_equal(frames.count, 3);
	assert_int_equal(frames.items[1].registers.value[PC], SIGNER + 20);
	assert_false(frames.items[1].registers.known & REGISTER_BIT(LR));
	const struct registers *root = &frames.items[2].registers;
	assert_int_equal(root->value[PC], ROOT + 4);
	assert_int_equal(root->value[SP], STACK + 1024);
	assert_int_equal(root->value[X19], 19);
	assert_int_equal(root->value[X28], 28);
	assert_int_equal(root->value[FP], 29);
}

TEST(a_prologue_has_a_signed_address_in_the_link_register)
{
	assert_int_equal(walk_from(SIGNER + 4, (ROOT + 4) | SIGNATURE), WALK_COMPLETE);
	assert_int_equal(frames.count, 2);
	assert_int_equal(frames.items[1].registers.value[PC], ROOT + 4);
	assert_int_equal(frames.items[1].registers.value[SP], STACK);
}

TEST(a_caller_that_never_saved_its_link_register_is_not_guessed_at)
{
	assert_int_equal(walk_from(LEAF, LEAF + 4), WALK_REGISTER_LOST);
	assert_int_equal(frames.count, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_leaf_returns_through_the_link_register_and_its_caller_through_the_stack),
		cmocka_unit_test(a_prologue_has_a_signed_address_in_the_link_register),
		cmocka_unit_test(a_caller_that_never_saved_its_link_register_is_not_guessed_at),
	};
	return cmocka_run_group_tests(tests, set_up, tear_down);
}
