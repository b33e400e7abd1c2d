// binary/debuginfo/name_table.h: finding names, which in C++ have scopes and template arguments.
#pragma once

#include "binary/debuginfo/provider.h"

const char *name_leaf(const char *qualified); // what follows the last scope
uint32_t name_hash(const char *leaf);	      // ignores template arguments
void name_put_qualified(const struct name *name, struct buffer *out);

enum name_match {
	NAME_DIFFERS,
	NAME_ENDS_WITH, // if leading scopes or template arguments are left out
	NAME_IS,
};
enum name_match name_match(const struct name *name, const char *wanted);
bool name_match_glob(const struct name *name, const char *glob);

// From a leaf to the numbers that were added under it, in order. A zeroed one is empty.
struct name_table {
	VEC(struct name_link {
		uint32_t number;
		uint32_t next; // the chain is a ring, and the map holds its last link
	}) links;
	struct map chains;
};
struct number_list VEC_OF(uint32_t);

void name_table_add(struct name_table *table, const char *leaf, uint32_t number);
// Appends the numbers under leaves with the same hash, or all of them if leaf is NULL.
void name_table_find(const struct name_table *table, const char *leaf, struct number_list *out);
void name_table_drop(struct name_table *table);
