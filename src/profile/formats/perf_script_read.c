// profile/formats/perf_script_read.c: what `perf script` prints. A sample is a line of its own, or
// a heading with a call chain below it, leaf first.
//
//	app 4021 [001]  3706.701490:    5025125 cpu-clock:
//		    11b4 work+0x2c (/usr/bin/app)
//		    11e1 main+0x9 (/usr/bin/app)
#include "base/util.h"
#include "profile/formats/perf_script_line.h"
#include "profile/formats/readers.h"
#include "profile/formats/sampled_events.h"

#include <ctype.h>

enum { SURVEYED_LINES = 2000 };

#define NO_ROOT "recorded without its root"
#define KERNEL_START 0xff00000000000000ULL
#define VSYSCALL_START 0xffffffffff600000ULL // user code, and above it what a bad walk ends in

// What the first lines show of the list of fields.
struct layout {
	size_t lines, recognised;
	size_t headings, marked, timed, with_ids; // of samples that have frames
	size_t frames, chains_without_heading;
	bool has_more_than_numbers; // in frames; other tracers end a stack with an indented count
};

static bool is_comment(struct text_slice line)
{
	return slice_equals(line, "#") || slice_take_prefix(&line, "# ");
}

static bool is_before_frame(struct line_reader lines)
{
	struct script_frame frame;
	bool is_indented;
	return line_next(&lines) && script_frame_parse(lines.indented, &frame, &is_indented) &&
	       is_indented;
}

// "app.c:12" or "libc.so.6[2724a]", below the frame that it is about.
static bool is_source_line(const struct line_reader *lines)
{
	struct text_slice text = lines->line;
	slice_take_suffix(&text, " (inlined)");
	if (lines->indented.text == lines->line.text || slice_contains(text, "  "))
		return false;
	size_t size = text.size;
	bool is_bracketed = slice_take_suffix(&text, "]");
	while (text.size && isxdigit((unsigned char)text.text[text.size - 1]))
		text.size--;
	return text.size + is_bracketed < size &&
	       slice_take_suffix(&text, is_bracketed ? "[" : ":");
}

// Registers, instructions and source code.
static bool is_detail(struct text_slice line)
{
	return slice_take_prefix(&line, "ABI:") || slice_take_prefix(&line, "insn:") ||
	       slice_take_prefix(&line, "ilen:") || slice_take_prefix(&line, "|");
}

static bool is_side_record(struct text_slice line)
{
	return slice_contains(line, "PERF_RECORD_");
}

// No frame looks like such a heading. So below one, frames are known even without their
// indentation.
static bool is_marked(const struct script_sample *sample)
{
	return sample->has_time + sample->has_id + (sample->event.size > 0) >= 2;
}

static struct layout survey(struct line_reader lines)
{
	struct layout layout = {0};
	for (bool is_in_sample = false; layout.lines < SURVEYED_LINES && line_next(&lines);) {
		is_in_sample &= lines.line.size > 0;
		if (!lines.line.size || is_comment(lines.line) || is_side_record(lines.line) ||
		    (layout.frames && (is_source_line(&lines) || is_detail(lines.line))))
			continue;
		layout.lines++;
		struct script_frame frame;
		bool is_indented = false;
		bool has_address = script_frame_parse(lines.indented, &frame, &is_indented);
		struct script_sample sample = script_sample_parse(lines.indented);
		if (has_address && !is_marked(&sample) && (is_indented || layout.marked)) {
			uint64_t count;
			layout.has_more_than_numbers |= !slice_to_count(lines.line, &count);
			layout.chains_without_heading += !is_in_sample;
			layout.frames++;
			layout.recognised++;
		} else if (is_marked(&sample) || sample.has_frame || is_before_frame(lines)) {
			layout.has_more_than_numbers |= is_marked(&sample) || sample.has_frame;
			layout.frames += sample.has_frame;
			layout.recognised++;
			layout.headings++;
			layout.marked += is_marked(&sample);
			layout.timed += sample.has_time;
			layout.with_ids += sample.has_id;
		}
		is_in_sample = true;
	}
	// With -F ip,sym the headings are empty, and what looks like one is something else.
	if (!layout.marked && layout.chains_without_heading > layout.headings)
		layout.headings = layout.timed = layout.with_ids = 0;
	return layout;
}

bool perf_script_recognises(struct line_reader lines)
{
	struct layout layout = survey(lines);
	return layout.has_more_than_numbers && layout.recognised * 2 > layout.lines;
}

