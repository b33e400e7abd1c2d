#include "binary/elf/file_map.h"

#include "base/alloc.h"
#include "base/map.h"
#include "base/util.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

// Guards are used again but never freed, so that the handler can walk them without a lock.
struct map_guard {
	atomic_uintptr_t start, end; // both 0 while it is free
	atomic_bool was_cut;
	struct map_guard *next, *next_free;
};

static pthread_mutex_t guard_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map_guard *_Atomic guards;
static struct map_guard *free_guards;
static struct sigaction earlier_action;

static size_t page_size(void)
{
	return (size_t)getpagesize();
}

static bool replace_with_zeros(uintptr_t address)
{
	for (struct map_guard *guard = guards; guard; guard = guard->next) {
		if (address < guard->start || address >= guard->end)
			continue;
		guard->was_cut = true;
		uintptr_t page = address & ~(page_size() - 1);
		return mmap((void *)page, guard->end - page, PROT_READ,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
	}
	return false;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	(void)context;
	int saved_errno = errno;
	if (info->si_code != BUS_ADRERR || !replace_with_zeros((uintptr_t)info->si_addr)) {
		sigaction(number, &earlier_action, NULL);
		raise(number);
	}
	errno = saved_errno;
}

static struct map_guard *guard_acquire(const void *start, size_t size)
{
	pthread_mutex_lock(&guard_lock);
	if (!guards) {
		struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
		sigaction(SIGBUS, &action, &earlier_action);
	}
	struct map_guard *guard = free_guards;
	if (guard) {
		free_guards = guard->next_free;
	} else {
		guard = NEW(struct map_guard);
		guard->next = guards;
		guards = guard;
	}
	guard->was_cut = false;
	guard->start = (uintptr_t)start;
	guard->end = (uintptr_t)start + size;
	pthread_mutex_unlock(&guard_lock);
	return guard;
}

static void guard_release(struct map_guard *guard)
{
	pthread_mutex_lock(&guard_lock);
	guard->end = 0;
	guard->start = 0;
	guard->next_free = free_guards;
	free_guards = guard;
	pthread_mutex_unlock(&guard_lock);
}

size_t file_map_span(size_t file_size)
{
	return align_up(file_size, page_size()) + page_size();
}

struct error *file_map_init_at(struct file_map *map, int fd, size_t size, void *at)
{
	if (size && mmap(at, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED)
		return error_from_errno(errno, "cannot map it");
	*map = (struct file_map){at, size, .guard = guard_acquire(at, file_map_span(size))};
	return NULL;
}

struct error *file_map_init(struct file_map *map, int fd)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_from_errno(errno, "cannot map it");
	size_t size = (size_t)status.st_size, span = file_map_span(size);
	void *zeros = mmap(NULL, span, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (zeros == MAP_FAILED)
		return error_from_errno(errno, "cannot map it");
	struct error *err = file_map_init_at(map, fd, size, zeros);
	if (err)
		munmap(zeros, span);
	else
		map->status = status;
	return err;
}

void file_map_drop(struct file_map *map)
{
	if (map->guard) {
		guard_release(map->guard);
		munmap((void *)map->data, file_map_span(map->size));
	}
	*map = (struct file_map){0};
}

bool file_map_was_cut(const struct file_map *map)
{
	return map->guard && map->guard->was_cut;
}

bool file_map_is_intact(const struct file_map *map, int fd)
{
	struct stat now;
	return !file_map_was_cut(map) && fstat(fd, &now) == 0 &&
	       now.st_size == map->status.st_size &&
	       timespec_ns(now.st_mtim) == timespec_ns(map->status.st_mtim) &&
	       timespec_ns(now.st_ctim) == timespec_ns(map->status.st_ctim);
}

void file_map_trim(const struct file_map *map)
{
	if (map->guard)
		madvise((void *)map->data, map->size, MADV_DONTNEED);
}

uint64_t file_map_hash(const struct file_map *map, struct cursor bytes, bool may_sample)
{
	enum { SAMPLES = 32, SAMPLE_SIZE = 4096, STEP = 1 << 20 };
	bool samples = may_sample && bytes.size > 2 * SAMPLES * SAMPLE_SIZE;
	size_t size = samples ? SAMPLE_SIZE : STEP;
	size_t stride = samples ? (bytes.size - SAMPLE_SIZE) / (SAMPLES - 1) : STEP;
	uint64_t hash = bytes.size;
	for (size_t at = 0; at < bytes.size; at += stride) {
		hash = hash_bytes(bytes.data + at, MIN(size, bytes.size - at), hash);
		if (!samples)
			file_map_trim(map);
	}
	file_map_trim(map);
	return hash;
}
