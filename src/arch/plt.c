#include "arch/plt.h"

#include "base/cursor.h"

#include <elf.h>

enum { STUB_SIZE = 16, SHORT_STUB_SIZE = 8 };

static bool skip(struct cursor *c, const char *bytes)
{
	size_t size = strlen(bytes);
	return cursor_left(c) >= size && memcmp(c->data + c->pos, bytes, size) == 0 &&
	       cursor_take(c, size);
}

static struct plt_stub x86_stub(const struct plt_section *plt, struct cursor c)
{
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

// adrp x16, page; ldr x17, [x16, #offset]; add; br x17
static struct plt_stub arm64_stub(const struct plt_section *plt, struct cursor c)
{
	uint64_t pc = plt->address + c.pos;
	uint32_t adrp = cursor_le32(&c), ldr = cursor_le32(&c);
	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return (struct plt_stub){.size = sizeof(adrp)};
	uint64_t pages = extend_bits((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21, true);
	return (struct plt_stub){STUB_SIZE, PLT_SLOT,
				 ((pc >> 12) + pages) * 4096 + (ldr >> 10 & 0xfff) * 8};
}

struct plt_stub plt_stub_at(const struct plt_section *plt, size_t offset)
{
	struct cursor c = cursor_over(plt->code, plt->size);
	cursor_seek(&c, offset);
	return plt->arch == &arch_arm64 ? arm64_stub(plt, c) : x86_stub(plt, c);
}