struct script_reader {
	struct line_reader *lines;
	struct layout layout;
	struct profile *profile;
	struct sampled_events events;
	struct interner event_names;
	uint64_t first_ns, last_ns;
	bool has_frames;

	// The sample that is being read.
	enum { BETWEEN_SAMPLES, IN_SAMPLE, IN_SKIPPED_SAMPLE } state;
	struct script_sample sample;
	bool is_double_spaced, is_cut;
	VEC(struct script_frame) frames;
	struct buffer name, module;
};

static void script_reader_drop(struct script_reader *reader)
{
	profile_destroy(reader->profile);
	sampled_events_drop(&reader->events);
	interner_drop(&reader->event_names);
	vec_drop(&reader->frames);
	buffer_drop(&reader->name);
	buffer_drop(&reader->module);
}

static const char *copy_to(struct buffer *buffer, struct text_slice text)
{
	buffer_truncate(buffer, 0);
	buffer_append(buffer, text.text, text.size);
	return buffer_text(buffer);
}

static enum frame_kind kind_of(const struct script_frame *frame, const char *module)
{
	const char *file = path_basename(module);
	if ((frame->address >= KERNEL_START && frame->address < VSYSCALL_START) ||
	    starts_with(module, "[kernel") || starts_with(file, "vmlinux") ||
	    ends_with(file, ".ko") || strstr(file, ".ko."))
		return FRAME_KERNEL;
	return (starts_with(file, "perf-") && ends_with(file, ".map")) ||
			       starts_with(file, "jitted-")
		       ? FRAME_JIT
		       : FRAME_NATIVE;
}

// `outer` is the real frame that it was inlined into, or itself.
static uint32_t frame_for(struct script_reader *reader, const struct script_frame *from,
			  const struct script_frame *outer)
{
	struct frame frame = {.module = copy_to(&reader->module, outer->file)};
	const char *file = path_basename(frame.module);
	frame.kind = kind_of(outer, frame.module);
	if (from != outer && frame.kind == FRAME_NATIVE)
		frame.kind = FRAME_INLINED;
	bool is_unknown = slice_equals(from->symbol, "[unknown]");
	copy_to(&reader->name, is_unknown && *file ? (struct text_slice){"", 0} : from->symbol);
	if (is_unknown && *file)
		buffer_printf(&reader->name, *file == '[' ? "%s" : "[%s]", file);
	else if (!from->symbol.size)
		buffer_printf(&reader->name, "%s%s0x%lx", file, *file ? "+" : "", from->address);
	frame.name = buffer_text(&reader->name);
	return profile_frame(reader->profile, &frame);
}

static uint32_t path_of_frames(struct script_reader *reader, struct labels *labels)
{
	uint32_t path = PROFILE_ROOT;
	const struct script_frame *outer = NULL;
	for (size_t i = reader->frames.count; i--;) {
		const struct script_frame *frame = &reader->frames.items[i];
		// It stands for a deferred user part that perf did not find.
		if (slice_equals(frame->symbol, "(cookie)")) {
			labels->incomplete = NO_ROOT;
			continue;
		}
		// perf also says "inlined" of a function whose symbol has another name.
		if (!outer || !frame->is_inlined || outer->address != frame->address)
			outer = frame;
		path = profile_path(reader->profile, path, frame_for(reader, frame, outer));
	}
	return path;
}

static void count_sample(struct script_reader *reader)
{
	const struct script_sample *read = &reader->sample;
	struct profile *profile = reader->profile;
	uint32_t event = intern(&reader->event_names, read->event.text, read->event.size);
	if (event == reader->events.list.count)
		sampled_events_add(&reader->events, interned_data(&reader->event_names, event));
	if (!reader->frames.count && read->has_frame)
		vec_push(&reader->frames, read->frame);
	reader->has_frames |= reader->frames.count > 0;

	struct labels labels = {
		.pid = read->pid, .tid = read->tid, .incomplete = reader->is_cut ? NO_ROOT : NULL};
	uint32_t path = path_of_frames(reader, &labels);
	labels.comm = labels.thread = copy_to(&reader->name, read->comm);
	sampled_events_label(&reader->events, event, &labels);
	struct sample sample = sampled_events_count(&reader->events, event, read->period);
	sample.stack = profile_stack_at(profile, profile_labels(profile, &labels), path);
	sample.time_ns = read->time_ns;
	profile_add_sample(profile, &sample);
	reader->first_ns = reader->first_ns ?: read->time_ns;
	reader->last_ns = MAX(reader->last_ns, read->time_ns);
}

static void end_sample(struct script_reader *reader)
{
	if (reader->state == IN_SAMPLE)
		count_sample(reader);
	reader->state = BETWEEN_SAMPLES;
	reader->frames.count = 0;
	reader->is_double_spaced = reader->is_cut = false;
}

