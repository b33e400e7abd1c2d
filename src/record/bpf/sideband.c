#include "record/bpf/sideband.h"

#include "base/cursor.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

enum { PAGE = 4096, RING_SIZE = 64 * PAGE, MAX_RECORD_LENGTH = PATH_MAX + 256 };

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
	TRY(perf_event_open_per_cpu(&attr, "the event that reports new processes", &sideband->fds));
	vec_for_each(fd, &sideband->fds) {
		void *ring =
			mmap(NULL, PAGE + RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
		if (ring == MAP_FAILED)
			return error_from_errno(errno, "cannot map a perf ring buffer");
		vec_push(&sideband->rings, ring);
	}
	return NULL;
}

static void forget_taken(struct sideband *sideband)
{
	if (!sideband->taken)
		return;
	struct process_change *changes = sideband->queue.items;
	for (size_t i = 0; i < sideband->taken; i++)
		free((char *)changes[i].code.path);
	sideband->queue.count -= sideband->taken;
	memmove(changes, changes + sideband->taken, sideband->queue.count * sizeof(*changes));
	sideband->taken = 0;
}

void sideband_drop(struct sideband *sideband)
{
	sideband->taken = sideband->queue.count;
	forget_taken(sideband);
	vec_for_each(ring, &sideband->rings)
		munmap(*ring, PAGE + RING_SIZE);
	vec_drop(&sideband->rings);
	vec_drop(&sideband->queue);
	fd_list_drop(&sideband->fds);
}

static void parse_code(struct cursor *c, struct mapped_code *code)
{
	code->start = cursor_le64(c);
	code->end = code->start + cursor_le64(c);
	code->offset = cursor_le64(c);
	uint32_t major = cursor_le32(c), minor = cursor_le32(c);
	code->device = makedev(major, minor);
	code->inode = cursor_le64(c);
	code->generation = cursor_le64(c);
	cursor_take(c, 2 * sizeof(uint32_t)); // protection, flags
	code->path = xstrdup(cursor_string(c));
}

// Threads come and go unnoticed, and so does whatever is outside truestack's PID namespace.
static bool parse_change(const struct perf_event_header *header, struct process_change *change)
{
	struct cursor c = cursor_over(header + 1, header->size - sizeof(*header));
	memcpy(&change->time_ns, (const char *)header + header->size - sizeof(uint64_t),
	       sizeof(uint64_t));
	change->pid = (pid_t)cursor_le32(&c);
	change->parent = (pid_t)cursor_le32(&c);
	if (header->type != PERF_RECORD_LOST && change->pid <= 0)
		return false;
	switch (header->type) {
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		change->kind = header->type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT;
		return (pid_t)cursor_le32(&c) == change->pid;
	case PERF_RECORD_COMM:
		change->kind = CHANGE_EXEC;
		return header->misc & PERF_RECORD_MISC_COMM_EXEC;
	case PERF_RECORD_MMAP2:
		change->kind = CHANGE_MAP;
		change->code.mapped_ns = change->time_ns;
		parse_code(&c, &change->code);
		return true;
	default:
		change->kind = CHANGE_SOME_LOST;
		return header->type == PERF_RECORD_LOST;
	}
}

static void copy_out(const struct perf_event_mmap_page *ring, uint64_t position, void *out,
		     size_t size)
{
	const char *data = (const char *)ring + PAGE;
	size_t offset = position % RING_SIZE, before_end = MIN(size, RING_SIZE - offset);
	memcpy(out, data + offset, before_end);
	memcpy((char *)out + before_end, data, size - before_end);
}

static void read_ring(struct sideband *sideband, struct perf_event_mmap_page *ring)
{
	uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;
	if (tail == head)
		return;
	union {
		struct perf_event_header header;
		char bytes[MAX_RECORD_LENGTH];
	} record;
	for (; tail < head; tail += MAX(record.header.size, sizeof(record.header))) {
		copy_out(ring, tail, &record, sizeof(record.header));
		if (record.header.size > sizeof(record) ||
		    record.header.size < sizeof(record.header) + sizeof(uint64_t))
			continue;
		copy_out(ring, tail, &record, record.header.size);
		struct process_change change = {0};
		if (parse_change(&record.header, &change))
			vec_push(&sideband->queue, change);
	}
	__atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
}

static int by_time(const void *a, const void *b)
{
	return COMPARE(((const struct process_change *)a)->time_ns,
		       ((const struct process_change *)b)->time_ns);
}

static void refill(struct sideband *sideband)
{
	sideband->complete_until_ns = monotonic_ns();
	forget_taken(sideband);
	size_t before = sideband->queue.count;
	vec_for_each(ring, &sideband->rings)
		read_ring(sideband, *ring);
	if (sideband->queue.count > before)
		vec_sort(&sideband->queue, by_time);
}

const struct process_change *sideband_next(struct sideband *sideband, uint64_t until_ns)
{
	if (until_ns > sideband->complete_until_ns)
		refill(sideband);
	if (sideband->taken == sideband->queue.count ||
	    sideband->queue.items[sideband->taken].time_ns > until_ns)
		return NULL;
	sideband->total++;
	return &sideband->queue.items[sideband->taken++];
}
