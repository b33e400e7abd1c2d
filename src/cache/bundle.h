// cache/bundle.h: entries packed into one file, to carry to another host.
//
// A bundle is untrusted data. It holds no file names: an entry is stored under its own id, which
// has to be a hex number. docs/internals/formats.md has the format.
#pragma once

#include "cache/entry.h"

// Appends an entry to a bundle's body.
MUST_USE struct error *bundle_pack_entry(const struct entry *entry, struct buffer *body);
void bundle_finish(const struct buffer *body, struct buffer *out);

enum { BUNDLE_START_SIZE = 12 };
// Checks the magic and the version, so that a wrong file is refused before it is read in full.
MUST_USE struct error *bundle_check_start(struct cursor start);

typedef struct error *entry_visitor(void *context, struct entry *entry);

// Checks the whole file, then unpacks each entry, checks its sections' checksums, and visits it.
// An entry lasts until its visit ends.
MUST_USE struct error *bundle_read(struct cursor bytes, entry_visitor *visit, void *context);
