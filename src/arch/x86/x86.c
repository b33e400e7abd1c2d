// arch/x86/x86.c: the registers and calling conventions of x86-64 and i386.
#include "arch/x86/x86.h"

#include <elf.h>
#include <stdio.h>

// The words of struct pt_regs on an x86-64 kernel, which has them for i386 threads too.
enum { R15, R14, R13, R12, BP, BX, R11, R10, R9, R8, AX, CX, DX, SI, DI, IP = 16, SP = 19 };

static bool spelled(const char *name, const char *prefix, const char *stem, const char *suffix)
{
	char spelling[16];
	snprintf(spelling, sizeof(spelling), "%s%s%s", prefix, stem, suffix);
	return streq(name, spelling);
}

static unsigned register_bits(const struct arch *arch, unsigned number, const char *name)
{
	const char *whole = arch->register_names[number];
	if (whole[0] == 'r')
		return spelled(name, "", whole, "d")   ? 32
		       : spelled(name, "", whole, "w") ? 16
		       : spelled(name, "", whole, "b") ? 8
						       : 0;
	if (spelled(name, "r", whole, ""))
		return arch->word_size == 8 ? 64 : 0;
	if (spelled(name, "e", whole, ""))
		return 32;
	if (whole[1] != 'x')
		return spelled(name, "", whole, "l") ? 8 : 0;
	return name[0] == whole[0] && (streq(name + 1, "l") || streq(name + 1, "h")) ? 8 : 0;
}

static bool is_vector_register(const char *name)
{
	return streq(name, "st") || starts_with(name, "mm") ||
	       (*name && starts_with(name + 1, "mm"));
}

static bool x86_64_needs_memory(const struct value_shape *shape)
{
	bool is_one_vector = shape->has_vector && shape->floats == 1 && !shape->has_long_double;
	return shape->is_misaligned || (shape->size > 16 && !is_one_vector);
}

static bool x86_64_returns_through_argument(const struct value_shape *result)
{
	return result->is_indirect || (result->is_aggregate && x86_64_needs_memory(result));
}

static struct argument_location x86_64_pass_argument(struct argument_assigner *a,
						     const struct value_shape *shape)
{
	unsigned integers = 0, floats = 0;
	for (int i = 0; i < 2; i++) {
		integers += shape->has_integer[i];
		floats += shape->has_float[i] && !shape->has_integer[i] &&
			  !(i && shape->has_vector && floats);
	}
	if (x86_64_needs_memory(shape) || shape->has_long_double ||
	    a->used + integers > a->registers.count ||
	    a->floats_used + floats > FLOAT_ARGUMENT_REGISTERS)
		return assign_stack(a, shape->size, shape->alignment);
	a->floats_used += floats;
	return assign_registers(a, shape, true);
}

static bool i386_returns_through_argument(const struct value_shape *result)
{
	return result->is_aggregate || (result->size > 12 && !result->is_vector);
}

static struct argument_location i386_pass_argument(struct argument_assigner *a,
						   const struct value_shape *shape)
{
	a->is_lost |= shape->has_vector; // where that goes depends on the compiler's flags
	bool is_float = shape->float_size && shape->floats == 1;
	if (!is_float && shape->size <= (a->registers.count - a->used) * 4ULL)
		return assign_registers(a, shape, false);
	if (!is_float)
		a->used = a->registers.count;
	return assign_stack(a, shape->floats ? shape->size : 0, 1);
}

// The thread pointer points at the thread's control block, which is also its pthread_t. Where
// glibc's has its own address and a flag, musl's has links to other threads, which are 0 at first.
#define X86_THREAD_RECIPE                                                           \
	"function is_musl() {\n"                                                    \
	"	block = (uintptr_t *)$thread_pointer;\n"                                  \
	"	return block[2] != $thread_pointer || (unsigned)block[3] > 1;\n"          \
	"}\n"                                                                       \
	"function module_blocks() { return ((uintptr_t **)$thread_pointer)[1]; }\n" \
	"function is_own_thread(uintptr_t id) { return id == $thread_pointer; }\n"

// glibc's struct pthread has the values of the first 32 keys, and pointers to blocks of the rest.
// musl's points at all of them. Before 1.2.2 it had an unused word at 48, where the tid is now.
static const char x86_64_thread_recipe[] = X86_THREAD_RECIPE
	"function thread_key_value(unsigned key) {\n"
	"	if (is_musl()) {\n"
	"		at = *(int *)($thread_pointer + 48) ? 128 : 136;\n"
	"		values = *(void ***)($thread_pointer + at);\n"
	"		return values && key < 128 ? values[key] : NULL;\n"
	"	}\n"
	"	if (key < 32)\n"
	"		return ((void **)($thread_pointer + 0x310))[2 * key + 1];\n"
	"	block = key < 1024 ? ((void ***)($thread_pointer + 0x510))[key / 32] : NULL;\n"
	"	return block ? block[key % 32 * 2 + 1] : NULL;\n"
	"}\n";

