#include "stream/filter.h"

#include "base/notice.h"
#include "stream/perf/perf_file.h"

#include <errno.h>

// What waits for older records, in a stream that does not say when none can come any more.
enum { MAX_BYTES_WITHOUT_ROUNDS = 16 << 20 };
#define SWEEP_INTERVAL_NS (200 * NS_PER_MS)

static const struct magic {
	const char *bytes;
	enum stream_format format;
	bool is_big_endian;
} magics[] = {
	{PERF_MAGIC, STREAM_PERF},
	{"2ELIFREP", STREAM_PERF, true},
	{"\x5e\x97\xca\xfd", STREAM_SYSPROF},
	{"\xfd\xca\x97\x5e", STREAM_SYSPROF, true},
};

static const struct magic *find_magic(const void *start, size_t size)
{
	for (const struct magic *magic = magics; magic < magics + ARRAY_SIZE(magics); magic++)
		if (size >= strlen(magic->bytes) &&
		    !memcmp(start, magic->bytes, strlen(magic->bytes)))
			return magic;
	return NULL;
}

enum stream_format stream_format_of(const void *start, size_t size)
{
	const struct magic *magic = find_magic(start, size);
	return magic ? magic->format : STREAM_UNKNOWN;
}

static const char *name_of(enum stream_format format)
{
	return format == STREAM_PERF ? "perf.data" : "a Sysprof capture";
}

static struct error *identify(struct stream_filter *filter)
{
	const struct window *window = &filter->input.window;
	struct stream_filter_options *options = &filter->options;
	if (!input_fill(&filter->input, STREAM_MAGIC_SIZE) && filter->input.read_errno)
		return input_cut_error(&filter->input, "the header");
	if (!window->size)
		return error_create(ERROR_CORRUPT, "the input is empty");
	const struct magic *magic = find_magic(window->data, window->size);
	if (!magic)
		return error_create(ERROR_UNSUPPORTED,
				    "the input is neither perf.data nor a Sysprof capture");
	if (magic->is_big_endian ||
	    (magic->format == STREAM_SYSPROF && window->size > SYSPROF_FLAGS_OFFSET &&
	     !(window->data[SYSPROF_FLAGS_OFFSET] & SYSPROF_LITTLE_ENDIAN)))
		return error_create(ERROR_UNSUPPORTED,
				    "the input is %s in the other byte order (big-endian); only "
				    "x86-64, i386 and arm64 recordings are unwound",
				    name_of(magic->format));
	if (options->from && options->from != magic->format)
		return error_create(ERROR_UNSUPPORTED, "the input is %s, not %s",
				    name_of(magic->format), name_of(options->from));
	options->from = magic->format;
	options->to = options->to ?: options->from;
	if (options->to == STREAM_PERF && options->from != STREAM_PERF)
		return error_create(ERROR_UNSUPPORTED, "a Sysprof capture cannot become perf.data");
	return NULL;
}

struct error *stream_filter_choose_event(struct stream_filter *filter)
{
	if (filter->has_chosen || filter->options.to == filter->options.from)
		return NULL;
	filter->has_chosen = true;
	struct error *err = sampled_events_choose(&filter->events, filter->options.read.event);
	filter->has_result &= !err;
	return err;
}

// Unless an event was asked for, a profile is of the first that turns out to have samples.
static void convert_sample(struct stream_filter *filter, const struct event *event,
			   const struct chain *chain, struct sample_weight weight)
{
	bool is_chosen = filter->events.list.items[weight.source].is_chosen;
	struct sample sample = sampled_events_count(&filter->events, weight.source, weight.period);
	struct labels labels = {0};
	sampled_events_label(&filter->events, weight.source, &labels);
	if (filter->options.to == STREAM_PROFILE && (is_chosen || !filter->options.read.event))
		profile_sink_add(&filter->profile, event, chain, labels, sample);
	else if (is_chosen)
		sysprof_writer_add(&filter->sysprof, event, chain);
}

const struct chain *stream_filter_event(struct stream_filter *filter, const struct event *event)
{
	const struct stream_filter_options *options = &filter->options;
	const struct chain *chain = replay_event(&filter->replay, event);
	if (chain && options->on_sample)
		options->on_sample(event, chain);
	if (options->to == options->from)
		return chain;
	if (event->kind == EVENT_MAP)
		recorded_kernel_note_mapping(&filter->kernel, &filter->replay.files,
					     &event->mapping);
	for (size_t i = 0; chain && i < event->sample.weight_count; i++)
		convert_sample(filter, event, chain, event->sample.weights[i]);
	if (!chain && options->to == STREAM_SYSPROF)
		sysprof_writer_add(&filter->sysprof, event, NULL);
	return chain;
}

