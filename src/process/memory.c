#include "process/memory.h"

#include "base/util.h"
#include "process/procfs.h"

#include <sys/uio.h>

enum { PAGE = 4096, MAX_PAGES = 16384, WORD = 8, WORDS = PAGE / WORD, MAX_COMPARED_PAGES = 256 };

struct remote_page {
	uint64_t start;
	struct remote_page *next_watched;
	size_t first, end; // of the words that are watched; `end` is 0 if none is
	uint64_t watched[WORDS / 64];
	uint64_t words[WORDS];
};

static struct remote_page *page_at(struct remote_memory *memory, uint64_t start)
{
	if (memory->last && memory->last->start == start)
		return memory->last;
	if (memory->pages.count == MAX_PAGES)
		remote_memory_drop(memory);
	bool is_new;
	union map_value *slot = map_slot(&memory->pages, start, &is_new);
	if (is_new) {
		AUTO(heap) struct remote_page *page = xmalloc(sizeof(*page));
		page->start = start;
		page->end = 0;
		if (procfs_read_memory(memory->tid, start, page->words, PAGE))
			slot->pointer = TAKE(page);
	}
	return memory->last = slot->pointer;
}

static void watch_words(struct remote_memory *memory, struct remote_page *page, size_t first,
			size_t end)
{
	if (!page->end) {
		memset(page->watched, 0, sizeof(page->watched));
		page->first = first;
		page->next_watched = memory->first_watched;
		memory->first_watched = page;
	}
	page->first = MIN(page->first, first);
	page->end = MAX(page->end, end);
	for (size_t i = first; i < end; i++)
		page->watched[i / 64] |= 1ULL << i % 64;
}

static bool copy_out(struct remote_memory *memory, uint64_t address, void *out, size_t size,
		     bool watches)
{
	for (size_t done = 0, part; done < size; done += part) {
		size_t offset = (address + done) % PAGE;
		struct remote_page *page = page_at(memory, address + done - offset);
		if (!page)
			return false;
		part = MIN(size - done, PAGE - offset);
		memcpy((char *)out + done, (char *)page->words + offset, part);
		if (watches)
			watch_words(memory, page, offset / WORD, (offset + part - 1) / WORD + 1);
	}
	return true;
}

bool remote_memory_read(void *memory, uint64_t address, void *out, size_t size)
{
	return copy_out(memory, address, out, size, false);
}

bool remote_memory_watch(struct remote_memory *memory, uint64_t address, void *out, size_t size)
{
	return copy_out(memory, address, out, size, true);
}

bool remote_memory_is_unchanged(const struct remote_memory *memory)
{
	struct iovec there[MAX_COMPARED_PAGES], here = {0};
	size_t count = 0;
	for (const struct remote_page *page = memory->first_watched; page;
	     page = page->next_watched) {
		if (count == MAX_COMPARED_PAGES)
			return false;
		there[count] = (struct iovec){(void *)(uintptr_t)(page->start + page->first * WORD),
					      (page->end - page->first) * WORD};
		here.iov_len += there[count++].iov_len;
	}
	AUTO(heap) uint64_t *fresh = here.iov_base = xmalloc(here.iov_len + WORD);
	if (memory->has_lost_watches ||
	    process_vm_readv(memory->tid, &here, 1, there, count, 0) != (ssize_t)here.iov_len)
		return false;
	const uint64_t *word = fresh;
	for (const struct remote_page *page = memory->first_watched; page;
	     page = page->next_watched)
		for (size_t i = page->first; i < page->end; i++, word++)
			if (*word != page->words[i] && page->watched[i / 64] >> i % 64 & 1)
				return false;
	return true;
}

void remote_memory_unwatch(struct remote_memory *memory)
{
	for (; memory->first_watched; memory->first_watched = memory->first_watched->next_watched)
		memory->first_watched->end = 0;
	memory->has_lost_watches = false;
}

void remote_memory_drop(struct remote_memory *memory)
{
	map_for_each(entry, &memory->pages)
		free(entry->value.pointer);
	map_drop(&memory->pages);
	*memory = (struct remote_memory){.tid = memory->tid, .has_lost_watches = true};
}
