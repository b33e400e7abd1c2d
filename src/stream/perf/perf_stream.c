// Goes through the records of perf.data, in either mode, compressed or not.
#include "stream/filter.h"
#include "stream/perf/deferred_chains.h"
#include "stream/perf/perf_file.h"
#include "stream/perf/perf_names.h"

#include <sys/utsname.h>
#include <zstd.h>

enum { RECORD_HEADER_SIZE = sizeof(struct perf_event_header) };
// The first round can hold every CPU's whole buffer. Only its end shows that there are rounds.
enum { MAX_BYTES_IN_FIRST_ROUND = 512 << 20 };

struct perf_stream {
	struct stream_filter *filter;
	struct perf_events events;
	struct deferred_chains deferred;
	VEC(struct sample_weight) weights; // of the sample at hand
	struct map counter_values;	   // as they were last read
	// All compressed records hold one stream, whose own records may straddle them.
	ZSTD_DStream *decoder;
	struct window unpacked;
	uint64_t payload; // bytes that follow the last record and belong to it
};

static struct perf_event_header header_of(const struct window *window)
{
	struct perf_event_header header;
	memcpy(&header, window->data, sizeof(header));
	return header;
}

// Under `perf record -e {a,b}:S`, only a takes samples. Each has the values of both counters.
static void weigh(struct perf_stream *stream, struct event *event)
{
	struct recorded_sample *sample = &event->sample;
	stream->weights.count = 0;
	if (!sample->counters.size)
		vec_push(&stream->weights, sample->taken);
	for (struct cursor all = sample->counters; cursor_left(&all);) {
		struct cursor counter = cursor_slice(&all, sample->counter_size);
		uint64_t value = cursor_le64(&counter), id = cursor_le64(&counter);
		const union map_value *source = map_find(&stream->events.by_id, id);
		if (!source)
			continue;
		bool is_per_thread = stream->events.attrs.items[source->number].inherit;
		uint64_t key =
			hash_bytes(&id, sizeof(id), is_per_thread ? (uint32_t)event->tid : 0);
		uint64_t *last = &map_slot(&stream->counter_values, key, NULL)->number;
		if (value != *last)
			vec_push(&stream->weights,
				 (struct sample_weight){(unsigned)source->number,
							value > *last ? value - *last : value});
		*last = value;
	}
	sample->weights = stream->weights.items;
	sample->weight_count = stream->weights.count;
}

static void deliver(void *filter, const struct event *event)
{
	stream_filter_event(filter, event);
}

static void handle_record(void *context, const uint8_t *data, size_t size,
			  struct buffer *replacement)
{
	struct perf_stream *stream = context;
	struct cursor record = cursor_over(data, size);
	struct event event;
	struct perf_sample_layout layout;
	if (!succeeded(perf_record_decode(&stream->events, record, &event, &layout)))
		return;
	if (event.kind == EVENT_SAMPLE)
		weigh(stream, &event);
	if (layout.has_stack && stream->filter->order.output)
		perf_sample_rewrite(record, &layout, stream_filter_event(stream->filter, &event),
				    replacement);
	else
		deferred_chains_add(&stream->deferred, &event);
}

static struct error *add_event(struct perf_stream *stream, struct cursor attr_bytes,
			       struct cursor ids)
{
	TRY(perf_events_add(&stream->events, attr_bytes, ids));
	perf_names_add(&stream->filter->events, vec_last(&stream->events.attrs));
	return NULL;
}

static struct error *learn_feature(struct perf_stream *stream, uint64_t feature, struct cursor body)
{
	struct recorded_files *files = &stream->filter->replay.files;
	if (feature == FEATURE_BUILD_ID)
		for (struct cursor record; (record = perf_next_build_id(&body)).size;)
			recorded_files_list_build_id(files, record);
	if (feature == FEATURE_EVENT_DESC)
		perf_names_take_descriptions(&stream->filter->events, &stream->events, body);
	cursor_le32(&body);
	const char *text = cursor_string(&body);
	struct utsname host;
	if (feature == FEATURE_OS_RELEASE && *text && uname(&host) == 0)
		files->is_other_kernel = !streq(text, host.release);
	if (feature == FEATURE_HOSTNAME && *text && uname(&host) == 0)
		files->is_other_host = !streq(text, host.nodename);
	if (feature != FEATURE_ARCH || !*text || arch_of_name(text))
		return NULL;
	vec_for_each(attr, &stream->events.attrs)
		if (attr->sample_type & PERF_SAMPLE_STACK_USER)
			return error_create(
				ERROR_UNSUPPORTED,
				"it is from %s; only x86-64, i386 and arm64 stacks are unwound",
				text);
	return NULL;
}

