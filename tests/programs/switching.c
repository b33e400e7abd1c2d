/* Two threads pass a byte to and fro for a second and a half, and the first prints for how long it
 * has waited in each function. The second spins before it answers. With an argument, the last wait
 * never ends. */
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *answer(void *unused)
{
	for (double seconds; read(there[0], &seconds, sizeof(seconds)) > 0;) {
		for (double end = now() + seconds; now() < end;)
			continue;
		if (write(back[1], "", 1) < 0)
			break;
	}
	return unused;
}

static inline __attribute__((always_inline)) double ask(double seconds)
{
	char byte;
	double start = now();
	return write(there[1], &seconds, sizeof(seconds)) > 0 && read(back[0], &byte, 1)
		       ? now() - start
		       : 0;
}

__attribute__((noipa)) double brief(void)
{
	return ask(10e-6);
}

__attribute__((noipa)) double longer(void)
{
	return ask(60e-6);
}

__attribute__((noipa)) double once(double seconds)
{
	return ask(seconds);
}

int main(int argc, char **argv)
{
	(void)argv;
	// Starting a thread can wait for long, while the host moves a process between cgroups.
	double entered = now();
	pthread_t thread;
	if (pipe(there) || pipe(back) || pthread_create(&thread, NULL, answer, NULL))
		return 1;
	double waited[3] = {0}, start = now();
	while (now() < start + 1.5) {
		waited[0] += brief() + brief();
		waited[1] += longer();
		if (!waited[2] && now() > start + 1)
			waited[2] = once(argc > 1 ? 600 : 0.1);
	}
	printf("brief %f longer %f once %f all %f\n", waited[0], waited[1], waited[2],
	       now() - entered);
	return 0;
}
