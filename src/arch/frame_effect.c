#include "arch/frame_effect.h"

#include <Zydis/Zydis.h>

struct decoded {
	const struct arch *arch;
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static uint8_t number_of(const struct arch *arch, ZydisRegister reg)
{
	static const uint8_t x86_64[] = {X86_64_AX, X86_64_CX, X86_64_DX, X86_64_BX,
					 X86_64_SP, X86_64_BP, X86_64_SI, X86_64_DI};
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return NO_REGISTER;
	uint8_t id = whole - ZYDIS_REGISTER_RAX;
	return arch == &arch_x86_64 && id < sizeof(x86_64) ? x86_64[id] : id;
}

static uint8_t operand_register(const struct decoded *d, unsigned index)
{
	const ZydisDecodedOperand *operand = &d->operands[index];
	if (index >= d->insn.operand_count_visible ||
	    operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    (operand->reg.value >= ZYDIS_REGISTER_AH && operand->reg.value <= ZYDIS_REGISTER_BH))
		return NO_REGISTER;
	return number_of(d->arch, operand->reg.value);
}

static enum frame_step_kind kind_of(const struct decoded *d, bool is_direct)
{
	switch (d->insn.meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return FRAME_STEP_CALL;
	case ZYDIS_CATEGORY_COND_BR:
		return FRAME_STEP_BRANCH;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return is_direct ? FRAME_STEP_JUMP : FRAME_STEP_SWITCH;
	case ZYDIS_CATEGORY_RET:
		return FRAME_STEP_EXIT;
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_WIDENOP:
		return FRAME_STEP_PADDING;
	default:
		return d->insn.mnemonic == ZYDIS_MNEMONIC_UD2 ? FRAME_STEP_EXIT : FRAME_STEP_PLAIN;
	}
}

static void read_operands(const struct decoded *d, struct frame_step *step,
			  struct frame_effect *effect)
{
	for (unsigned i = 0; i < d->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &d->operands[i];
		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
			uint8_t number = number_of(d->arch, operand->reg.value);
			effect->written |= number == NO_REGISTER ? 0 : REGISTER_BIT(number);
		}
		bool is_named = i < d->insn.operand_count_visible ||
				d->insn.meta.category == ZYDIS_CATEGORY_STRINGOP;
		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || !is_named ||
		    effect->base != NO_REGISTER)
			continue;
		effect->base = number_of(d->arch, operand->mem.base);
		effect->constant = operand->mem.disp.value;
		step->accessed_size =
			operand->mem.type == ZYDIS_MEMOP_TYPE_MEM ? operand->size / 8 : 0;
		step->is_store = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
		step->is_indexed = operand->mem.index != ZYDIS_REGISTER_NONE;
		step->is_repeated = d->insn.attributes & ZYDIS_ATTRIB_HAS_REP;
	}
}

static enum frame_action action_of(const struct decoded *d, const struct frame_step *step,
				   struct frame_effect *effect)
{
	bool has_destination = effect->destination != NO_REGISTER,
	     has_source = effect->source != NO_REGISTER;
	bool is_whole = has_destination && d->operands[0].size == d->arch->word_size * 8;
	const ZydisDecodedOperand *second = &d->operands[1];
	switch (d->insn.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
		if (has_destination && has_source)
			return is_whole && second->size == d->operands[0].size ? ACTION_COPY
									       : ACTION_COPY_PART;
		return has_source ? ACTION_STORE : has_destination ? ACTION_LOAD : ACTION_OTHER;
	case ZYDIS_MNEMONIC_LEA:
		effect->source = effect->base;
		return is_whole && effect->base != NO_REGISTER && !step->is_indexed ? ACTION_COPY
										    : ACTION_OTHER;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (!is_whole || second->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return ACTION_OTHER;
		effect->source = effect->destination;
		effect->constant = (int32_t)second->imm.value.s *
				   (d->insn.mnemonic == ZYDIS_MNEMONIC_SUB ? -1LL : 1LL);
		return ACTION_COPY;
	case ZYDIS_MNEMONIC_PUSH:
		effect->source = effect->destination;
		return ACTION_PUSH;
	case ZYDIS_MNEMONIC_POP:
		return ACTION_POP;
	case ZYDIS_MNEMONIC_LEAVE:
		return ACTION_LEAVE;
	default:
		return ACTION_OTHER;
	}
}

bool frame_effect_decode(const struct arch *arch, const struct frame_code *code, size_t offset,
			 struct frame_step *step, struct frame_effect *ret)
{
	bool is_64 = arch == &arch_x86_64;
	ZydisDecoder decoder;
	struct decoded d = {arch};
	if (ZYAN_FAILED(ZydisDecoderInit(
		    &decoder, is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
		    is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32)) ||
	    ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code->bytes + offset, code->size - offset,
					       &d.insn, d.operands)))
		return false;
	bool is_direct = d.insn.operand_count &&
			 d.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
			 d.operands[0].imm.is_relative;
	*step = (struct frame_step){code->address + offset, d.insn.length, kind_of(&d, is_direct)};
	*ret = (struct frame_effect){ACTION_OTHER, operand_register(&d, 0), operand_register(&d, 1),
				     .base = NO_REGISTER};
	if (step->kind == FRAME_STEP_PADDING)
		return true;
	read_operands(&d, step, ret);
	ret->source_size = d.operands[1].size / 8;
	ret->action = action_of(&d, step, ret);
	if (is_direct)
		ret->target = step->address + step->length + d.operands[0].imm.value.u;
	// i386 code learns its own address by calling the next instruction.
	if (!is_64 && step->kind == FRAME_STEP_CALL &&
	    ret->target == step->address + step->length) {
		step->kind = FRAME_STEP_PLAIN;
		ret->action = ACTION_PUSH;
	}
	return true;
}
