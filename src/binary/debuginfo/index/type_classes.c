#include "binary/debuginfo/index/type_classes.h"

#include "binary/debuginfo/index/format.h"

uint32_t type_classes_add(struct type_classes *classes, const struct type *type)
{
	bool is_new;
	union map_value *position =
		map_slot(&classes->positions, (uintptr_t)(type ?: &type_void), &is_new);
	if (is_new) {
		position->number = classes->types.count;
		vec_push(&classes->types, type ?: &type_void);
	}
	return position->number;
}

static uint64_t hash_with_name(const uint64_t *numbers, size_t size, const char *name,
			       uint64_t seed)
{
	return hash_bytes(numbers, size, name ? hash_bytes(name, strlen(name), seed) : seed);
}

static uint64_t hash_own_part(const struct type *type)
{
	uint64_t flags = flags_pack((const bool *[]){INDEX_TYPE_FLAGS(type), NULL});
	uint64_t own[] = {type->kind, flags, type->alignment,
			  type->kind == TYPE_ARRAY ? 0 : type->size, type->count};
	uint64_t hash = hash_with_name(own, sizeof(own), type->name, 0);
	for (uint64_t i = 0; type->members && i < type->count; i++) {
		const struct type_member *member = &type->members[i];
		uint64_t place[] = {member->bit_offset, member->bit_size, member->is_base,
				    member->role, member->tag};
		hash = hash_with_name(place, sizeof(place), member->name, hash);
	}
	for (uint64_t i = 0; type->enumerators && i < type->count; i++) {
		uint64_t value = type->enumerators[i].value;
		hash = hash_with_name(&value, sizeof(value), type->enumerators[i].name, hash);
	}
	return hash;
}

static void classify(struct type_classes *classes, const uint64_t *hashes)
{
	AUTO(map) struct map seen = {0};
	classes->examples.count = classes->classes.count = 0;
	for (size_t i = 0; i < classes->types.count; i++) {
		bool is_new;
		union map_value *class = map_slot(&seen, hashes[i], &is_new);
		if (is_new) {
			class->number = classes->examples.count;
			vec_push(&classes->examples, classes->types.items[i]);
		}
		vec_push(&classes->classes, class->number);
	}
}

void type_classes_settle(struct type_classes *classes)
{
	AUTO(vec) VEC(uint64_t) hashes = {0};
	AUTO(vec) VEC(uint32_t) edges = {0};
	AUTO(vec) VEC(size_t) edge_ends = {0};
	for (size_t i = 0; i < classes->types.count; i++) {
		const struct type *type = classes->types.items[i];
		type_resolve(type);
		vec_push(&hashes, hash_own_part(type));
		vec_push(&edges, type_classes_add(classes, type->target));
		for (uint64_t j = 0; type->members && j < type->count; j++)
			vec_push(&edges, type_classes_add(classes, type->members[j].type));
		vec_push(&edge_ends, edges.count);
	}
	AUTO(vec) VEC(uint32_t) around = {0};
	for (size_t count = SIZE_MAX; count != classes->examples.count;) {
		count = classes->examples.count;
		classify(classes, hashes.items);
		for (size_t i = 0, edge = 0; i < hashes.count; i++) {
			for (around.count = 0; edge < edge_ends.items[i]; edge++)
				vec_push(&around, classes->classes.items[edges.items[edge]]);
			hashes.items[i] = hash_bytes(around.items, around.count * sizeof(uint32_t),
						     hashes.items[i]);
		}
	}
}

uint32_t type_class(const struct type_classes *classes, const struct type *type)
{
	return classes->classes
		.items[map_find(&classes->positions, (uintptr_t)(type ?: &type_void))->number];
}

void type_classes_drop(struct type_classes *classes)
{
	vec_drop(&classes->types);
	map_drop(&classes->positions);
	vec_drop(&classes->classes);
	vec_drop(&classes->examples);
}
