// profile/export/otlp_tables.h: the dictionary of an OTLP request, which its samples refer to.
#pragma once

#include "profile/otlp.pb-c.h"
#include "profile/profile.h"

// Gives equal keys equal indexes.
struct otlp_table {
	struct interner keys;
	VEC(void *) entries;
};

// All messages of the request are in the arena.
struct otlp_tables {
	const struct profile *profile;
	struct arena arena;
	struct otlp_table strings, mappings, locations, functions, links, attributes, stacks;
};

#define OTLP_NEW(tables, type, name)                                            \
	({                                                                      \
		Otlp__##type *new_ = ARENA_NEW(&(tables)->arena, Otlp__##type); \
		otlp__##name##__init(new_);                                     \
		new_;                                                           \
	})
// A copy of a VEC's elements that lasts as long as the tables.
#define OTLP_KEEP(tables, vec)                                                                     \
	((vec)->count                                                                              \
		 ? arena_memdup(&(tables)->arena, (vec)->items, (vec)->count * vec_item_size(vec)) \
		 : NULL)

void otlp_tables_init(struct otlp_tables *tables, const struct profile *profile);
void otlp_tables_drop(struct otlp_tables *tables);

// These give indexes. The text of an attribute is NULL if it is a number.
int32_t otlp_string(struct otlp_tables *tables, const char *text);
int32_t otlp_attribute(struct otlp_tables *tables, const char *key, const char *text,
		       int64_t number);
int32_t otlp_stack(struct otlp_tables *tables, uint32_t path, const char *incomplete);
int32_t otlp_link(struct otlp_tables *tables, const char *trace_id, const char *span_id); // in hex

Otlp__Value *otlp_value(struct otlp_tables *tables, const char *text, int64_t number);
Otlp__Dictionary *otlp_dictionary(struct otlp_tables *tables); // once nothing more is added
