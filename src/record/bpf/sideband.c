#include "record/bpf/sideband.h"

#include "base/file.h"
#include "base/util.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>

#define ONLINE_CPUS "/sys/devices/system/cpu/online"
#define LONGEST_TICK_NS (10 * NS_PER_MS)
enum { RING_SIZE = 256 << 10, MAX_RECORD_LENGTH = PATH_MAX + 256 };

static void unmap_ring(struct sideband_ring *ring)
{
	if (ring->page)
		munmap(TAKE(ring->page), (size_t)getpagesize() + RING_SIZE);
}

static struct error *open_ring(struct sideband *sideband, int cpu)
{
	struct sideband_ring *ring = &sideband->rings.items[cpu];
	unmap_ring(ring);
	*ring = (struct sideband_ring){.last_ns = monotonic_ns()};
	TRY(cpu_events_open(&sideband->events, cpu));
	int fd = sideband->events.fds.items[cpu];
	if (fd < 0)
		return NULL;
	void *page = mmap(NULL, (size_t)getpagesize() + RING_SIZE, PROT_READ | PROT_WRITE,
			  MAP_SHARED, fd, 0);
	if (page == MAP_FAILED) {
		struct error *err = error_from_errno(errno, "cannot map a perf ring buffer");
		fd_drop(&sideband->events.fds.items[cpu]);
		return err->kind == ERROR_PERMISSION
			       ? error_hint(err, "raise kernel.perf_event_mlock_kb, or run with "
						 "CAP_IPC_LOCK")
			       : err;
	}
	ring->page = page;
	return NULL;
}

struct error *sideband_open(struct sideband *sideband)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
				       .config = PERF_COUNT_SW_DUMMY,
				       .sample_type = PERF_SAMPLE_TIME,
				       .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
				       .sample_id_all = true,
				       .mmap = true,
				       .mmap2 = true,
				       .comm = true,
				       .comm_exec = true,
				       .task = true,
				       .use_clockid = true,
				       .clockid = CLOCK_MONOTONIC,
				       .watermark = true,
				       .wakeup_watermark = 1};
	pthread_mutex_init(&sideband->lock, NULL);
	sideband->events = (struct cpu_events){attr, "the event that reports new processes"};
	error_destroy(file_read(ONLINE_CPUS, 1 << 16, &sideband->online));
	for (int cpu = 0; cpu < cpu_count(); cpu++) {
		vec_push(&sideband->rings, (struct sideband_ring){0});
		TRY(open_ring(sideband, cpu));
	}
	sideband->checked_ns = monotonic_ns();
	return perf_events_add(&sideband->layout, cursor_over(&attr, sizeof(attr)),
			       (struct cursor){0});
}

static void forget_taken(struct sideband *sideband)
{
	if (!sideband->taken)
		return;
	struct event *events = sideband->queue.items;
	for (size_t i = 0; i < sideband->taken; i++)
		if (events[i].kind == EVENT_MAP)
			free((char *)events[i].mapping.path);
	sideband->queue.count -= sideband->taken;
	memmove(events, events + sideband->taken, sideband->queue.count * sizeof(*events));
	sideband->taken = 0;
}

void sideband_drop(struct sideband *sideband)
{
	sideband->taken = sideband->queue.count;
	forget_taken(sideband);
	vec_for_each(ring, &sideband->rings)
		unmap_ring(ring);
	vec_drop(&sideband->rings);
	vec_drop(&sideband->queue);
	buffer_drop(&sideband->records);
	perf_events_drop(&sideband->layout);
	fd_list_drop(&sideband->events.fds);
	buffer_drop(&sideband->online);
	map_for_each(entry, &sideband->throttled)
		free(entry->value.pointer);
	map_drop(&sideband->throttled);
	vec_drop(&sideband->throttlings);
}

static struct cursor next_record(struct cursor *records, uint32_t *type)
{
	struct cursor header = *records;
	*type = cursor_le32(&header);
	cursor_le16(&header);
	size_t size = cursor_le16(&header);
	return cursor_slice(records, MAX(size, sizeof(struct perf_event_header)));
}

