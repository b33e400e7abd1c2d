// profile/formats/go_traceback_read.c: the goroutines that Go prints under ?debug=2, on SIGQUIT and
// in a panic. Each counts as 1.
//
//	goroutine 18 [chan receive]:
//	main.wait(0x0?, {0x0?, 0x0?})
//		/m.go:7 +0x1b
//	created by main.main
//		/m.go:11 +0x6e
#include "base/util.h"
#include "profile/formats/readers.h"

enum { SNIFFED_LINES = 100000 }; // a log may come first
// Up to 1.20, Go stops after 100 frames, of which it hides the runtime's, and mostly does not say
// so.
enum { FEWEST_FRAMES_WHEN_CUT = 90 };

static bool is_heading(struct text_slice line)
{
	return slice_take_prefix(&line, "goroutine ") && slice_span(line, "0123456789") &&
	       slice_contains(line, " [") && slice_take_suffix(&line, ":");
}

bool go_traceback_recognises(struct line_reader lines)
{
	while (lines.number < SNIFFED_LINES && line_next(&lines))
		if (is_heading(lines.line))
			return true;
	return false;
}

// A call is on one line, and its place on the next.
static bool take_frame(struct line_reader *lines, struct profile *profile, struct id_vec *frames)
{
	struct line_reader ahead = *lines;
	struct text_slice call = lines->line;
	while (line_next(&ahead) && !ahead.line.size)
		;
	struct text_slice place = ahead.line;
	static const char *const extras[] = {" fp=0x", " +0x", " pc=0x"};
	for (size_t i = 0; i < ARRAY_SIZE(extras); i++) {
		const char *found = memmem(place.text, place.size, extras[i], strlen(extras[i]));
		place.size = found ? (size_t)(found - place.text) : place.size;
	}
	struct frame frame = {.line = slice_take_line_number(&place)};
	const char *arguments = memrchr(call.text, '(', call.size);
	if (ahead.number == lines->number || place.size == ahead.line.size || !arguments ||
	    call.text[call.size - 1] != ')')
		return false;
	frame.name = slice_keep(profile,
				(struct text_slice){call.text, (size_t)(arguments - call.text)});
	frame.file = slice_keep(profile, place);
	frame.kind = slice_take_suffix(&call, "(...)") ? FRAME_INLINED : FRAME_NATIVE;
	vec_push(frames, profile_frame(profile, &frame));
	*lines = ahead;
	return true;
}

// It stops before the line that ends the stack. Where Go left frames out, the outer ones would seem
// to call the inner ones, so they are left out too.
static void read_goroutine(struct line_reader *lines, struct profile *profile)
{
	AUTO(vec) struct id_vec frames = {0};
	struct labels labels = {0};
	bool says_when_cut = false;
	for (struct line_reader ahead = *lines; line_next(&ahead); *lines = ahead) {
		struct text_slice line = ahead.line;
		if (slice_take_prefix(&line, "created by ")) {
			says_when_cut = slice_contains(line, " in goroutine "); // since 1.21
			break;
		}
		if (slice_take_suffix(&line, " frames elided...")) {
			labels.incomplete = "stack too deep";
			break;
		}
		if (line.size && !take_frame(&ahead, profile, &frames)) {
			if (!frames.count || slice_take_prefix(&line, "non-Go function"))
				labels.incomplete = "recorded without its root";
			break;
		}
	}
	if (!says_when_cut && frames.count >= FEWEST_FRAMES_WHEN_CUT &&
	    !streq(profile_frame_at(profile, *vec_last(&frames))->name, "main.main"))
		labels.incomplete = "stack too deep";
	profile_add(profile,
		    profile_stack(profile, profile_labels(profile, &labels), frames.items,
				  frames.count),
		    1);
}

struct error *go_traceback_read(struct line_reader *lines, const struct read_options *options,
				struct profile **profile)
{
	if (options->sample_type && !streq(options->sample_type, "goroutine"))
		return error_create(ERROR_NOT_FOUND, "it has no sample type '%s', only goroutine",
				    options->sample_type);
	profile_set_types(*profile, &(struct value_type){"goroutine", "count"}, 1);
	while (line_next(lines))
		if (is_heading(lines->line))
			read_goroutine(lines, *profile);
	return NULL;
}
