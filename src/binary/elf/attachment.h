// binary/elf/attachment.h: stored analysis of an object, as named read-only runs of bytes.
//
// The cache hands an entry's sections to the folders below it this way. The bytes are aligned to
// 8 and their checksum holds, but they may come from a bundle: whoever reads them checks them.
#pragma once

#include "binary/elf/object.h"

#define ATTACHMENT_UNWIND "unwind"	 // the image of a struct unwind_table
#define ATTACHMENT_SYMBOLS "symbols"	 // binary/symbols/symbol_index.h
#define ATTACHMENT_LINES "lines"	 // binary/symbols/line_index.h
#define ATTACHMENT_DEBUGINFO "debuginfo" // functions, parameters, globals and types
#define ATTACHMENT_BTF "btf"		 // a kernel's BTF, as it is
#define ATTACHMENT_SECTION "section/"	 // and a name: what object_section() falls back on
#define ATTACHMENT_HOOKS "hooks/"	 // and a key: a bound --frame or recipe
#define ATTACHMENT_PROBE "probe/"	 // and a key: a bound probe

// NULL if there is none of that name. The bytes last as long as the object.
const void *object_attachment(struct object *object, const char *name, size_t *size);
// Copies the bytes. They hide any earlier attachment of that name.
void object_attach(struct object *object, const char *name, const void *data, size_t size);
// The name of each of those in turn, then NULL.
const char *object_attached_name(const struct object *object, size_t index);

// Where attachments come from on demand. The object owns it from then on.
struct attachment_source {
	const void *(*find)(struct attachment_source *source, const char *name, size_t *size);
	void (*destroy)(struct attachment_source *source);
};

void object_set_attachment_source(struct object *object, struct attachment_source *source);
struct attachment_source *object_attachment_source(const struct object *object); // or NULL

// Whether a cache entry stands in for DWARF that this host lacks.
bool object_is_cache_only(struct object *object);
// Adds to err the `cache add` line that would answer: option is "--frame", "--recipe" or
// "--probe", or NULL for the plain line. Consumes err.
NEW_ERROR struct error *object_hint_cache_add(const struct object *object, struct error *err,
					      const char *option, const char *value);