static void note_loss(struct sideband *sideband, const struct sideband_ring *ring)
{
	sideband->lost_since_ns = MIN(sideband->lost_since_ns ?: UINT64_MAX, ring->last_ns);
}

// The kernel tells of a loss only with the next record that fits, which may be long in coming. So a
// ring that is full counts as a loss at once.
static void copy_ring(struct sideband *sideband, struct sideband_ring *ring)
{
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE),
		 tail = ring->page->data_tail;
	if (tail == head)
		return;
	const char *data = (const char *)ring->page + ring->page->data_offset;
	size_t size = head - tail, offset = tail % RING_SIZE,
	       before_end = MIN(size, RING_SIZE - offset);
	char *copy = buffer_extend(&sideband->records, size);
	memcpy(mempcpy(copy, data + offset, before_end), data, size - before_end);
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);

	for (struct cursor records = cursor_over(copy, size);
	     cursor_left(&records) && !records.overrun;) {
		uint32_t type;
		struct cursor record = next_record(&records, &type);
		if (type == PERF_RECORD_LOST && !ring->was_full)
			note_loss(sideband, ring);
		ring->was_full = false;
		cursor_seek(&record, record.size - sizeof(uint64_t));
		ring->last_ns = cursor_le64(&record);
	}
	ring->was_full = size > RING_SIZE - MAX_RECORD_LENGTH;
	if (ring->was_full)
		note_loss(sideband, ring);
}

void sideband_copy_rings(struct sideband *sideband, size_t limit)
{
	pthread_mutex_lock(&sideband->lock);
	vec_for_each(ring, &sideband->rings)
		if (ring->page && sideband->records.size < limit)
			copy_ring(sideband, ring);
	pthread_mutex_unlock(&sideband->lock);
}

static uint64_t time_enabled(int fd)
{
	uint64_t values[2] = {0}; // the count, and the time
	return read(fd, values, sizeof(values)) > 0 ? values[1] : 0;
}

// A CPU may have gone and come back since the last check. Its event's clock then stands still.
static bool has_been_turned_off(struct sideband_ring *ring, int fd, uint64_t elapsed_ns)
{
	uint64_t before = ring->enabled_ns;
	ring->enabled_ns = time_enabled(fd);
	if (ring->enabled_ns - before + NS_PER_MS > elapsed_ns)
		return false;
	if (time_enabled(fd) != ring->enabled_ns)
		return false;
	usleep(LONGEST_TICK_NS / NS_PER_US); // an unstable clock can stand still for a tick
	return time_enabled(fd) == ring->enabled_ns;
}

struct error *sideband_check_cpus(struct sideband *sideband, struct cpu_list *out)
{
	uint64_t since_ns = sideband->checked_ns;
	sideband->checked_ns = monotonic_ns();
	AUTO(buffer) struct buffer before = sideband->online;
	sideband->online = (struct buffer){0};
	error_destroy(file_read(ONLINE_CPUS, 1 << 16, &sideband->online));
	bool has_changed = !streq(buffer_text(&before), buffer_text(&sideband->online));
	for (int cpu = 0; cpu < (int)sideband->rings.count; cpu++) {
		struct sideband_ring *ring = &sideband->rings.items[cpu];
		if (ring->page ? !has_been_turned_off(ring, sideband->events.fds.items[cpu],
						      sideband->checked_ns - since_ns)
			       : !has_changed)
			continue;
		pthread_mutex_lock(&sideband->lock);
		if (ring->page)
			copy_ring(sideband, ring);
		struct error *err = open_ring(sideband, cpu);
		if (ring->page) {
			note_loss(sideband, &(struct sideband_ring){.last_ns = since_ns});
			vec_push(out, cpu);
		}
		pthread_mutex_unlock(&sideband->lock);
		TRY(err);
	}
	return NULL;
}