#define X86_64_ARGUMENTS X86_64_DI, X86_64_SI, X86_64_DX, X86_64_CX, X86_64_R8, X86_64_R9

#define X86_OPERATIONS                                                                         \
	.link = NO_REGISTER, .register_bits = register_bits,                                   \
	.is_vector_register = is_vector_register, .returns_struct_address = true,              \
	.read_plt_stub = x86_read_plt_stub, .nop = "\x90", .parse_operand = x86_parse_operand, \
	.decode = x86_decode, .padding_length = x86_padding_length,                            \
	.find_references = x86_find_references, .last_call_target = x86_last_call_target,      \
	.after_go_stack_check = x86_after_go_stack_check

static const struct go_abi x86_64_go = {
	.arguments = REGISTER_LIST(X86_64_AX, X86_64_BX, X86_64_CX, X86_64_DI, X86_64_SI, X86_64_R8,
				   X86_64_R9, X86_64_R10, X86_64_R11),
	.float_count = 15,
	.goroutine = X86_64_R14,
};

const struct arch arch_x86_64 = {
	.name = "x86-64",
	.elf_machine = EM_X86_64,
	.memory_calls = {9, 25, 10},
	.word_size = 8,
	REGISTER_NAMES("ax", "dx", "cx", "bx", "si", "di", "bp", "sp", "r8", "r9", "r10", "r11",
		       "r12", "r13", "r14", "r15", "ip"),
	.pt_regs_words = (const uint8_t[]){AX, DX, CX, BX, SI, DI, BP, SP, R8, R9, R10, R11, R12,
					   R13, R14, R15, IP},
	.perf_bits = (const uint8_t[]){0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8},
	.pc = X86_64_IP,
	.sp = X86_64_SP,
	.fp = X86_64_BP,
	.entry_cfa_offset = 8,
	.red_zone = 128,
	.callee_saved = REGISTER_LIST(X86_64_CALLEE_SAVED),
	.arguments = REGISTER_LIST(X86_64_ARGUMENTS),
	.kernel_arguments = REGISTER_LIST(X86_64_ARGUMENTS),
	.result = X86_64_AX,
	.result_high = X86_64_DX,
	.go = &x86_64_go,
	.returns_through_argument = x86_64_returns_through_argument,
	.pass_argument = x86_64_pass_argument,
	.relocations = {[GOT_ADDRESS] = R_X86_64_GLOB_DAT,
			[GOT_TLS_OFFSET] = R_X86_64_TPOFF64,
			[GOT_TLS_DESCRIPTOR] = R_X86_64_TLSDESC,
			[GOT_TLS_MODULE] = R_X86_64_DTPMOD64},
	.thread_recipe = x86_64_thread_recipe,
	.has_thread_keys = true,
	.stubs = &x86_64_stubs,
	X86_OPERATIONS,
};

const struct arch arch_i386 = {
	.name = "i386",
	.elf_machine = EM_386,
	.memory_calls = {192, 163, 125}, // the first is mmap2
	.word_size = 4,
	REGISTER_NAMES("ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "ip"),
	.pt_regs_words = (const uint8_t[]){AX, CX, DX, BX, SP, BP, SI, DI, IP},
	.perf_bits = (const uint8_t[]){0, 2, 3, 1, 7, 6, 4, 5, 8},
	.pc = I386_IP,
	.sp = I386_SP,
	.fp = I386_BP,
	.entry_cfa_offset = 4,
	.callee_saved = REGISTER_LIST(I386_CALLEE_SAVED),
	.kernel_arguments = REGISTER_LIST(I386_AX, I386_DX, I386_CX),
	.result = I386_AX,
	.result_high = I386_DX,
	.has_regparm = true,
	.system_calls_use_fp = true,
	.returns_through_argument = i386_returns_through_argument,
	.pass_argument = i386_pass_argument,
	.relocations = {[GOT_ADDRESS] = R_386_GLOB_DAT,
			[GOT_TLS_OFFSET] = R_386_TLS_TPOFF,
			[GOT_TLS_MODULE] = R_386_TLS_DTPMOD32},
	.thread_recipe = X86_THREAD_RECIPE,
	.stubs = &i386_stubs,
	X86_OPERATIONS,
};
