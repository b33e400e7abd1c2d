#include "profile/export/export_thread.h"

#include "base/notice.h"
#include "base/thread.h"
#include "base/util.h"

#include <pthread.h>

enum { MAX_WAITING = 16 };

struct export_thread {
	struct destination destination;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct profile *waiting[MAX_WAITING]; // a ring
	size_t first, count;
	bool stopping;
};

// With the lock held.
static struct profile *take_oldest(struct export_thread *exporter)
{
	if (!exporter->count)
		return NULL;
	exporter->count--;
	return exporter->waiting[exporter->first++ % MAX_WAITING];
}

// *ret is NULL if none came in time. Returns false once there is nothing more to wait for.
static bool wait_for_profile(struct export_thread *exporter, uint64_t patience_ns,
			     struct profile **ret)
{
	uint64_t until = monotonic_ns() + MIN(patience_ns, 3600 * NS_PER_SECOND);
	struct timespec deadline = {(time_t)(until / NS_PER_SECOND), (long)(until % NS_PER_SECOND)};
	pthread_mutex_lock(&exporter->lock);
	if (!exporter->count && !exporter->stopping)
		pthread_cond_clockwait(&exporter->changed, &exporter->lock, CLOCK_MONOTONIC,
				       &deadline);
	*ret = take_oldest(exporter);
	bool goes_on = *ret || !exporter->stopping;
	pthread_mutex_unlock(&exporter->lock);
	return goes_on;
}

static void *run(void *argument)
{
	struct export_thread *exporter = argument;
	struct destination *to = &exporter->destination;
	struct profile *profile;
	for (uint64_t patience = EXPORT_THREAD_IDLE;
	     wait_for_profile(exporter, patience, &profile);) {
		if (profile)
			to->accept(to->context, profile);
		patience = profile ? 0 : to->work(to->context);
		profile_destroy(profile);
	}
	return NULL;
}

struct error *export_thread_start(struct destination destination, struct export_thread **ret)
{
	AUTO(heap) struct export_thread *exporter = NEW(struct export_thread);
	*exporter = (struct export_thread){destination, .lock = PTHREAD_MUTEX_INITIALIZER,
					   .changed = PTHREAD_COND_INITIALIZER};
	int status = thread_start(&exporter->thread, run, exporter);
	if (status)
		return error_from_errno(status, "cannot start a thread");
	*ret = TAKE(exporter);
	return NULL;
}

void export_thread_submit(struct export_thread *exporter, struct profile *profile)
{
	pthread_mutex_lock(&exporter->lock);
	AUTO(profile)
	struct profile *dropped = exporter->count == MAX_WAITING ? take_oldest(exporter) : NULL;
	exporter->waiting[(exporter->first + exporter->count++) % MAX_WAITING] = profile;
	pthread_cond_signal(&exporter->changed);
	pthread_mutex_unlock(&exporter->lock);
	if (dropped)
		notice(NOTICE_WARNING, "profiles come faster than they leave: dropping the oldest");
}

void export_thread_stop(struct export_thread *exporter)
{
	if (!exporter)
		return;
	pthread_mutex_lock(&exporter->lock);
	exporter->stopping = true;
	pthread_cond_signal(&exporter->changed);
	pthread_mutex_unlock(&exporter->lock);
	pthread_join(exporter->thread, NULL);
	free(exporter);
}
