// profile/readers.h: the reader of each format, and what they share. Others use read.h.
#pragma once

#include "base/buffer.h"
#include "profile/read.h"

enum {
	READ_DEEPEST_STACK = 100000,
	READ_MOST_PATHS = 50000000,
};

// A piece of text that need not end in a NUL.
struct span {
	const char *text;
	size_t size;
};

struct span span_trim(struct span span);
// Returns what comes before the first separator, and leaves what follows it in *rest.
struct span span_split(struct span *rest, char separator);
// If it is there, these remove it.
bool span_take_prefix(struct span *span, const char *prefix);
bool span_take_suffix(struct span *span, const char *suffix);
bool span_contains(struct span span, const char *part);
bool span_to_count(struct span span, uint64_t *ret); // decimal digits alone

// Text, line by line.
struct line_reader {
	struct span rest;
	const char *name;
	char line_end;
	size_t number, skipped;
	struct span line; // trimmed
};

bool line_next(struct line_reader *lines);
// Warns that the current line is not counted.
void line_skip(struct line_reader *lines, const char *reason);

// Each fills an empty profile of plain counts.
MUST_USE struct error *pprof_read(const void *data, size_t size, const char *sample_type,
				  struct profile *profile);
void folded_read(struct line_reader *lines, struct profile *profile);
bool bpftrace_recognises(struct line_reader lines);
void bpftrace_read(struct line_reader *lines, struct profile *profile);
bool systemtap_recognises(struct line_reader lines);
void systemtap_read(struct line_reader *lines, struct profile *profile);
