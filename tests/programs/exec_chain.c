// exec_chain COUNT: runs itself again that many times, each time from a second thread beside a
// busy one. Each run takes a signal, which would stop it if a tracer had forgotten it.
#include "spin.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *keep_busy(void *unused)
{
	spin(60);
	return unused;
}

// With so many arguments, the exec takes long enough for a sample to meet it.
static void *run_next(void *arguments)
{
	static char *next[20000];
	char **argv = arguments, count[16];
	snprintf(count, sizeof(count), "%d", atoi(argv[1]) - 1);
	for (size_t i = 0; i + 1 < sizeof(next) / sizeof(*next); i++)
		next[i] = i ? count : argv[0];
	spin(0.005);
	execv(next[0], next);
	abort();
}

int main(int argc, char **argv)
{
	raise(SIGURG);
	if (argc < 2 || !atoi(argv[1]))
		return puts("done") < 0;
	pthread_t thread;
	if (pthread_create(&thread, NULL, keep_busy, NULL) ||
	    pthread_create(&thread, NULL, run_next, argv))
		return 1;
	keep_busy(NULL);
	return 1;
}
