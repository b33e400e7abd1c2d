// arch/arm64/decode.c: the one place where arm64 instructions are decoded.
//
// The functions follow the groups of the architecture's encoding index. Only general registers
// matter here, so most of an instruction's kind can be ignored. Register 31 is sp in some fields,
// and the constant 0 in the others.
#include "arch/arm64/arm64.h"

enum { SIZE = ARM64_INSTRUCTION_SIZE, WORD = 8 };
enum { RD = 0, RN = 5, RA = 10, RM = 16 }; // where the fields of registers start

#define BITS(low, width) arm64_bits(word, low, width)
#define BIT(at) BITS(at, 1)
#define OR_SP(field) ((uint8_t)BITS(field, 5))
#define OR_ZERO(field) (BITS(field, 5) == ARM64_SP ? NO_REGISTER : OR_SP(field))

static const char not_stepped[] = "the kernel cannot probe this kind of instruction";

static uint64_t bit_of(uint8_t number)
{
	return number == NO_REGISTER ? 0 : REGISTER_BIT(number);
}

static void reads(struct instruction_effect *effect, uint8_t number)
{
	effect->read |= bit_of(number);
}

static void writes(struct instruction_effect *effect, uint8_t number)
{
	effect->written |= bit_of(number);
	effect->overwritten |= bit_of(number);
}

// `size` is how many of the source's bytes are kept.
static void copy(struct instruction_effect *effect, uint8_t to, uint8_t from, uint8_t size)
{
	if (to == NO_REGISTER)
		return;
	effect->action = from == NO_REGISTER ? ACTION_CLEAR
			 : size == WORD	     ? ACTION_COPY
					     : ACTION_COPY_PART;
	effect->destination = to;
	effect->source = from;
	effect->source_size = size;
}

static void compute_with_constant(uint32_t word, struct instruction *insn)
{
	enum { ADD = 2, ADD_WITH_TAG, LOGICAL, MOVE_WIDE, BIT_FIELD, EXTRACT };
	struct instruction_effect *effect = &insn->effect;
	unsigned group = BITS(23, 3), kind = BITS(29, 2);
	bool sets_flags = group == LOGICAL ? kind == 3 : BIT(29);
	uint8_t to = group >= ADD && group <= LOGICAL && !sets_flags ? OR_SP(RD) : OR_ZERO(RD);
	writes(effect, to);
	if (group >= ADD && group != MOVE_WIDE)
		reads(effect, group <= ADD_WITH_TAG ? OR_SP(RN) : OR_ZERO(RN));
	if (group < ADD) {
		insn->mentions = BIT(31) ? 0 : arm64_relative_address(word, insn->address);
		insn->is_emulated = true;
	} else if (group == ADD && BIT(31) && to != NO_REGISTER) {
		copy(effect, to, OR_SP(RN), WORD);
		effect->constant = (BIT(30) ? -1LL : 1LL) * (BITS(10, 12) << 12 * BIT(22));
	} else if (group == MOVE_WIDE && kind != 3 && to != NO_REGISTER) {
		uint64_t value = (uint64_t)BITS(5, 16) << 16 * BITS(21, 2);
		effect->action = ACTION_LOAD;
		effect->destination = to;
		insn->immediate = (uint32_t)(kind ? value : ~value);
	} else if (group == MOVE_WIDE || (group == BIT_FIELD && kind == 1)) { // it keeps other bits
		reads(effect, to);
	} else if ((group == BIT_FIELD && !BITS(16, 6) && BITS(10, 6) % 8 == 7 &&
		    BITS(10, 6) < 32) ||
		   (group == LOGICAL && !kind && !BITS(16, 7) && (BITS(10, 6) | 8) == 15)) {
		// sxtw and its like, or an `and` with 0xff or 0xffff
		copy(effect, to, OR_ZERO(RN), (uint8_t)(BITS(10, 6) / 8 + 1));
	} else if (group == EXTRACT) {
		reads(effect, OR_ZERO(RM));
	}
}

