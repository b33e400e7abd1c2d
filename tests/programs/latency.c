/* Serves 1,000 requests of known sizes, of which three are slow. Markers enclose each. */
#include <sys/sdt.h>
#include <unistd.h>

volatile long sink;

__attribute__((noipa)) void reserve(long size)
{
	sink += size;
}

__attribute__((noipa)) void small(void)
{
	reserve(10);
	sink++;
}

__attribute__((noipa)) void large(void)
{
	reserve(1000);
	sink++;
}

__attribute__((noipa)) long serve(int id, const char *kind, long size)
{
	if (id % 300 == 7 && id > 7)
		usleep(100 * id);
	(id % 10 ? small : large)();
	return *kind + size;
}

int main(void)
{
	DTRACE_PROBE1(shop, done, -1);
	for (int id = 1; id <= 1000; id++) {
		DTRACE_PROBE(shop, start);
		serve(id, id % 2 ? "odd" : "even", (long)id * id * (id % 2 ? 1 : -1));
		DTRACE_PROBE1(shop, done, id);
	}
	return 0;
}
