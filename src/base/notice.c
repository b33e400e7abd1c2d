#include "base/notice.h"

#include "base/alloc.h"
#include "base/map.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static notice_sink *current_sink;
static struct map warnings_given;

notice_sink *notice_set_sink(notice_sink *sink)
{
	pthread_mutex_lock(&lock);
	notice_sink *old = current_sink;
	current_sink = sink;
	map_drop(&warnings_given);
	pthread_mutex_unlock(&lock);
	return old;
}

void notice(enum notice_level level, const char *format, ...)
{
	AUTO(heap) char *message = FORMATTED(format);

	pthread_mutex_lock(&lock);
	bool is_new = true;
	if (level == NOTICE_WARNING)
		map_slot(&warnings_given, hash_string(message), &is_new);
	if (current_sink && is_new)
		current_sink(level, message);
	pthread_mutex_unlock(&lock);
}

void notice_error(struct error *err)
{
	if (err)
		notice(NOTICE_WARNING, "%s", err->message);
	error_destroy(err);
}