static void skip_sample(struct script_reader *reader, const char *reason)
{
	line_skip(reader->lines, reason);
	reader->state = IN_SKIPPED_SAMPLE;
}

static void take_blank_line(struct script_reader *reader)
{
	reader->is_double_spaced |= reader->state == IN_SAMPLE && !reader->frames.count;
	if (!reader->is_double_spaced)
		end_sample(reader);
}

static void take_frame(struct script_reader *reader, const struct script_frame *frame)
{
	if (reader->state == BETWEEN_SAMPLES && reader->layout.headings) {
		skip_sample(reader, "this call chain has no heading");
	} else if (reader->state == BETWEEN_SAMPLES) {
		reader->sample = script_sample_parse((struct text_slice){"", 0});
		reader->state = IN_SAMPLE;
	}
	if (reader->state == IN_SAMPLE)
		vec_push(&reader->frames, *frame);
}

// Other output, such as perf's warnings, may be mixed in.
static bool fits_layout(const struct script_reader *reader, const struct script_sample *sample)
{
	const struct layout *layout = &reader->layout;
	if (layout->timed && layout->timed * 2 >= layout->headings)
		return sample->has_time;
	if (layout->with_ids * 2 > layout->headings)
		return sample->has_id;
	return layout->headings &&
	       (sample->has_frame || sample->event.size || is_before_frame(*reader->lines));
}

static void take_side_record(struct script_reader *reader, struct text_slice line)
{
	static const char lost[] = "PERF_RECORD_LOST lost ";
	const char *found = memmem(line.text, line.size, lost, strlen(lost));
	size_t start = found ? (size_t)(found - line.text) + strlen(lost) : line.size;
	uint64_t count;
	if (slice_to_count((struct text_slice){line.text + start, line.size - start}, &count))
		reader->profile->lost = add_weights(reader->profile->lost, count);
}

static void take_other_line(struct script_reader *reader)
{
	struct text_slice line = reader->lines->line;
	struct script_sample sample = script_sample_parse(reader->lines->indented);
	struct script_frame frame;
	bool is_indented, is_open = reader->state != BETWEEN_SAMPLES && !sample.has_time &&
				    !is_marked(&sample);
	if (is_open && !sample.has_frame && (is_source_line(reader->lines) || is_detail(line))) {
		if (reader->frames.count && slice_take_suffix(&line, " (inlined)"))
			vec_last(&reader->frames)->is_inlined = true;
		return;
	}
	if (is_open && reader->layout.marked && script_frame_parse(line, &frame, &is_indented)) {
		take_frame(reader, &frame);
		return;
	}
	bool fits = fits_layout(reader, &sample);
	reader->is_cut = !fits && !is_side_record(line) && is_before_frame(*reader->lines);
	end_sample(reader);
	if (is_side_record(line)) {
		take_side_record(reader, line);
	} else if (slice_contains(line, "DEFERRED CALLCHAIN")) {
		skip_sample(reader, "run perf script without --no-merge-callchains");
	} else if (fits) {
		reader->sample = sample;
		reader->state = IN_SAMPLE;
	} else {
		skip_sample(reader, "it is neither a sample nor a frame");
	}
}

struct error *perf_script_read(struct line_reader *lines, const struct read_options *options,
			       struct profile **profile)
{
	AUTO(script_reader)
	struct script_reader reader = {.lines = lines,
				       .layout = survey(*lines),
				       .profile = sampled_events_create_profile()};
	reader.events.have_no_order = true;
	while (line_next(lines)) {
		struct script_frame frame;
		bool is_indented = false;
		if (!lines->line.size)
			take_blank_line(&reader);
		if (!lines->line.size || is_comment(lines->line))
			continue;
		if (script_frame_parse(lines->indented, &frame, &is_indented) && is_indented)
			take_frame(&reader, &frame);
		else
			take_other_line(&reader);
	}
	end_sample(&reader);
	if (!reader.has_frames)
		return error_hint(
			error_create(ERROR_UNSUPPORTED,
				     "it looks like perf script's output, but has no stacks"),
			"record with -g, and keep ip and sym among the fields of perf script -F");
	reader.profile->duration_ns = reader.last_ns - reader.first_ns;
	reader.profile->timeline.origin_ns -= (int64_t)reader.first_ns;
	TRY(sampled_events_reduce(&reader.events, options, &reader.profile));
	profile_destroy(*profile);
	*profile = TAKE(reader.profile);
	return NULL;
}
