#include "process/address_space.h"

#include "base/util.h"

static void hold(struct module *module)
{
	if (module)
		module->mappings++;
}

static void release(struct module *module)
{
	if (module && --module->mappings == 0)
		module->unmapped_ns = monotonic_ns();
}

static size_t first_ending_after(const struct address_space *space, uint64_t address)
{
	size_t low = 0;
	for (size_t high = space->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (space->items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void insert(struct address_space *space, struct mapping mapping)
{
	size_t position = first_ending_after(space, mapping.start);
	vec_reserve(space, 1);
	memmove(space->items + position + 1, space->items + position,
		(space->count++ - position) * sizeof(mapping));
	space->items[position] = mapping;
	hold(mapping.module);
}

void address_space_unmap(struct address_space *space, uint64_t start, uint64_t end)
{
	size_t first = first_ending_after(space, start), last = first;
	while (last < space->count && space->items[last].start < end)
		release(space->items[last++].module);
	if (first == last)
		return;
	struct mapping below = space->items[first], above = space->items[last - 1];
	memmove(space->items + first, space->items + last, (space->count - last) * sizeof(below));
	space->count -= last - first;
	below.end = start;
	above.start = end;
	if (below.start < below.end)
		insert(space, below);
	if (above.start < above.end)
		insert(space, above);
}

void address_space_map(struct address_space *space, uint64_t start, uint64_t end, uint64_t offset,
		       struct module *module)
{
	if (start >= end)
		return;
	uint64_t address = offset;
	if (module && module->object &&
	    !object_mapping_address(module->object, offset, true, &address))
		module = NULL; // no segment is there, so the file says nothing about this code
	// A JIT changes the protection of its pages one by one; they need no mapping each.
	const struct mapping *around = address_space_find(space, start);
	if (!module && around && !around->module && around->end >= end)
		return;
	address_space_unmap(space, start, end);
	insert(space, (struct mapping){start, end, module, module ? start - address : 0});
}

void address_space_copy(struct address_space *space, const struct address_space *parent)
{
	address_space_drop(space);
	vec_append(space, parent->items, parent->count);
	vec_for_each(mapping, space)
		hold(mapping->module);
}

void address_space_drop(struct address_space *space)
{
	vec_for_each(mapping, space)
		release(mapping->module);
	vec_drop(space);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
	size_t position = first_ending_after(space, address);
	return position < space->count && space->items[position].start <= address
		       ? &space->items[position]
		       : NULL;
}

// A file's read-only data lies next to its code, so only the neighbouring mappings can hold it.
const uint8_t *address_space_constant(const struct address_space *space, uint64_t address,
				      size_t *size)
{
	size_t next = first_ending_after(space, address);
	for (size_t i = next ? next - 1 : 0; i <= next && i < space->count; i++) {
		const struct mapping *mapping = &space->items[i];
		struct object *object = mapping->module ? mapping->module->object : NULL;
		if (object && object_is_read_only(object, address - mapping->bias))
			return object_bytes_at(object, address - mapping->bias, size);
	}
	return NULL;
}
