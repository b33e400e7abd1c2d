/* Measures what a profiler takes from its target: spins on the clock and notes every pause.
 * Sample it well above the kernel's tick rate (4999 Hz, say), so that the median pause is the
 * cost of one sample. The median holds on a noisy machine; the total does not.
 *
 *   cc -O2 -g -fomit-frame-pointer stall.c -o stall
 *   ./stall SECONDS DEPTH FRAME_BYTES      every stack is main, DEPTH x descend, stall_meter
 *   cc -O2 -g -shared -fPIC stall.c -o libstall.so      for scripts
 */
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SHORTEST_PAUSE_NS = 2000, MOST_PAUSES = 1 << 20 };

static long now_ns(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000L + t.tv_nsec;
}

static int by_length(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

__attribute__((noinline)) void stall_meter(long milliseconds)
{
	static long pauses[MOST_PAUSES];
	long count = 0, total = 0;
	for (long last = now_ns(), end = last + milliseconds * 1000000; last < end;) {
		long now = now_ns();
		if (now - last > SHORTEST_PAUSE_NS && count < MOST_PAUSES)
			total += pauses[count++] = now - last;
		last = now;
	}
	qsort(pauses, count, sizeof *pauses, by_length);
	printf("pauses %ld median_us %.1f total_us %ld\n", count, pauses[count / 2] / 1e3,
	       total / 1000);
	fflush(stdout);
}

/* For a script that can call a C function, but not with a number. */
int stall_meter_for_half_a_second(void)
{
	stall_meter(500);
	return 0;
}

__attribute__((noinline)) int descend(int depth, int frame_bytes, long milliseconds)
{
	volatile char *frame = alloca(frame_bytes);
	frame[0] = 0;
	if (depth > 1)
		descend(depth - 1, frame_bytes, milliseconds);
	else
		stall_meter(milliseconds);
	return frame[0];
}

int main(int argc, char **argv)
{
	if (argc != 4) {
		fprintf(stderr, "usage: stall SECONDS DEPTH FRAME_BYTES\n");
		return 2;
	}
	volatile int status = descend(atoi(argv[2]), atoi(argv[3]), atof(argv[1]) * 1000);
	return status;
}
