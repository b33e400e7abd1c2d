#include "lang/recipe/table_store.h"

enum { GENERATION_BYTES = 4 << 20, TABLE_OVERHEAD = 48 };

// When `recent` fills up it becomes `older`, and what was not used since the last time goes.
struct table_store {
	struct map recent, older;
	size_t recent_bytes;
	uint64_t owner;
};

struct table_store *table_store_create(void)
{
	return NEW(struct table_store);
}

static void drop_tables(struct map *tables)
{
	map_for_each(entry, tables)
		free(entry->value.pointer);
	map_drop(tables);
}

void table_store_destroy(struct table_store *store)
{
	if (!store)
		return;
	drop_tables(&store->recent);
	drop_tables(&store->older);
	free(store);
}

bool table_store_has(const struct table_store *store, uint64_t key)
{
	return map_find(&store->recent, key) || map_find(&store->older, key);
}

static void keep_table(struct table_store *store, uint64_t key, struct stored_table *table)
{
	if (store->recent_bytes > GENERATION_BYTES) {
		drop_tables(&store->older);
		*store = (struct table_store){.older = store->recent, .owner = store->owner};
	}
	union map_value *value = map_slot(&store->recent, key, NULL);
	if (!value->pointer)
		store->recent_bytes += table->size + TABLE_OVERHEAD;
	free(value->pointer);
	value->pointer = table;
}

void table_store_add(struct table_store *store, uint64_t key, const uint8_t *data, size_t size)
{
	struct stored_table *table = xmalloc(sizeof(*table) + size);
	*table = (struct stored_table){store->owner, size};
	memcpy(table->data, data, size);
	keep_table(store, key, table);
}

const struct stored_table *table_store_find(struct table_store *store, uint64_t key)
{
	struct stored_table *table = map_pointer(&store->recent, key);
	if (!table && (table = map_pointer(&store->older, key))) {
		map_remove(&store->older, key);
		keep_table(store, key, table);
	}
	return table;
}

void table_store_set_owner(struct table_store *store, uint64_t owner)
{
	store->owner = owner;
}

// Gives the bytes that are left.
static size_t keep_owned(struct map *tables, const struct map *owners)
{
	struct map kept = {0};
	size_t bytes = 0;
	map_for_each(entry, tables) {
		struct stored_table *table = entry->value.pointer;
		if (!map_find(owners, table->owner)) {
			free(table);
			continue;
		}
		map_slot(&kept, entry->key, NULL)->pointer = table;
		bytes += table->size + TABLE_OVERHEAD;
	}
	map_drop(tables);
	*tables = kept;
	return bytes;
}

void table_store_keep_only(struct table_store *store, const struct map *owners)
{
	keep_owned(&store->older, owners);
	store->recent_bytes = keep_owned(&store->recent, owners);
}
