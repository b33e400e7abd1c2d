#include "profile/formats/read.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "profile/formats/readers.h"

#define ZLIB_CONST
#include <zlib.h>

enum { INFLATE_STEP = 64 * 1024, SNIFFED_BYTES = 256, SNIFFED_TEXT = 1 << 16 };

#define KNOWN_FORMATS                                                                 \
	"pprof, folded stacks, perf.data, perf script's output, Go's text profiles, " \
	"bpftrace's or SystemTap's output, or .syscap"

struct error *gunzip(const void *data, size_t size, size_t limit, struct buffer *out)
{
	__attribute__((cleanup(inflateEnd)))
	z_stream stream = {.next_in = data, .avail_in = (uInt)size};
	int status = inflateInit2(&stream, 16 + MAX_WBITS);
	while (status == Z_OK && out->size <= limit) {
		stream.next_out = buffer_extend(out, INFLATE_STEP);
		stream.avail_out = INFLATE_STEP;
		status = inflate(&stream, Z_NO_FLUSH);
		buffer_truncate(out, out->size - stream.avail_out);
		if (status == Z_STREAM_END && stream.avail_in && *stream.next_in)
			status = inflateReset(&stream); // files that were joined
	}
	if (status == Z_OK)
		return error_create(ERROR_FAILED, "it decompresses to over the limit of %zu bytes",
				    limit);
	if (status != Z_STREAM_END)
		return error_create(ERROR_CORRUPT, "its gzip data is %s",
				    status == Z_BUF_ERROR ? "truncated" : "damaged");
	return NULL;
}

// As PowerShell's ">" saves text.
static void decode_utf16(struct text_slice in, bool is_big_endian, struct buffer *out)
{
	const uint8_t *bytes = (const uint8_t *)in.text;
	uint32_t high_half = 0;
	for (size_t i = 0; i + 1 < in.size; i += 2) {
		uint32_t unit = bytes[i + is_big_endian] | bytes[i + !is_big_endian] << 8;
		bool is_high = unit >> 10 == 0x36, is_low = unit >> 10 == 0x37;
		if (is_low && high_half)
			utf8_put(out, 0x10000 + ((high_half & 0x3ff) << 10 | (unit & 0x3ff)));
		else if (!is_high)
			utf8_put(out, unit);
		high_half = is_high ? unit : 0;
	}
}

// Protobuf is full of the lowest bytes. A name in a text file may hold one or two.
static bool looks_binary(struct text_slice content)
{
	size_t sniffed = MIN(content.size, SNIFFED_BYTES), low = 0;
	for (size_t i = 0; i < sniffed; i++)
		low += (unsigned char)content.text[i] < '\t';
	return low > 2 + sniffed / 64;
}

static struct error *refuse_rendering(struct text_slice content)
{
	content = slice_trim(content);
	if (!slice_take_prefix(&content, "<?xml") && !slice_take_prefix(&content, "<!DOCTYPE") &&
	    !slice_take_prefix(&content, "{\"") && !slice_take_prefix(&content, "{\n"))
		return NULL;
	return error_hint(error_create(ERROR_UNSUPPORTED, "SVG, HTML and JSON are only written"),
			  "give the profile that it was made from: " KNOWN_FORMATS);
}

// Text that people take for a profile, by a phrase near its start.
static const struct {
	const char *phrase, *name, *way_out;
} lookalikes[] = {
	{"# Overhead ", "a table of perf report", "give perf.data itself"},
	{"# Children ", "a table of perf report", "give perf.data itself"},
	{"Performance counter stats", "the output of perf stat", "use perf record -g"},
	{"flat  flat%", "a table of pprof", "give the profile that it was made from"},
	{"Flat profile:", "a table of gprof"},
	{"ncalls  tottime", "a table of cProfile"},
	{"\nevents: ", "Callgrind's output"},
	{"Full thread dump", "a Java thread dump"},
	{"% time     seconds", "a table of strace"},
	{"\n#1  0x", "a debugger's backtrace"},
};

