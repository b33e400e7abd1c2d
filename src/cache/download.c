#include "cache/download.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/trust.h"
#include "binary/elf/debug_file.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdatomic.h>

enum { MAX_WORKERS = 4, DEFAULT_WAIT_SECONDS = 15, PROGRESS_PERIOD_MS = 100 };
#define STALL_NS NS_PER_SECOND
// Until a server answers, the library reports the turns of its loop in place of bytes.
enum { LEAST_ADVANCE = 4096 };

struct download {
	char *id;
	enum { QUEUED, RUNNING, FINISHED } state;
	atomic_long bytes_done, bytes_total;
	bool is_delivered;
	// Only its worker thread may touch it until it is FINISHED.
	char *path, *dwz_path;
	int errno_value;
};

struct client_library {
	__typeof__(debuginfod_begin) *begin;
	__typeof__(debuginfod_end) *end;
	__typeof__(debuginfod_find_debuginfo) *find_debuginfo;
	__typeof__(debuginfod_set_progressfn) *set_progressfn;
};

struct downloads {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	VEC(struct download *) list;
	VEC(pthread_t) workers;
	atomic_bool is_closing;
	uint64_t wait_seconds, waited_ns;
	bool is_interrupted; // nothing is waited for any more
};

static struct client_library library;
static int (*count_interrupts)(void);
static _Thread_local struct downloads *worker_downloads;
static _Thread_local struct download *worker_download;

static void load_library(void)
{
#ifdef TRUESTACK_STATIC
	notice(NOTICE_WARNING,
	       "DEBUGINFOD_URLS is ignored: the static program has no client for it. "
	       "'truestack cache' can bring debuginfo from another machine");
#else
	void *handle = dlopen("libdebuginfod.so.1", RTLD_NOW);
	if (!handle) {
		notice(NOTICE_WARNING, "DEBUGINFOD_URLS is ignored: %s", dlerror());
		return;
	}
	library = (struct client_library){dlsym(handle, "debuginfod_begin"),
					  dlsym(handle, "debuginfod_end"),
					  dlsym(handle, "debuginfod_find_debuginfo"),
					  dlsym(handle, "debuginfod_set_progressfn")};
#endif
}

struct downloads *downloads_create(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS"), *limit = getenv("DEBUGINFOD_MAXTIME");
	if (!urls || !urls[strspn(urls, " ")])
		return NULL;
	struct downloads *downloads = NEW(struct downloads);
	pthread_mutex_init(&downloads->lock, NULL);
	pthread_cond_init(&downloads->changed, NULL);
	if (!limit || !text_to_number(limit, INT32_MAX, &downloads->wait_seconds) ||
	    !downloads->wait_seconds)
		downloads->wait_seconds = DEFAULT_WAIT_SECONDS;
	return downloads;
}

void downloads_destroy(struct downloads *downloads)
{
	if (!downloads)
		return;
	pthread_mutex_lock(&downloads->lock);
	downloads->is_closing = true;
	pthread_cond_broadcast(&downloads->changed);
	pthread_mutex_unlock(&downloads->lock);
	vec_for_each(worker, &downloads->workers)
		pthread_join(*worker, NULL);
	vec_for_each(download, &downloads->list) {
		free((*download)->id);
		free((*download)->path);
		free((*download)->dwz_path);
		free(*download);
	}
	vec_drop(&downloads->workers);
	vec_drop(&downloads->list);
	free(downloads);
}

static int on_progress(debuginfod_client *client, long done, long total)
{
	(void)client;
	worker_download->bytes_done = done;
	worker_download->bytes_total = total;
	return worker_downloads->is_closing;
}

static void fetch(debuginfod_client *client, struct download *download)
{
	worker_download = download;
	AUTO(fd)
	int fd = library.find_debuginfo(client, (const uint8_t *)download->id, 0, &download->path);
	download->errno_value = fd < 0 ? -fd : 0;
	AUTO(elf_file) struct elf_file *file = NULL;
	if (fd < 0 || !succeeded(elf_file_open(fd, download->path, &file)))
		return;
	AUTO(heap) char *dwz_id = elf_file_dwz_id(file);
	AUTO(fd) int dwz_fd = -1;
	if (dwz_id)
		dwz_fd = library.find_debuginfo(client, (const uint8_t *)dwz_id, 0,
						&download->dwz_path);
}

// Called with the lock held. NULL when it is time to stop.
static struct download *take_next(struct downloads *downloads)
{
	for (; !downloads->is_closing; pthread_cond_wait(&downloads->changed, &downloads->lock)) {
		vec_for_each(download, &downloads->list) {
			if ((*download)->state == QUEUED) {
				(*download)->state = RUNNING;
				return *download;
			}
		}
	}
	return NULL;
}

static void *work(void *argument)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load_library);
	bool is_loaded =
		library.begin && library.end && library.find_debuginfo && library.set_progressfn;
	debuginfod_client *client = is_loaded ? library.begin() : NULL;
	if (client)
		library.set_progressfn(client, on_progress);
	struct downloads *downloads = worker_downloads = argument;
	pthread_mutex_lock(&downloads->lock);
	for (struct download *download; (download = take_next(downloads));) {
		pthread_mutex_unlock(&downloads->lock);
		if (client)
			fetch(client, download);
		pthread_mutex_lock(&downloads->lock);
		download->state = FINISHED;
		pthread_cond_broadcast(&downloads->changed);
	}
	pthread_mutex_unlock(&downloads->lock);
	if (client)
		library.end(client);
	return NULL;
}