static struct error *take_tool_record(struct perf_stream *stream, struct window *window,
				      struct perf_event_header header)
{
	struct order *order = &stream->filter->order;
	AUTO(heap) uint8_t *copy = xmemdup(window->data, header.size);
	uint8_t *body = copy + RECORD_HEADER_SIZE;
	struct cursor c = cursor_over(body, header.size - RECORD_HEADER_SIZE);
	if (header.type == PERF_HEADER_ATTR) {
		uint32_t size = (uint32_t)(cursor_le64(&c) >> 32);
		c.pos = 0;
		struct cursor attr = cursor_slice(&c, size ?: PERF_ATTR_SIZE_VER0);
		TRY(add_event(stream, attr, c));
		perf_attr_rewrite(body, attr.size);
	} else if (header.type == PERF_HEADER_FEATURE) {
		uint64_t feature = cursor_le64(&c);
		TRY(learn_feature(stream, feature, c));
		if (!perf_feature_rewrite(feature, body + c.pos, cursor_left(&c)))
			return NULL;
	} else if (header.type == PERF_HEADER_BUILD_ID) {
		recorded_files_list_build_id(&stream->filter->replay.files,
					     cursor_over(window->data, header.size));
	} else if (header.type == PERF_EVENT_UPDATE) {
		perf_names_take_update(&stream->filter->events, &stream->events, c);
	} else if (header.type == PERF_HEADER_TRACING_DATA) {
		stream->payload = cursor_le32(&c);
	} else if (header.type == PERF_AUXTRACE) {
		stream->payload = cursor_le64(&c);
	}
	order_pass_changed(order, TAKE(copy), header.size);
	if (header.type == PERF_FINISHED_ROUND)
		order_end_round(order);
	return NULL;
}

// Samples mostly have one size, and each lies in memory that is not in the CPU's caches yet.
static void prefetch_sample_after_next(const struct window *window, size_t size)
{
	enum { WORD = sizeof(uint64_t), FIELDS_SIZE = 384 };
	if (2 * size + FIELDS_SIZE > window->size)
		return;
	// A prefetch does not bring in a page of a mapped file. A sample's last word is read too.
	(void)*(const volatile uint8_t *)(window->data + 2 * size);
	prefetch(window->data + 2 * size - WORD, WORD + FIELDS_SIZE);
}

// The window starts with a whole record that is not compressed.
static struct error *take_record(struct perf_stream *stream, struct window *window)
{
	struct perf_event_header header = header_of(window);
	if (header.size < RECORD_HEADER_SIZE)
		return error_create(ERROR_CORRUPT, "a record has the impossible size %u",
				    header.size);
	if (header.type >= PERF_FIRST_TOOL_RECORD)
		return take_tool_record(stream, window, header);
	struct event event;
	struct perf_sample_layout layout;
	prefetch_sample_after_next(window, header.size);
	TRY(perf_record_decode(&stream->events, cursor_over(window->data, header.size), &event,
			       &layout));
	if (event.kind == EVENT_SAMPLE)
		TRY(stream_filter_choose_event(stream->filter));
	if (event.kind == EVENT_NONE)
		order_pass(&stream->filter->order, window, header.size);
	else
		order_add(&stream->filter->order, window, header.size, event.time);
	return NULL;
}

static struct error *take_compressed(struct perf_stream *stream, const struct window *window)
{
	struct perf_event_header header = header_of(window);
	struct cursor c = cursor_over(window->data, header.size);
	cursor_take(&c, RECORD_HEADER_SIZE);
	struct cursor packed = cursor_slice(&c, header.type == PERF_COMPRESSED2 ? cursor_le64(&c)
										: cursor_left(&c));
	TRY(cursor_error(&c, "a compressed record"));
	if (!stream->decoder && !(stream->decoder = ZSTD_createDStream()))
		return error_create(ERROR_FAILED, "there is no memory to decompress");
	struct window *unpacked = &stream->unpacked;
	ZSTD_inBuffer in = {packed.data, packed.size};
	ZSTD_outBuffer out;
	do {
		out = (ZSTD_outBuffer){0};
		out.dst = window_room(unpacked, &out.size);
		size_t result = ZSTD_decompressStream(stream->decoder, &out, &in);
		if (ZSTD_isError(result))
			return error_create(ERROR_CORRUPT, "cannot decompress a record: %s",
					    ZSTD_getErrorName(result));
		unpacked->size += out.pos;
		while (unpacked->size >= RECORD_HEADER_SIZE &&
		       unpacked->size >= header_of(unpacked).size) {
			TRY(take_record(stream, unpacked));
			window_consume(unpacked, header_of(unpacked).size);
		}
	} while (in.pos < in.size || out.pos == out.size);
	return NULL;
}

