// lang/syntax/source.h: text that the user wrote, and errors that point into it.
//
//	toy.recipe:7:26: struct frame has no member 'nmae'
//	    yield(name: f->nmae);
//	                   ^~~~
#pragma once

#include "base/error.h"

#include <stdint.h>

// It owns nothing, and must outlive all that is parsed from it.
struct source {
	const char *name; // a file's; NULL for a command-line argument, which has no line numbers
	const char *text;
	size_t size;
};

struct span {
	const struct source *source;
	uint32_t start, end; // byte offsets
};

NEW_ERROR PRINTF_LIKE(2, 3) struct error *span_error(struct span span, const char *format, ...);
// Gives an error from elsewhere its place. The caret follows its first line. Consumes err.
NEW_ERROR struct error *span_locate(struct span span, struct error *err);
unsigned span_line(struct span span);

// For "%.*s".
#define SPAN_TEXT(span) (int)((span).end - (span).start), (span).source->text + (span).start
