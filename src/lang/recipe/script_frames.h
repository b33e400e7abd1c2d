// lang/recipe/script_frames.h: turns the output of one run of a hook into script frames.
#pragma once

#include "base/buffer.h"
#include "lang/fetch/fetch.h"
#include "lang/recipe/known_frames.h"
#include "lang/recipe/table_store.h"

// The fields of a hook's items. A frame is some of the first six, then YIELD_END.
enum yield_field {
	YIELD_NAME, // the items of a name or a file are joined
	YIELD_FILE,
	YIELD_LINE,
	YIELD_START,
	YIELD_TABLE,
	YIELD_TABLE_OFFSET, // where in the table the line is
	YIELD_END,	    // a mark, or the literal name of the table's decoder
	YIELD_KEEP,
	YIELD_RETRACT,	  // forget the frames so far
	YIELD_INCOMPLETE, // the literal reason
	YIELD_CYCLE,	  // the latest frames may repeat earlier ones
	// Follows a name: a table item with the key of a better one. On its first sight, that
	// name's items come next.
	YIELD_CACHED,
	YIELD_NATIVE,	 // a mark before YIELD_END: the frame is no script's
	YIELD_NATIVE_PC, // a whole frame: a run-time address
	YIELD_LATER_ARGUMENT,
	YIELD_LATER, // a mark before YIELD_END, whose detail indexes the program's `later`
	YIELD_HIDE,
	YIELD_LABEL_KEY, // these three are texts, each ended by YIELD_END_OF_TEXT
	YIELD_LABEL_VALUE,
	YIELD_PRINT,
	YIELD_END_OF_TEXT,
	YIELD_FAILED_READ, // the literal place and spelling of the read that ended the run
	YIELD_FAILED_ADDRESS,
	YIELD_CACHED_FILE,   // a mark in a cached name's items: the rest of them are its file
	YIELD_LATER_LOSS,    // the literal reason for the mark, should the later call fail
	YIELD_PC,	     // of a frame that has a name too
	YIELD_BUILTIN,	     // a mark before YIELD_END
	YIELD_FRAMELESS,     // the same: only the later call counts
	YIELD_CACHED_FAILED, // a mark in place of a cached name, which is to be tried again
	YIELD_REVERSE,	     // how many of the latest frames were given outermost first
};

struct yield_context {
	struct table_store *tables;
	struct known_frames *known; // may be NULL
	// Appends the C string at a run-time address, if that is in a file's read-only data.
	// May be NULL.
	bool (*read_file_text)(void *context, uint64_t address, struct buffer *out);
	// Runs one of the program's `later` ones on the live process, and appends its output. May
	// be NULL.
	bool (*run_later)(void *context, const struct fetch_program *later,
			  const struct registers *arguments, struct buffer *out);
	void *context;
	uint64_t seed;	      // differs between processes and between hooks
	uint64_t now_ns;      // paces the retries of later calls
	uint64_t thread_seed; // differs between threads, and when the kernel's name for one changes
};

struct failed_read {
	const char *origin; // one of the program's strings; NULL if none failed
	bool has_address;
	uint64_t address;
};

// A zeroed one is ready. Reuse it: each decoding replaces what it holds.
struct script_frames {
	struct script_frame_list frames; // innermost first
	// The native frame stays, with the script frames just inside it. It also stays if there
	// are none.
	bool keep_native;
	bool hides_native;	// it goes even if there are none
	const char *incomplete; // why there are script frames missing, or NULL
	// Tables that the store lacks. Those frames have no line; have the tables sent again.
	VEC(uint64_t) missing_tables;
	struct buffer text;    // holds the names and files
	struct buffer labels;  // keys and values in turn, each followed by a NUL
	struct buffer printed; // lines
	struct failed_read failed;
};

// `items` is what the program emitted, without the FETCH_FIELD_RUN and FETCH_FIELD_OUTCOME items.
// It is not trusted. An outcome of FETCH_FAILED or worse makes the result incomplete.
void script_frames_decode(struct script_frames *decoded, const struct fetch_program *program,
			  const void *items, size_t size, enum fetch_outcome outcome,
			  const struct yield_context *context);
void script_frames_drop(struct script_frames *decoded);
