// arch/x86/patterns.c: x86 code that is known by its bytes, where decoding would be too slow or
// would say too little.
#include "arch/x86/x86.h"
#include "base/cursor.h"

#include <elf.h>

enum { CALL = 0xe8, JUMP = 0xe9, SHORT_JUMP = 0xeb, CALL_SIZE = 5 };
enum { STUB_SIZE = 16, SHORT_STUB_SIZE = 8 };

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

size_t x86_padding_length(const struct code *code)
{
	size_t done = 0;
	for (size_t length; (length = filler_length(code->bytes + done, code->size - done));)
		done += length;
	return done;
}

// A branch, or an operand relative to the pc.
static bool precedes_offset(uint8_t byte)
{
	return (byte & 0xf0) == 0x80 || (byte & 0xc7) == 0x05;
}

// A move of a constant into a register.
static bool precedes_address(uint8_t byte)
{
	return (byte & 0xf8) == 0xb8;
}

void x86_find_references(const struct code *code, uint64_t target, bool may_be_absolute,
			 struct code_references *out)
{
	for (size_t at = 0; at + 2 <= code->size; at++) {
		uint8_t opcode = code->bytes[at];
		uint64_t address = code->address + at;
		if (opcode == SHORT_JUMP && address + 2 + (int8_t)code->bytes[at + 1] == target)
			vec_push(out, (struct code_reference){address, REFERENCE_SHORT_JUMP});
		if (at + CALL_SIZE > code->size)
			continue;
		int32_t field;
		memcpy(&field, code->bytes + at + 1, sizeof(field));
		bool is_relative = address + CALL_SIZE + field == target;
		if (is_relative && (opcode == CALL || opcode == JUMP))
			vec_push(out,
				 (struct code_reference){address, opcode == CALL ? REFERENCE_CALL
										 : REFERENCE_JUMP});
		else if ((is_relative && precedes_offset(opcode)) ||
			 (may_be_absolute && (uint64_t)field == target && precedes_address(opcode)))
			vec_push(out, (struct code_reference){address, REFERENCE_OTHER});
	}
}

uint64_t x86_last_call_target(const struct code *code)
{
	struct cursor c = cursor_over(code->bytes, code->size);
	cursor_seek(&c, code->size - CALL_SIZE);
	if (cursor_u8(&c) != CALL)
		return 0;
	return code->address + code->size + extend_bits(cursor_le32(&c), 32, true);
}

static bool skip(struct cursor *c, const char *bytes)
{
	size_t size = strlen(bytes);
	return cursor_left(c) >= size && memcmp(c->data + c->pos, bytes, size) == 0 &&
	       cursor_take(c, size);
}

struct plt_stub x86_read_plt_stub(const struct plt_section *plt, size_t offset)
{
	struct cursor c = cursor_over(plt->code, plt->size);
	cursor_seek(&c, offset);
	struct plt_stub stub = {.size = STUB_SIZE};
	bool is_64 = plt->arch->word_size == 8;
	size_t start = c.pos;
	skip(&c, is_64 ? "\xf3\x0f\x1e\xfa" : "\xf3\x0f\x1e\xfb"); // endbr
	if (skip(&c, "\x68")) {					   // push $relocation
		stub.kind = PLT_RELOCATION;
		stub.value = cursor_le32(&c) / (is_64 ? 1 : sizeof(Elf32_Rel));
		return stub;
	}
	if (skip(&c, "\x41\xbb")) // mov $relocation, %r11d
		cursor_le32(&c);
	skip(&c, "\xf2");				// bnd
	bool from_got = !is_64 && skip(&c, "\xff\xa3"); // jmp *offset(%ebx)
	if (!from_got && !skip(&c, "\xff\x25"))		// jmp *address
		return stub;
	uint64_t operand = extend_bits(cursor_le32(&c), 32, true);
	stub.kind = PLT_SLOT;
	stub.value = is_64 ? plt->address + c.pos + operand
			   : (uint32_t)(operand + (from_got ? plt->got : 0));
	if ((skip(&c, "\x66\x90") || skip(&c, "\x90")) && c.pos - start == SHORT_STUB_SIZE)
		stub.size = SHORT_STUB_SIZE;
	return stub;
}

static bool is_clone_tail(const struct code *gap)
{
	// syscall; test %rax or %eax; jl error; jz child; ret
	static const char end[] = "\x74\x01\xc3";
	return (gap->size == 9 || gap->size == 10) && !memcmp(gap->bytes, "\x0f\x05", 2) &&
	       !memcmp(gap->bytes + gap->size - strlen(end), end, strlen(end));
}

#define BYTES(text) .bytes = (text), .size = sizeof(text) - 1

const struct library_stubs x86_64_stubs = {
	.sigreturns =
		(const struct sigreturn_stub[]){
			{BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), .context_offset = 40},
			{BYTES("\xb8\x0f\0\0\0\x0f\x05"), .context_offset = 40},
			{0},
		},
	.sigcontext_words =
		(const uint8_t[]){13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16},
	.context_start = "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff",
	.is_clone_tail = is_clone_tail,
};

const struct library_stubs i386_stubs = {
	.sigreturns =
		(const struct sigreturn_stub[]){
			{BYTES("\xb8\xad\0\0\0\xcd\x80"), .context_offset = 160},
			{BYTES("\x58\xb8\x77\0\0\0\xcd\x80"), .context_offset = 4, .pops = true},
			{0},
		},
	.sigcontext_words = (const uint8_t[]){11, 10, 9, 8, 7, 6, 5, 4, 14},
	.context_start = "\x8d\x24\x9c\x83\x3c\x24",
};
