#include "bpf/link_guard.h"

#include "base/alloc.h"
#include "base/map.h"
#include "base/thread.h"
#include "base/util.h"
#include "bpf/closer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/statvfs.h>
#include <sys/timerfd.h>
#include <sys/vfs.h>

#define LEASE_SIGNAL SIGURG // harmless if it strays

struct watch {
	int lease;	  // a descriptor, or -1
	int notification; // inotify's number, or -1
	struct map links; // by owner: a struct fd_list
	struct closer closer;
	bool is_due; // to be ended
};

struct link_guard {
	int stop_fd, timer, signals, writes;
	pthread_t thread;
	pid_t tid; // that thread's

	pthread_mutex_t lock; // over the rest
	pthread_cond_t started;
	struct map watches;
	uint64_t last_watch;
	bool is_over;
};

struct watches VEC_OF(struct watch *);

static void close_links(struct watch *watch, struct fd_list *links)
{
	closer_take(&watch->closer, links);
	free(links);
}

static void take_due_watches(struct link_guard *guard, struct watches *out)
{
	AUTO(vec) VEC(uint64_t) numbers = {0};
	map_for_each(entry, &guard->watches) {
		struct watch *watch = entry->value.pointer;
		if (guard->is_over || watch->is_due ||
		    (watch->lease >= 0 && fcntl(watch->lease, F_GETLEASE) != F_RDLCK)) {
			vec_push(&numbers, entry->key);
			vec_push(out, watch);
		}
	}
	vec_for_each(number, &numbers)
		map_remove(&guard->watches, *number);
}

// A lease is given up only when all probes in its file are out, also those removed before.
static void end_watches(const struct link_guard *guard, const struct watches *due)
{
	vec_for_each(watch, due)
		map_for_each(owned, &(*watch)->links)
			close_links(*watch, owned->value.pointer);
	vec_for_each(each, due) {
		struct watch *watch = *each;
		closer_drop(&watch->closer);
		if (watch->notification >= 0) // any other watch of that inode then ends as well
			inotify_rm_watch(guard->writes, watch->notification);
		fd_drop(&watch->lease);
		map_drop(&watch->links);
		free(watch);
	}
}

static void note_writes(struct link_guard *guard)
{
	struct inotify_event event; // of a file, it has no name
	while (read(guard->writes, &event, sizeof(event)) > 0) {
		map_for_each(entry, &guard->watches) {
			struct watch *watch = entry->value.pointer;
			watch->is_due |=
				watch->notification >= 0 &&
				(event.wd == watch->notification || event.mask & IN_Q_OVERFLOW);
		}
	}
}

static void *keep_guard(void *context)
{
	struct link_guard *guard = context;
	pthread_mutex_lock(&guard->lock);
	guard->tid = gettid();
	pthread_cond_signal(&guard->started);
	pthread_mutex_unlock(&guard->lock);
	while (!guard->is_over) { // which only this thread sets
		struct pollfd fds[] = {{guard->stop_fd, POLLIN},
				       {guard->timer, POLLIN},
				       {guard->signals, POLLIN},
				       {guard->writes, POLLIN}};
		poll(fds, ARRAY_SIZE(fds), -1);
		struct signalfd_siginfo unused;
		while (read(guard->signals, &unused, sizeof(unused)) > 0)
			;
		pthread_mutex_lock(&guard->lock);
		guard->is_over = fds[0].revents || fds[1].revents;
		note_writes(guard);
		AUTO(vec) struct watches due = {0};
		take_due_watches(guard, &due);
		pthread_mutex_unlock(&guard->lock);
		end_watches(guard, &due);
	}
	return NULL;
}

static uint64_t add_watch(struct link_guard *guard, struct watch watch)
{
	map_slot(&guard->watches, ++guard->last_watch, NULL)->pointer =
		xmemdup(&watch, sizeof(watch));
	return guard->last_watch;
}

struct error *link_guard_create(int stop_fd, struct link_guard **ret)
{
	sigset_t leases;
	sigemptyset(&leases);
	sigaddset(&leases, LEASE_SIGNAL);
	struct link_guard *guard = NEW(struct link_guard);
	*guard = (struct link_guard){.stop_fd = stop_fd,
				     .writes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
				     .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
				     .signals = signalfd(-1, &leases, SFD_NONBLOCK | SFD_CLOEXEC)};
	int status = guard->timer < 0 || guard->signals < 0
			     ? errno
			     : thread_start(&guard->thread, keep_guard, guard);
	if (status) {
		link_guard_destroy(guard);
		return error_from_errno(status, "cannot start the thread that removes probes");
	}
	pthread_mutex_lock(&guard->lock);
	while (!guard->tid)
		pthread_cond_wait(&guard->started, &guard->lock);
	if (!guard->is_over)
		add_watch(guard, (struct watch){-1, -1});
	pthread_mutex_unlock(&guard->lock);
	*ret = guard;
	return NULL;
}

