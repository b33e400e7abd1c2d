#include <pthread.h>

void goCallback(void), c_leaf(void), c_middle(void), c_thread(void), goGrow(void), c_moving(void);

// It moves Go's own thread-local away from where it is in a program without C.
__thread volatile long rounds;

__attribute__((noinline)) void c_leaf(void)
{
	for (rounds = 0; rounds < 300000; rounds++)
		;
}

__attribute__((noinline)) void c_middle(void)
{
	goCallback();
	rounds++;
}

void c_moving(void)
{
	goGrow();
	c_leaf();
	rounds++;
}

static void *thread_main(void *unused)
{
	for (int i = 0; i < 10; i++)
		c_middle();
	return unused;
}

void c_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, thread_main, NULL);
	pthread_join(thread, NULL);
}
