#include "cli/printable.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

void printable_put_lines(struct buffer *out, const char *text, const char *joint)
{
	while (*text) {
		size_t length = strcspn(text, "\n");
		text_put_printable(out, text, length);
		text += length;
		if (*text && *++text)
			buffer_puts(out, joint);
	}
}

void printable_print(const char *text, size_t size)
{
	AUTO(buffer) struct buffer safe = {0};
	text_put_printable(&safe, text, size);
	puts(buffer_text(&safe));
}
