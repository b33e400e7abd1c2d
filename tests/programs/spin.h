// What the sampled programs do at the top of their stacks.
#pragma once

#include <time.h>

#define SEPARATE __attribute__((noinline))
// Keeps the call before it from becoming a jump.
#define STAY() __asm__ volatile("" ::: "memory")

static inline double cpu_seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static SEPARATE __attribute__((unused)) void spin(double seconds)
{
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}
