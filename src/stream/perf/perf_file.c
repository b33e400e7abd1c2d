#include "stream/perf/perf_file.h"

enum {
	MAX_HEADER_PARTS_SIZE = 1 << 30, // together
	MAX_ATTR_SIZE = 4096,
	FEATURES_OF_OLDEST_PERF = 32, // which refuses others in a pipe
};

bool perf_file_has_feature(const struct perf_file *file, unsigned feature)
{
	return file->header.features[feature / 64] >> feature % 64 & 1;
}

static void remove_feature(struct perf_file *file, unsigned feature)
{
	file->header.features[feature / 64] &= ~(1ULL << feature % 64);
}

struct part_reader {
	const struct input *input;
	uint64_t total;
};

static struct error *read_part(struct part_reader *reader, struct perf_section section,
			       const char *what, struct buffer *out)
{
	if (section.size > MAX_HEADER_PARTS_SIZE - reader->total ||
	    !input_read_at(reader->input, section.offset, section.size, out))
		return error_create(ERROR_CORRUPT, "truncated or damaged in %s at byte offset %lu",
				    what, section.offset);
	reader->total += section.size;
	return NULL;
}

static struct error *read_fixed(struct part_reader *reader, uint64_t offset, const char *what,
				void *out, size_t size)
{
	AUTO(buffer) struct buffer bytes = {0};
	TRY(read_part(reader, (struct perf_section){offset, size}, what, &bytes));
	memcpy(out, bytes.data, size);
	return NULL;
}

static struct error *read_events(struct part_reader *reader, struct perf_file *file)
{
	const struct perf_file_header *header = &file->header;
	uint64_t size = header->attr_size - sizeof(struct perf_section);
	if (size < PERF_ATTR_SIZE_VER0 || size > MAX_ATTR_SIZE || header->data.offset > INT64_MAX ||
	    header->data.size > INT64_MAX)
		return error_create(ERROR_CORRUPT, "the header is damaged at byte offset 16");
	for (uint64_t i = 0; i < header->attrs.size / header->attr_size; i++) {
		struct perf_section ids = {0};
		uint64_t offset = header->attrs.offset + i * header->attr_size;
		struct perf_file_event *event =
			vec_push(&file->events, (struct perf_file_event){0});
		TRY(read_part(reader, (struct perf_section){offset, size}, "an event",
			      &event->attr));
		TRY(read_fixed(reader, offset + size, "an event", &ids, sizeof(ids)));
		TRY(read_part(reader, ids, "an event's ids", &event->ids));
	}
	return NULL;
}

static struct error *read_feature(struct part_reader *reader, uint64_t entry, struct buffer *out)
{
	struct perf_section section = {0};
	TRY(read_fixed(reader, entry, "the table of features", &section, sizeof(section)));
	return read_part(reader, section, "a feature", out);
}

struct error *perf_file_read(const struct input *input, struct perf_file *file)
{
	struct part_reader reader = {input};
	TRY(read_fixed(&reader, 0, "the header", &file->header, sizeof(file->header)));
	TRY(read_events(&reader, file));
	if (perf_file_has_feature(file, FEATURE_DIR_FORMAT))
		return error_hint(error_create(ERROR_UNSUPPORTED, "it is part of a directory"),
				  "record without --threads");
	uint64_t entry = file->header.data.offset + file->header.data.size;
	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++) {
		if (!perf_file_has_feature(file, feature))
			continue;
		if (file->header.data.size && !file->damage)
			file->damage = read_feature(&reader, entry, &file->features[feature]);
		if (!file->header.data.size || file->damage)
			remove_feature(file, feature);
		entry += sizeof(struct perf_section);
	}
	return NULL;
}

void perf_file_drop(struct perf_file *file)
{
	vec_for_each(event, &file->events) {
		buffer_drop(&event->attr);
		buffer_drop(&event->ids);
	}
	vec_drop(&file->events);
	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++)
		buffer_drop(&file->features[feature]);
	error_destroy(TAKE(file->damage));
}

bool perf_feature_rewrite(uint64_t feature, uint8_t *body, size_t size)
{
	struct cursor c = cursor_over(body, size);
	uint32_t count = feature == FEATURE_EVENT_DESC ? cursor_le32(&c) : 0;
	uint32_t attr_size = cursor_le32(&c);
	for (; count && cursor_take(&c, attr_size); count--) {
		perf_attr_rewrite(body + c.pos - attr_size, attr_size);
		uint64_t id_count = cursor_le32(&c);
		cursor_take(&c, cursor_le32(&c) + id_count * sizeof(uint64_t));
	}
	// The index of AUXTRACE records has their old offsets, and perf can do without it.
	return feature != FEATURE_COMPRESSED && feature != FEATURE_AUXTRACE;
}

struct cursor perf_next_build_id(struct cursor *list)
{
	struct cursor header = *list;
	cursor_take(&header, offsetof(struct perf_event_header, size));
	uint16_t size = cursor_le16(&header);
	return cursor_slice(list, size < sizeof(struct perf_event_header) ? 0 : size);
}

static void write_padding(struct output *output, size_t size)
{
	output_write(output, &(uint64_t){0}, align_up(size, sizeof(uint64_t)) - size);
}

