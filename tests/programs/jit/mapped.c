// mapped [PATH]: a JIT that reuses one address for two functions, and says so in its perf map.
// With an argument, the map is a symlink to that path.
#include "../spin.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

SEPARATE void as_first(void)
{
	spin(0.4);
	STAY();
}

SEPARATE void as_second(void)
{
	spin(0.4);
	STAY();
}

int main(int argc, char **argv)
{
	// push rbp; mov rbp,rsp; call rdi; pop rbp; ret
	static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
	void *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void (*run)(void (*)(void)) = memcpy(page, code, sizeof(code));
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	if (argc > 1)
		symlink(argv[1], path);
	FILE *map = argc > 1 ? stdout : fopen(path, "w");
	fprintf(map, "nonsense\n%lx 8 first;</script>\n", (unsigned long)page);
	fflush(map);
	run(as_first);
	usleep(400000);
	fprintf(map, "%lx 8 JS:*second /app.js:3:14\n", (unsigned long)page);
	fflush(map);
	run(as_second);
	return 0;
}
