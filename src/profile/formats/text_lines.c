#include "profile/formats/text_lines.h"

#include "base/notice.h"
#include "base/util.h"

#include <ctype.h>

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

bool slice_to_address(struct text_slice slice, uint64_t *ret)
{
	char digits[2 * sizeof(*ret) + 1] = "";
	if (!slice.size || slice.size >= sizeof(digits) ||
	    slice_span(slice, "0123456789abcdef") != slice.size)
		return false;
	memcpy(digits, slice.text, slice.size);
	*ret = strtoull(digits, NULL, 16);
	return true;
}

bool slice_equals(struct text_slice slice, const char *text)
{
	return slice_take_prefix(&slice, text) && !slice.size;
}

size_t slice_span(struct text_slice slice, const char *set)
{
	size_t count = 0;
	while (count < slice.size && slice.text[count] && strchr(set, slice.text[count]))
		count++;
	return count;
}

void slice_drop_offset(struct text_slice *name)
{
	const char *plus = memrchr(name->text, '+', name->size);
	if (!plus || plus == name->text)
		return;
	struct text_slice offset = slice_after(*name, (size_t)(plus + 1 - name->text));
	if (slice_span(offset, "0123456789") && slice_span(offset, HEX_DIGITS "x/") == offset.size)
		name->size -= offset.size + 1;
}

uint32_t slice_take_line_number(struct text_slice *place)
{
	const char *colon = memrchr(place->text, ':', place->size);
	size_t start = colon ? (size_t)(colon + 1 - place->text) : place->size;
	uint64_t line;
	if (!slice_to_count(slice_after(*place, start), &line) || line > UINT32_MAX)
		return 0;
	place->size = start - 1;
	return (uint32_t)line;
}

const char *slice_keep(struct profile *profile, struct text_slice slice)
{
	AUTO(heap) char *text = xstrndup(slice.text, slice.size);
	return profile_string(profile, text);
}

bool line_next(struct line_reader *lines)
{
	if (!lines->rest.size)
		return false;
	lines->number++;
	lines->line = slice_split(&lines->rest, lines->line_end);
	slice_take_prefix(&lines->line, BYTE_ORDER_MARK); // on any line, once files are joined
	lines->indented = lines->line;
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
