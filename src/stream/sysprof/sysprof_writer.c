#include "stream/sysprof/sysprof_writer.h"

#include <linux/perf_event.h>

#define SYSPROF_MAGIC 0xfdca975eU

enum { WORD = sizeof(uint64_t), MAX_TEXT_LENGTH = 8192, MAX_UNTIMED_BYTES = 16 << 20 };
enum { FILE_CHUNK_SIZE = 32 << 10 };

static size_t begin_frame(struct buffer *out, enum sysprof_type type, const struct event *event,
			  int32_t pid)
{
	struct sysprof_frame frame = {.size = 0,
				      .cpu = (int16_t)event->cpu,
				      .pid = pid,
				      .time = (int64_t)event->time,
				      .type = type};
	buffer_append(out, &frame, sizeof(frame));
	return out->size - sizeof(frame);
}

static void end_frame(struct buffer *out, size_t start)
{
	uint16_t size = (uint16_t)align_up(out->size - start, WORD);
	buffer_put_le(out, 0, (unsigned)(start + size - out->size));
	memcpy(out->data + start, &size, sizeof(size));
}

static void put_text(struct buffer *out, const char *text)
{
	buffer_append(out, text, strnlen(text, MAX_TEXT_LENGTH));
	buffer_putc(out, '\0');
}

// Addresses are the user's until a marker says otherwise.
void sysprof_put_sample(struct buffer *out, const struct event *event, const struct chain *chain)
{
	size_t room = (SYSPROF_MAX_FRAME_SIZE - sizeof(struct sysprof_frame)) / WORD - 1;
	size_t outside = MIN(chain->outside.count, room - 1);
	bool has_marker = outside && chain->user.count;
	size_t user = MIN(chain->user.count, room - outside - has_marker);
	size_t start = begin_frame(out, SYSPROF_SAMPLE, event, event->pid);
	buffer_put_le(out, outside + has_marker + user, sizeof(uint32_t));
	buffer_put_le(out, (uint32_t)event->tid, sizeof(uint32_t));
	if (outside)
		buffer_append(out, chain->outside.items, outside * WORD);
	if (has_marker)
		buffer_put_le(out, PERF_CONTEXT_USER, WORD);
	if (user)
		buffer_append(out, chain->user.items, user * WORD);
	end_frame(out, start);
}

static void put_mapping(struct buffer *out, const struct event *event, const char *build_id)
{
	const struct mapped_code *mapping = &event->mapping;
	const uint64_t words[] = {mapping->start, mapping->end, mapping->offset, mapping->inode};
	size_t start = begin_frame(out, SYSPROF_MAP, event, event->pid);
	buffer_append(out, words, sizeof(words));
	put_text(out, mapping->path);
	if (build_id) {
		buffer_putc(out, '@');
		put_text(out, build_id);
	}
	end_frame(out, start);
}

// Sysprof knows processes, not threads.
static void put_process_event(struct buffer *out, const struct event *event)
{
	size_t start;
	if (event->tid != event->pid)
		return;
	if (event->kind == EVENT_NAME || event->kind == EVENT_EXEC) {
		start = begin_frame(out, SYSPROF_PROCESS, event, event->pid);
		put_text(out, event->name);
	} else if (event->kind == EVENT_FORK && !event->parent.shares_nothing) {
		start = begin_frame(out, SYSPROF_FORK, event, event->parent.pid);
		buffer_put_le(out, (uint32_t)event->pid, sizeof(uint32_t));
	} else if (event->kind == EVENT_EXIT) {
		start = begin_frame(out, SYSPROF_EXIT, event, event->pid);
	} else {
		return;
	}
	end_frame(out, start);
}

static void put_kallsyms_chunk(struct buffer *out, const struct event *event, struct buffer *text,
			       bool is_last)
{
	static const char path[SYSPROF_PATH_SIZE] = KALLSYMS_PATH;
	size_t start = begin_frame(out, SYSPROF_FILE_CHUNK, event, -1);
	buffer_put_le(out, is_last, sizeof(uint16_t));
	buffer_put_le(out, text->size, sizeof(uint16_t));
	buffer_append(out, path, sizeof(path));
	buffer_append(out, buffer_text(text), text->size);
	end_frame(out, start);
	buffer_truncate(text, 0);
}

// Sysprof names kernel frames only from a copy of /proc/kallsyms in the capture.
static void put_kallsyms(struct buffer *out, const struct event *event,
			 const struct kallsyms *symbols)
{
	AUTO(buffer) struct buffer text = {0};
	for (size_t i = 0; i < kallsyms_count(symbols); i++) {
		struct kernel_symbol symbol = kallsyms_symbol(symbols, i);
		// Of aliases the best comes last, and Sysprof would take the first.
		if (i + 1 < kallsyms_count(symbols) &&
		    kallsyms_symbol(symbols, i + 1).address == symbol.address)
			continue;
		buffer_printf(&text, "%016lx T %.*s", symbol.address, MAX_TEXT_LENGTH, symbol.name);
		if (*symbol.module)
			buffer_printf(&text, "\t[%.*s]", MAX_TEXT_LENGTH, symbol.module);
		buffer_putc(&text, '\n');
		if (text.size > FILE_CHUNK_SIZE)
			put_kallsyms_chunk(out, event, &text, false);
	}
	put_kallsyms_chunk(out, event, &text, true);
}

static void write_frames(struct sysprof_writer *writer)
{
	if (!writer->has_header) {
		struct sysprof_header header = {
			SYSPROF_MAGIC, 1, {SYSPROF_LITTLE_ENDIAN}, .time = writer->first_time};
		struct tm now;
		strftime(header.date, sizeof(header.date), "%FT%TZ",
			 gmtime_r(&(time_t){time(NULL)}, &now));
		output_write(writer->output, &header, sizeof(header));
	}
	writer->has_header = true;
	output_write(writer->output, writer->frames.data, writer->frames.size);
	buffer_truncate(&writer->frames, 0);
}

void sysprof_writer_add(struct sysprof_writer *writer, const struct event *event,
			const struct chain *chain)
{
	if (chain && chain->outside.count && !writer->has_met_kernel) {
		writer->has_met_kernel = true;
		const struct kallsyms *symbols = recorded_kernel_symbols(writer->kernel);
		if (symbols)
			put_kallsyms(&writer->frames, event, symbols);
	}
	if (chain)
		sysprof_put_sample(&writer->frames, event, chain);
	else if (event->kind == EVENT_MAP)
		put_mapping(&writer->frames, event,
			    recorded_files_build_id(writer->files, &event->mapping));
	else
		put_process_event(&writer->frames, event);
	writer->first_time = writer->first_time ?: event->time;
	writer->last_time = MAX(writer->last_time, event->time);
	if (writer->first_time || writer->frames.size > MAX_UNTIMED_BYTES)
		write_frames(writer);
}

void sysprof_writer_finish(struct sysprof_writer *writer)
{
	write_frames(writer);
	output_patch(writer->output, offsetof(struct sysprof_header, end_time), &writer->last_time,
		     sizeof(writer->last_time));
}