static void compute_with_registers(uint32_t word, struct instruction_effect *effect)
{
	bool is_extended_add = (word & 0x1f200000) == 0x0b200000;
	bool only_compares = (word & 0x1fe00000) == 0x1a400000;
	bool has_one_source = (word & 0x5fe00000) == 0x5ac00000;
	bool signs_pointer = has_one_source && BITS(RM, 5) == 1;
	uint8_t to = is_extended_add && !BIT(29) ? OR_SP(RD) : OR_ZERO(RD);
	reads(effect, is_extended_add ? OR_SP(RN) : OR_ZERO(RN));
	if (!has_one_source && !(only_compares && BIT(11)))
		reads(effect, OR_ZERO(RM));
	if (BITS(24, 5) == 0x1b)
		reads(effect, OR_ZERO(RA));
	if (signs_pointer)
		reads(effect, to);
	else if (!only_compares)
		writes(effect, to);
	if ((word & 0x7fe0ffe0) == 0x2a0003e0) // mov
		copy(effect, to, OR_ZERO(RM), BIT(31) ? WORD : WORD / 2);
}

static void compute_with_vectors(uint32_t word, struct instruction_effect *effect)
{
	bool converts = (word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000;
	bool copies_element = (word & 0x9fe08400) == 0x0e000400 && !BIT(29);
	if (converts ? BITS(17, 2) == 1 || BITS(16, 3) == 7
		     : copies_element && (BITS(11, 4) | 2) == 3)
		reads(effect, OR_ZERO(RN));
	else if (converts || (copies_element && (BITS(11, 4) | 2) == 7))
		writes(effect, OR_ZERO(RD));
}

// Of the scalable vector extension. Sizes depend on the CPU, so no place in a frame is known.
static void compute_scalably(uint32_t word, struct instruction_effect *effect)
{
	bool adds_vector_length = (word & 0xffa0f000) == 0x04205000;
	bool counts = (word & 0xff20e000) == 0x0420e000 || (word & 0xffe0f800) == 0x04a05000 ||
		      (word & 0xff30c000) == 0x25208000 || (word & 0xff2ee000) == 0x0520a000;
	reads(effect, OR_ZERO(RN));
	reads(effect, OR_ZERO(RM));
	if (adds_vector_length || counts)
		effect->written = bit_of(adds_vector_length ? OR_SP(RD) : OR_ZERO(RD));
	if (BITS(29, 3) == 7) {
		effect->base = OR_SP(RN);
		effect->accessed_size = 16;
		effect->is_store = effect->is_indexed = true;
	}
}

static void write_back(struct instruction_effect *effect, int64_t offset, bool comes_first)
{
	effect->constant = comes_first ? offset : 0;
	effect->writeback = (int16_t)offset;
	if (offset)
		writes(effect, effect->base);
}

static void transfer(struct instruction_effect *effect, uint8_t number)
{
	(effect->is_store ? reads : writes)(effect, number);
	*(effect->is_store ? &effect->source : &effect->destination) = number;
}

static void transfer_pair(uint32_t word, struct instruction_effect *effect)
{
	unsigned size = BIT(26) ? 4U << BITS(30, 2) : BIT(31) ? WORD : WORD / 2;
	effect->constant = arm64_signed_bits(word, 15, 7) * size;
	effect->accessed_size = (uint16_t)(2 * size);
	effect->is_store = !BIT(22);
	if (BIT(23))
		write_back(effect, effect->constant, BIT(24));
	if (BIT(26))
		return;
	effect->second = OR_ZERO(RA);
	transfer(effect, effect->second);
	transfer(effect, OR_ZERO(RD));
	if (size == WORD)
		effect->action = effect->is_store ? ACTION_STORE_PAIR : ACTION_LOAD_PAIR;
}

static void transfer_one(uint32_t word, struct instruction_effect *effect)
{
	unsigned shift = BIT(26) && BIT(23) ? 4 : BITS(30, 2);
	bool prefetches = !BIT(26) && shift == 3 && BIT(23);
	effect->accessed_size = (uint16_t)(1U << shift);
	effect->is_store = BIT(26) ? !BIT(22) : !BITS(22, 2);
	effect->is_indexed = !BIT(24) && BIT(21);
	if (BIT(24))
		effect->constant = BITS(10, 12) << shift;
	else if (effect->is_indexed)
		reads(effect, OR_ZERO(RM));
	else if (BIT(10))
		write_back(effect, arm64_signed_bits(word, 12, 9), BIT(11));
	else
		effect->constant = arm64_signed_bits(word, 12, 9);
	if (BIT(26) || prefetches)
		return;
	transfer(effect, OR_ZERO(RD));
	effect->source_size = (uint8_t)effect->accessed_size;
	if (OR_ZERO(RD) != NO_REGISTER)
		effect->action = effect->is_store ? ACTION_STORE : ACTION_LOAD;
}

// Exclusive, ordered and atomic ones, and those of later extensions. This may overstate.
static void transfer_specially(uint32_t word, struct instruction *insn)
{
	struct instruction_effect *effect = &insn->effect;
	bool is_exclusive = BITS(24, 6) == 8 && !BIT(23);
	bool is_ordered = BITS(24, 6) == 8 && BIT(23) && !BIT(21);
	effect->accessed_size = (uint16_t)(1U << BITS(30, 2));
	effect->is_store = !(is_ordered || is_exclusive) || !BIT(22);
	if (is_ordered)
		return transfer(effect, OR_ZERO(RD));
	effect->read |= bit_of(OR_ZERO(RD)) | bit_of(OR_ZERO(RM));
	effect->written = bit_of(OR_ZERO(RD)) | (BITS(28, 2) == 3 ? 0 : bit_of(OR_ZERO(RM)));
	if (is_exclusive && BIT(21))
		effect->written |= bit_of(OR_ZERO(RA));
	if (is_exclusive)
		insn->hazard = not_stepped;
}

static void access_memory(uint32_t word, struct instruction *insn)
{
	struct instruction_effect *effect = &insn->effect;
	unsigned group = BITS(28, 2);
	if (group == 1 && !BIT(24)) { // of a constant nearby
		insn->mentions = insn->address + arm64_signed_bits(word, 5, 19) * SIZE;
		insn->hazard = "some kernels fault when they run this instruction for a probe";
		return writes(effect, BIT(26) || BITS(30, 2) == 3 ? NO_REGISTER : OR_ZERO(RD));
	}
	effect->base = OR_SP(RN);
	reads(effect, effect->base);
	if (group == 2) {
		transfer_pair(word, effect);
	} else if (group == 3 && (BIT(24) || !BIT(21) || BITS(10, 2) == 2)) {
		transfer_one(word, effect);
	} else if (group == 0 && BIT(26)) { // of several vectors, or of their elements
		effect->accessed_size = 16;
		effect->is_store = !BIT(22);
		effect->is_indexed = true;
		if (BIT(23)) {
			reads(effect, OR_ZERO(RM));
			writes(effect, effect->base);
		}
	} else {
		transfer_specially(word, insn);
	}
}

static void branch_to_register(uint32_t word, struct instruction *insn)
{
	static const enum instruction_flow flows[] = {FLOW_INDIRECT_JUMP, FLOW_CALL, FLOW_RETURN,
						      FLOW_TRAP};
	bool authenticates = BIT(11);
	insn->flow = BIT(23) ? FLOW_TRAP : flows[BITS(21, 2)];
	uint8_t through = authenticates && insn->flow == FLOW_RETURN ? ARM64_LR : OR_ZERO(RN);
	reads(&insn->effect, through);
	if (insn->flow == FLOW_RETURN && through != ARM64_LR)
		insn->flow = FLOW_INDIRECT_JUMP;
	if (through != NO_REGISTER)
		insn->jumps_through = (struct operand){OPERAND_REGISTER, {through, 0, 64}};
	insn->hazard = authenticates || insn->flow == FLOW_TRAP ? not_stepped : NULL;
}

// To sign the link register, or to strip it, leaves the address in it as it is.
static void control_system(uint32_t word, struct instruction *insn)
{
	bool is_hint = (word & 0xfffff01f) == (0xd503201f & 0xfffff01f);
	bool is_barrier = (word & 0xfffff01f) == 0xd503301f;
	insn->is_padding = word == (uint32_t)ARM64_NOP;
	(BIT(21) ? writes : reads)(&insn->effect, OR_ZERO(RD));
	if (!is_hint && !is_barrier && !BIT(21))
		insn->hazard = not_stepped;
}

static bool control(uint32_t word, struct instruction *insn)
{
	if ((word & 0xff000000) == 0xd4000000) {
		insn->flow = BITS(21, 3) == 1 ? FLOW_TRAP
			     : BITS(21, 3)    ? FLOW_BREAKPOINT
					      : FLOW_SYSTEM_CALL;
		insn->hazard = "the kernel cannot probe an instruction that traps";
		return true;
	}
	if ((word & 0xff800000) == 0xd5000000) {
		control_system(word, insn);
		return true;
	}
	insn->is_emulated = true;
	if ((word & 0xfe000000) == 0xd6000000) {
		branch_to_register(word, insn);
	} else if (BITS(26, 5) == 5) {
		insn->flow = BIT(31) ? FLOW_CALL : FLOW_JUMP;
		insn->target = insn->address + arm64_signed_bits(word, 0, 26) * SIZE;
	} else if (BITS(26, 5) == 13 || BITS(24, 8) == 0x54) { // cbz, tbz, or by a condition
		bool tests_bit = BITS(26, 5) == 13 && BIT(25);
		insn->flow = FLOW_BRANCH;
		insn->target =
			insn->address + arm64_signed_bits(word, 5, tests_bit ? 14 : 19) * SIZE;
		reads(&insn->effect, BITS(26, 5) == 13 ? OR_ZERO(RD) : NO_REGISTER);
	} else {
		return false;
	}
	return true;
}

static bool decode_group(uint32_t word, struct instruction *insn)
{
	unsigned group = BITS(25, 4);
	if ((group & 5) == 4)
		access_memory(word, insn);
	else if ((group & 7) == 5)
		compute_with_registers(word, &insn->effect);
	else if ((group & 7) == 7)
		compute_with_vectors(word, &insn->effect);
	else if (group >> 1 == 4)
		compute_with_constant(word, insn);
	else if (group >> 1 == 5)
		return control(word, insn);
	else if (group == 2 || (group == 0 && BIT(31)))
		compute_scalably(word, &insn->effect);
	else if (word >> 16 == 0) // udf, which is also what fills a gap
		*insn = (struct instruction){insn->address,	     .flow = FLOW_TRAP,
					     .length = SIZE,	     .is_padding = !word,
					     .effect = insn->effect, .hazard = not_stepped};
	else
		return false;
	return true;
}

bool arm64_decode(const struct code *code, uint64_t address, struct instruction *ret)
{
	if (address % SIZE || code->address + code->size - address < SIZE)
		return false;
	*ret = (struct instruction){.address = address,
				    .length = SIZE,
				    .effect = {.destination = NO_REGISTER,
					       .source = NO_REGISTER,
					       .second = NO_REGISTER,
					       .base = NO_REGISTER}};
	if (!decode_group(arm64_word_at(code, address), ret))
		return false;
	ret->mentions = ret->mentions ?: arm64_paged_address(code, address);
	if (!ret->hazard && arm64_is_in_exclusive_run(code, address))
		ret->hazard =
			"a probe between an exclusive load and its store would make them retry "
			"for ever";
	return true;
}
