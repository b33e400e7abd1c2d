/* A dispatch function that only a helper's message gives away, and two objects with names. */
#include "burn.h"

#include <stdio.h>

struct object {
	const char *name;
} objects[] = {{"named"}, {NULL}};
struct object *volatile current;

__attribute__((noinline)) static void complain(void)
{
	puts("bad opcode");
}

__attribute__((noinline)) static void dispatch(int is_bad)
{
	if (is_bad)
		complain();
	for (int i = 0; i < 2; i++) {
		current = &objects[i];
		burn(100);
	}
	__asm__ volatile(".fill 600, 1, 0x90");
}

int main(int argc, char **argv)
{
	dispatch(argc > 1);
	return 0;
}
