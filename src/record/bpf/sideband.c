#include "record/bpf/sideband.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>

enum { RING_SIZE = 256 << 10, MAX_RECORD_LENGTH = PATH_MAX + 256 };

struct error *sideband_open(struct sideband *sideband)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
				       .config = PERF_COUNT_SW_DUMMY,
				       .sample_type = PERF_SAMPLE_TIME,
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
	uint64_t now = monotonic_ns();
	TRY(perf_event_open_per_cpu(&attr, "the event that reports new processes", &sideband->fds));
	vec_for_each(fd, &sideband->fds) {
		void *page = mmap(NULL, (size_t)getpagesize() + RING_SIZE, PROT_READ | PROT_WRITE,
				  MAP_SHARED, *fd, 0);
		if (page == MAP_FAILED)
			return error_from_errno(errno, "cannot map a perf ring buffer");
		vec_push(&sideband->rings, (struct sideband_ring){.page = page, .last_ns = now});
	}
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
		munmap(ring->page, (size_t)getpagesize() + RING_SIZE);
	vec_drop(&sideband->rings);
	vec_drop(&sideband->queue);
	buffer_drop(&sideband->records);
	perf_events_drop(&sideband->layout);
	fd_list_drop(&sideband->fds);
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
		if (sideband->records.size < limit)
			copy_ring(sideband, ring);
	pthread_mutex_unlock(&sideband->lock);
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
	     cursor_left(&records) && !records.overrun;)
		queue_record(sideband, next_record(&records, &type));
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
