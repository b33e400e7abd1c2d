#include "process/memory.h"

#include "base/util.h"
#include "process/procfs.h"

enum { PAGE = 4096, MAX_PAGES = 16384 };

static const char *page_at(struct remote_memory *memory, uint64_t start)
{
	if (memory->pages.count == MAX_PAGES)
		remote_memory_drop(memory);
	bool is_new;
	union map_value *page = map_slot(&memory->pages, start, &is_new);
	if (is_new) {
		void *bytes = arena_alloc(&memory->arena, PAGE);
		page->pointer = procfs_read_memory(memory->tid, start, bytes, PAGE) ? bytes : NULL;
	}
	return page->pointer;
}

bool remote_memory_read(void *memory, uint64_t address, void *out, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		size_t offset = (address + done) % PAGE;
		const char *page = page_at(memory, address + done - offset);
		if (!page)
			return false;
		part = MIN(size - done, PAGE - offset);
		memcpy((char *)out + done, page + offset, part);
	}
	return true;
}

void remote_memory_drop(struct remote_memory *memory)
{
	map_drop(&memory->pages);
	arena_drop(&memory->arena);
}
