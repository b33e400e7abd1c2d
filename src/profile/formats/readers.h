// profile/formats/readers.h: the reader of each format, and what they share. Others use read.h.
#pragma once

#include "base/buffer.h"
#include "profile/formats/read.h"

enum {
	READ_MAX_PATHS = 50000000, // nodes of the call tree, and so frames of one stack
};

// A piece of text that need not end in a NUL.
struct text_slice {
	const char *text;
	size_t size;
};

struct text_slice slice_trim(struct text_slice slice);
// Returns what comes before the first separator, and leaves what follows it in *rest.
struct text_slice slice_split(struct text_slice *rest, char separator);
// If it is there, these remove it.
bool slice_take_prefix(struct text_slice *slice, const char *prefix);
bool slice_take_suffix(struct text_slice *slice, const char *suffix);
bool slice_contains(struct text_slice slice, const char *part);
bool slice_to_count(struct text_slice slice, uint64_t *ret); // decimal digits alone

// Text, line by line.
struct line_reader {
	struct text_slice rest;
	const char *name;
	char line_end;
	size_t number, skipped;
	struct text_slice line; // trimmed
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
