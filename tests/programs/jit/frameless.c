// frameless SECONDS [MAP]: generated code of which only `outer` keeps a frame pointer. Following
// that from `inner` would skip it. With MAP, it writes a perf map that names `outer` alone.
#include "../spin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern const char outer[], inner[], end[];
__asm__(".section .rodata\n"
	"outer: push %rbp\n mov %rsp,%rbp\n call inner\n pop %rbp\n ret\n"
	"inner: push %rbx\n sub $32,%rsp\n mov $2000000,%ebx\n"
	"1: dec %ebx\n jnz 1b\n call *%rdi\n add $32,%rsp\n pop %rbx\n ret\n"
	"end:\n .text\n");

SEPARATE void callback(void)
{
	spin(0.001);
	STAY();
}

int main(int argc, char **argv)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(page, outer, (size_t)(end - outer));
	if (argc > 2) {
		char path[64];
		snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
		FILE *map = fopen(path, "w");
		fprintf(map, "%p %tx outer\n", page, inner - outer);
		fclose(map);
	}
	for (double seconds = strtod(argv[1], NULL); cpu_seconds() < seconds;)
		((void (*)(void (*)(void)))page)(callback);
	sleep(1); // for its code to be read
	return 0;
}
