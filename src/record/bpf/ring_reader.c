#include "record/bpf/ring_reader.h"

#include "base/cursor.h"
#include "base/thread.h"

#include <errno.h>
#include <sys/timerfd.h>

#define TICK_NS (5 * NS_PER_MS)
// Stack copies pile up only until their file is analysed, so they get much room. A flood of other
// records would not end by itself, so those get only as much again as the ring has.
enum { MAX_BYTES = 128 << 20, CHUNK_SIZE = 64 << 10, MAX_SIDEBAND_BYTES = 16 << 20 };

static size_t plain_size(const void *data, size_t size)
{
	const struct stack_record *record = data;
	return record->kind == RECORD_STACK_PAGE ||
			       (record->kind == RECORD_STACK && record->stack_size)
		       ? 0
		       : size;
}

static bool has_room(const struct ring_reader *reader)
{
	return reader->bytes < MAX(MAX_BYTES, reader->ring_size) &&
	       reader->plain_bytes < reader->ring_size;
}

bool ring_reader_queue(void *context, const void *record, size_t size)
{
	struct ring_reader *reader = context;
	if (!reader->chunks.count || vec_last(&reader->chunks)->size + size > CHUNK_SIZE)
		vec_push(&reader->chunks, (struct buffer){0});
	uint64_t *stored = buffer_extend(vec_last(&reader->chunks),
					 sizeof(uint64_t) + align_up(size, sizeof(uint64_t)));
	*stored = size;
	memcpy(stored + 1, record, size);
	reader->bytes += size;
	reader->plain_bytes += plain_size(record, size);
	return has_room(reader);
}

static bool copy_ring(struct ring_reader *reader)
{
	return has_room(reader) && kernel_drain(reader->kernel);
}

static void *copy_at_each_tick(void *context)
{
	struct ring_reader *reader = context;
	bool is_closing = false;
	for (uint64_t ticks;
	     !is_closing && TEMP_FAILURE_RETRY(read(reader->timer, &ticks, sizeof(ticks))) > 0;) {
		sideband_copy_rings(reader->sideband, MAX_SIDEBAND_BYTES);
		pthread_mutex_lock(&reader->lock);
		copy_ring(reader);
		is_closing = reader->is_closing;
		pthread_mutex_unlock(&reader->lock);
	}
	return NULL;
}

static void set_timer(struct ring_reader *reader, long interval_ns)
{
	struct timespec interval = {.tv_nsec = interval_ns};
	timerfd_settime(reader->timer, 0, &(struct itimerspec){interval, interval}, NULL);
}

struct error *ring_reader_start(struct ring_reader *reader, struct kernel *kernel,
				struct sideband *sideband, size_t ring_size)
{
	*reader = (struct ring_reader){.kernel = kernel,
				       .sideband = sideband,
				       .ring_size = ring_size,
				       .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
				       .lock = PTHREAD_MUTEX_INITIALIZER};
	int status = reader->timer < 0 ? errno
				       : thread_start(&reader->thread, copy_at_each_tick, reader);
	if (status) {
		fd_drop(&reader->timer);
		return error_from_errno(status, "cannot start the thread that reads samples");
	}
	reader->is_running = true;
	ring_reader_set_busy(reader, true);
	return NULL;
}

void ring_reader_drop(struct ring_reader *reader)
{
	if (!reader->is_running)
		return;
	pthread_mutex_lock(&reader->lock);
	reader->is_closing = true;
	pthread_mutex_unlock(&reader->lock);
	set_timer(reader, NS_PER_US);
	pthread_join(reader->thread, NULL);
	close(reader->timer);
	vec_for_each(chunk, &reader->chunks)
		buffer_drop(chunk);
	vec_drop(&reader->chunks);
}

void ring_reader_set_busy(struct ring_reader *reader, bool is_busy)
{
	if (reader->is_timing != is_busy)
		set_timer(reader, is_busy ? TICK_NS : 0);
	reader->is_timing = is_busy;
}

bool ring_reader_has_records(struct ring_reader *reader)
{
	pthread_mutex_lock(&reader->lock);
	bool has_records = reader->chunks.count;
	pthread_mutex_unlock(&reader->lock);
	return has_records;
}

bool ring_reader_drain(struct ring_reader *reader,
		       void (*receive)(void *context, const void *record, size_t size),
		       void *context)
{
	pthread_mutex_lock(&reader->lock);
	bool is_empty = copy_ring(reader);
	AUTO(vec) __typeof__(reader->chunks) chunks = reader->chunks;
	memset(&reader->chunks, 0, sizeof(chunks));
	pthread_mutex_unlock(&reader->lock);

	vec_for_each(chunk, &chunks) {
		size_t bytes = 0, plain_bytes = 0;
		for (struct cursor c = cursor_over(chunk->data, chunk->size); cursor_left(&c);) {
			size_t size = cursor_le64(&c);
			const void *record = cursor_take(&c, align_up(size, sizeof(uint64_t)));
			receive(context, record, size);
			bytes += size;
			plain_bytes += plain_size(record, size);
		}
		buffer_drop(chunk);
		pthread_mutex_lock(&reader->lock);
		reader->bytes -= bytes;
		reader->plain_bytes -= plain_bytes;
		pthread_mutex_unlock(&reader->lock);
	}
	return is_empty;
}
