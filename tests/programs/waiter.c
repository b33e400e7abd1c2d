// Waits in known ways: waiter MODE [SECONDS]. Prints what it measured or what went wrong.
#define _GNU_SOURCE 1
#include "spin.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

static double wall_seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

SEPARATE double nap(double seconds)
{
	double start = wall_seconds();
	usleep((useconds_t)(seconds * 1e6));
	return wall_seconds() - start;
}

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

SEPARATE void *wait_for_lock(void *unused)
{
	pthread_setname_np(pthread_self(), "locked");
	pthread_mutex_lock(&held);
	STAY();
	return unused;
}

SEPARATE void *wait_in_epoll(void *unused)
{
	struct epoll_event event;
	epoll_wait(epoll_create1(0), &event, 1, -1);
	printf("epoll_wait returned: %s\n", strerror(errno));
	exit(1);
	return unused;
}

SEPARATE void *wait_in_write(void *unused)
{
	static char much[1 << 20];
	int ends[2];
	if (pipe(ends) == 0)
		printf("write returned %zd\n", write(ends[1], much, sizeof(much)));
	exit(1);
	return unused;
}

SEPARATE void *keep_busy(void *unused)
{
	spin(60);
	STAY();
	return unused;
}

SEPARATE void hang(void)
{
	void *(*const ways[])(void *) = {wait_for_lock, wait_in_epoll, wait_in_write, keep_busy};
	pthread_t id;
	pthread_mutex_lock(&held);
	for (int i = 0; i < 4; i++)
		pthread_create(&id, NULL, ways[i], NULL);
	nap(0.1);
	puts("ready");
	fflush(stdout);
	getchar();
}

static volatile sig_atomic_t received;

static void count_signal(int number)
{
	(void)number;
	received++;
}

// Real-time signals queue, so every one that is sent has to arrive.
static int count_signals(double seconds)
{
	int sent = 0;
	signal(SIGRTMIN, count_signal);
	for (; cpu_seconds() < seconds; sent++)
		raise(SIGRTMIN);
	printf("%d signals missing\n", sent - received);
	return 7;
}

static void *spin_briefly(void *barrier)
{
	pthread_barrier_wait(barrier);
	spin(0.0005);
	return NULL;
}

static void many_threads(void)
{
	enum { COUNT = 1000 };
	static pthread_t ids[COUNT];
	pthread_barrier_t barrier;
	pthread_barrier_init(&barrier, NULL, COUNT);
	for (int i = 0; i < COUNT; i++)
		pthread_create(&ids[i], NULL, spin_briefly, &barrier);
	for (int i = 0; i < COUNT; i++)
		pthread_join(ids[i], NULL);
}

static void *exec_from_thread(void *argv)
{
	execv(*(char **)argv, argv);
	return NULL;
}

int main(int argc, char **argv)
{
	double seconds = argc > 2 ? strtod(argv[2], NULL) : 0, slept = 0;
	pthread_t id;
	if (strcmp(argv[1], "hang") == 0)
		hang();
	if (strcmp(argv[1], "signals") == 0)
		return count_signals(seconds);
	if (strcmp(argv[1], "threads") == 0)
		many_threads();
	if (strcmp(argv[1], "exec") == 0 &&
	    pthread_create(&id, NULL, exec_from_thread, argv + 2) == 0)
		pause();
	for (int i = 0; strcmp(argv[1], "forks") == 0 && i < 1000; i++)
		if (fork() == 0 || wait(NULL) < 0)
			_exit(0);
	for (int i = 0; strcmp(argv[1], "alternate") == 0 && i < 5; i++) {
		slept += nap(seconds / 5);
		spin(seconds / 10);
	}
	printf("slept %f\n", slept);
	return 0;
}
