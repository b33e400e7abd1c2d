// Allocates in every way, and prints how many bytes each function has asked for and still has.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#ifdef __GLIBC__
#include <new>
#endif

#define WAY extern "C" __attribute__((noinline, optimize("no-optimize-sibling-calls"))) void

enum { ROUNDS = 4000, MIB = 1 << 20 };
static void *volatile kept;
static volatile size_t too_much = 1UL << 60;

static void tell(const char *function, size_t allocated, size_t in_use)
{
	printf("%s %zu %zu\n", function, allocated, in_use);
}

WAY by_malloc()
{
	for (int i = 0; i < 10 * ROUNDS; i++)
		free(kept = malloc(2000));
	tell(__func__, 10UL * ROUNDS * 2000, 0);
}

WAY by_calloc()
{
	for (int i = 0; i < ROUNDS; i++)
		free(kept = calloc(100, 80));
	tell(__func__, ROUNDS * 8000UL, 0);
}

WAY by_realloc()
{
	for (int i = 0; i < ROUNDS; i++) {
		kept = NULL;
		kept = realloc(kept, 2000);
		free(kept = realloc(kept, 6000));
	}
	tell(__func__, ROUNDS * 8000UL, 0);
}

WAY by_alignment()
{
	for (int i = 0; i < ROUNDS; i++) {
		void *block = NULL;
		if (posix_memalign(&block, 64, 4000) == 0)
			free(kept = block);
		free(kept = aligned_alloc(256, 2048));
		free(kept = memalign(128, 2000));
	}
	tell(__func__, ROUNDS * 8048UL, 0);
}

// The allocator gets these from mmap, which must not count them again.
WAY large_blocks()
{
	for (int i = 0; i < 8; i++)
		free(kept = malloc(40UL * MIB));
	kept = malloc(48UL * MIB);
	tell(__func__, 368UL * MIB, 48UL * MIB);
}

WAY by_mmap()
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	kept = mmap(NULL, 1024UL * MIB, PROT_NONE, flags, -1, 0); // only reserved
	char *area = (char *)mmap(NULL, 16UL * MIB, PROT_READ | PROT_WRITE, flags, -1, 0);
	area = (char *)mremap(area, 16UL * MIB, 32UL * MIB, MREMAP_MAYMOVE);
	munmap(area + 4L * MIB, 8UL * MIB);
	// Only a part moves, and the rest stays in use.
	kept = mremap(area + 12L * MIB, 4UL * MIB, 6UL * MIB, MREMAP_MAYMOVE);
	tell(__func__, 54UL * MIB, 26UL * MIB);
}

#ifdef __GLIBC__
WAY by_new()
{
	for (int i = 0; i < ROUNDS; i++) {
		char *block = new char[8000];
		kept = block;
		if (i >= ROUNDS / 2)
			delete[] block;
	}
	tell(__func__, ROUNDS * 8000UL, ROUNDS * 4000UL);
}

WAY refused()
{
	kept = malloc(too_much);
	try {
		kept = getenv("NEW_ABORTS") ? NULL : new char[too_much];
	} catch (const std::bad_alloc &) {
		kept = NULL;
	}
	tell(__func__, 0, 0);
}
#endif

// Its blocks are freed by another thread.
static void *blocks[ROUNDS];

WAY handed_over()
{
	for (void *&block : blocks)
		block = malloc(8000);
	tell(__func__, ROUNDS * 8000UL, 0);
}

static void *free_all(void *)
{
	for (void *block : blocks)
		free(block);
	return NULL;
}

WAY leak()
{
	for (int i = 0; i < 4 * ROUNDS; i++)
		kept = malloc(6000);
	tell(__func__, 4UL * ROUNDS * 6000, 4UL * ROUNDS * 6000);
}

int main(int argc, char **)
{
	static char output[BUFSIZ]; // or the first function to print would allocate it
	setvbuf(stdout, output, _IOFBF, sizeof(output));
	if (argc > 1) // until truestack is there
		getchar();
	by_malloc();
	by_calloc();
	by_realloc();
	by_alignment();
	large_blocks();
	by_mmap();
#ifdef __GLIBC__
	refused();
	by_new();
#endif
	handed_over();
	pthread_t thread;
	pthread_create(&thread, NULL, free_all, NULL);
	pthread_join(thread, NULL);
	leak();
	return 0;
}
