// base/map.h: hash tables. A zeroed one is empty.
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);
uint64_t hash_string(const char *text);

// From a 64-bit key to a number or a pointer.
union map_value {
	uint64_t number;
	void *pointer;
};

struct map {
	struct map_entry {
		uint64_t key;
		union map_value value;
	} * entries;
	bool *used;
	size_t count, capacity;
};

// Both results last until the map next changes.
union map_value *map_find(const struct map *map, uint64_t key); // NULL if absent
// Adds a zeroed value if the key is absent. is_new may be NULL.
NEVER_NULL union map_value *map_slot(struct map *map, uint64_t key, bool *is_new);
void map_remove(struct map *map, uint64_t key);
struct map_entry *map_next(const struct map *map, const struct map_entry *previous);
void map_drop(struct map *map);

static inline void *map_pointer(const struct map *map, uint64_t key)
{
	union map_value *value = map_find(map, key);
	return value ? value->pointer : NULL;
}

// The loop must not add or remove keys.
#define map_for_each(entry, map) \
	for (struct map_entry *entry = map_next(map, NULL); entry; (entry) = map_next(map, entry))

// Gives each distinct run of bytes a small id, counting from 0, and keeps one copy of it.
struct interner {
	VEC(struct interned {
		const void *data; // stays put, is aligned to 8, and is followed by a NUL
		size_t size;
	}) values;
	struct map ids;
	struct arena arena;
};

uint32_t intern(struct interner *interner, const void *data, size_t size);
bool interner_find(const struct interner *interner, const void *data, size_t size, uint32_t *ret);
void interner_drop(struct interner *interner);

static inline uint32_t intern_string(struct interner *interner, const char *text)
{
	return intern(interner, text, strlen(text));
}

static inline const void *interned_data(const struct interner *interner, uint32_t id)
{
	return interner->values.items[id].data;
}
