/* Uses CPU time in a function that a profile shows by name. */
#include <time.h>

static long cpu_microseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noinline, noclone)) static void burn(long milliseconds)
{
	for (long end = cpu_microseconds() + milliseconds * 1000; cpu_microseconds() < end;)
		for (volatile int i = 0; i < 10000; i++)
			continue;
}
