// lang/recipe/script_frames.h: turns the output of one run of a hook into script frames.
#pragma once

#include "base/buffer.h"
#include "lang/fetch/fetch.h"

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
};

struct script_frame {
	const char *name, *file; // the file may be ""
	uint32_t line, start;	 // start is the function's first line; 0 if unknown
};

// Line tables and cached names, by key. When they outgrow their bound, the ones least recently used
// go.
struct table_store;
NEVER_NULL struct table_store *table_store_create(void);
void table_store_destroy(struct table_store *store); // NULL is fine
DEFINE_DROP(table_store)
bool table_store_has(const struct table_store *store, uint64_t key);

struct yield_context {
	struct table_store *tables;
	// Appends the C string at a run-time address, if that is in a file's read-only data.
	// May be NULL.
	bool (*read_file_text)(void *context, uint64_t address, struct buffer *out);
	void *context;
};

// A zeroed one is ready. Reuse it: each decoding replaces what it holds.
struct script_frames {
	VEC(struct script_frame) frames; // innermost first
	// The native frame stays, with the script frames just inside it. It also stays if there
	// are none.
	bool keep_native;
	const char *incomplete; // why there are script frames missing, or NULL
	// Tables that the store lacks. Those frames have no line; have the tables sent again.
	VEC(uint64_t) missing_tables;
	struct buffer text; // holds the names and files
};

// `items` is what the program emitted, without the FETCH_FIELD_RUN and FETCH_FIELD_OUTCOME items.
// It is not trusted. An outcome of FETCH_FAILED or worse makes the result incomplete.
void script_frames_decode(struct script_frames *decoded, const struct fetch_program *program,
			  const void *items, size_t size, enum fetch_outcome outcome,
			  const struct yield_context *context);
void script_frames_drop(struct script_frames *decoded);
