#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed)
{
	return XXH3_64bits_withSeed(data, size, seed);
}

uint64_t hash_string(const char *text)
{
	return hash_bytes(text, strlen(text), 0);
}

static size_t home_of(const struct map *map, uint64_t key)
{
	key = (key ^ key >> 32) * 0x9e3779b97f4a7c15;
	return (key >> 32) & (map->capacity - 1);
}

// Where the key is, or else the free place where it would go.
static size_t place_of(const struct map *map, uint64_t key)
{
	size_t i = home_of(map, key);
	while (map->used[i] && map->entries[i].key != key)
		i = (i + 1) & (map->capacity - 1);
	return i;
}

static void grow(struct map *map)
{
	struct map bigger = {.count = map->count,
			     .capacity = map->capacity ? map->capacity * 2 : 16};
	bigger.entries = xcalloc(bigger.capacity, sizeof(*bigger.entries));
	bigger.used = xcalloc(bigger.capacity, sizeof(*bigger.used));
	map_for_each(entry, map) {
		size_t i = place_of(&bigger, entry->key);
		bigger.entries[i] = *entry;
		bigger.used[i] = true;
	}
	map_drop(map);
	*map = bigger;
}

union map_value *map_find(const struct map *map, uint64_t key)
{
	if (!map->count)
		return NULL;
	size_t i = place_of(map, key);
	return map->used[i] ? &map->entries[i].value : NULL;
}

union map_value *map_slot(struct map *map, uint64_t key, bool *is_new)
{
	if (map->count * 3 >= map->capacity * 2)
		grow(map);
	size_t i = place_of(map, key);
	if (is_new)
		*is_new = !map->used[i];
	if (!map->used[i]) {
		map->used[i] = true;
		map->entries[i] = (struct map_entry){.key = key};
		map->count++;
	}
	return &map->entries[i].value;
}

void map_remove(struct map *map, uint64_t key)
{
	if (!map_find(map, key))
		return;
	size_t mask = map->capacity - 1, hole = place_of(map, key);
	// Pull back each later entry that the hole would hide from its home.
	for (size_t i = (hole + 1) & mask; map->used[i]; i = (i + 1) & mask) {
		if (((i - home_of(map, map->entries[i].key)) & mask) >= ((i - hole) & mask)) {
			map->entries[hole] = map->entries[i];
			hole = i;
		}
	}
	map->used[hole] = false;
	map->count--;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *previous)
{
	for (size_t i = previous ? (size_t)(previous - map->entries) + 1 : 0; i < map->capacity;
	     i++)
		if (map->used[i])
			return &map->entries[i];
	return NULL;
}

void map_drop(struct map *map)
{
	free(map->entries);
	free(map->used);
	*map = (struct map){0};
}

// Values whose hashes collide take the next free key, which is left in *key.
static bool search(const struct interner *interner, const void *data, size_t size, uint64_t *key,
		   uint32_t *ret)
{
	*key = hash_bytes(data, size, 0);
	for (const union map_value *id; (id = map_find(&interner->ids, *key)); ++*key) {
		const struct interned *value = &interner->values.items[id->number];
		if (value->size == size && (!size || memcmp(value->data, data, size) == 0)) {
			*ret = (uint32_t)id->number;
			return true;
		}
	}
	return false;
}

bool interner_find(const struct interner *interner, const void *data, size_t size, uint32_t *ret)
{
	uint64_t key;
	return search(interner, data, size, &key, ret);
}

uint32_t intern(struct interner *interner, const void *data, size_t size)
{
	uint64_t key;
	uint32_t id = (uint32_t)interner->values.count;
	if (!search(interner, data, size, &key, &id)) {
		map_slot(&interner->ids, key, NULL)->number = id;
		vec_push(&interner->values,
			 (struct interned){arena_strndup(&interner->arena, data, size), size});
	}
	return id;
}

void interner_drop(struct interner *interner)
{
	vec_drop(&interner->values);
	map_drop(&interner->ids);
	arena_drop(&interner->arena);
}
