#include "arch/instruction.h"

#include "base/util.h"

#include <Zydis/Zydis.h>

enum { ARM64_INSTRUCTION_SIZE = 4, MAX_STACK_CHECK_LENGTH = 6 };

struct x86_decoding {
	ZydisDecoder decoder;
	ZydisDecoderContext context;
	ZydisDecodedInstruction insn;
};

static bool x86_decode(const struct code *code, uint64_t address, struct x86_decoding *ret)
{
	uint64_t offset = address - code->address;
	bool wide = code->arch->word_size == 8;
	ZydisDecoderInit(&ret->decoder,
			 wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
			 wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	return offset < code->size && ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
					      &ret->decoder, &ret->context, code->bytes + offset,
					      code->size - offset, &ret->insn));
}

static bool x86_first_operand(const struct x86_decoding *d, ZydisDecodedOperand *ret)
{
	return d->insn.operand_count &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&d->decoder, &d->context, &d->insn, ret, 1));
}

static struct register_part x86_register(const struct arch *arch, ZydisRegister name)
{
	struct register_part part = {0};
	arch_find_register(arch, ZydisRegisterGetString(name), &part);
	return part;
}

static struct operand x86_operand(const struct arch *arch, const ZydisDecodedOperand *from,
				  uint64_t next_address)
{
	if (from->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return (struct operand){OPERAND_REGISTER, x86_register(arch, from->reg.value)};
	struct operand operand = {
		.kind = OPERAND_MEMORY,
		.index = x86_register(arch, from->mem.index),
		.scale = from->mem.scale,
		.in_image = from->mem.base == ZYDIS_REGISTER_RIP,
		.in_thread = from->mem.segment == ZYDIS_REGISTER_FS ||
			     from->mem.segment == ZYDIS_REGISTER_GS,
		.displacement = from->mem.disp.value,
	};
	if (operand.in_image)
		operand.displacement = (int64_t)(next_address + (uint64_t)operand.displacement);
	else
		operand.base = x86_register(arch, from->mem.base);
	return operand;
}

// Some kernels look at the opcode byte alone, and treat these as the nop, jump, call or return
// that has the same byte.
static bool x86_is_mistaken(const ZydisDecodedInstruction *insn)
{
	static const uint8_t special[] = {0x90, 0x9a, 0x9d, 0xc2, 0xc3, 0xca,
					  0xcb, 0xe8, 0xe9, 0xea, 0xeb, 0xff};
	if (insn->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return insn->mnemonic == ZYDIS_MNEMONIC_XCHG && insn->opcode == 0x90;
	return (insn->opcode & 0xf0) == 0x70 || memchr(special, insn->opcode, sizeof(special));
}

static const char *x86_hazard(const ZydisDecodedInstruction *insn)
{
	static const uint8_t refused_prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0};
	for (unsigned i = 0; i < insn->raw.prefix_count; i++)
		if (memchr(refused_prefixes, insn->raw.prefixes[i].value, sizeof(refused_prefixes)))
			return "the kernel cannot probe an instruction with a lock or segment "
			       "prefix";
	if (insn->meta.category == ZYDIS_CATEGORY_INTERRUPT ||
	    insn->meta.category == ZYDIS_CATEGORY_IO || insn->mnemonic == ZYDIS_MNEMONIC_HLT)
		return "the kernel cannot probe an instruction that traps";
	if (insn->mnemonic == ZYDIS_MNEMONIC_SYSCALL || insn->mnemonic == ZYDIS_MNEMONIC_SYSENTER)
		return "a system call that is probed runs from a copy, where a new thread or an "
		       "unwinder cannot follow it";
	if (insn->mnemonic == ZYDIS_MNEMONIC_PUSHF || insn->mnemonic == ZYDIS_MNEMONIC_PUSHFD ||
	    insn->mnemonic == ZYDIS_MNEMONIC_PUSHFQ)
		return "the program would save the trap flag that steps over the probe";
	if (insn->mnemonic == ZYDIS_MNEMONIC_XBEGIN || x86_is_mistaken(insn))
		return "some kernels run this instruction wrongly when it is probed";
	return NULL;
}

static void x86_classify(const struct arch *arch, const struct x86_decoding *d,
			 struct instruction *ret)
{
	const ZydisDecodedInstruction *insn = &d->insn;
	uint64_t next = ret->address + insn->length;
	bool is_jump = insn->mnemonic == ZYDIS_MNEMONIC_JMP;
	ZydisDecodedOperand operand;
	if (insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		return;
	if (insn->mnemonic == ZYDIS_MNEMONIC_RET) {
		ret->kind = INSTRUCTION_RETURN;
	} else if (insn->raw.imm[0].is_relative &&
		   (is_jump || insn->meta.category == ZYDIS_CATEGORY_COND_BR)) {
		ret->kind = is_jump ? INSTRUCTION_JUMP : INSTRUCTION_BRANCH;
		ret->target =
			extend_bits(next + insn->raw.imm[0].value.u, arch->word_size * 8U, false);
	} else if (is_jump && x86_first_operand(d, &operand)) {
		ret->kind = INSTRUCTION_INDIRECT_JUMP;
		ret->is_switch = (insn->attributes & ZYDIS_ATTRIB_HAS_NOTRACK) != 0;
		ret->destination = x86_operand(arch, &operand, next);
	}
}

static bool is_ax(ZydisRegister name)
{
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) ==
	       ZYDIS_REGISTER_RAX;
}

enum result_use instruction_result_use(const struct code *code, uint64_t address)
{
	struct x86_decoding d;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	if (!x86_decode(code, address, &d) ||
	    !ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&d.decoder, &d.context, &d.insn, operands,
						     ZYDIS_MAX_OPERAND_COUNT)))
		return RESULT_READ;
	if (d.insn.mnemonic == ZYDIS_MNEMONIC_NOP) // a long one names the register
		return RESULT_UNTOUCHED;
	size_t reads = 0;
	bool is_written = d.insn.mnemonic == ZYDIS_MNEMONIC_CALL;
	for (const ZydisDecodedOperand *o = operands; o < operands + d.insn.operand_count; o++) {
		bool is_it = o->type == ZYDIS_OPERAND_TYPE_REGISTER && is_ax(o->reg.value);
		reads += is_it && (o->actions & ZYDIS_OPERAND_ACTION_MASK_READ);
		reads += o->type == ZYDIS_OPERAND_TYPE_MEMORY &&
			 (is_ax(o->mem.base) || is_ax(o->mem.index));
		is_written |= is_it && (o->actions & ZYDIS_OPERAND_ACTION_WRITE);
	}
	bool is_cleared = d.insn.mnemonic == ZYDIS_MNEMONIC_XOR && reads == 2 &&
			  operands[1].type == operands[0].type;
	return reads && !is_cleared ? RESULT_READ
	       : is_written	    ? RESULT_OVERWRITTEN
				    : RESULT_UNTOUCHED;
}

