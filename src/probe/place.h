// probe/place.h: the places in a file or the kernel that a spec means.
#pragma once

#include "probe/spec.h"
#include "probe/subject.h"

#define PLACES_MOST 20000

struct place {
	const char *name; // of its function or event
	uint64_t address;
	const struct function *function; // the innermost there; NULL without debuginfo
	bool is_entry; // calls arrive here, with their arguments by the convention
	const struct sdt_note *note;
	const struct tracepoint *tracepoint;
	const char *symbol; // in the kernel
	uint64_t symbol_offset;
};

struct places {
	VEC(struct place) list;
	struct arena arena;
};
void places_drop(struct places *places);

// Gives at least one place, each of them safe to probe. ERROR_NOT_FOUND if the name matches
// nothing.
MUST_USE struct error *places_find(struct subject *subject, const struct spec *spec,
				   struct places *out);

// By symbols and notes alone, which is cheap enough to ask of every library of a process.
bool places_seem_present(struct subject *subject, const struct spec *spec);
// Names that the spec might have meant.
void places_offer(struct subject *subject, const struct spec *spec, struct near *near);
// "no function ... in WHERE", with a caret and the near matches.
NEW_ERROR struct error *places_not_found(const struct spec *spec, const char *where,
					 const struct near *near);
