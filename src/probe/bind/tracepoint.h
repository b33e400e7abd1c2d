// probe/bind/tracepoint.h: the kernel's tracepoints and their fields, as tracefs describes them.
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "binary/debuginfo/type.h"

struct tracepoint_field {
	const char *name;
	const struct type *type;
	uint32_t offset, size; // in the record
	// The field is two 16-bit numbers: where in the record the data starts, and its length.
	bool is_located;  // __data_loc or __rel_loc
	bool is_relative; // __rel_loc, which counts from the field's end
};

struct tracepoint {
	uint64_t id;
	struct tracepoint_field *fields;
	size_t field_count;
};

struct event_names VEC_OF(const char *);

// Names are SYSTEM:EVENT. All that these two make is in the arena.
MUST_USE struct error *tracepoint_names(struct arena *arena, struct event_names *out);
MUST_USE struct error *tracepoint_read(struct arena *arena, const char *name,
				       const struct tracepoint **ret);
