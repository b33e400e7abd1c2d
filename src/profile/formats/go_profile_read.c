// profile/formats/go_profile_read.c: the profiles that Go prints under ?debug=1. Values come out as
// in the pprof form of the same profile.
//
//	goroutine profile: total 4		heap profile: 2: 96 [5: 240] @ heap/1048576
//	3 @ 0x4378b6 0x4b4fdb			2: 96 [5: 240] @ 0x4b4eec 0x4b52c7
//	#  0x4b4fda  main.wait+0x1a  /m.go:7	#  0x4b4eeb  main.grow+0x2b  /m.go:6
#include "base/util.h"
#include "profile/formats/readers.h"

#include <math.h>

enum { SNIFFED_LINES = 20 };

enum go_kind { GO_COUNTS, GO_HEAP, GO_CONTENTION };

static const struct value_type heap_types[] = {{"inuse_objects", "count"},
					       {"inuse_space", "bytes"},
					       {"alloc_objects", "count"},
					       {"alloc_space", "bytes"}};
static const struct value_type contention_types[] = {{"contentions", "count"},
						     {"delay", "nanoseconds"}};

struct go_header {
	enum go_kind kind;
	struct text_slice name;
	uint64_t heap_rate; // the mean number of bytes between samples
};

struct go_reader {
	struct profile *profile;
	struct go_header header;
	size_t column;
	uint64_t cycles_per_second;
	uint64_t contention_scale;

	// The record that is being read.
	uint64_t weight;
	struct text_slice addresses;
	struct id_vec frames;
};

static void go_reader_drop(struct go_reader *reader)
{
	vec_drop(&reader->frames);
}

static bool parse_header(struct text_slice line, struct go_header *ret)
{
	struct go_header header = {.kind = GO_CONTENTION, .name = line};
	uint64_t total;
	if (slice_take_prefix(&line, "heap profile: ") && slice_contains(line, "] @ heap")) {
		header = (struct go_header){.kind = GO_HEAP, .name = {"heap", strlen("heap")}};
		bool is_doubled = slice_contains(line, "heap/"); // but not in tcmalloc's "heap_v2/"
		slice_split(&line, '/');
		slice_to_count(line, &header.heap_rate);
		header.heap_rate >>= is_doubled;
	} else if (!slice_equals(line, "--- contention:") && !slice_equals(line, "--- mutex:")) {
		header = (struct go_header){.kind = GO_COUNTS, .name = slice_split(&line, ' ')};
		if (!slice_take_prefix(&line, "profile: total ") || !slice_to_count(line, &total))
			return false;
	}
	*ret = header;
	return true;
}

bool go_profile_recognises(struct line_reader lines)
{
	struct go_header header;
	while (lines.number < SNIFFED_LINES && line_next(&lines))
		if (parse_header(lines.line, &header))
			return true;
	return false;
}

static struct error *choose_column(struct go_reader *reader, const char *wanted)
{
	enum go_kind kind = reader->header.kind;
	struct value_type own = {slice_keep(reader->profile, reader->header.name), "count"};
	const struct value_type *types = kind == GO_HEAP	 ? heap_types
					 : kind == GO_CONTENTION ? contention_types
								 : &own;
	size_t count = kind == GO_HEAP	       ? ARRAY_SIZE(heap_types)
		       : kind == GO_CONTENTION ? ARRAY_SIZE(contention_types)
					       : 1;
	AUTO(buffer) struct buffer known = {0};
	for (size_t i = 0; i < count; i++) {
		if (wanted ? streq(wanted, types[i].name) : i == MIN(count - 1, 1)) {
			reader->column = i;
			profile_set_types(reader->profile, &types[i], 1);
			return NULL;
		}
		buffer_printf(&known, "%s%s", i ? ", " : "", types[i].name);
	}
	return error_create(ERROR_NOT_FOUND, "it has no sample type '%s', only %s", wanted,
			    known.data);
}

static uint64_t scaled(uint64_t value, double scale)
{
	double exact = (double)value * scale;
	return exact < (double)UINT64_MAX ? (uint64_t)exact : UINT64_MAX;
}

// A large object is likelier to be sampled than a small one.
static uint64_t heap_weight(const struct go_reader *reader, const uint64_t *numbers)
{
	const uint64_t *pair = numbers + reader->column / 2 * 2;
	if (!pair[0] || !pair[1] || reader->header.heap_rate <= 1)
		return numbers[reader->column];
	double mean_size = (double)pair[1] / (double)pair[0];
	return scaled(numbers[reader->column],
		      1 / -expm1(-mean_size / (double)reader->header.heap_rate));
}

// Newer versions of Go have multiplied every number by the sampling period, and older ones have
// not. Nothing says which, but counts of cycles are not all multiples of it by chance.
static uint64_t contention_scale(struct line_reader lines, struct text_slice period_text)
{
	uint64_t period, number;
	struct go_header next;
	if (!slice_to_count(period_text, &period) || period <= 1)
		return 1;
	while (line_next(&lines) && !parse_header(lines.line, &next) &&
	       !slice_take_prefix(&lines.line, "sampling period="))
		while (slice_to_count(slice_split(&lines.line, ' '), &number))
			if (number % period)
				return period;
	return 1;
}

