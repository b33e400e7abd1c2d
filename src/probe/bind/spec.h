// probe/bind/spec.h: a probe as the user writes it, in the syntax of `perf probe`.
//
//	[[GROUP:]EVENT=]FUNC[@FILE][:LINE | +OFFSET | %return | ;PATTERN] ARG...
//	[[GROUP:]EVENT=]FILE(:LINE | ;PATTERN) ARG...
//	[[GROUP:]EVENT=][%][sdt_PROVIDER:]NAME ARG...       or SYSTEM:TRACEPOINT
//	ARG = [NAME=]EXPRESSION[:TYPE][@user]
//
// Only the shape is checked here. Names mean something once probe/bind/bind.h has a file for them.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

#define SPEC_MAX_LENGTH 8192
#define SPEC_MAX_ARGUMENTS 128 // also the kernel's limit
#define SPEC_MAX_ELEMENTS 64   // likewise

// A part of the spec's text.
struct spec_span {
	size_t start, length;
};

enum spec_format {
	SPEC_AS_DECLARED,
	SPEC_UNSIGNED,
	SPEC_SIGNED,
	SPEC_HEX,
	SPEC_FLOAT,
	SPEC_CHAR,
	SPEC_STRING,
	SPEC_BIT_FIELD,
};

struct spec_type {
	enum spec_format format;
	uint8_t bits;		      // 0: as wide as declared. A bit field's container
	uint8_t bit_width, bit_shift; // of a bit field
	uint8_t elements;	      // TYPE[N]; 0 for a single value
	bool in_user;		      // ustring or @user: a kernel probe reads the process
};

struct spec_argument {
	const char *name; // NULL unless given
	const char *expression;
	struct spec_span span; // of the expression
	struct spec_type type;
};

enum spec_kind {
	SPEC_ENTRY,
	SPEC_RETURN,
	SPEC_OFFSET,  // `number` bytes into the function
	SPEC_LINE,    // line `number` of a file, or that many below a function's first
	SPEC_PATTERN, // the lines that match `pattern`
	SPEC_ADDRESS, // link-time address `number`
	SPEC_EVENT,   // an SDT marker or a tracepoint
};

// Strings have lost their backslashes, and an absent one is NULL.
struct spec {
	const char *text;
	const char *group, *event;
	enum spec_kind kind;
	const char *name;     // of the function, file or event; may be a glob
	const char *provider; // without sdt_
	const char *file;     // after @
	const char *pattern;
	uint64_t number;
	struct spec_span name_span, place_span;
	VEC(struct spec_argument) arguments;
	struct arena arena;
};

// The error is an ERROR_USAGE with a caret. Drop *ret in either case.
MUST_USE struct error *spec_parse(const char *text, struct spec *ret);
// The same for arguments with no place before them, as --count-by takes.
MUST_USE struct error *spec_parse_arguments(const char *text, struct spec *ret);
void spec_drop(struct spec *spec);

// Adds the spec to err, with a part underlined. Consumes err.
NEW_ERROR struct error *spec_underline(const struct spec *spec, struct spec_span span,
				       struct error *err);

bool spec_is_glob(const char *name);
bool spec_name_matches(const char *pattern, const char *name); // as it is, or as a glob
bool spec_is_identifier(const char *name);
