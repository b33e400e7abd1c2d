// lang/recipe/table_store.h: what is worked out or sent only once, by key: line tables, cached
// names and the output of later calls. When they outgrow their bound, the least recently used go.
#pragma once

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/map.h"

#include <stdbool.h>
#include <stdint.h>

struct stored_table {
	uint64_t owner;
	size_t size;
	uint8_t data[];
};

struct table_store;
NEVER_NULL struct table_store *table_store_create(void);
void table_store_destroy(struct table_store *store); // NULL is fine
DEFINE_DROP(table_store)

bool table_store_has(const struct table_store *store, uint64_t key);
void table_store_add(struct table_store *store, uint64_t key, const uint8_t *data, size_t size);
// NULL if it is absent. The result lasts until the store is next used.
const struct stored_table *table_store_find(struct table_store *store, uint64_t key);

// Says whose the tables are that are added from now on. No two processes share a key.
void table_store_set_owner(struct table_store *store, uint64_t owner);
// Frees the tables whose owner is not a key of that map.
void table_store_keep_only(struct table_store *store, const struct map *owners);