static struct error *pass_payload(struct perf_stream *stream)
{
	struct input *input = &stream->filter->input;
	while (stream->payload) {
		if (!input_fill(input, 1))
			return input_cut_error(input, "a record's data");
		size_t size = MIN(stream->payload, input->window.size);
		order_pass(&stream->filter->order, &input->window, size);
		input_consume(input, size);
		stream->payload -= size;
	}
	return NULL;
}

// `end` is UINT64_MAX if the records go on for as long as the input does.
static struct error *take_records(struct perf_stream *stream, uint64_t end)
{
	struct input *input = &stream->filter->input;
	while (input->offset < end && !stream->filter->output.write_errno) {
		if (!input_fill(input, RECORD_HEADER_SIZE)) {
			TRY(end == UINT64_MAX ? input_end_error(input, "a record")
					      : input_cut_error(input, "a record"));
			break;
		}
		struct perf_event_header header = header_of(&input->window);
		if (!input_fill(input, header.size))
			return input_cut_error(input, "a record");
		struct error *err;
		if (header.size > end - input->offset)
			err = error_create(ERROR_CORRUPT, "a record runs past the end of the data");
		else if (header.type == PERF_COMPRESSED || header.type == PERF_COMPRESSED2)
			err = take_compressed(stream, &input->window);
		else
			err = take_record(stream, &input->window);
		if (err && err->kind == ERROR_CORRUPT)
			return error_wrap(err, "damaged at byte offset %lu", input->offset);
		TRY(err);
		input_consume(input, header.size);
		TRY(pass_payload(stream));
	}
	if (stream->unpacked.size && !input->is_stopped)
		return error_create(ERROR_CORRUPT,
				    "truncated in a compressed record at byte offset %lu",
				    input->offset);
	return NULL;
}

static struct error *run_pipe_mode(struct perf_stream *stream)
{
	struct stream_filter *filter = stream->filter;
	order_pass(&filter->order, &filter->input.window, PERF_PIPE_HEADER_SIZE);
	input_consume(&filter->input, PERF_PIPE_HEADER_SIZE);
	filter->has_result = true;
	return take_records(stream, UINT64_MAX);
}

static struct cursor cursor_of(const struct buffer *buffer)
{
	return cursor_over(buffer->data, buffer->size);
}

// The build ids are at the end of the file, and are needed from the start.
static struct error *run_file_mode(struct perf_stream *stream)
{
	struct stream_filter *filter = stream->filter;
	AUTO(perf_file) struct perf_file file = {0};
	TRY(input_make_seekable(&filter->input));
	TRY(perf_file_read(&filter->input, &file));
	vec_for_each(event, &file.events)
		TRY(add_event(stream, cursor_of(&event->attr), cursor_of(&event->ids)));
	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++)
		if (perf_file_has_feature(&file, feature))
			TRY(learn_feature(stream, feature, cursor_of(&file.features[feature])));
	struct perf_section data = file.header.data;
	if (filter->order.output)
		TRY(perf_file_write_start(&file, &filter->output));
	filter->has_result = true;
	input_seek(&filter->input, data.offset);
	struct error *err = take_records(stream, data.size ? data.offset + data.size : UINT64_MAX);
	order_flush(&filter->order);
	if (filter->order.output)
		perf_file_write_end(&file, &filter->output);
	if (!err && !data.size && !filter->input.is_stopped)
		return error_create(ERROR_CORRUPT,
				    "truncated at byte offset %lu: perf did not finish the file",
				    filter->input.offset);
	return err ?: TAKE(file.damage);
}

struct error *perf_stream_run(struct stream_filter *filter)
{
	if (!input_fill(&filter->input, PERF_PIPE_HEADER_SIZE))
		return input_cut_error(&filter->input, "the header");
	uint64_t size;
	memcpy(&size, filter->input.window.data + strlen(PERF_MAGIC), sizeof(size));
	if (size != PERF_PIPE_HEADER_SIZE && size != PERF_FILE_HEADER_SIZE)
		return error_create(ERROR_CORRUPT, "the header is damaged at byte offset 8");
	struct perf_stream stream = {.filter = filter, .deferred = {deliver, filter}};
	filter->order.handle = handle_record;
	filter->order.context = &stream;
	filter->order.max_bytes = MAX_BYTES_IN_FIRST_ROUND;
	struct error *err =
		size == PERF_PIPE_HEADER_SIZE ? run_pipe_mode(&stream) : run_file_mode(&stream);
	order_flush(&filter->order);
	deferred_chains_finish(&stream.deferred);
	vec_drop(&stream.weights);
	map_drop(&stream.counter_values);
	window_drop(&stream.unpacked);
	ZSTD_freeDStream(stream.decoder);
	perf_events_drop(&stream.events);
	return err;
}
