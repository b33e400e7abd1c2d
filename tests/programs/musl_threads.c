// Spends its time in the C library, on two threads.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double seconds;

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static double cpu_time(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((noipa)) static void churn(void)
{
	for (double end = cpu_time() + seconds; cpu_time() < end;) {
		for (int i = 0; i < 200; i++) {
			char *text = malloc(100 + i);
			int numbers[20];
			snprintf(text, 100, "%f %d %s %#x", i / 3., i, "text", i);
			for (int k = 0; k < 20; k++)
				numbers[k] = rand() % 1000;
			numbers[0] = (int)strtod(text, NULL);
			qsort(numbers, 20, sizeof(*numbers), compare);
			free(text);
		}
	}
}

static void *thread_main(void *result)
{
	churn();
	return result;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	seconds = argc > 1 ? atof(argv[1]) : 1;
	churn();
	pthread_create(&thread, NULL, thread_main, NULL);
	return pthread_join(thread, NULL);
}
