// Code that is not simply where its file's one code segment was mapped.
//
//	placed_code SECONDS [moved|replaced]
//
// "moved" copies the section `hot` to anonymous pages at its own address, as programs do that want
// huge pages. "replaced" puts other code there. It prints a line once that is done.
#include "spin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

extern char __start_hot[], __stop_hot[];
static double seconds;

__attribute__((noipa, section("hot"), aligned(4096))) void hot_outer(void (*callee)(void))
{
	callee();
	STAY();
}
__asm__(".pushsection hot,\"ax\"\n.subsection 1\n.balign 4096\n.popsection");

__attribute__((noipa)) void work(void)
{
	for (int i = 0; i < 1000; i++)
		spin(seconds / 1000);
	STAY();
}

int main(int argc, char **argv)
{
	// push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
	static const unsigned char other[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
	static char copy[1 << 14];
	size_t size = (size_t)(__stop_hot - __start_hot);
	seconds = atof(argv[1]);
	if (argc > 2) {
		if (!strcmp(argv[2], "moved"))
			memcpy(copy, __start_hot, size);
		else
			memcpy(copy, other, sizeof(other));
		char *pages = mmap(__start_hot, size, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		mprotect(memcpy(pages, copy, size), size, PROT_READ | PROT_EXEC);
	}
	puts("placed");
	fflush(stdout);
	hot_outer(work);
	return 0;
}
