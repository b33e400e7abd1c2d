// arch/arm64/patterns.c: arm64 code that is known by its bits, or by the instructions around it.
#include "arch/arm64/arm64.h"

enum { SIZE = ARM64_INSTRUCTION_SIZE, STUB_SIZE = 16, BTI_C = (int)0xd503245f };
// How far a compiler's scheduler moves an adrp from its use, and how long an atomic update is.
enum { MAX_PAIR_DISTANCE = 24, MAX_EXCLUSIVE_RUN = 16, MAX_STACK_CHECK_LENGTH = 8 };

uint32_t arm64_word_at(const struct code *code, uint64_t address)
{
	uint32_t word = 0;
	uint64_t offset = address - code->address;
	if (offset < code->size && code->size - offset >= sizeof(word))
		memcpy(&word, code->bytes + offset, sizeof(word));
	return word;
}

static bool is_adrp(uint32_t word)
{
	return (word & 0x9f000000) == 0x90000000;
}

uint64_t arm64_relative_address(uint32_t word, uint64_t address)
{
	uint64_t distance = (uint64_t)arm64_signed_bits(word, 5, 19) << 2 | arm64_bits(word, 29, 2);
	if ((word & 0x1f000000) != 0x10000000)
		return 0;
	return is_adrp(word) ? ((address >> 12) + distance) << 12 : address + distance;
}

// The constant of `add Xd, Xn, #N`, or of a load or store at [Xn, #N]; or -1.
static int64_t offset_in_page(uint32_t word)
{
	if ((word & 0xffc00000) == 0x91000000)
		return arm64_bits(word, 10, 12);
	return (word & 0x3f000000) == 0x39000000 ? (int64_t)arm64_bits(word, 10, 12) << (word >> 30)
						 : -1;
}

uint64_t arm64_paged_address(const struct code *code, uint64_t address)
{
	uint32_t user = arm64_word_at(code, address), base = arm64_bits(user, 5, 5);
	for (int i = 1; base != ARM64_SP && offset_in_page(user) >= 0 && i <= MAX_PAIR_DISTANCE;
	     i++) {
		uint64_t at = address - (uint64_t)i * SIZE;
		uint32_t word = arm64_word_at(code, at);
		bool is_store = (word & 0x0a400000) == 0x08000000,
		     is_branch = (word >> 26 & 7) == 5;
		if (arm64_bits(word, 0, 5) != base || is_store || is_branch)
			continue;
		return is_adrp(word) ? arm64_relative_address(word, at) + offset_in_page(user) : 0;
	}
	return 0;
}

bool arm64_is_in_exclusive_run(const struct code *code, uint64_t address)
{
	for (int i = 1; i <= MAX_EXCLUSIVE_RUN; i++) {
		uint32_t word = arm64_word_at(code, address - (uint64_t)i * SIZE);
		if ((word & 0x3f800000) == 0x08000000)
			return arm64_bits(word, 22, 1); // a load
	}
	return false;
}

size_t arm64_padding_length(const struct code *code)
{
	size_t done = MIN(-code->address % SIZE, code->size);
	for (uint32_t word; done < code->size; done += MIN(SIZE, code->size - done))
		if ((word = arm64_word_at(code, code->address + done)) &&
		    word != (uint32_t)ARM64_NOP && word != 0xd4d4d4d4) // lld's
			break;
	return done;
}

// Of a b or a bl, or else 0.
static uint64_t branch_target(uint32_t word, uint64_t address)
{
	return (word & 0x7c000000) == 0x14000000 ? address + arm64_signed_bits(word, 0, 26) * SIZE
						 : 0;
}

void arm64_find_references(const struct code *code, uint64_t target, bool may_be_absolute,
			   struct code_references *out)
{
	(void)may_be_absolute;
	for (uint64_t at = align_up(code->address, SIZE); at - code->address < code->size;
	     at += SIZE) {
		uint32_t word = arm64_word_at(code, at);
		if (branch_target(word, at) == target)
			vec_push(out, (struct code_reference){at, word >> 31 ? REFERENCE_CALL
									     : REFERENCE_JUMP});
		else if (offset_in_page(word) == (int64_t)(target % 4096)
				 ? arm64_paged_address(code, at) == target
				 : !is_adrp(word) && arm64_relative_address(word, at) == target)
			vec_push(out, (struct code_reference){at, REFERENCE_OTHER});
	}
}

uint64_t arm64_last_call_target(const struct code *code)
{
	uint64_t at = code->address + code->size - SIZE;
	uint32_t word = arm64_word_at(code, at);
	return word >> 31 ? branch_target(word, at) : 0;
}

// The check loads the limit from the goroutine, and ends with a b.ls.
uint64_t arm64_after_go_stack_check(const struct code *function)
{
	bool loads_limit = (arm64_word_at(function, function->address) & 0xffffc3e0) == 0xf9400380;
	for (uint64_t i = 1; loads_limit && i < MAX_STACK_CHECK_LENGTH; i++)
		if ((arm64_word_at(function, function->address + i * SIZE) & 0xff00001f) ==
		    0x54000009)
			return function->address + (i + 1) * SIZE;
	return function->address;
}

// [bti c;] adrp x16, page; ldr x17, [x16, #offset]; add; [autia1716;] br x17; [nop]
struct plt_stub arm64_read_plt_stub(const struct plt_section *plt, size_t offset)
{
	struct code code = {plt->arch, plt->code, plt->size, plt->address};
	uint64_t start = plt->address + offset;
	uint64_t at = start + (arm64_word_at(&code, start) == (uint32_t)BTI_C ? SIZE : 0);
	if ((arm64_word_at(&code, at) & 0x9f00001f) != 0x90000010 ||
	    (arm64_word_at(&code, at + SIZE) & 0xffc003ff) != 0xf9400211)
		return (struct plt_stub){.size = SIZE};
	return (struct plt_stub){at - start + STUB_SIZE, PLT_SLOT,
				 arm64_paged_address(&code, at + SIZE)};
}

// In the vDSO: mov x8, #139; svc #0. The registers follow a siginfo, the start of a ucontext, and
// the address of the fault.
const struct library_stubs arm64_stubs = {
	.sigreturns =
		(const struct sigreturn_stub[]){
			{"\x68\x11\x80\xd2\x01\0\0\xd4", 2UL * SIZE,
			 .context_offset = 128 + 176 + 8},
			{0},
		},
	.sigcontext_words = arm64_same_order,
};
