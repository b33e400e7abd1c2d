#include "profile/pairs.h"

static uint32_t *find_slot(const struct pairs *pairs, struct pair pair)
{
	uint64_t hash = ((uint64_t)pair.first << 32 | pair.second) * 0x9e3779b97f4a7c15;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
	for (size_t i = hash >> 32;; i++) {
		uint32_t *slot = &pairs->slots[i & (pairs->slot_count - 1)];
		if (!*slot || memcmp(&pairs->items[*slot - 1], &pair, sizeof(pair)) == 0)
			return slot;
	}
}

static void grow_slots(struct pairs *pairs)
{
	free(pairs->slots);
	pairs->slot_count = pairs->slot_count ? pairs->slot_count * 2 : 64;
	pairs->slots = xcalloc(pairs->slot_count, sizeof(*pairs->slots));
	for (uint32_t id = 0; id < pairs->count; id++)
		if (!pairs->is_tree || pairs->items[id].first != id - 1)
			*find_slot(pairs, pairs->items[id]) = id + 1;
}

uint32_t pairs_intern(struct pairs *pairs, uint32_t first, uint32_t second)
{
	if (pairs->slots_used * 2 >= pairs->slot_count)
		grow_slots(pairs);
	struct pair pair = {first, second};
	uint32_t *slot = find_slot(pairs, pair);
	if (!*slot) {
		vec_push(pairs, pair);
		*slot = (uint32_t)pairs->count;
		pairs->slots_used++;
	}
	return *slot - 1;
}

// A new stack ends in a run of new nodes, each right after its parent. Those are found there, so
// most nodes need no slot, and no visit to a cold part of memory.
uint32_t pairs_intern_child(struct pairs *pairs, uint32_t parent, uint32_t name)
{
	pairs->is_tree = true;
	uint32_t next = parent + 1;
	if (next == pairs->count)
		vec_push(pairs, (struct pair){parent, name});
	if (pairs->items[next].first == parent && pairs->items[next].second == name)
		return next;
	return pairs_intern(pairs, parent, name);
}

void pairs_drop(struct pairs *pairs)
{
	free(pairs->items);
	free(pairs->slots);
	*pairs = (struct pairs){0};
}