static uint64_t contention_weight(const struct go_reader *reader, uint64_t cycles, uint64_t count)
{
	double scale = (double)MAX(reader->contention_scale, 1);
	return reader->column
		       ? scaled(cycles, scale * NS_PER_SECOND / (double)reader->cycles_per_second)
		       : scaled(count, scale);
}

// "3 @ ...", "2: 96 [5: 240] @ ..." or "25448346 1 @ ...".
static bool begin_record(struct go_reader *reader, struct text_slice line)
{
	static const size_t counts[] = {[GO_COUNTS] = 1, [GO_HEAP] = 4, [GO_CONTENTION] = 2};
	enum go_kind kind = reader->header.kind;
	if (!slice_contains(line, "@") || (kind == GO_CONTENTION && !reader->cycles_per_second))
		return false;
	struct text_slice values = slice_split(&line, '@');
	uint64_t numbers[ARRAY_SIZE(heap_types)] = {0};
	for (size_t i = 0; i < counts[kind]; i++) {
		size_t digits = slice_span(values, "0123456789");
		if (!slice_to_count((struct text_slice){values.text, digits}, &numbers[i]))
			return false;
		values = slice_after(values, digits);
		values = slice_after(values, slice_span(values, " \t:[]"));
	}
	if (values.size)
		return false;
	reader->addresses = slice_trim(line);
	reader->weight = kind == GO_HEAP	 ? heap_weight(reader, numbers)
			 : kind == GO_CONTENTION ? contention_weight(reader, numbers[0], numbers[1])
						 : numbers[0];
	return true;
}

static void add_frame(struct go_reader *reader, struct text_slice name, struct text_slice place)
{
	struct frame frame = {.name = slice_keep(reader->profile, name)};
	frame.line = slice_take_line_number(&place);
	frame.file = slice_keep(reader->profile, place);
	vec_push(&reader->frames, profile_frame(reader->profile, &frame));
}

// "0x4b4fda  main.wait+0x1a  /m.go:7", or the address alone.
static void add_named_frame(struct go_reader *reader, struct text_slice text)
{
	size_t digits = slice_span(text, "0123456789abcdefx");
	struct text_slice rest = slice_trim(slice_after(text, digits));
	const char *offset = memmem(rest.text, rest.size, "+0x", strlen("+0x"));
	if (!offset) {
		add_frame(reader, (struct text_slice){text.text, digits},
			  (struct text_slice){"", 0});
		return;
	}
	struct text_slice name = {rest.text, (size_t)(offset - rest.text)};
	rest = slice_after(rest, name.size + strlen("+0x"));
	add_frame(reader, name,
		  slice_trim(slice_after(rest, slice_span(rest, "0123456789abcdef"))));
}

static void end_record(struct go_reader *reader)
{
	struct profile *profile = reader->profile;
	for (bool has_names = reader->frames.count; !has_names && reader->addresses.size;)
		add_frame(reader, slice_split(&reader->addresses, ' '), (struct text_slice){"", 0});
	if (reader->weight)
		profile_add(profile,
			    profile_stack(profile, profile_labels(profile, &(struct labels){0}),
					  reader->frames.items, reader->frames.count),
			    reader->weight);
	reader->weight = reader->frames.count = reader->addresses.size = 0;
}

static struct error *take_header(struct go_reader *reader, struct go_header header,
				 const struct line_reader *lines, const char *wanted)
{
	struct text_slice earlier = reader->header.name;
	if (earlier.size && (earlier.size != header.name.size ||
			     memcmp(earlier.text, header.name.text, earlier.size) != 0))
		return error_hint(error_create(ERROR_UNSUPPORTED,
					       "line %zu starts a Go profile of another kind",
					       lines->number),
				  "give each a file of its own");
	reader->header = header;
	return choose_column(reader, wanted);
}

struct error *go_profile_read(struct line_reader *lines, const struct read_options *options,
			      struct profile **profile)
{
	AUTO(go_reader) struct go_reader reader = {*profile};
	while (line_next(lines) && !slice_equals(lines->line, "MAPPED_LIBRARIES:")) {
		struct text_slice line = lines->line;
		struct go_header header;
		if (!line.size || slice_take_prefix(&line, "#")) {
			struct text_slice text = line = slice_trim(line);
			if (slice_take_prefix(&line, "0x"))
				add_named_frame(&reader, text);
			continue;
		}
		end_record(&reader);
		if (parse_header(line, &header))
			TRY(take_header(&reader, header, lines, options->sample_type));
		else if (slice_take_prefix(&line, "cycles/second="))
			slice_to_count(line, &reader.cycles_per_second);
		else if (slice_take_prefix(&line, "sampling period="))
			reader.contention_scale = contention_scale(*lines, line);
		else if (!reader.header.name.size || !begin_record(&reader, line))
			line_skip(lines, "it is not a record of a Go profile");
	}
	end_record(&reader);
	return NULL;
}
