#include "process/address_space.h"

#include "base/util.h"

static void hold(const struct mapping *mapping)
{
	if (mapping->module)
		mapping->module->mappings++;
	if (mapping->file)
		mapping->file->mappings++;
}

static void release(const struct mapping *mapping)
{
	if (mapping->module && --mapping->module->mappings == 0)
		mapping->module->unmapped_ns = monotonic_ns();
	if (mapping->file && --mapping->file->mappings == 0)
		mapping->file->unmapped_ns = monotonic_ns();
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

static struct mapping *insert(struct address_space *space, struct mapping mapping)
{
	size_t position = first_ending_after(space, mapping.start);
	vec_reserve(space, 1);
	memmove(space->items + position + 1, space->items + position,
		(space->count++ - position) * sizeof(mapping));
	space->items[position] = mapping;
	hold(&mapping);
	return &space->items[position];
}

static void unmap(struct address_space *space, uint64_t start, uint64_t end)
{
	size_t first = first_ending_after(space, start), last = first;
	while (last < space->count && space->items[last].start < end)
		release(&space->items[last++]);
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

// Whether a mapping of code from that offset can be at that link-time address.
static bool has_code_at(const struct object *object, uint64_t offset, uint64_t address)
{
	const struct object_layout *layout = object_layout(object);
	for (size_t i = 0; i < layout->segment_count; i++) {
		const struct object_segment *segment = &layout->segments[i];
		uint64_t slack = segment->offset % (uint64_t)getpagesize();
		if (segment->flags & PF_X &&
		    offset - (segment->offset - slack) < segment->file_size + slack &&
		    address == offset - segment->offset + segment->address)
			return true;
	}
	return false;
}

// Two segments may share a page of the file, and then the offset does not tell which is mapped. All
// of a file's segments have one bias, though.
static uint64_t address_like_siblings(const struct address_space *space,
				      const struct module *module, uint64_t start, uint64_t offset,
				      uint64_t likeliest)
{
	const struct object *object = module->object;
	if (!object_layout(object)->is_relocatable)
		return has_code_at(object, offset, start) ? start : likeliest;
	vec_for_each(sibling, space)
		if (sibling->module == module && has_code_at(object, offset, start - sibling->bias))
			return start - sibling->bias;
	return likeliest;
}

struct mapping *address_space_map(struct address_space *space, uint64_t start, uint64_t end,
				  uint64_t offset, struct mapped_file behind)
{
	if (start >= end)
		return NULL;
	uint64_t address = offset;
	if (behind.module && behind.module->object &&
	    !object_mapping_address(behind.module->object, offset, true, &address))
		behind = (struct mapped_file){0}; // none of its segments is there
	if (behind.module && behind.module->object)
		address = address_like_siblings(space, behind.module, start, offset, address);
	size_t first = first_ending_after(space, start);
	struct mapping *old = first < space->count && space->items[first].start < end
				      ? &space->items[first]
				      : NULL;
	// A JIT changes the protection of its pages one by one; they need no mapping each.
	if (!behind.module && old && !old->module && old->start <= start && old->end >= end)
		return old;
	struct mapping mapping = {.start = start,
				  .end = end,
				  .module = behind.module,
				  .bias = behind.module ? start - address : 0,
				  .file = behind.file,
				  .replaced_other =
					  old && old->module &&
					  (old->replaced_other || old->module != behind.module)};
	unmap(space, start, end);
	return insert(space, mapping);
}

void address_space_copy(struct address_space *space, const struct address_space *parent)
{
	address_space_drop(space);
	vec_append(space, parent->items, parent->count);
	vec_for_each(mapping, space)
		hold(mapping);
}

void address_space_note_replaced(struct address_space *space, const struct address_space *earlier)
{
	vec_for_each(mapping, space)
		for (size_t i = first_ending_after(earlier, mapping->start);
		     i < earlier->count && earlier->items[i].start < mapping->end; i++) {
			const struct mapping *old = &earlier->items[i];
			mapping->replaced_other |=
				old->replaced_other ||
				(old->module &&
				 (old->module != mapping->module || old->bias != mapping->bias));
		}
}

void address_space_drop(struct address_space *space)
{
	vec_for_each(mapping, space)
		release(mapping);
	vec_drop(space);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
	size_t position = first_ending_after(space, address);
	return position < space->count && space->items[position].start <= address
		       ? &space->items[position]
		       : NULL;
}

const struct mapping *address_space_of_module(const struct address_space *space, uint32_t number)
{
	vec_for_each(mapping, space)
		if (mapping->module && mapping->module->number == number)
			return mapping;
	return NULL;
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
