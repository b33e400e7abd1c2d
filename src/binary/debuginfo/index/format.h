// binary/debuginfo/index/format.h: the layout of the index. See docs/internals/formats.md.
#pragma once

#include "binary/debuginfo/debuginfo.h"

#define INDEX_VERSION 2 // 1 is read too: it has no languages and no variants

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

enum { LANGUAGE_ROOM = 16 }; // a compiler's version is multiplied by this, and its language added
enum { INDEX_TYPE_SIZE = 4, INDEX_SPAN_SIZE = 20, INDEX_NAME_SIZE = 8 };

// Booleans are packed into one number, from its least significant bit, in the order of these lists.
#define INDEX_TYPE_FLAGS(type)                                                         \
	&(type)->is_signed, &(type)->is_char, &(type)->is_bool, &(type)->is_reference, \
		&(type)->is_complex, &(type)->is_vector, &(type)->is_class,            \
		&(type)->is_incomplete, &(type)->is_indirect, &(type)->has_variants
#define INDEX_FUNCTION_FLAGS(function)                                                 \
	&(function)->is_call_entry, &(function)->is_split_part, &(function)->is_clone, \
		&(function)->is_external
#define INDEX_BODY_FLAGS(body)                                                                 \
	&(body)->follows_convention, &(body)->signature.is_variadic, &(body)->uses_only_stack, \
		&(body)->is_optimised_by_clang

// In both, the list ends with NULL.
static inline uint64_t flags_pack(const bool *const *flags)
{
	uint64_t packed = 0;
	for (unsigned i = 0; flags[i]; i++)
		packed |= (uint64_t)*flags[i] << i;
	return packed;
}

static inline void flags_unpack(uint64_t packed, bool *const *flags)
{
	for (unsigned i = 0; flags[i]; i++)
		*flags[i] = packed >> i & 1;
}
