/* requests COUNT: handles that many requests, each with a number of its own. */
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) void handle(int request)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 2500; clock() < end;)
		for (volatile int i = 0; i < 1000 + (request < 0); i++)
			continue;
}

int main(int argc, char **argv)
{
	for (int i = 0; argc > 1 && i < atoi(argv[1]); i++)
		handle(i);
	return 0;
}