bool instruction_decode(const struct code *code, uint64_t address, struct instruction *ret)
{
	*ret = (struct instruction){.address = address};
	if (code->arch == &arch_arm64) {
		ret->length = ARM64_INSTRUCTION_SIZE;
		return address % ARM64_INSTRUCTION_SIZE == 0 &&
		       address - code->address < code->size;
	}
	struct x86_decoding decoding;
	if (!x86_decode(code, address, &decoding))
		return false;
	ret->length = decoding.insn.length;
	ret->hazard = x86_hazard(&decoding.insn);
	ret->mentions = (uint64_t)decoding.insn.raw.disp.value;
	if (decoding.insn.attributes & ZYDIS_ATTRIB_IS_RELATIVE)
		ret->mentions += address + ret->length;
	x86_classify(code->arch, &decoding, ret);
	return true;
}

static int compare_with_instruction(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct instruction *insn = element;
	return address < insn->address ? -1 : address - insn->address >= insn->length;
}

const struct instruction *instruction_around(const struct instruction_list *list, uint64_t address)
{
	return list->count ? bsearch(&address, list->items, list->count, sizeof(*list->items),
				     compare_with_instruction)
			   : NULL;
}

static bool jumps_inside_another(const struct code *code, const struct instruction_list *list,
				 const struct instruction *insn)
{
	if (insn->kind != INSTRUCTION_JUMP && insn->kind != INSTRUCTION_BRANCH)
		return false;
	const struct instruction *there = instruction_around(list, insn->target);
	if (!there || there->address == insn->target)
		return false;
	// Code for a single thread jumps over a lock prefix.
	return insn->target != there->address + 1 ||
	       code->bytes[there->address - code->address] != 0xf0;
}

struct error *instruction_sweep(const struct code *code, struct instruction_list *ret)
{
	AUTO(vec) struct instruction_list list = {0};
	for (size_t offset = 0; offset < code->size; offset += vec_last(&list)->length) {
		struct instruction insn;
		if (!instruction_decode(code, code->address + offset, &insn))
			return error_create(ERROR_UNSUPPORTED,
					    "the bytes at %#lx are no instruction that is known",
					    code->address + offset);
		vec_push(&list, insn);
	}
	vec_for_each(insn, &list)
		if (jumps_inside_another(code, &list, insn))
			return error_create(ERROR_UNSUPPORTED,
					    "the jump at %#lx lands inside an instruction, so the "
					    "code may hold data",
					    insn->address);
	*ret = list;
	list = (struct instruction_list){0};
	return NULL;
}

// The check is a few of mov, lea, sub and jb, then cmp and jbe. The code that they jump to ends the
// function, with a jump back to its start.
uint64_t instruction_after_stack_check(const struct code *code)
{
	uint64_t address = code->address;
	struct x86_decoding d;
	for (int i = 0; i < MAX_STACK_CHECK_LENGTH && x86_decode(code, address, &d); i++) {
		address += d.insn.length;
		ZydisMnemonic name = d.insn.mnemonic;
		ZydisDecodedOperand changed;
		if (name == ZYDIS_MNEMONIC_JBE)
			return address;
		if (name == ZYDIS_MNEMONIC_CMP || name == ZYDIS_MNEMONIC_JB)
			continue;
		if (!x86_first_operand(&d, &changed) ||
		    changed.type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    changed.reg.value != ZYDIS_REGISTER_R12)
			break;
	}
	return code->address;
}
