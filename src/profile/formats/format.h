// profile/formats/format.h: writing a profile in any format.
//
// Writers do not report a full disk: the stream remembers it, for output_file_commit().
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

enum view { VIEW_MIXED, VIEW_SCRIPT, VIEW_NATIVE, VIEW_APP, VIEW_COUNT };
extern const char *const view_names[]; // in that order, then NULL: for option_choice()

enum ranking { RANK_BY_SELF, RANK_BY_TOTAL, RANK_BY_NAME, RANK_BY_CHANGE };

// A zeroed one is the default.
struct write_options {
	enum view view;		    // pprof always holds every view; a page opens in this one
	bool lines;		    // tell the lines of a function apart
	const char *title;	    // such as the command line
	size_t rows;		    // of the table in .txt; 0 is all
	const struct profile *base; // show what changed since this one
	struct string_list groups;  // keys of labels, whose values become frames after the process
	enum ranking ranking;	    // of the table
	bool is_for_people;	    // see write_is_brief()
	bool is_in_view;	    // the profile has been through profile_in_app_view() already
	bool keeps_idle;	    // see profile/threads.h
	bool with_source; // the page has the lines of source around those that were sampled
};

// Whether paths are short, and frames have no suffix such as _[j].
static inline bool write_is_brief(const struct write_options *options)
{
	return options->is_for_people && options->view == VIEW_APP;
}

struct format {
	const char *name;   // for --format
	const char *suffix; // of a file's name
	bool binary;	    // not for a terminal
	bool compares;	    // it can show a base
	bool is_for_people; // so its default view is app
	void (*write)(const struct profile *profile, const struct write_options *options,
		      FILE *out);
};

// By name if that is not NULL, or else by the path's suffix; "-" is folded. An unknown one is an
// ERROR_USAGE that lists them all.
MUST_USE struct error *format_find(const char *name, const char *path, const struct format **ret);

// Appends a table of the `rows` hottest functions, or nothing if the profile is empty.
void format_hottest(const struct profile *profile, const struct write_options *options, size_t rows,
		    struct buffer *out);

// Appends "TITLE: 1,234 samples at 99 Hz over 12.50 s".
void format_heading(const struct profile *profile, const struct write_options *options,
		    struct buffer *out);

struct screen_room {
	unsigned width;
	bool has_table; // of the hottest functions, in the rows that are left
};
// Appends where the time went and what would improve the profile, in about 20 lines.
void format_first_screen(const struct profile *profile, const struct write_options *options,
			 struct screen_room room, struct buffer *out);

// Appends a frame as folded stacks show it: "name (file)_[j]". Its text is made printable.
void format_frame(const struct frame *frame, bool lines, struct buffer *out);
// For VIEW_APP, see profile/app_view.h.
bool view_shows(enum view view, const struct frame *frame);
