#include "profile/formats/read.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "profile/formats/readers.h"

#include <ctype.h>
#define ZLIB_CONST
#include <zlib.h>

enum { INFLATE_STEP = 64 * 1024, SNIFFED_BYTES = 256, MAX_LINE_WARNINGS = 20, QUOTED_BYTES = 60 };

#define KNOWN_FORMATS "pprof, folded stacks, bpftrace or SystemTap output, perf.data or .syscap"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct text_slice slice_trim(struct text_slice slice)
{
	while (slice.size && isspace((unsigned char)slice.text[slice.size - 1]))
		slice.size--;
	while (slice.size && isspace((unsigned char)*slice.text))
		slice = (struct text_slice){slice.text + 1, slice.size - 1};
	return slice;
}

struct text_slice slice_split(struct text_slice *rest, char separator)
{
	const char *found = rest->size ? memchr(rest->text, separator, rest->size) : NULL;
	struct text_slice first = {rest->text, found ? (size_t)(found - rest->text) : rest->size};
	size_t used = first.size + (found != NULL);
	*rest = (struct text_slice){rest->text + used, rest->size - used};
	return first;
}

bool slice_take_prefix(struct text_slice *slice, const char *prefix)
{
	size_t size = strlen(prefix);
	if (slice->size < size || memcmp(slice->text, prefix, size) != 0)
		return false;
	*slice = (struct text_slice){slice->text + size, slice->size - size};
	return true;
}

bool slice_take_suffix(struct text_slice *slice, const char *suffix)
{
	size_t size = strlen(suffix);
	if (slice->size < size || memcmp(slice->text + slice->size - size, suffix, size) != 0)
		return false;
	slice->size -= size;
	return true;
}

bool slice_contains(struct text_slice slice, const char *part)
{
	return memmem(slice.text, slice.size, part, strlen(part)) != NULL;
}

bool slice_to_count(struct text_slice slice, uint64_t *ret)
{
	uint64_t count = 0;
	for (size_t i = 0; i < slice.size; i++)
		if (!isdigit((unsigned char)slice.text[i]) ||
		    __builtin_mul_overflow(count, 10, &count) ||
		    __builtin_add_overflow(count, slice.text[i] - '0', &count))
			return false;
	if (slice.size)
		*ret = count;
	return slice.size > 0;
}

bool line_next(struct line_reader *lines)
{
	if (!lines->rest.size)
		return false;
	lines->number++;
	lines->line = slice_split(&lines->rest, lines->line_end);
	slice_take_prefix(&lines->line, BYTE_ORDER_MARK); // on any line, once files are joined
	lines->line = slice_trim(lines->line);
	return true;
}

void line_skip(struct line_reader *lines, const char *reason)
{
	if (++lines->skipped <= MAX_LINE_WARNINGS)
		notice(NOTICE_WARNING, "%s: line %zu is skipped: %s: %.*s%s", lines->name,
		       lines->number, reason, (int)MIN(lines->line.size, QUOTED_BYTES),
		       lines->line.text, lines->line.size > QUOTED_BYTES ? "..." : "");
}

static struct error *gunzip(struct text_slice in, struct buffer *out)
{
	__attribute__((cleanup(inflateEnd)))
	z_stream stream = {.next_in = (const Bytef *)in.text, .avail_in = (uInt)in.size};
	int status = inflateInit2(&stream, 16 + MAX_WBITS);
	while (status == Z_OK && out->size <= PROFILE_MAX_FILE_SIZE) {
		stream.next_out = buffer_extend(out, INFLATE_STEP);
		stream.avail_out = INFLATE_STEP;
		status = inflate(&stream, Z_NO_FLUSH);
		buffer_truncate(out, out->size - stream.avail_out);
		if (status == Z_STREAM_END && stream.avail_in && *stream.next_in)
			status = inflateReset(&stream); // files that were joined
	}
	if (status == Z_OK)
		return error_create(ERROR_FAILED, "it decompresses to over the limit of %llu bytes",
				    PROFILE_MAX_FILE_SIZE);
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
			utf8_encode(out, 0x10000 + ((high_half & 0x3ff) << 10 | (unit & 0x3ff)));
		else if (!is_high)
			utf8_encode(out, unit);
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

static struct error *read_text(struct text_slice content, const char *name, struct profile *profile)
{
	TRY(refuse_rendering(content));
	struct line_reader lines = {content, name, slice_contains(content, "\n") ? '\n' : '\r'};
	if (bpftrace_recognises(lines))
		bpftrace_read(&lines, profile);
	else if (systemtap_recognises(lines))
		systemtap_read(&lines, profile);
	else
		folded_read(&lines, profile);
	if (lines.skipped && !profile->stacks.count)
		return error_create(ERROR_CORRUPT, "it has no stacks: expected " KNOWN_FORMATS);
	if (lines.skipped > MAX_LINE_WARNINGS)
		notice(NOTICE_WARNING, "%s: %zu more lines are skipped", name,
		       lines.skipped - MAX_LINE_WARNINGS);
	return NULL;
}

struct error *profile_read(const void *data, size_t size, const struct read_options *options,
			   struct profile **ret)
{
	struct text_slice content = {size ? data : "", size}, probe = content;
	AUTO(buffer) struct buffer inflated = {0}, decoded = {0};
	if (slice_take_prefix(&probe, "\x1f\x8b")) {
		TRY(gunzip(content, &inflated));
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
	if (err)
		TRY(read_text(content, options->name, profile));
	*ret = TAKE(profile);
	return NULL;
}
