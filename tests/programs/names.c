// Code of every kind that needs a name: inlined, split, cloned, aliased and discarded.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INLINED static inline __attribute__((always_inline))

static volatile int sink;

INLINED int innermost(int x)
{
	sink = x;
	return x * sink;
}

INLINED int middle(int x)
{
	int sum = 0;
	for (int i = 0; i < x; i++)
		sum += innermost(i);
	return sum;
}

__attribute__((noinline, cold)) static void complain(const char *text)
{
	fputs(text, stderr);
}

__attribute__((noinline)) int has_cold_part(int x)
{
	if (x == 12345) {
		complain("odd\n");
		complain(getenv("HOME"));
		abort();
	}
	return middle(x) + 1;
}

__attribute__((noinline)) static int gets_cloned(int x, int step)
{
	return middle(x) * step + (int)strlen(getenv("PATH"));
}

__attribute__((noinline)) int __private_alias(int x)
{
	return innermost(x) + 3;
}
int public_alias(int x) __attribute__((weak, alias("__private_alias")));

// Long enough to overlap real code once --gc-sections has moved its DWARF to address 0.
int discarded(int x)
{
	__asm__ volatile(".skip 16384, 0x90");
	return middle(x);
}

int main(int argc, char **argv)
{
	(void)argv;
	return has_cold_part(argc) + gets_cloned(argc, 7) + gets_cloned(argc + 1, 7) +
		       public_alias(argc) ==
	       -1;
}
