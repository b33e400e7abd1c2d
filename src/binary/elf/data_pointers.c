#include "binary/elf/data_pointers.h"

#include "base/util.h"
#include "binary/symbols/symbols.h"

enum { MAX_SEGMENT_SIZE = 64 << 20 };

static int by_value_and_address(const void *left, const void *right)
{
	const struct data_pointer *a = left, *b = right;
	return COMPARE(a->value, b->value) ?: COMPARE(a->address, b->address);
}

static void relocate(struct data_pointers *pointers)
{
	struct object_relocation slot;
	for (size_t position = 0; object_next_relocation(pointers->object, &position, &slot);) {
		struct symbol symbol = {0};
		bool is_here =
			!*slot.symbol || object_find_symbol(pointers->object, slot.symbol, &symbol);
		if (is_here && symbol.address + (uint64_t)slot.addend)
			map_slot(&pointers->relocated, slot.address, NULL)->number =
				symbol.address + (uint64_t)slot.addend;
	}
}

struct data_pointers data_pointers_of(struct object *object)
{
	struct data_pointers pointers = {object};
	relocate(&pointers);
	const struct object_layout *layout = object_layout(object);
	uint64_t word = layout->arch->word_size;
	for (size_t i = 0; i < layout->segment_count; i++) {
		// Constant tables are relocated, and so writable, unless the file has a fixed
		// address.
		const struct object_segment *segment = &layout->segments[i];
		bool has_pointers = segment->flags & PF_W ||
				    (!layout->is_relocatable && !(segment->flags & PF_X));
		uint64_t size = has_pointers ? MIN(segment->file_size, MAX_SEGMENT_SIZE) : 0;
		for (uint64_t at = -segment->address % word; at + word <= size; at += word) {
			struct data_pointer found = {segment->address + at};
			if (data_pointers_read(&pointers, found.address, &found.value, word) &&
			    found.value && object_segment_at(object, found.value))
				vec_push(&pointers.by_value, found);
		}
	}
	vec_sort(&pointers.by_value, by_value_and_address);
	return pointers;
}

void data_pointers_drop(struct data_pointers *pointers)
{
	map_drop(&pointers->relocated);
	vec_drop(&pointers->by_value);
}

bool data_pointers_read(const struct data_pointers *pointers, uint64_t address, void *out,
			size_t size)
{
	size_t available;
	const uint8_t *bytes =
		address ? object_bytes_at(pointers->object, address, &available) : NULL;
	if (!bytes)
		return false;
	memset(out, 0, size); // a string is read in pieces, which may pass the segment's end
	memcpy(out, bytes, MIN(size, available));
	const union map_value *value = size == object_arch(pointers->object)->word_size
					       ? map_find(&pointers->relocated, address)
					       : NULL;
	if (value)
		memcpy(out, &value->number, size);
	return true;
}

uint64_t data_pointers_find(const struct data_pointers *pointers, uint64_t value, uint64_t after)
{
	const struct data_pointer *all = pointers->by_value.items, wanted = {after, value};
	size_t low = 0;
	for (size_t high = pointers->by_value.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (by_value_and_address(&all[middle], &wanted) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < pointers->by_value.count && all[low].value == value ? all[low].address : 0;
}
