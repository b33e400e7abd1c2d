// base/vec.h: growable arrays of any element type. A zeroed one is empty.
//
//	AUTO(vec) VEC(int) numbers = {0};
//	vec_push(&numbers, 7);
//	vec_for_each(number, &numbers)
//		sum += *number;
#pragma once

#include "base/alloc.h"

#include <string.h>

#define VEC_OF(type)                    \
	{                               \
		type *items;            \
		size_t count, capacity; \
	}
// To name the type: struct int_vec VEC_OF(int);
#define VEC(type) struct VEC_OF(type)

// NOLINTBEGIN(bugprone-sizeof-expression): elements may be pointers
#define vec_item_size(vec) sizeof(*(vec)->items)
// NOLINTEND(bugprone-sizeof-expression)

// Makes room for `extra` more elements, which may move them all.
#define vec_reserve(vec, extra)                                                           \
	((vec)->items = vec_grown((vec)->items, &(vec)->capacity, (vec)->count + (extra), \
				  vec_item_size(vec)))

// Appends a value, and gives its address.
#define vec_push(vec, ...)                                         \
	({                                                         \
		__typeof__(*(vec)->items) pushed_ = (__VA_ARGS__); \
		vec_reserve(vec, 1);                               \
		(vec)->items[(vec)->count] = pushed_;              \
		&(vec)->items[(vec)->count++];                     \
	})

#define vec_append(vec, source, n)                                                                \
	do {                                                                                      \
		size_t added_ = (n);                                                              \
		if (added_) {                                                                     \
			vec_reserve(vec, added_);                                                 \
			memcpy((vec)->items + (vec)->count, source, added_ * vec_item_size(vec)); \
			(vec)->count += added_;                                                   \
		}                                                                                 \
	} while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

// `item` points at each element in turn. The loop must not grow the array.
#define vec_for_each(item, vec)                              \
	for (__typeof__(*(vec)->items) *item = (vec)->items; \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define vec_sort(vec, compare)                                                          \
	do {                                                                            \
		if ((vec)->count > 1)                                                   \
			qsort((vec)->items, (vec)->count, vec_item_size(vec), compare); \
	} while (0)

NEVER_NULL static inline void *vec_grown(void *items, size_t *capacity, size_t needed, size_t size)
{
	if (items && needed <= *capacity)
		return items;
	*capacity = needed > *capacity * 2 ? needed + 4 : *capacity * 2;
	return xreallocarray(items, *capacity, size);
}

// Frees any VEC's array, not what its elements own, and leaves it empty.
static inline void vec_drop(void *vec)
{
	VEC(void) any;
	memcpy(&any, vec, sizeof(any));
	free(any.items);
	memset(vec, 0, sizeof(any));
}

struct string_list VEC_OF(const char *);
