// stream/sysprof/sysprof_writer.h: the layout of a Sysprof capture, and writing one from events.
#pragma once

#include "stream/output.h"
#include "stream/recorded_kernel.h"
#include "stream/replay.h"

enum { SYSPROF_PATH_SIZE = 256 }; // in a chunk of a file
enum { SYSPROF_FLAGS_OFFSET = 5, SYSPROF_LITTLE_ENDIAN = 1, SYSPROF_MAX_FRAME_SIZE = 65528 };

struct sysprof_header {
	uint32_t magic;
	uint8_t version, flags[3];
	char date[64];
	uint64_t time, end_time;
	uint64_t last_index; // an offset
	uint8_t reserved[160];
};

enum sysprof_type {
	SYSPROF_TIMESTAMP = 1,
	SYSPROF_SAMPLE,
	SYSPROF_MAP,
	SYSPROF_PROCESS,
	SYSPROF_FORK,
	SYSPROF_EXIT,
	SYSPROF_FILE_CHUNK = 13,
	SYSPROF_STACK_USER = 18,
};

struct sysprof_frame {
	uint16_t size;
	int16_t cpu;
	int32_t pid;
	int64_t time;
	uint8_t type, padding[3];
	uint32_t tag;
};

// Appends a SAMPLE frame.
void sysprof_put_sample(struct buffer *out, const struct event *event, const struct chain *chain);

// Set the first three; the rest starts zeroed.
struct sysprof_writer {
	struct output *output;
	const struct recorded_files *files;
	struct recorded_kernel *kernel;
	struct buffer frames; // that wait for the header, which needs the first time
	uint64_t first_time, last_time;
	bool has_header, has_met_kernel;
};

void sysprof_writer_add(struct sysprof_writer *writer, const struct event *event,
			const struct chain *chain);
void sysprof_writer_finish(struct sysprof_writer *writer);
