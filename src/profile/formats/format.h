// profile/formats/format.h: writing a profile in any format.
//
// Writers do not report a full disk: the stream remembers it, for output_file_commit().
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

enum view { VIEW_MIXED, VIEW_SCRIPT, VIEW_NATIVE };
extern const char *const view_names[]; // in that order, then NULL: for option_choice()

// A zeroed one is the default.
struct write_options {
	enum view view;		    // pprof always holds every view; a page opens in this one
	bool lines;		    // tell the lines of a function apart
	const char *title;	    // such as the command line
	size_t rows;		    // of the table in .txt; 0 is all
	const struct profile *base; // show what changed since this one
};

struct format {
	const char *name;   // for --format
	const char *suffix; // of a file's name
	bool binary;	    // not for a terminal
	bool compares;	    // it can show a base
	void (*write)(const struct profile *profile, const struct write_options *options,
		      FILE *out);
};

// By name if that is not NULL, or else by the path's suffix; "-" is folded. An unknown one is an
// ERROR_USAGE that lists them all.
MUST_USE struct error *format_find(const char *name, const char *path, const struct format **ret);

// Appends a table of the `rows` hottest functions, or nothing if the profile is empty.
void format_hottest(const struct profile *profile, const struct write_options *options, size_t rows,
		    struct buffer *out);

// Appends a frame as folded stacks show it: "name (file)_[j]". Its text is made printable.
void format_frame(const struct frame *frame, bool lines, struct buffer *out);
bool view_shows(enum view view, const struct frame *frame);
