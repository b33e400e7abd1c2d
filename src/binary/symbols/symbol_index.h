// binary/symbols/symbol_index.h: an object's symbols as one run of bytes, which the cache can map.
//
// A header, records sorted by address, hash buckets, then strings, all little-endian. Of records
// with one address, the name to show comes last. Buckets go by a name's stem, so that one chain
// holds all parts of a function. A link is an index plus 1, and leads only to earlier records.
#pragma once

#include "base/buffer.h"
#include "binary/elf/object.h"

struct symbol_index_header {
	uint64_t wealth; // see object_symbol_wealth()
	uint32_t record_count, bucket_count;
};

struct symbol_record {
	uint64_t address;
	uint32_t size;
	uint32_t name, file; // offsets in the strings
	uint32_t next;	     // link to the next record in its bucket
	uint32_t outer;	     // link to the last earlier record whose extent holds this address
	uint8_t kind, flags; // enum symbol_kind, enum symbol_flag
	uint16_t reserved;
};

void symbol_index_build(struct object *object, struct buffer *out);
uint32_t symbol_bucket(const char *name, uint32_t bucket_count);

// The object's index, built now if need be.
const void *object_symbol_image(struct object *object, size_t *size);
// Whether one has been built from the files, and not found among the attachments.
bool object_symbols_are_new(struct object *object);
