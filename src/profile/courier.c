#include "profile/courier.h"

#include "base/notice.h"
#include "base/util.h"

#include <pthread.h>
#include <signal.h>

enum { MOST_WAITING = 16 };

struct courier {
	struct destination destination;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct profile *waiting[MOST_WAITING]; // a ring
	size_t first, count;
	bool stopping;
};

// With the lock held.
static struct profile *take_oldest(struct courier *courier)
{
	if (!courier->count)
		return NULL;
	courier->count--;
	return courier->waiting[courier->first++ % MOST_WAITING];
}

// *ret is NULL if none came in time. Returns false once there is nothing more to wait for.
static bool wait_for_profile(struct courier *courier, uint64_t patience_ns, struct profile **ret)
{
	uint64_t until = monotonic_ns() + MIN(patience_ns, 3600 * NS_PER_SECOND);
	struct timespec deadline = {(time_t)(until / NS_PER_SECOND), (long)(until % NS_PER_SECOND)};
	pthread_mutex_lock(&courier->lock);
	if (!courier->count && !courier->stopping)
		pthread_cond_clockwait(&courier->changed, &courier->lock, CLOCK_MONOTONIC,
				       &deadline);
	*ret = take_oldest(courier);
	bool goes_on = *ret || !courier->stopping;
	pthread_mutex_unlock(&courier->lock);
	return goes_on;
}

static void *run(void *argument)
{
	struct courier *courier = argument;
	struct destination *to = &courier->destination;
	struct profile *profile;
	for (uint64_t patience = COURIER_IDLE; wait_for_profile(courier, patience, &profile);) {
		if (profile)
			to->accept(to->context, profile);
		patience = profile ? 0 : to->work(to->context);
		profile_destroy(profile);
	}
	return NULL;
}

struct error *courier_start(struct destination destination, struct courier **ret)
{
	AUTO(heap) struct courier *courier = NEW(struct courier);
	*courier = (struct courier){destination, .lock = PTHREAD_MUTEX_INITIALIZER,
				    .changed = PTHREAD_COND_INITIALIZER};
	// Ctrl-C has to interrupt the main thread.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int status = pthread_create(&courier->thread, NULL, run, courier);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (status)
		return error_from_errno(status, "cannot start a thread");
	*ret = TAKE(courier);
	return NULL;
}

void courier_submit(struct courier *courier, struct profile *profile)
{
	pthread_mutex_lock(&courier->lock);
	AUTO(profile)
	struct profile *dropped = courier->count == MOST_WAITING ? take_oldest(courier) : NULL;
	courier->waiting[(courier->first + courier->count++) % MOST_WAITING] = profile;
	pthread_cond_signal(&courier->changed);
	pthread_mutex_unlock(&courier->lock);
	if (dropped)
		notice(NOTICE_WARNING, "profiles come faster than they leave: dropping the oldest");
}

void courier_stop(struct courier *courier)
{
	if (!courier)
		return;
	pthread_mutex_lock(&courier->lock);
	courier->stopping = true;
	pthread_cond_signal(&courier->changed);
	pthread_mutex_unlock(&courier->lock);
	pthread_join(courier->thread, NULL);
	free(courier);
}
