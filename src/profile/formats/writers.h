// profile/formats/writers.h: the writer of each format. Others reach them through format.h.
#pragma once

#include "profile/formats/format.h"

typedef void profile_writer(const struct profile *profile, const struct write_options *options,
			    FILE *out);
profile_writer pprof_write, folded_write, svg_write, html_write, speedscope_write, firefox_write,
	text_write;

// Writes out what has gathered in `text`, and empties it.
void writer_flush(struct buffer *text, FILE *out);
// Appends printable text that is safe in an XML or HTML element or attribute.
void writer_put_markup(struct buffer *out, const char *text, size_t size);
// Appends a JSON string of the text as a terminal would show it.
void writer_put_json(struct buffer *out, const char *text);
// Writes `before` as it is, and then the same.
void writer_print_json(const char *before, const char *string, FILE *out);
const char *writer_title(const struct profile *profile, const struct write_options *options);
