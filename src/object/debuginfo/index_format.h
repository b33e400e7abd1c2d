// object/debuginfo/index_format.h: the layout of the index, which docs/debuginfo.md describes.
#pragma once

#include "object/debuginfo.h"

#define INDEX_VERSION 1

// The header is the version, the ELF machine, whether it is a kernel, and each section's size, all
// of 32 bits. The sections follow in this order.
enum index_section {
	INDEX_STRINGS,
	INDEX_RECORDS,
	INDEX_TYPES, // each type's record
	INDEX_SPANS, // start and end (64 bits) and a group's record, by start
	INDEX_NAMES, // for each debuginfo_name_kind: name_hash() and a name's record, by hash
	INDEX_SECTION_COUNT = INDEX_NAMES + DEBUGINFO_NAME_KIND_COUNT,
};

enum { INDEX_TYPE_SIZE = 4, INDEX_SPAN_SIZE = 20, INDEX_NAME_SIZE = 8 };

// Booleans are packed from the least significant bit, in the order of these lists.
#define INDEX_TYPE_FLAGS(X, type)                                                               \
	X((type)->is_signed)                                                                    \
	X((type)->is_char)                                                                      \
	X((type)->is_bool)                                                                      \
	X((type)->is_reference)                                                                 \
	X((type)->is_complex) X((type)->is_vector) X((type)->is_class) X((type)->is_incomplete) \
		X((type)->is_indirect)
#define INDEX_FUNCTION_FLAGS(X, function) \
	X((function)->is_call_entry)      \
	X((function)->is_split_part) X((function)->is_clone) X((function)->is_external)

#define INDEX_PACK_FLAG(flag) flags |= (uint64_t)(flag) << flag_count++;
#define INDEX_UNPACK_FLAG(flag) (flag) = flags >> flag_count++ & 1;

static inline bool type_kind_has_members(enum type_kind kind)
{
	return kind == TYPE_STRUCT || kind == TYPE_UNION || kind == TYPE_FUNCTION;
}
