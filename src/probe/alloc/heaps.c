#include "probe/alloc/heaps.h"

#include "base/util.h"

#include <stdlib.h>
#include <unistd.h>

const struct value_type alloc_value_types[] = {{"alloc_space", "bytes"},
					       {"alloc_objects", "count"},
					       {"inuse_space", "bytes"},
					       {"inuse_objects", "count"}};

struct block {
	uint32_t stack;
	uint64_t bytes, objects; // that it stands for
};

struct region {
	uint64_t start, end;
	uint32_t stack;
};

struct begun_call {
	uint32_t stack;
	uint64_t entered_ns;
};

struct process_heap {
	struct map blocks;	    // by address
	VEC(struct region) regions; // from mmap, sorted and apart
	struct map calls;	    // by tid
};

static void free_values(struct map *map)
{
	map_for_each(entry, map)
		free(entry->value.pointer);
	map_drop(map);
}

static void process_heap_destroy(struct process_heap *heap)
{
	free_values(&heap->blocks);
	free_values(&heap->calls);
	vec_drop(&heap->regions);
	free(heap);
}

static void *take_value(struct map *map, uint64_t key)
{
	void *value = map_pointer(map, key);
	map_remove(map, key);
	return value;
}

void heaps_begin_call(struct heaps *heaps, uint32_t pid, uint32_t tid, uint32_t stack,
		      uint64_t entered_ns)
{
	union map_value *slot = map_slot(&heaps->by_pid, pid, NULL);
	struct process_heap *heap = slot->pointer = slot->pointer ?: NEW(struct process_heap);
	slot = map_slot(&heap->calls, tid, NULL);
	free(slot->pointer);
	slot->pointer = xmemdup(&(struct begun_call){stack, entered_ns}, sizeof(struct begun_call));
}

// Regions

// The index of the first that ends after the address.
static size_t region_after(const struct process_heap *heap, uint64_t address)
{
	size_t low = 0;
	for (size_t high = heap->regions.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (heap->regions.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// Puts `count` others in the place of those from `first` up to `end`.
static void replace_regions(struct process_heap *heap, size_t first, size_t end,
			    const struct region *others, size_t count)
{
	vec_reserve(&heap->regions, count);
	struct region *all = heap->regions.items;
	memmove(all + first + count, all + end, (heap->regions.count - end) * sizeof(*all));
	memcpy(all + first, others, count * sizeof(*all));
	heap->regions.count += count - (end - first);
}

static void unmap(struct process_heap *heap, uint64_t start, uint64_t size)
{
	uint64_t end = start + align_up(size, (uint64_t)getpagesize());
	size_t first = region_after(heap, start), last = first, count = 0;
	const struct region *all = heap->regions.items;
	while (last < heap->regions.count && all[last].start < end)
		last++;
	if (last == first || !size)
		return;
	struct region left[2];
	if (all[first].start < start)
		left[count++] = (struct region){all[first].start, start, all[first].stack};
	if (all[last - 1].end > end)
		left[count++] = (struct region){end, all[last - 1].end, all[last - 1].stack};
	replace_regions(heap, first, last, left, count);
}

// Returns false for a mapping of a file, or one from before the recording, that has been resized.
static bool map_region(struct process_heap *heap, const struct allocation_record *record,
		       uint32_t stack)
{
	if (record->operation == ALLOCATOR_MREMAP) {
		size_t old = region_after(heap, record->old_address);
		if (old == heap->regions.count ||
		    heap->regions.items[old].start > record->old_address)
			return false;
		unmap(heap, record->old_address, record->old_size);
	}
	unmap(heap, record->address, record->size);
	size_t at = region_after(heap, record->address);
	replace_regions(heap, at, at,
			&(struct region){record->address, record->address + record->size, stack},
			1);
	return true;
}

// Counting

// It is rounded at random, so that sums come out right.
static uint64_t objects_in(uint64_t weight, uint64_t size)
{
	return weight / size + ((uint64_t)random() % size < weight % size);
}

static void allocate(struct heaps *heaps, struct process_heap *heap,
		     const struct allocation_record *record)
{
	AUTO(heap) struct begun_call *call = take_value(&heap->calls, record->tid);
	if (!call || call->entered_ns != record->entered_ns || !record->size)
		return; // its stack was lost, and has been counted as that
	struct block block = {call->stack, record->weight,
			      objects_in(record->weight, record->size)};
	if (record->operation >= ALLOCATOR_MMAP && !map_region(heap, record, block.stack))
		return;
	if (record->is_followed) {
		union map_value *slot = map_slot(&heap->blocks, record->address, NULL);
		free(slot->pointer);
		slot->pointer = xmemdup(&block, sizeof(block));
	}
	pipeline_note_taken(heaps->pipeline, block.stack);
	pipeline_count(
		heaps->pipeline,
		&(struct sample){block.stack, record->entered_ns, {block.bytes, block.objects}});
}

void heaps_apply(struct heaps *heaps, const struct allocation_record *record)
{
	struct process_heap *heap = map_pointer(&heaps->by_pid, record->pid);
	if (!heap)
		return;
	if (record->operation == ALLOCATOR_FREE)
		free(take_value(&heap->blocks, record->address));
	else if (record->operation == ALLOCATOR_MUNMAP)
		unmap(heap, record->address, record->size);
	else
		allocate(heaps, heap, record);
}

static void count_in_use(struct heaps *heaps, struct block block)
{
	pipeline_count(
		heaps->pipeline,
		&(struct sample){
			.stack = block.stack,
			.values = {[INUSE_SPACE] = block.bytes, [INUSE_OBJECTS] = block.objects}});
}

static void count_live(struct heaps *heaps, const struct process_heap *heap)
{
	map_for_each(entry, &heap->blocks)
		count_in_use(heaps, *(const struct block *)entry->value.pointer);
	vec_for_each(region, &heap->regions)
		count_in_use(heaps, (struct block){region->stack, region->end - region->start, 1});
}

void heaps_end_process(struct heaps *heaps, uint32_t pid)
{
	struct process_heap *heap = take_value(&heaps->by_pid, pid);
	if (!heap)
		return;
	count_live(heaps, heap);
	map_for_each(entry, &heap->blocks)
		kernel_forget_block(heaps->kernel, (struct block_key){pid, entry->key});
	process_heap_destroy(heap);
}

void heaps_count_live(struct heaps *heaps)
{
	map_for_each(entry, &heaps->by_pid)
		count_live(heaps, entry->value.pointer);
}

void heaps_list_stacks(struct heaps *heaps, struct stack_ids *held)
{
	map_for_each(each, &heaps->by_pid) {
		struct process_heap *heap = each->value.pointer;
		map_for_each(entry, &heap->blocks)
			vec_push(held, &((struct block *)entry->value.pointer)->stack);
		map_for_each(entry, &heap->calls)
			vec_push(held, &((struct begun_call *)entry->value.pointer)->stack);
		vec_for_each(region, &heap->regions)
			vec_push(held, &region->stack);
	}
}

void heaps_drop(struct heaps *heaps)
{
	map_for_each(entry, &heaps->by_pid)
		process_heap_destroy(entry->value.pointer);
	map_drop(&heaps->by_pid);
}
