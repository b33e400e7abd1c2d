// Hits one marker and one function back to back.
//
//	probed_loop HITS [threads N | fork | wait]
//
// It prints the nanoseconds that a hit took. With `wait`, it does all that for each line of its
// input, and also prints the marker's semaphore.
#define _SDT_HAS_SEMAPHORES 1
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

volatile unsigned short loop_tick_semaphore __attribute__((section(".probes")));
static long hits;

__attribute__((noinline)) void tick(long number)
{
	DTRACE_PROBE2(loop, tick, number, number % 3 ? "other" : "third");
}

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

// The median over batches leaves out the time when others had the CPU.
static void *run(void *unused)
{
	enum { BATCHES = 301 };
	double took[BATCHES];
	long number = 0, size = hits / BATCHES + 1;
	size_t done = 0;
	while (number < hits) {
		double start = now_ns();
		long first = number;
		while (number < hits && number < first + size)
			tick(number++);
		took[done++] = (now_ns() - start) / (double)(number - first);
	}
	qsort(took, done, sizeof(*took), compare);
	fprintf(stderr, "%.0f ns a hit\n", done ? took[done / 2] : 0);
	return unused;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[2] : "";
	pthread_t threads[64];
	int thread_count = argc > 3 ? atoi(argv[3]) % 64 : 0;
	hits = argc > 1 ? atol(argv[1]) : 1;
	if (strcmp(mode, "wait") == 0) {
		for (char line[8]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
			run(NULL);
			printf("%d\n", loop_tick_semaphore);
		}
		return 0;
	}
	if (strcmp(mode, "fork") == 0) {
		pid_t child = fork();
		if (child == 0)
			sleep(1);
		run(NULL);
		return child < 0 || (child > 0 && wait(NULL) != child);
	}
	for (int i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, run, NULL);
	for (int i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	if (!thread_count)
		run(NULL);
	return 0;
}
