#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static bool is_character(uint32_t code_point)
{
	return code_point < 0xd800 || (code_point > 0xdfff && code_point <= 0x10ffff);
}

// Includes the line separators and the marks that reorder the text around them.
static bool is_control(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
	       (c >= 0x2066 && c <= 0x2069) || c == 0xfffe || c == 0xffff;
}

size_t utf8_decode(const char *text, size_t size, uint32_t *ret)
{
	static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	if (!size)
		return 0;
	uint8_t lead = (uint8_t)text[0];
	if (lead < 0x80) {
		*ret = lead;
		return 1;
	}
	size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
	if (lead < 0xc0 || lead >= 0xf8 || length > size)
		return 0;
	uint32_t code_point = lead & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code_point = code_point << 6 | (text[i] & 0x3f);
	}
	if (code_point < smallest[length] || !is_character(code_point))
		return 0;
	*ret = code_point;
	return length;
}

void utf8_put(struct buffer *out, uint32_t code_point)
{
	if (!is_character(code_point))
		code_point = 0xfffd;
	if (code_point < 0x80) {
		buffer_putc(out, (char)code_point);
		return;
	}
	unsigned following = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
	buffer_putc(out, (char)(0xff80U >> following | code_point >> (6 * following)));
	while (following--)
		buffer_putc(out, (char)(0x80 | (code_point >> (6 * following) & 0x3f)));
}

void text_put_printable(struct buffer *out, const char *text, size_t size)
{
	size_t clean = 0;
	for (size_t i = 0; i < size;) {
		uint32_t c;
		size_t length = utf8_decode(text + i, size - i, &c);
		if (length && !is_control(c)) {
			i += length;
			continue;
		}
		buffer_append(out, text + clean, i - clean);
		buffer_printf(out, "\\x%02x", (uint8_t)text[i]);
		clean = ++i;
	}
	if (clean < size)
		buffer_append(out, text + clean, size - clean);
}

void text_put_json(struct buffer *out, const char *text, size_t size)
{
	buffer_putc(out, '"');
	for (size_t i = 0; i < size;) {
		uint32_t c;
		size_t length = utf8_decode(text + i, size - i, &c);
		if (!length)
			buffer_printf(out, "\\\\x%02x", (uint8_t)text[i]);
		else if (c == '"' || c == '\\')
			buffer_printf(out, "\\%c", (char)c);
		else if (c == '<' || is_control(c))
			buffer_printf(out, "\\u%04x", c);
		else
			buffer_append(out, text + i, length);
		i += length ? length : 1;
	}
	buffer_putc(out, '"');
}

bool text_to_number(const char *text, uint64_t max, uint64_t *ret)
{
	if (!isdigit((unsigned char)text[0]))
		return false;
	char *end;
	errno = 0;
	uint64_t value = strtoull(text, &end, 0);
	if (errno || *end || value > max)
		return false;
	*ret = value;
	return true;
}

static bool starts_character(char byte)
{
	return (byte & 0xc0) != 0x80;
}

void text_put_fitted(struct buffer *out, const char *text, size_t width)
{
	AUTO(buffer) struct buffer whole = {0};
	text_put_printable(&whole, text, strlen(text));
	size_t count = 0, index = 0, head = width / 2;
	for (size_t i = 0; i < whole.size; i++)
		count += starts_character(whole.data[i]);
	for (size_t i = 0; i < whole.size; i++) {
		bool starts = starts_character(whole.data[i]);
		index += starts;
		if (count <= width || index <= head || index > count - width + head + 1)
			buffer_putc(out, whole.data[i]);
		else if (starts && index == head + 1)
			buffer_puts(out, "…");
	}
}
