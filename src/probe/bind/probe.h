// probe/bind/probe.h: a spec bound to one file or to the kernel. It needs no debuginfo any more.
//
// A probe has a point for each place that its spec means. Each argument of a point is a fetch
// program of its own, so that one that cannot be read or expressed leaves the others as they are.
#pragma once

#include "arch/arch.h"
#include "binary/debuginfo/type.h"
#include "lang/fetch/fetch.h"

// The frames that a probe's programs read.
enum hit_frame {
	HIT_OWN,    // the registers at the point: for %return, as they were at the entry
	HIT_EXTRAS, // its "registers" are enum hit_extra
	HIT_EXIT,   // for %return, the registers at the exit
	HIT_RESULT, // the same, if the function has its result by then
	HIT_FRAME_COUNT,
};

enum hit_extra {
	EXTRA_DURATION, // in nanoseconds
	EXTRA_COMM,	// these two are addresses in the kernel
	EXTRA_TRACEPOINT_RECORD,
};

enum { COMM_LENGTH = 16 };

// What an item in a column's output is for.
enum column_field {
	COLUMN_VALUE,
	COLUMN_MEMBER_NAME, // a literal, before each member of a struct
	COLUMN_OPEN_LIST,   // these three are marks
	COLUMN_OPEN_STRUCT,
	COLUMN_CLOSE,	// its detail is an enum column_cut
	COLUMN_VARIANT, // a literal, before the list or struct of a Rust variant's fields
	COLUMN_WORD,	// a literal that is a whole value: a variant without fields
};

// Whether parts were left out. Only the value knows how long a slice is, so JSON has to say so too.
enum column_cut { COLUMN_WHOLE, COLUMN_CUT, COLUMN_CUT_SLICE };
// The detail of the null for an enum whose tag is that of no variant.
#define COLUMN_NO_SUCH_VARIANT 1

// Its program emits one value: an item, or a list or struct of values.
struct column {
	const char *name;
	struct fetch_program program;
	uint8_t bits;	 // of a number, as declared; 0 if unknown
	bool is_excused; // the user has been told that it cannot be read
};
struct columns VEC_OF(struct column);

// With --since, one probe starts a span of a thread's time, and any other ends it.
enum span_role { SPAN_NONE, SPAN_STARTS, SPAN_ENDS };

struct probe_point {
	const char *label;	   // as `trace` shows it
	const char *group, *event; // as tracefs names it
	uint64_t address;	   // link-time; for a tracepoint, its id
	uint64_t semaphore;	   // link-time, or 0
	const char *symbol;	   // in the kernel, a probe is at a symbol plus an offset
	uint64_t symbol_offset;
	bool is_return, is_tracepoint, is_go;
	bool keeps_value; // its last column is from column_of_measure()
	enum span_role span;
	struct columns arguments;
	struct columns keys;	     // --count-by, then the bucket of --hist or --stats
	struct fetch_program filter; // ends with FETCH_DONE or FETCH_REJECTED; may be empty
};

static inline bool point_has_duration(const struct probe_point *point)
{
	return point->is_return || point->span == SPAN_ENDS;
}

// A FETCH_FORM_ENUM item's detail is an index into the probe's enums.
struct probe_enum VEC_OF(struct type_enumerator);

// A zeroed one is empty.
struct probe {
	VEC(struct probe_point) points;
	VEC(struct probe_enum) enums;
	struct arena arena; // holds every string above
};
void probe_drop(struct probe *probe);
void probe_point_drop(struct probe_point *point);

// The buckets of a histogram: below zero, zero, and then one for each power of two.
enum { BUCKET_NEGATIVE, BUCKET_ZERO, BUCKET_ONE, BUCKET_COUNT = BUCKET_ONE + 64 };
