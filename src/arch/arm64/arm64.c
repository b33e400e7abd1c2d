// arch/arm64/arm64.c: the registers, calling convention and assembler syntax of arm64.
#include "arch/arm64/arm64.h"

#include "arch/convention.h"
#include "arch/operand_parser.h"

#include <ctype.h>
#include <elf.h>

enum { FP = ARM64_FP, LR, SP, PC };
enum { MAX_HOMOGENEOUS = 4 };

static unsigned register_bits(const struct arch *arch, unsigned number, const char *name)
{
	const char *whole = arch->register_names[number];
	if ((number == FP && streq(name, "fp")) || (number == LR && streq(name, "lr")))
		return 64;
	return whole[0] == 'x' && name[0] == 'w' && streq(name + 1, whole + 1) ? 32 : 0;
}

static bool is_vector_register(const char *name)
{
	return *name && strchr("bhsdqv", *name) && isdigit((unsigned char)name[1]);
}

static struct argument_location pass_argument(struct argument_assigner *a,
					      const struct value_shape *shape)
{
	uint64_t alignment = MIN(shape->alignment, 16);
	if (shape->float_size && shape->size <= shape->float_size * MAX_HOMOGENEOUS) {
		a->floats_used += shape->size / shape->float_size;
		return a->floats_used <= FLOAT_ARGUMENT_REGISTERS
			       ? (struct argument_location){0}
			       : assign_stack(a, shape->size, alignment);
	}
	if (shape->size > 16)
		return assign_pointer(a);
	a->used += alignment == 16 && a->used % 2;
	if (shape->size <= (a->registers.count - a->used) * 8ULL)
		return assign_registers(a, shape, false);
	a->used = a->registers.count;
	return assign_stack(a, shape->size, alignment);
}

// arm64_index = REGISTER [ "," ( "lsl" | "uxtw" | "sxtw" ) [ [ "#" ] NUMBER ] ]
static bool parse_index(struct operand_parser *p)
{
	struct operand *operand = &p->operand;
	uint64_t shift = 0;
	if (!operand_register(p, operand_take_name(p), &operand->index))
		return false;
	if (operand_accept(p, ",")) {
		operand->index_is_signed = operand_accept(p, "sxtw");
		if (!operand->index_is_signed && !operand_accept(p, "uxtw") &&
		    !operand_accept(p, "lsl"))
			return false;
		operand_accept(p, "#");
		operand_take_number(p, &shift);
	}
	return shift < 8 && operand_set_scale(p, 1U << shift);
}

// arm64 = bare | "[" REGISTER [ "," ( [ "#" ] sum | "#:lo12:" sum | arm64_index ) ] "]"
static bool parse_operand(struct operand_parser *p)
{
	struct operand *operand = &p->operand;
	if (!operand_accept(p, "["))
		return operand_accept(p, "xzr") || operand_accept(p, "wzr") || operand_bare(p);
	operand->kind = OPERAND_MEMORY;
	if (!operand_register(p, operand_take_name(p), &operand->base))
		return false;
	if (operand_accept(p, ",")) {
		operand_accept(p, "#");
		// The register holds the symbol's page, so together they are just its address.
		bool is_symbol = operand_accept(p, ":lo12:");
		if (is_symbol)
			operand->base.bits = 0;
		if (!is_symbol && isalpha((unsigned char)*p->at) ? !parse_index(p)
								 : !operand_sum(p, false))
			return false;
	}
	return operand_accept(p, "]");
}

// The thread's control block, whose address is its pthread_t, ends at the thread pointer. glibc's
// has another size in each version. It has the values of the first 32 keys, and just after those
// pointers to all blocks of them. musl's ends with the vector, and leaves the gap empty.
static const char thread_recipe[] =
	"function is_musl() { return !*(uintptr_t *)$thread_pointer; }\n"
	"function module_blocks() { return ((uintptr_t **)$thread_pointer)[is_musl() ? -1 : 0]; }\n"
	"function is_own_thread(uintptr_t id) { return id && $thread_pointer - id < 4096; }\n"
	"function thread_key_value(unsigned key) {\n"
	"	if (is_musl()) {\n"
	"		values = ((void ***)$thread_pointer)[-11];\n"
	"		return values && key < 128 ? values[key] : NULL;\n"
	"	}\n"
	"	words = (uintptr_t *)($thread_pointer - 0x4d0);\n"
	"	for (i = 0; words[i] != (uintptr_t)(words + i) - 512; i += 2)\n"
	"		if (i == 48)\n"
	"			fail();\n"
	"	block = key < 1024 ? (void **)words[i + key / 32] : NULL;\n"
	"	return block ? block[key % 32 * 2 + 1] : NULL;\n"
	"}\n";

static const struct go_abi go = {
	.arguments = REGISTER_LIST(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
	.float_count = 16,
	.goroutine = 28,
};

const uint8_t arm64_same_order[] = {0,	1,  2,	3,  4,	5,  6,	7,  8,	9,  10,
				    11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
				    22, 23, 24, 25, 26, 27, 28, FP, LR, SP, PC};

const struct arch arch_arm64 = {
	.name = "arm64",
	.elf_machine = EM_AARCH64,
	.word_size = 8,
	REGISTER_NAMES("x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11",
		       "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22",
		       "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp", "pc"),
	.pt_regs_words = arm64_same_order,
	.perf_bits = arm64_same_order,
	.pc = PC,
	.sp = SP,
	.fp = FP,
	.link = LR,
	.unsigned_bits = ARM64_UNSIGNED_BITS,
	.register_bits = register_bits,
	.is_vector_register = is_vector_register,
	.callee_saved = REGISTER_LIST(ARM64_CALLEE_SAVED),
	.arguments = REGISTER_LIST(0, 1, 2, 3, 4, 5, 6, 7),
	.kernel_arguments = REGISTER_LIST(0, 1, 2, 3, 4, 5, 6, 7),
	.result = 0,
	.result_high = 1,
	.pass_argument = pass_argument,
	.go = &go,
	.relocations = {[GOT_ADDRESS] = R_AARCH64_GLOB_DAT,
			[GOT_TLS_OFFSET] = R_AARCH64_TLS_TPREL,
			[GOT_TLS_DESCRIPTOR] = R_AARCH64_TLSDESC,
			[GOT_TLS_MODULE] = R_AARCH64_TLS_DTPMOD},
	.tls_gap = 16,
	.thread_recipe = thread_recipe,
	.has_thread_keys = true,
	.read_plt_stub = arm64_read_plt_stub,
	.memory_calls = {222, 216, 226},
	.nop = "\x1f\x20\x03\xd5",
	.parse_operand = parse_operand,
	.decode = arm64_decode,
	.padding_length = arm64_padding_length,
	.find_references = arm64_find_references,
	.last_call_target = arm64_last_call_target,
	.after_go_stack_check = arm64_after_go_stack_check,
	.stubs = &arm64_stubs,
};