// A stream can be live and endless, so its files must not keep volumes mounted.
static void close_unused_files(struct stream_filter *filter)
{
	struct recorded_files *files = &filter->replay.files;
	struct pipeline *pipeline = &filter->profile.pipeline;
	AUTO(vec) struct open_file_list due = {0};
	filter->swept_ns = monotonic_ns();
	open_files_due(&files->modules, filter->swept_ns, false, &due);
	vec_for_each(file, &due) {
		recorded_files_forget(files, *file);
		if (pipeline_profile(pipeline))
			pipeline_close_file(pipeline, *file);
		else
			open_file_close(&files->modules, *file);
	}
}

static void on_wait(void *context, bool is_long)
{
	struct stream_filter *filter = context;
	if (is_long)
		order_flush(&filter->order);
	if (monotonic_ns() - filter->swept_ns > SWEEP_INTERVAL_NS) {
		replay_remove_exited(&filter->replay, is_long);
		close_unused_files(filter);
	}
	output_flush(&filter->output);
}

static struct error *copy_all(struct stream_filter *filter)
{
	struct input *input = &filter->input;
	filter->has_result = true;
	while (!filter->output.write_errno && input_fill(input, 1)) {
		if (filter->options.mode == STREAM_COPY)
			output_write(&filter->output, input->window.data, input->window.size);
		input_consume(input, input->window.size);
	}
	return input_end_error(input, "the stream");
}

static struct error *finish_profile(struct stream_filter *filter)
{
	filter->result = profile_sink_finish(&filter->profile);
	filter->result->lost = filter->replay.lost;
	struct error *err =
		sampled_events_reduce(&filter->events, &filter->options.read, &filter->result);
	filter->has_result &= !err;
	return err;
}

static void finish_sysprof(struct stream_filter *filter)
{
	const struct read_options *read = &filter->options.read;
	sysprof_writer_finish(&filter->sysprof);
	if (!read->event)
		sampled_events_warn_of_others(&filter->events, read->name);
	vec_for_each(event, &filter->events.list)
		if (event->is_chosen && event->periods_differ)
			notice(NOTICE_WARNING,
			       "Sysprof counts each sample as 1, but their periods differ, so its "
			       "shares will be off\n"
			       "  record with -e cpu-clock or -c COUNT, or write a profile "
			       "instead");
}

static struct error *unwind_all(struct stream_filter *filter)
{
	const struct stream_filter_options *options = &filter->options;
	filter->order.output = options->to == options->from ? &filter->output : NULL;
	if (options->to == STREAM_PROFILE)
		profile_sink_start(&filter->profile, &filter->replay.files, &filter->kernel);
	AUTO(error)
	struct error *err =
		options->from == STREAM_PERF ? perf_stream_run(filter) : sysprof_stream_run(filter);
	if (filter->has_result && options->to == STREAM_PROFILE)
		TRY(finish_profile(filter));
	else if (filter->has_result && options->to != options->from)
		finish_sysprof(filter);
	return TAKE(err);
}

struct error *stream_filter_run(struct stream_filter *filter,
				const struct stream_filter_options *options)
{
	*filter = (struct stream_filter){
		.options = *options,
		.input = {options->input_fd, options->interrupts, on_wait, filter},
		.output = output_to(options->output_fd),
		.order.max_bytes = MAX_BYTES_WITHOUT_ROUNDS,
		.sysprof = {&filter->output, &filter->replay.files, &filter->kernel},
	};
	filter->options.read.name = options->read.name ?: "the input";
	replay_init(&filter->replay, options->sysroot_fd, options->cache);
	input_start(&filter->input);
	TRY(identify(filter));
	struct error *err = options->mode == STREAM_UNWIND ? unwind_all(filter) : copy_all(filter);
	output_flush(&filter->output);
	int write_errno = filter->output.write_errno;
	if (!write_errno)
		return err;
	error_destroy(err);
	filter->has_result = false;
	return write_errno == EPIPE ? NULL
				    : error_from_errno(write_errno, "cannot write the output");
}

void stream_filter_drop(struct stream_filter *filter)
{
	order_drop(&filter->order);
	input_drop(&filter->input);
	buffer_drop(&filter->output.pending);
	buffer_drop(&filter->sysprof.frames);
	profile_destroy(filter->result);
	profile_sink_drop(&filter->profile);
	sampled_events_drop(&filter->events);
	recorded_kernel_drop(&filter->kernel);
	replay_drop(&filter->replay);
}
