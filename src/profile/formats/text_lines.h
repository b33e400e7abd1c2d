// profile/formats/text_lines.h: what the readers of text share: its lines, and pieces of them.
#pragma once

#include "profile/profile.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

enum { MAX_LINE_WARNINGS = 20, QUOTED_BYTES = 60 };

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
bool slice_to_count(struct text_slice slice, uint64_t *ret);   // decimal digits alone
bool slice_to_address(struct text_slice slice, uint64_t *ret); // lower-case hex digits alone
bool slice_equals(struct text_slice slice, const char *text);
size_t slice_span(struct text_slice slice, const char *set); // as strspn()
void slice_drop_offset(struct text_slice *name);	     // "+11", or "+0xb/0x10"
uint32_t slice_take_line_number(struct text_slice *place);   // the ":12" of "a.go:12"; 0 if none
const char *slice_keep(struct profile *profile, struct text_slice slice); // as profile_string()

static inline struct text_slice slice_after(struct text_slice slice, size_t count)
{
	return (struct text_slice){slice.text + count, slice.size - count};
}

// Text, line by line.
struct line_reader {
	struct text_slice rest;
	const char *name;
	char line_end;
	size_t number, skipped;
	struct text_slice line;	    // trimmed
	struct text_slice indented; // the same as it stands
};

bool line_next(struct line_reader *lines);
// Warns that the current line is not counted.
void line_skip(struct line_reader *lines, const char *reason);
