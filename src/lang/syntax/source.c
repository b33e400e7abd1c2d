#include "lang/syntax/source.h"

#include "base/text.h"
#include "base/util.h"

enum { CONTEXT = 100 }; // bytes shown on each side of the place, in a very long line

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static size_t line_start(struct span span)
{
	const char *text = span.source->text, *newline = memrchr(text, '\n', span.start);
	if (newline)
		return newline + 1 - text;
	size_t mark = strlen(BYTE_ORDER_MARK);
	return span.start >= mark && !memcmp(text, BYTE_ORDER_MARK, mark) ? mark : 0;
}

unsigned span_line(struct span span)
{
	unsigned line = 1;
	for (size_t i = 0; i < span.start; i++)
		line += span.source->text[i] == '\n';
	return line;
}

static size_t count_characters(const char *text, size_t size)
{
	size_t count = 0;
	for (size_t i = 0; i < size; i++)
		count += (text[i] & 0xc0) != 0x80;
	return count;
}

// Appends part of a line, with a space for each tab, and gives its width.
static size_t put_part(struct buffer *out, const struct source *source, size_t start, size_t end)
{
	size_t before = out->size;
	while (start < end) {
		const char *part = source->text + start, *tab = memchr(part, '\t', end - start);
		size_t size = tab ? (size_t)(tab - part) : end - start;
		text_put_printable(out, part, size);
		buffer_puts(out, tab ? " " : "");
		start += size + 1;
	}
	return count_characters(out->data + before, out->size - before);
}

static void put_excerpt(struct buffer *out, struct span span)
{
	const struct source *source = span.source;
	size_t start = MAX(line_start(span), span.start - MIN(span.start, CONTEXT));
	size_t end = span.start, limit = MIN(source->size, span.start + CONTEXT);
	while (start < span.start && (source->text[start] == ' ' || source->text[start] == '\t'))
		start++;
	while (end < limit && source->text[end] != '\n' && source->text[end] != '\r')
		end++;
	size_t marked_end = MIN(MAX(span.end, span.start), end);
	buffer_puts(out, "\n    ");
	size_t indent = put_part(out, source, start, span.start);
	size_t width = put_part(out, source, span.start, marked_end);
	put_part(out, source, marked_end, end);
	buffer_printf(out, "\n    %*s^", (int)indent, "");
	for (size_t i = 1; i < width; i++)
		buffer_putc(out, '~');
}

struct error *span_locate(struct span span, struct error *err)
{
	AUTO(buffer) struct buffer message = {0};
	span.start = MIN(span.start, span.source->size);
	if (span.source->name) {
		size_t start = line_start(span);
		buffer_printf(&message, "%s:%u:%zu: ", span.source->name, span_line(span),
			      count_characters(span.source->text + start, span.start - start) + 1);
	}
	size_t first_line = strcspn(err->message, "\n");
	buffer_append(&message, err->message, first_line);
	put_excerpt(&message, span);
	buffer_puts(&message, err->message + first_line);
	free(err->message);
	err->message = buffer_take(&message);
	return err;
}

struct error *span_error(struct span span, const char *format, ...)
{
	AUTO(heap) char *message = FORMATTED(format);
	return span_locate(span, error_create(ERROR_FAILED, "%s", message));
}
