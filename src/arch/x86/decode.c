// arch/x86/decode.c: the one place where x86 instructions are decoded, with Zydis.
#include "arch/x86/x86.h"

#include <Zydis/Zydis.h>

enum { LOCK_PREFIX = 0xf0, MAX_STACK_CHECK_LENGTH = 6 };

struct decoded {
	const struct arch *arch;
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool run_zydis(const struct code *code, uint64_t address, struct decoded *d)
{
	uint64_t offset = address - code->address;
	bool is_64 = code->arch->word_size == 8;
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder,
			 is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
			 is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	d->arch = code->arch;
	return offset < code->size &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code->bytes + offset,
						   code->size - offset, &d->insn, d->operands));
}

// The general register that this is, or is part of.
static uint8_t number_of(const struct arch *arch, ZydisRegister part)
{
	static const uint8_t of_x86_64[] = {X86_64_AX, X86_64_CX, X86_64_DX, X86_64_BX,
					    X86_64_SP, X86_64_BP, X86_64_SI, X86_64_DI};
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return NO_REGISTER;
	uint8_t encoding = (uint8_t)(whole - ZYDIS_REGISTER_RAX);
	return arch->word_size == 8 && encoding < sizeof(of_x86_64) ? of_x86_64[encoding]
								    : encoding;
}

static uint64_t bit_of(const struct arch *arch, ZydisRegister part)
{
	uint8_t number = number_of(arch, part);
	return number == NO_REGISTER ? 0 : REGISTER_BIT(number);
}

// %ah and its like are no low part of a register, so they count as none.
static uint8_t visible_register(const struct decoded *d, unsigned index)
{
	const ZydisDecodedOperand *operand = &d->operands[index];
	if (index >= d->insn.operand_count_visible ||
	    operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    (operand->reg.value >= ZYDIS_REGISTER_AH && operand->reg.value <= ZYDIS_REGISTER_BH))
		return NO_REGISTER;
	return number_of(d->arch, operand->reg.value);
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

static enum instruction_flow flow_of(const ZydisDecodedInstruction *insn)
{
	bool is_direct = insn->raw.imm[0].is_relative;
	bool is_far = insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return FLOW_CALL;
	case ZYDIS_CATEGORY_RET:
		return insn->mnemonic == ZYDIS_MNEMONIC_RET && !is_far ? FLOW_RETURN : FLOW_TRAP;
	case ZYDIS_CATEGORY_COND_BR:
		return is_direct ? FLOW_BRANCH : FLOW_NEXT;
	case ZYDIS_CATEGORY_UNCOND_BR:
		if (insn->mnemonic != ZYDIS_MNEMONIC_JMP) // xabort
			return FLOW_NEXT;
		return is_far ? FLOW_TRAP : is_direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_INTERRUPT:
		return insn->mnemonic == ZYDIS_MNEMONIC_INT3 ? FLOW_BREAKPOINT : FLOW_SYSTEM_CALL;
	default:
		return insn->mnemonic == ZYDIS_MNEMONIC_HLT || insn->mnemonic == ZYDIS_MNEMONIC_UD2
			       ? FLOW_TRAP
			       : FLOW_NEXT;
	}
}

static void note_memory(const struct decoded *d, const ZydisDecodedOperand *operand,
			struct instruction_effect *effect)
{
	effect->base = number_of(d->arch, operand->mem.base);
	effect->constant = operand->mem.disp.value;
	effect->accessed_size = operand->mem.type == ZYDIS_MEMOP_TYPE_MEM ? operand->size / 8 : 0;
	effect->is_store = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
	effect->is_indexed = operand->mem.index != ZYDIS_REGISTER_NONE;
	effect->is_repeated = d->insn.attributes & ZYDIS_ATTRIB_HAS_REP;
}

static void note_operands(const struct decoded *d, struct instruction_effect *effect)
{
	for (unsigned i = 0; i < d->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &d->operands[i];
		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			uint64_t bit = bit_of(d->arch, operand->reg.value);
			effect->read |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? bit : 0;
			effect->written |=
				operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? bit : 0;
			effect->overwritten |=
				operand->actions & ZYDIS_OPERAND_ACTION_WRITE ? bit : 0;
		} else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			effect->read |= bit_of(d->arch, operand->mem.base) |
					bit_of(d->arch, operand->mem.index);
			// The top of the stack is a hidden operand of push and call, and is left
			// out.
			bool is_named = i < d->insn.operand_count_visible ||
					d->insn.meta.category == ZYDIS_CATEGORY_STRINGOP;
			if (is_named && effect->base == NO_REGISTER)
				note_memory(d, operand, effect);
		}
	}
}

