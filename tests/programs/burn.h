/* Uses CPU time in a function that a profile shows by name. */
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static long cpu_microseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A thread that only computes gives up its CPU when a tracer stops it. */
static long stops(void)
{
	enum { THIS_THREAD = 1 }; /* RUSAGE_THREAD, which needs _GNU_SOURCE */
	struct rusage usage;
	getrusage(THIS_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* It goes on for up to two more seconds until it has been stopped $STOPS_PER_SPIN times. */
__attribute__((noinline, noclone)) static void burn(long milliseconds)
{
	long enough = stops() + atol(getenv("STOPS_PER_SPIN") ?: "0");
	long end = cpu_microseconds() + milliseconds * 1000;
	while (cpu_microseconds() < end || (stops() < enough && cpu_microseconds() < end + 2000000))
		for (volatile int i = 0; i < 10000; i++)
			continue;
}