// Throttling ends at the next tick. If that takes longer, the CPU has been idle.
static void note_throttling(struct sideband *sideband, struct cursor record, bool begins)
{
	cursor_take(&record, sizeof(struct perf_event_header));
	uint64_t time_ns = cursor_le64(&record), timer = cursor_le64(&record);
	cursor_le64(&record);
	pid_t pid = (pid_t)cursor_le32(&record);
	union map_value *slot = map_slot(&sideband->throttled, timer, NULL);
	struct event *begun = slot->pointer = slot->pointer ?: NEW(struct event);
	if (!begins && begun->time)
		vec_push(&sideband->throttlings,
			 (struct throttling){begun->pid,
					     MIN(time_ns - begun->time, LONGEST_TICK_NS)});
	*begun = (struct event){.time = begins ? time_ns : 0, .pid = pid};
}

// Threads come and go unnoticed, and so does whatever is outside truestack's PID namespace.
static void queue_record(struct sideband *sideband, struct cursor record)
{
	struct event event;
	struct perf_sample_layout unused;
	if (!succeeded(perf_record_decode(&sideband->layout, record, &event, &unused)) ||
	    event.pid <= 0)
		return;
	if (event.kind == EVENT_MAP) {
		event.mapping.path = xstrdup(event.mapping.path);
		event.mapping.mapped_ns = event.time;
	} else if (event.kind == EVENT_EXEC) {
		event.name = ""; // each sample brings its own
	} else if ((event.kind != EVENT_FORK && event.kind != EVENT_EXIT) ||
		   event.tid != event.pid) {
		return;
	}
	vec_push(&sideband->queue, event);
}

static int by_time(const void *a, const void *b)
{
	return COMPARE(((const struct event *)a)->time, ((const struct event *)b)->time);
}

static void refill(struct sideband *sideband, uint64_t until_ns)
{
	if (until_ns <= sideband->complete_until_ns)
		return;
	sideband->complete_until_ns = monotonic_ns();
	forget_taken(sideband);
	size_t before = sideband->queue.count;
	sideband_copy_rings(sideband, SIZE_MAX);
	pthread_mutex_lock(&sideband->lock);
	AUTO(buffer) struct buffer copied = sideband->records;
	sideband->records = (struct buffer){0};
	if (sideband->lost_since_ns)
		vec_push(&sideband->queue,
			 (struct event){.kind = EVENT_LOST, .time = sideband->lost_since_ns});
	sideband->lost_since_ns = 0;
	pthread_mutex_unlock(&sideband->lock);

	uint32_t type;
	for (struct cursor records = cursor_over(copied.data, copied.size);
	     cursor_left(&records) && !records.overrun;) {
		struct cursor record = next_record(&records, &type);
		if (type == PERF_RECORD_THROTTLE || type == PERF_RECORD_UNTHROTTLE)
			note_throttling(sideband, record, type == PERF_RECORD_THROTTLE);
		else
			queue_record(sideband, record);
	}
	if (sideband->queue.count > before)
		vec_sort(&sideband->queue, by_time);
}

bool sideband_has_news(struct sideband *sideband)
{
	pthread_mutex_lock(&sideband->lock);
	bool has_news = sideband->records.size || sideband->taken < sideband->queue.count;
	pthread_mutex_unlock(&sideband->lock);
	return has_news;
}

const struct event *sideband_next(struct sideband *sideband, uint64_t until_ns)
{
	refill(sideband, until_ns);
	if (sideband->taken == sideband->queue.count ||
	    sideband->queue.items[sideband->taken].time > until_ns)
		return NULL;
	sideband->total++;
	return &sideband->queue.items[sideband->taken++];
}

bool sideband_has_change(struct sideband *sideband, pid_t pid, uint64_t until_ns,
			 bool counts_mappings)
{
	refill(sideband, until_ns);
	for (size_t i = sideband->taken;
	     i < sideband->queue.count && sideband->queue.items[i].time <= until_ns; i++) {
		const struct event *event = &sideband->queue.items[i];
		if (event->kind == EVENT_LOST || (event->pid == pid && event->kind != EVENT_EXIT &&
						  (counts_mappings || event->kind != EVENT_MAP)))
			return true;
	}
	return false;
}
