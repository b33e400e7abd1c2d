// Replaces its hot code with a copy, as helpers for huge pages do, and then runs it.
//
//	-DBY_MMAP, -DBY_MREMAP, -DBY_MEMFD	how
//	-DHIDDEN				its calls have no constants to know it by
//	-DHELPER, -DHELPED			it is a library that moves the code of the program
//
// With an argument, it waits for a line of input before the move and after it.
#define _GNU_SOURCE 1
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef HIDDEN
static volatile int zero;
#define FLAGS(flags) ((flags) + zero)
#else
#define FLAGS(flags) (flags)
#endif

void move_code(char *code, size_t size);

#ifndef HELPED
__attribute__((noinline)) void move_code(char *code, size_t size)
{
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(copy, code, size);
#if defined BY_MREMAP
	mprotect(copy, size, FLAGS(PROT_READ | PROT_EXEC));
	mremap(copy, size, size, FLAGS(MREMAP_MAYMOVE | MREMAP_FIXED), code);
#elif defined BY_MEMFD
	int fd = memfd_create("code", 0);
	if (write(fd, copy, size) > 0)
		mmap(code, size, FLAGS(PROT_READ | PROT_EXEC), FLAGS(MAP_SHARED | MAP_FIXED), fd,
		     0);
#else
	(void)mmap(code, size, PROT_READ | PROT_WRITE,
		   FLAGS(MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED), -1, 0);
	memcpy(code, copy, size);
	mprotect(code, size, FLAGS(PROT_READ | PROT_EXEC));
#endif
}
#endif

#ifndef HELPER
extern char __start_moved[], __stop_moved[];
static volatile int calls;

__attribute__((noipa, section("moved"), aligned(4096))) void hot(void)
{
	calls++;
}
__asm__(".pushsection moved,\"ax\"\n.subsection 1\n.balign 4096\n.popsection");

__attribute__((noipa)) void cold(void)
{
	calls++;
}

static void wait_at(const char *place)
{
	puts(place);
	fflush(stdout);
	getchar();
}

int main(int argc, char **argv)
{
	(void)argv;
	if (argc > 1)
		wait_at("ready");
	move_code(__start_moved, (size_t)(__stop_moved - __start_moved));
	if (argc > 1)
		wait_at("moved");
	hot();
	cold();
	puts("finished");
	return 0;
}
#endif
