// arch/arm64/arm64.c: the registers, calling convention and assembler syntax of arm64.
//
// Its files are read and its CFI is followed, but its instructions are not decoded.
#include "arch/convention.h"
#include "arch/instruction.h"
#include "arch/operand_parser.h"
#include "arch/plt.h"
#include "base/cursor.h"

#include <ctype.h>
#include <elf.h>

enum { FP = 29, LR, SP, PC };
enum { INSTRUCTION_SIZE = 4, STUB_SIZE = 16, MAX_HOMOGENEOUS = 4, ADDRESS_BITS = 48 };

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

// adrp x16, page; ldr x17, [x16, #offset]; add; br x17
static struct plt_stub read_plt_stub(const struct plt_section *plt, size_t offset)
{
	struct cursor c = cursor_over(plt->code, plt->size);
	cursor_seek(&c, offset);
	uint64_t pc = plt->address + c.pos;
	uint32_t adrp = cursor_le32(&c), ldr = cursor_le32(&c);
	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return (struct plt_stub){.size = sizeof(adrp)};
	uint64_t pages = extend_bits((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21, true);
	return (struct plt_stub){STUB_SIZE, PLT_SLOT,
				 ((pc >> 12) + pages) * 4096 + (ldr >> 10 & 0xfff) * 8};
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

static bool decode(const struct code *code, uint64_t address, struct instruction *ret)
{
	(void)code;
	*ret = (struct instruction){.address = address, .length = INSTRUCTION_SIZE};
	return address % INSTRUCTION_SIZE == 0;
}

// The kernel and perf number the registers as DWARF does.
static const uint8_t same_order[] = {0,	 1,  2,	 3,  4,	 5,  6,	 7,  8,	 9,  10,
				     11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
				     22, 23, 24, 25, 26, 27, 28, FP, LR, SP, PC};

const struct arch arch_arm64 = {
	.name = "arm64",
	.elf_machine = EM_AARCH64,
	.word_size = 8,
	REGISTER_NAMES("x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11",
		       "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22",
		       "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp", "pc"),
	.pt_regs_words = same_order,
	.perf_bits = same_order,
	.pc = PC,
	.sp = SP,
	.fp = FP,
	.link = LR,
	.unsigned_bits = (1ULL << ADDRESS_BITS) - 1,
	.register_bits = register_bits,
	.is_vector_register = is_vector_register,
	.callee_saved = REGISTER_LIST(19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP),
	.arguments = REGISTER_LIST(0, 1, 2, 3, 4, 5, 6, 7),
	.kernel_arguments = REGISTER_LIST(0, 1, 2, 3, 4, 5, 6, 7),
	.result = 0,
	.result_high = 1,
	.pass_argument = pass_argument,
	.read_plt_stub = read_plt_stub,
	.nop = "\x1f\x20\x03\xd5",
	.parse_operand = parse_operand,
	.decode = decode,
};