// What does not fit in a record is left out.
static void write_record(struct output *output, uint32_t type, const void *head, size_t head_size,
			 const void *rest, size_t rest_size)
{
	size_t size = sizeof(struct perf_event_header) + head_size + rest_size;
	struct perf_event_header header = {type, 0, (uint16_t)align_up(size, sizeof(uint64_t))};
	if (header.size < size)
		return;
	output_write(output, &header, sizeof(header));
	output_write(output, head, head_size);
	output_write(output, rest, rest_size);
	write_padding(output, size);
}

static void write_feature_records(uint64_t feature, const struct buffer *body,
				  struct output *output)
{
	if (feature == FEATURE_TRACING_DATA) {
		uint64_t size = align_up(body->size, sizeof(uint64_t));
		write_record(output, PERF_HEADER_TRACING_DATA, &size, sizeof(size), NULL, 0);
		output_write(output, body->data, body->size);
		write_padding(output, body->size);
	} else if (feature == FEATURE_BUILD_ID) {
		struct cursor list = cursor_over(body->data, body->size);
		for (struct cursor record; (record = perf_next_build_id(&list)).size;) {
			uint32_t type = PERF_HEADER_BUILD_ID;
			output_write(output, &type, sizeof(type));
			output_write(output, record.data + sizeof(type),
				     record.size - sizeof(type));
		}
	} else {
		write_record(output, PERF_HEADER_FEATURE, &feature, sizeof(feature), body->data,
			     body->size);
	}
}

static void write_pipe_start(const struct perf_file *file, struct output *output)
{
	output_write(output, PERF_MAGIC, strlen(PERF_MAGIC));
	output_write(output, &(uint64_t){PERF_PIPE_HEADER_SIZE}, sizeof(uint64_t));
	vec_for_each(event, &file->events)
		write_record(output, PERF_HEADER_ATTR, event->attr.data, event->attr.size,
			     event->ids.data, event->ids.size);
	for (unsigned feature = FEATURES_OF_OLDEST_PERF - 1; feature > 0; feature--)
		if (perf_file_has_feature(file, feature))
			write_feature_records(feature, &file->features[feature], output);
}

static void write_file_start(struct perf_file *file, struct output *output)
{
	struct perf_file_header *header = &file->header;
	output_write(output, header, sizeof(*header));
	vec_for_each(event, &file->events)
		output_write(output, event->ids.data, event->ids.size);
	header->attrs.offset = output->offset;
	struct perf_section ids = {sizeof(*header)};
	vec_for_each(event, &file->events) {
		ids = (struct perf_section){ids.offset + ids.size, event->ids.size};
		output_write(output, event->attr.data, event->attr.size);
		output_write(output, &ids, sizeof(ids));
		header->attr_size = event->attr.size + sizeof(ids);
	}
	header->attrs.size = output->offset - header->attrs.offset;
	header->data.offset = output->offset;
	header->unused = (struct perf_section){0};
}

// perf refuses a file whose attributes are longer than it knows, even if the rest is unused.
static size_t needed_attr_size(const struct perf_file *file)
{
	size_t size = file->header.attr_size - sizeof(struct perf_section);
	vec_for_each(event, &file->events)
		for (size_t i = PERF_ATTR_SIZE_VER7; i < size; i++)
			if (event->attr.data[i])
				return size;
	return MIN(size, PERF_ATTR_SIZE_VER7);
}

struct error *perf_file_write_start(struct perf_file *file, struct output *output)
{
	uint32_t attr_size = (uint32_t)needed_attr_size(file);
	vec_for_each(event, &file->events) {
		buffer_truncate(&event->attr, attr_size);
		memcpy(event->attr.data + offsetof(struct perf_event_attr, size), &attr_size,
		       sizeof(attr_size));
		perf_attr_rewrite(event->attr.data, attr_size);
		size_t record_size = sizeof(struct perf_event_header) + attr_size + event->ids.size;
		if (!output->is_seekable && align_up(record_size, sizeof(uint64_t)) > UINT16_MAX)
			return error_hint(error_create(ERROR_FAILED,
						       "an event has %zu counters, more than "
						       "perf's format for pipes can list",
						       event->ids.size / sizeof(uint64_t)),
					  "write to a file with -o");
	}
	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++) {
		struct buffer *body = &file->features[feature];
		if (!perf_feature_rewrite(feature, (uint8_t *)body->data, body->size))
			remove_feature(file, feature);
	}
	if (output->is_seekable)
		write_file_start(file, output);
	else
		write_pipe_start(file, output);
	return NULL;
}

void perf_file_write_end(struct perf_file *file, struct output *output)
{
	if (!output->is_seekable)
		return;
	if (output->offset == file->header.data.offset) // a size of 0 means "unfinished"
		write_record(output, PERF_FINISHED_ROUND, NULL, 0, NULL, 0);
	file->header.data.size = output->offset - file->header.data.offset;
	struct perf_section section = {output->offset};
	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++)
		section.size += perf_file_has_feature(file, feature) ? sizeof(section) : 0;
	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++) {
		if (!perf_file_has_feature(file, feature))
			continue;
		section = (struct perf_section){section.offset + section.size,
						file->features[feature].size};
		output_write(output, &section, sizeof(section));
	}
	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++)
		if (perf_file_has_feature(file, feature))
			output_write(output, file->features[feature].data,
				     file->features[feature].size);
	output_patch(output, 0, &file->header, sizeof(file->header));
}