static void start_worker(struct downloads *downloads)
{
	pthread_t worker;
	if (thread_start(&worker, work, downloads) == 0)
		vec_push(&downloads->workers, worker);
}

// It needs no lock, since the workers never change the list.
static struct download *find(const struct downloads *downloads, const char *id)
{
	vec_for_each(download, &downloads->list)
		if (streq((*download)->id, id))
			return *download;
	return NULL;
}

void downloads_start(struct downloads *downloads, const char *build_id)
{
	if (find(downloads, build_id))
		return;
	struct download *download = NEW(struct download);
	download->id = xstrdup(build_id);
	pthread_mutex_lock(&downloads->lock);
	vec_push(&downloads->list, download);
	pthread_cond_broadcast(&downloads->changed);
	pthread_mutex_unlock(&downloads->lock);
	if (downloads->workers.count < MAX_WORKERS)
		start_worker(downloads);
}

static bool finishes_within(struct downloads *downloads, const struct download *download,
			    uint64_t wait_ns)
{
	uint64_t start = monotonic_ns(), end = start + wait_ns;
	struct timespec deadline = {(time_t)(end / NS_PER_SECOND), (long)(end % NS_PER_SECOND)};
	pthread_mutex_lock(&downloads->lock);
	while (download->state != FINISHED &&
	       pthread_cond_clockwait(&downloads->changed, &downloads->lock, CLOCK_MONOTONIC,
				      &deadline) == 0)
		;
	bool is_finished = download->state == FINISHED;
	pthread_mutex_unlock(&downloads->lock);
	downloads->waited_ns += monotonic_ns() - start;
	return is_finished;
}

void downloads_watch_interrupts(int (*count)(void))
{
	count_interrupts = count;
}

static int interrupts(void)
{
	return count_interrupts ? count_interrupts() : 0;
}

static bool wait_for(struct downloads *downloads, const struct download *download, const char *name)
{
	bool is_finished = finishes_within(downloads, download, 0), has_shown = false;
	int earlier_interrupts = interrupts();
	long bytes_seen = download->bytes_done;
	uint64_t advanced_ns = monotonic_ns();
	while (!is_finished && downloads->waited_ns < downloads->wait_seconds * NS_PER_SECOND) {
		if (download->bytes_done > bytes_seen + LEAST_ADVANCE) {
			advanced_ns = monotonic_ns();
			bytes_seen = download->bytes_done;
		}
		downloads->is_interrupted |=
			interrupts() > MIN(earlier_interrupts, 1) ||
			(earlier_interrupts && monotonic_ns() - advanced_ns > STALL_NS);
		if (downloads->is_interrupted)
			break;
		long total = download->bytes_total;
		if (total > 0)
			notice(NOTICE_PROGRESS, "downloading debuginfo for %s: %.1f of %.1f MB",
			       name, (double)download->bytes_done / 1e6, (double)total / 1e6);
		else
			notice(NOTICE_PROGRESS, "asking for debuginfo for %s", name);
		has_shown = true;
		is_finished = finishes_within(downloads, download, PROGRESS_PERIOD_MS * NS_PER_MS);
	}
	if (has_shown)
		notice(NOTICE_PROGRESS, "%s", "");
	return is_finished;
}

static struct error *offer(struct object *object, const char *path)
{
	if (!path)
		return NULL;
	if (geteuid() == 0)
		TRY(path_check_trusted(path));
	return object_offer_debug_file(object, path);
}

bool downloads_deliver(struct downloads *downloads, struct object *object, bool may_wait)
{
	AUTO(heap) char *id = object_missing_debug_id(object);
	struct download *download = id ? find(downloads, id) : NULL;
	if (!download)
		return true;
	if (!may_wait && !finishes_within(downloads, download, 0))
		return false;
	const char *name = object_name(object);
	if (!wait_for(downloads, download, name)) {
		if (downloads->is_interrupted)
			notice(NOTICE_WARNING, "going on without some debuginfo: interrupted while "
					       "waiting for debuginfod");
		else
			notice(NOTICE_WARNING,
			       "going on without some debuginfo: debuginfod took over %u s\n"
			       "set DEBUGINFOD_MAXTIME to wait more seconds",
			       (unsigned)downloads->wait_seconds);
		return false;
	}
	if (download->errno_value && download->errno_value != ENOENT)
		notice_error(error_from_errno(download->errno_value,
					      "cannot fetch debuginfo from DEBUGINFOD_URLS"));
	struct error *err = offer(object, download->path) ?: offer(object, download->dwz_path);
	if (err)
		notice_error(error_wrap(err, "ignoring the debuginfo fetched for %s", name));
	else if (download->path && !download->is_delivered)
		notice(NOTICE_INFO, "debuginfo for %s is from debuginfod", name);
	download->is_delivered = true;
	return true;
}
