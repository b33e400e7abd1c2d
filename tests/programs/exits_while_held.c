// exits_while_held [PROGRAM]: forks children, each of which exits, or runs the program, at a moment
// when a tracer has stopped its other thread.
#define _GNU_SOURCE 1
#include "spin.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic pid_t held_thread;

// A deep stack takes long to walk.
SEPARATE void descend(int depth)
{
	if (depth) {
		descend(depth - 1);
	} else {
		held_thread = gettid();
		spin(600);
	}
	STAY();
}

// A thread frees its own files as it ends, and is seen to run for as long as that takes.
static void be_slow_to_end(void)
{
	if (unshare(CLONE_FILES) < 0 || fallocate(memfd_create("ballast", 0), 0, 0, 64 << 20) < 0)
		abort();
}

static void *be_held(void *program)
{
	if (program)
		be_slow_to_end();
	descend(4000);
	return NULL;
}

static _Noreturn void end_when_held(char *program)
{
	pthread_t id;
	pthread_create(&id, NULL, be_held, program);
	while (!held_thread)
		usleep(100);
	char path[64], text[128] = "";
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", held_thread);
	int thread_stat = open(path, O_RDONLY);
	while (pread(thread_stat, text, sizeof(text) - 1, 0) < 0 || !strstr(text, ") t"))
		usleep(100);
	if (program)
		_exit(execl(program, program, NULL));
	usleep(200);
	_exit(0);
}

int main(int argc, char **argv)
{
	for (int i = 0; i < 20; i++) {
		if (fork() == 0)
			end_when_held(argc > 1 ? argv[1] : NULL);
		int status;
		if (wait(&status) < 0 || status)
			return 1;
	}
	puts("all ended");
	return 0;
}
