// stack_shapes SHAPE MILLISECONDS: spends CPU time under a known chain of calls.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))

static volatile unsigned sink;
static long milliseconds;
static int makes_system_calls;

FRAME static void leaf(void)
{
	for (unsigned i = 0; i < 200000; i++)
		sink += i;
}

FRAME static void middle(void)
{
	clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
	while (clock() < end) {
		for (int i = 0; makes_system_calls && i < 1000; i++)
			syscall(SYS_getppid);
		if (!makes_system_calls)
			leaf();
	}
	sink++;
}

FRAME static void *outer(void *unused)
{
	middle();
	sink++;
	return unused;
}

FRAME static void large(void)
{
	volatile char bytes[20000];
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = 1;
	outer(NULL);
	sink += bytes[1];
}

FRAME static void handler(int number)
{
	outer(NULL);
	sink += number;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	milliseconds = strtol(argv[2], NULL, 10);
	makes_system_calls = strcmp(argv[1], "calls") == 0;
	pthread_t thread;
	if (strcmp(argv[1], "large") == 0) {
		large();
	} else if (strcmp(argv[1], "signal") == 0) {
		signal(SIGUSR1, handler);
		raise(SIGUSR1);
	} else if (strcmp(argv[1], "thread") == 0) {
		pthread_create(&thread, NULL, outer, NULL);
		pthread_join(thread, NULL);
	} else if (strcmp(argv[1], "fork") == 0 && fork() > 0) {
		wait(NULL);
	} else {
		outer(NULL);
	}
	return (int)(sink * 0);
}