void link_guard_destroy(struct link_guard *guard)
{
	if (!guard)
		return;
	if (guard->tid) {
		link_guard_set_deadline(guard, 1);
		pthread_join(guard->thread, NULL);
	}
	map_drop(&guard->watches);
	fd_drop(&guard->timer);
	fd_drop(&guard->signals);
	fd_drop(&guard->writes);
	free(guard);
}

void link_guard_set_deadline(struct link_guard *guard, uint64_t monotonic_ns)
{
	struct itimerspec when = {.it_value = {(time_t)(monotonic_ns / NS_PER_SECOND),
					       (long)(monotonic_ns % NS_PER_SECOND)}};
	timerfd_settime(guard->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

bool link_guard_is_over(struct link_guard *guard)
{
	pthread_mutex_lock(&guard->lock);
	bool is_over = guard->is_over;
	pthread_mutex_unlock(&guard->lock);
	return is_over;
}

// Returns an errno, or 0.
static int take_lease(const struct link_guard *guard, const char *path, int *ret)
{
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, guard->tid}) < 0 ||
	    fcntl(fd, F_SETSIG, LEASE_SIGNAL) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
		return errno;
	*ret = TAKE_FD(fd);
	return 0;
}

static struct error *watch_file(struct link_guard *guard, int file_fd, uint64_t *ret, bool *is_sure)
{
	AUTO(heap) char *path = xasprintf("/proc/self/fd/%d", file_fd);
	struct watch watch = {-1, -1};
	int refusal = take_lease(guard, path, &watch.lease);
	struct statfs system = {0};
	fstatfs(file_fd, &system);
	// A network file system gives the same answer when its server has granted no lease.
	bool is_remote = system.f_type == NFS_SUPER_MAGIC || system.f_type == SMB2_SUPER_MAGIC ||
			 system.f_type == CIFS_SUPER_MAGIC;
	if (refusal == EAGAIN && !is_remote) {
		struct error *err = error_create(ERROR_FAILED, "it is open for writing");
		err->errno_value = EAGAIN;
		return err;
	}
	if (refusal && (watch.notification = inotify_add_watch(guard->writes, path, IN_MODIFY)) < 0)
		return error_from_errno(refusal == EMFILE ? refusal : errno,
					"cannot watch it for writes");
	*is_sure = !refusal || system.f_flags & ST_RDONLY;
	*ret = add_watch(guard, watch);
	return NULL;
}

struct error *link_guard_watch(struct link_guard *guard, int file_fd, uint64_t *ret, bool *is_sure)
{
	*ret = 0;
	*is_sure = true;
	pthread_mutex_lock(&guard->lock);
	struct error *err = guard->is_over ? NULL : watch_file(guard, file_fd, ret, is_sure);
	pthread_mutex_unlock(&guard->lock);
	return err;
}

bool link_guard_is_watching(struct link_guard *guard, uint64_t watch)
{
	pthread_mutex_lock(&guard->lock);
	bool is_watching = map_find(&guard->watches, watch);
	pthread_mutex_unlock(&guard->lock);
	return is_watching;
}

void link_guard_end_watch(struct link_guard *guard, uint64_t number)
{
	pthread_mutex_lock(&guard->lock);
	struct watch *watch = map_pointer(&guard->watches, number);
	if (watch) {
		watch->is_due = true;
		pthread_kill(guard->thread, LEASE_SIGNAL);
	}
	pthread_mutex_unlock(&guard->lock);
}

struct fd_list *link_guard_lock(struct link_guard *guard, uint64_t number, uint64_t owner)
{
	pthread_mutex_lock(&guard->lock);
	struct watch *watch = map_pointer(&guard->watches, number);
	if (!watch) {
		pthread_mutex_unlock(&guard->lock);
		return NULL;
	}
	union map_value *links = map_slot(&watch->links, owner, NULL);
	return links->pointer = links->pointer ?: NEW(struct fd_list);
}

void link_guard_unlock(struct link_guard *guard)
{
	pthread_mutex_unlock(&guard->lock);
}

void link_guard_remove(struct link_guard *guard, uint64_t number, uint64_t owner)
{
	pthread_mutex_lock(&guard->lock);
	struct watch *watch = map_pointer(&guard->watches, number);
	struct fd_list *links = watch ? map_pointer(&watch->links, owner) : NULL;
	if (links) {
		map_remove(&watch->links, owner);
		close_links(watch, links);
	}
	pthread_mutex_unlock(&guard->lock);
}

void link_guard_wait(struct link_guard *guard, uint64_t number)
{
	pthread_mutex_lock(&guard->lock);
	struct watch *watch = map_pointer(&guard->watches, number);
	if (watch)
		closer_drop(&watch->closer);
	pthread_mutex_unlock(&guard->lock);
}
