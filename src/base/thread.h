// base/thread.h: helper threads.
#pragma once

#include <pthread.h>
#include <signal.h>

// Signals are the main thread's to take, so the new one has them blocked. Returns an errno, or 0.
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *context)
{
	sigset_t all, before;
	sigfillset(&all);
	// A mapped file that is cut short raises this in the thread that reads it.
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int status = pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return status;
}