static enum instruction_action action_of(const struct decoded *d, struct instruction_effect *effect)
{
	const ZydisDecodedOperand *first = &d->operands[0], *second = &d->operands[1];
	unsigned word_bits = d->arch->word_size * 8U;
	bool has_destination = effect->destination != NO_REGISTER;
	bool has_source = effect->source != NO_REGISTER;
	bool is_whole = has_destination && first->size == word_bits;
	switch (d->insn.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
		if (has_destination && has_source)
			return is_whole && second->size == word_bits ? ACTION_COPY
								     : ACTION_COPY_PART;
		return has_source ? ACTION_STORE : has_destination ? ACTION_LOAD : ACTION_OTHER;
	case ZYDIS_MNEMONIC_LEA:
		effect->source = effect->base;
		return is_whole && effect->base != NO_REGISTER && !effect->is_indexed
			       ? ACTION_COPY
			       : ACTION_OTHER;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (!is_whole || second->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return ACTION_OTHER;
		effect->source = effect->destination;
		effect->constant = (int32_t)second->imm.value.s *
				   (d->insn.mnemonic == ZYDIS_MNEMONIC_SUB ? -1LL : 1LL);
		return ACTION_COPY;
	case ZYDIS_MNEMONIC_XOR:
		if (!has_destination || effect->source != effect->destination)
			return ACTION_OTHER;
		effect->read = 0;
		return ACTION_CLEAR;
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFD:
	case ZYDIS_MNEMONIC_PUSHFQ:
		effect->source = effect->destination;
		effect->destination = NO_REGISTER;
		return d->insn.operand_width == word_bits ? ACTION_PUSH : ACTION_OTHER;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFD:
	case ZYDIS_MNEMONIC_POPFQ:
		return d->insn.operand_width == word_bits ? ACTION_POP : ACTION_OTHER;
	case ZYDIS_MNEMONIC_LEAVE:
		return ACTION_LEAVE;
	default:
		return ACTION_OTHER;
	}
}

static void find_effect(const struct decoded *d, const struct code *code, struct instruction *insn)
{
	struct instruction_effect *effect = &insn->effect;
	*effect = (struct instruction_effect){.destination = visible_register(d, 0),
					      .source = visible_register(d, 1),
					      .base = NO_REGISTER};
	if (insn->is_padding) // a long nop names registers that it does not use
		return;
	note_operands(d, effect);
	effect->source_size = d->insn.operand_count > 1 ? d->operands[1].size / 8 : 0;
	effect->action = action_of(d, effect);
	if (effect->action == ACTION_LOAD || effect->action == ACTION_PUSH)
		insn->immediate = (uint32_t)d->insn.raw.imm[0].value.u;
	// Code learns its own address by calling the next instruction.
	uint64_t next = insn->address + insn->length;
	if (insn->flow == FLOW_CALL && insn->target == next && next - code->address < code->size) {
		insn->flow = FLOW_NEXT;
		effect->action = ACTION_PUSH;
	} else if (insn->flow == FLOW_CALL || insn->flow == FLOW_SYSTEM_CALL) {
		effect->written = effect->overwritten = 0;
	}
}

bool x86_decode(const struct code *code, uint64_t address, struct instruction *ret)
{
	struct decoded d;
	if (!run_zydis(code, address, &d))
		return false;
	const ZydisDecodedInstruction *insn = &d.insn;
	uint64_t next = address + insn->length;
	*ret = (struct instruction){
		.address = address,
		.mentions = (uint64_t)insn->raw.disp.value +
			    (insn->attributes & ZYDIS_ATTRIB_IS_RELATIVE ? next : 0),
		.flow = flow_of(insn),
		.length = insn->length,
		.is_padding = insn->meta.category == ZYDIS_CATEGORY_NOP ||
			      insn->meta.category == ZYDIS_CATEGORY_WIDENOP,
		.starts_with_lock = code->bytes[address - code->address] == LOCK_PREFIX,
		.is_switch = (insn->attributes & ZYDIS_ATTRIB_HAS_NOTRACK) != 0,
		.hazard = x86_hazard(insn)};
	if (insn->raw.imm[0].is_relative)
		ret->target =
			extend_bits(next + insn->raw.imm[0].value.u, d.arch->word_size * 8U, false);
	if (ret->flow == FLOW_RETURN)
		ret->popped = (uint16_t)insn->raw.imm[0].value.u;
	if (ret->flow == FLOW_INDIRECT_JUMP)
		ret->jumps_through = x86_operand(d.arch, &d.operands[0], next);
	find_effect(&d, code, ret);
	ret->is_emulated = instruction_jumps_directly(ret) ||
			   (ret->effect.action == ACTION_PUSH &&
			    ret->effect.source != NO_REGISTER && insn->length <= 2);
	return true;
}

// The check is a few of mov, lea, sub and jb, then cmp and jbe. The code that they jump to ends the
// function, with a jump back to its start.
uint64_t x86_after_go_stack_check(const struct code *function)
{
	uint64_t address = function->address;
	struct decoded d;
	for (int i = 0; i < MAX_STACK_CHECK_LENGTH && run_zydis(function, address, &d); i++) {
		address += d.insn.length;
		ZydisMnemonic name = d.insn.mnemonic;
		if (name == ZYDIS_MNEMONIC_JBE)
			return address;
		if (name != ZYDIS_MNEMONIC_CMP && name != ZYDIS_MNEMONIC_JB &&
		    visible_register(&d, 0) != X86_64_R12)
			break;
	}
	return function->address;
}
