// forged_vdso MILLISECONDS: a 32-bit process that renames a function in its own copy of the vDSO,
// says so, and then keeps calling the kernel through it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char *vdso = (char *)getauxval(AT_SYSINFO_EHDR);
	char *name = memmem(vdso, 4096, "__kernel_vsyscall", strlen("__kernel_vsyscall"));
	int memory = open("/proc/self/mem", O_WRONLY);
	if (argc < 2 || !name || pwrite64(memory, "__forged", 8, (size_t)name) != 8)
		return 1;
	puts("forged");
	fflush(stdout);
	while (clock() < atol(argv[1]) * (CLOCKS_PER_SEC / 1000))
		getppid();
	return 0;
}