static struct error *refuse_text(struct line_reader lines)
{
	struct text_slice start = {lines.rest.text, MIN(lines.rest.size, SNIFFED_TEXT)};
	for (size_t i = 0; i < ARRAY_SIZE(lookalikes); i++)
		if (slice_contains(start, lookalikes[i].phrase))
			return error_hint(error_create(ERROR_UNSUPPORTED,
						       "it looks like %s, which is not read",
						       lookalikes[i].name),
					  "%s", lookalikes[i].way_out ?: "expected " KNOWN_FORMATS);
	while (line_next(&lines) && (!lines.line.size || *lines.line.text == '#'))
		;
	return error_hint(error_create(ERROR_CORRUPT,
				       "it has no stacks in a known format; line %zu is: %.*s",
				       lines.number, (int)MIN(lines.line.size, QUOTED_BYTES),
				       lines.line.text),
			  "expected " KNOWN_FORMATS);
}

// Those with the plainest marks come first.
static const struct text_format {
	text_recogniser *recognises;
	text_reader *read;
} text_formats[] = {
	{go_profile_recognises, go_profile_read}, {go_traceback_recognises, go_traceback_read},
	{bpftrace_recognises, bpftrace_read},	  {perf_script_recognises, perf_script_read},
	{systemtap_recognises, systemtap_read},	  {folded_recognises, folded_read},
};

static struct error *read_text(struct text_slice content, const struct read_options *options,
			       struct profile **profile, bool *has_events)
{
	TRY(refuse_rendering(content));
	const struct line_reader start = {.rest = content,
					  .name = options->name,
					  .line_end = slice_contains(content, "\n") ? '\n' : '\r'};
	const struct text_format *format = text_formats;
	while (!format->recognises(start))
		if (++format == text_formats + ARRAY_SIZE(text_formats))
			return refuse_text(start);
	*has_events = format->read == perf_script_read;
	struct line_reader lines = start;
	TRY(format->read(&lines, options, profile));
	if (lines.skipped && !(*profile)->stacks.count)
		return refuse_text(start);
	if (lines.skipped > MAX_LINE_WARNINGS)
		notice(NOTICE_WARNING, "%s: %zu more lines are skipped", options->name,
		       lines.skipped - MAX_LINE_WARNINGS);
	if ((*profile)->paths.count > READ_MAX_PATHS)
		return error_create(ERROR_FAILED, "its call tree is over the limit of %d nodes",
				    READ_MAX_PATHS);
	return NULL;
}

struct error *profile_read(const void *data, size_t size, const struct read_options *options,
			   struct profile **ret)
{
	struct text_slice content = {size ? data : "", size}, probe = content;
	AUTO(buffer) struct buffer inflated = {0}, decoded = {0};
	if (slice_take_prefix(&probe, "\x1f\x8b")) {
		TRY(gunzip(data, size, PROFILE_MAX_FILE_SIZE, &inflated));
		content = (struct text_slice){buffer_text(&inflated), inflated.size};
	}
	bool is_big_endian = slice_take_prefix(&content, "\xfe\xff");
	if (is_big_endian || slice_take_prefix(&content, "\xff\xfe")) {
		decode_utf16(content, is_big_endian, &decoded);
		content = (struct text_slice){buffer_text(&decoded), decoded.size};
	}

	AUTO(profile) struct profile *profile = profile_create(PROFILE_OTHER, 0);
	// Text does not parse as pprof by chance, so that goes first; its verdict counts for
	// binary.
	AUTO(error)
	struct error *err = pprof_read(content.text, content.size, options->sample_type, profile);
	if (err && (err->kind != ERROR_CORRUPT || profile->frames.values.count))
		return TAKE(err);
	if (err && looks_binary(content))
		return error_hint(error_wrap(TAKE(err), "not a profile, or a damaged one"),
				  "expected " KNOWN_FORMATS);
	bool has_events = false;
	if (err)
		TRY(read_text(content, options, &profile, &has_events));
	if (options->event && !has_events)
		notice(NOTICE_WARNING, "%s is not from perf, so --event does not apply to it",
		       options->name);
	*ret = TAKE(profile);
	return NULL;
}
