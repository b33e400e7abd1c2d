/* Two threads take two mutexes in opposite orders, and a third waits behind them. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t all;

static void *work(void *argument)
{
	long number = (long)argument;
	if (number < 2)
		pthread_mutex_lock(&locks[number]);
	printf("%ld %d\n", number, gettid());
	fflush(stdout);
	pthread_barrier_wait(&all);
	pthread_mutex_lock(&locks[number == 0]);
	return NULL;
}

int main(void)
{
	pthread_t thread;
	pthread_barrier_init(&all, NULL, 3);
	for (long number = 0; number < 3; number++)
		pthread_create(&thread, NULL, work, (void *)number);
	return pthread_join(thread, NULL);
}
