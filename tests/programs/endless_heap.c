// An allocator that never touches its blocks, so that it can give out more than truestack follows.
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

static volatile uintptr_t next = 1UL << 32;

__attribute__((noipa)) uintptr_t je_malloc(size_t size)
{
	return next += size;
}

__attribute__((noipa)) void je_free(uintptr_t block)
{
	next = block;
}

int main(void)
{
	for (int i = 0; i < 400000; i++) {
		je_malloc(1 << 20);
		if (i % 10000 == 0)
			usleep(20000);
	}
	return 0;
}
