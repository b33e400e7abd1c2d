// Forks children, each of which exits at a moment when a tracer has stopped its other thread.
#define _GNU_SOURCE 1
#include "spin.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic int thread_stat = -1;

// A deep stack takes long to walk.
SEPARATE void descend(int depth)
{
	if (depth) {
		descend(depth - 1);
	} else {
		thread_stat = open("/proc/thread-self/stat", O_RDONLY);
		spin(600);
	}
	STAY();
}

static void *be_held(void *unused)
{
	descend(4000);
	return unused;
}

static _Noreturn void exit_when_held(void)
{
	pthread_t id;
	pthread_create(&id, NULL, be_held, NULL);
	char text[128] = "";
	while (pread(thread_stat, text, sizeof(text) - 1, 0) < 0 || !strstr(text, ") t"))
		usleep(100);
	usleep(200);
	_exit(0);
}

int main(void)
{
	for (int i = 0; i < 20; i++) {
		if (fork() == 0)
			exit_when_held();
		wait(NULL);
	}
	puts("all ended");
	return 0;
}
