// Takes 500 page faults slowly and then 20,000 fast, so that perf has to raise its period.
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, FEW = 500, MANY = 20000 };

__attribute__((noipa)) static void few_faults(char *pages)
{
	for (long i = 0; i < FEW; i++) {
		pages[i * PAGE] = 1;
		usleep(200);
	}
}

__attribute__((noipa)) static void many_faults(volatile char *pages)
{
	for (long i = 0; i < MANY; i++)
		pages[i * PAGE] = 1;
}

int main(void)
{
	size_t size = (size_t)(FEW + MANY) * PAGE;
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(pages, size, MADV_NOHUGEPAGE);
	few_faults(pages);
	many_faults(pages + FEW * PAGE);
	return 0;
}
