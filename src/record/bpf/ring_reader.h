// record/bpf/ring_reader.h: keeps the kernel's rings from filling while the main thread is busy.
//
// Analysing a large file or writing a profile can take seconds. Whenever the main thread stops
// waiting for news, it sets a timer, and at each tick of that a second thread copies the rings into
// memory. That thread does nothing else, and while the main thread keeps up it never wakes.
#pragma once

#include "bpf/kernel.h"
#include "record/bpf/sideband.h"

struct ring_reader {
	struct kernel *kernel;
	struct sideband *sideband;
	size_t ring_size;
	pthread_t thread;
	int timer;
	bool is_running, is_timing;

	pthread_mutex_t lock;	   // over the rest, and over kernel_drain()
	VEC(struct buffer) chunks; // of records, each after its size
	size_t bytes;		   // in the records that are not handled yet
	size_t plain_bytes;	   // in those of them that have no stack copy
	bool is_closing;
};

// For kernel_options, with the reader as its context.
bool ring_reader_queue(void *reader, const void *record, size_t size);

// The reader starts zeroed, and must not move.
MUST_USE struct error *ring_reader_start(struct ring_reader *reader, struct kernel *kernel,
					 struct sideband *sideband, size_t ring_size);
void ring_reader_drop(struct ring_reader *reader);

// Says whether the main thread is busy with something other than waiting for the rings.
void ring_reader_set_busy(struct ring_reader *reader, bool is_busy);
bool ring_reader_has_records(struct ring_reader *reader);
// Passes on the records that have come so far. Returns false if it left some in the ring.
bool ring_reader_drain(struct ring_reader *reader,
		       void (*receive)(void *context, const void *record, size_t size),
		       void *context);
