#include "bpf/closer.h"

#include <unistd.h>

enum { MAX_CLOSERS = 32, CLOSER_STACK = 256 << 10 };

static void *close_waiting(void *context)
{
	struct closer *closer = context;
	pthread_mutex_lock(&closer->lock);
	while (closer->waiting.count) {
		int fd = closer->waiting.items[--closer->waiting.count];
		pthread_mutex_unlock(&closer->lock);
		close(fd);
		pthread_mutex_lock(&closer->lock);
	}
	closer->workers--;
	pthread_cond_signal(&closer->idle);
	pthread_mutex_unlock(&closer->lock);
	return NULL;
}

void closer_take(struct closer *closer, struct fd_list *fds)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, CLOSER_STACK);
	pthread_mutex_lock(&closer->lock);
	vec_append(&closer->waiting, fds->items, fds->count);
	pthread_t thread;
	for (size_t i = 0; i < fds->count && closer->workers < MAX_CLOSERS; i++)
		closer->workers += pthread_create(&thread, &attributes, close_waiting, closer) == 0;
	pthread_mutex_unlock(&closer->lock);
	pthread_attr_destroy(&attributes);
	vec_drop(fds);
}

void closer_drop(struct closer *closer)
{
	pthread_mutex_lock(&closer->lock);
	while (closer->workers)
		pthread_cond_wait(&closer->idle, &closer->lock);
	pthread_mutex_unlock(&closer->lock);
	fd_list_drop(&closer->waiting); // if no thread could be started
}
