#include "arch/stack_effect.h"

#include "base/util.h"

#include <Zydis/Zydis.h>

// The number of the general register that this is, or is part of.
static uint8_t number_of(const struct arch *arch, ZydisRegister part)
{
	static const uint8_t of_x86_64[] = {X86_64_AX, X86_64_CX, X86_64_DX, X86_64_BX,
					    X86_64_SP, X86_64_BP, X86_64_SI, X86_64_DI};
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return EFFECT_NO_REGISTER;
	uint8_t encoding = (uint8_t)(whole - ZYDIS_REGISTER_RAX);
	return arch == &arch_x86_64 && encoding < sizeof(of_x86_64) ? of_x86_64[encoding]
								    : encoding;
}

static uint8_t whole_register(const struct arch *arch, const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER || operand->size != arch->word_size * 8)
		return EFFECT_NO_REGISTER;
	return number_of(arch, operand->reg.value);
}

// value is a register, and place a register plus a constant or the memory there.
static void set_transfer(const struct arch *arch, enum effect_action action,
			 const ZydisDecodedOperand *value, const ZydisDecodedOperand *place,
			 struct stack_effect *effect)
{
	effect->value = whole_register(arch, value);
	effect->base = whole_register(arch, place);
	if (place->type == ZYDIS_OPERAND_TYPE_MEMORY && place->mem.index == ZYDIS_REGISTER_NONE) {
		effect->base = number_of(arch, place->mem.base);
		effect->offset = place->mem.disp.value;
	}
	if (effect->value != EFFECT_NO_REGISTER && effect->base != EFFECT_NO_REGISTER)
		effect->action = action;
}

static void find_action(const struct arch *arch, const ZydisDecodedInstruction *instruction,
			const ZydisDecodedOperand *operands, struct stack_effect *effect)
{
	const ZydisDecodedOperand *first = &operands[0], *second = &operands[1];
	bool is_word = instruction->operand_width == arch->word_size * 8;
	switch (instruction->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFD:
	case ZYDIS_MNEMONIC_PUSHFQ:
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFD:
	case ZYDIS_MNEMONIC_POPFQ:
		if (instruction->operand_count_visible)
			effect->value = whole_register(arch, first);
		if (is_word && instruction->meta.category == ZYDIS_CATEGORY_POP)
			effect->action = ACTION_POP;
		else if (is_word)
			effect->action = first->type == ZYDIS_OPERAND_TYPE_MEMORY
						 ? ACTION_PUSH_MEMORY
						 : ACTION_PUSH;
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (second->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			break;
		set_transfer(arch, ACTION_ADD, first, first, effect);
		effect->offset = (int32_t)second->imm.value.s;
		if (instruction->mnemonic == ZYDIS_MNEMONIC_SUB)
			effect->offset = -effect->offset;
		break;
	case ZYDIS_MNEMONIC_LEA:
		set_transfer(arch, ACTION_ADD, first, second, effect);
		break;
	case ZYDIS_MNEMONIC_MOV:
		if (first->type == ZYDIS_OPERAND_TYPE_MEMORY)
			set_transfer(arch, ACTION_STORE, second, first, effect);
		else if (second->type == ZYDIS_OPERAND_TYPE_MEMORY)
			set_transfer(arch, ACTION_LOAD, first, second, effect);
		else
			set_transfer(arch, ACTION_ADD, first, second, effect);
		break;
	case ZYDIS_MNEMONIC_XOR:
		if (first->type == ZYDIS_OPERAND_TYPE_REGISTER && second->type == first->type &&
		    first->reg.value == second->reg.value) {
			effect->action = ACTION_CLEAR;
			effect->value = number_of(arch, first->reg.value);
		}
		break;
	case ZYDIS_MNEMONIC_LEAVE:
		effect->action = ACTION_LEAVE;
		break;
	default:
		break;
	}
}

static enum effect_flow flow_of(const ZydisDecodedInstruction *instruction, bool has_target)
{
	switch (instruction->meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return FLOW_CALL;
	case ZYDIS_CATEGORY_RET:
		return instruction->mnemonic == ZYDIS_MNEMONIC_RET ? FLOW_RETURN : FLOW_TRAP;
	case ZYDIS_CATEGORY_COND_BR:
		return has_target ? FLOW_BRANCH : FLOW_NEXT;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return has_target ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_INTERRUPT:
		return instruction->mnemonic == ZYDIS_MNEMONIC_INT3 ? FLOW_TRAP : FLOW_SYSTEM_CALL;
	default:
		return instruction->mnemonic == ZYDIS_MNEMONIC_HLT ||
				       instruction->mnemonic == ZYDIS_MNEMONIC_UD2
			       ? FLOW_TRAP
			       : FLOW_NEXT;
	}
}

bool stack_effect_decode(const struct code *code, uint64_t address, struct stack_effect *ret)
{
	const struct arch *arch = code->arch;
	uint64_t offset = address - code->address;
	bool is_64 = arch == &arch_x86_64;
	ZydisDecoder decoder;
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder,
			 is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
			 is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	if (offset >= code->size ||
	    ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code->bytes + offset, code->size - offset,
					       &instruction, operands)))
		return false;

	*ret = (struct stack_effect){.length = instruction.length, .value = EFFECT_NO_REGISTER};
	bool has_target = instruction.raw.imm[0].is_relative;
	if (has_target)
		ret->target = address + instruction.length + instruction.raw.imm[0].value.u;
	ret->flow = flow_of(&instruction, has_target);
	for (unsigned i = 0; i < instruction.operand_count; i++)
		if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			ret->written |= REGISTER_BIT(number_of(arch, operands[i].reg.value));
	ret->written &= ~REGISTER_BIT(EFFECT_NO_REGISTER);
	find_action(arch, &instruction, operands, ret);
	if (ret->flow == FLOW_CALL && ret->target == address + ret->length) {
		ret->flow = FLOW_NEXT; // how i386 code learns its own address
		ret->action = ACTION_PUSH;
	} else if (ret->flow == FLOW_CALL || ret->flow == FLOW_SYSTEM_CALL) {
		ret->written = 0;
	}
	return true;
}

static size_t filler_length(const uint8_t *bytes, size_t size)
{
	// The starts of the long forms, whose displacements are zeros and so are filler themselves.
	static const char *const forms[] = {
		"\x0f\x1f\x40", "\x0f\x1f\x44", "\x0f\x1f\x80", "\x0f\x1f\x84", "\x0f\x1f",
		"\x8d\x76",	"\x8d\x74\x26", "\x8d\xb6",	"\x8d\xb4\x26", "\x8d\xbc\x27",
	};
	size_t prefixes = 0;
	while (prefixes < size && (bytes[prefixes] == 0x66 || bytes[prefixes] == 0x2e))
		prefixes++;
	bytes += prefixes;
	size -= prefixes;
	if (size && (*bytes == 0x90 || *bytes == 0xcc || *bytes == 0))
		return prefixes + 1;
	if (size > 2 && *bytes == 0xeb && bytes[1] <= size - 2 && bytes[1] &&
	    (bytes[2] == 0x90 || bytes[2] == 0x8d || bytes[2] == 0x66))
		return prefixes + 2; // a jump over a long run of it
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		size_t length = strlen(forms[i]);
		if (size > length && !memcmp(bytes, forms[i], length) && !bytes[length])
			return prefixes + length;
	}
	return 0;
}

size_t padding_length(const struct code *code)
{
	size_t done = 0;
	for (size_t length; (length = filler_length(code->bytes + done, code->size - done));)
		done += length;
	return done;
}
