#include "stacks/naming/perf_map.h"

#include "base/util.h"

enum { PAGE_BITS = 12, MAX_LINKS = 1 << 23, READ_SIZE = 1 << 16, TAIL_SIZE = 256 };

static void add_line(struct perf_map *map, const char *text, size_t length)
{
	char line[PERF_MAP_MAX_LINE_LENGTH + 1], *after_start, *name;
	length = MIN(length, PERF_MAP_MAX_LINE_LENGTH);
	memcpy(line, text, length);
	line[length - (length && line[length - 1] == '\r')] = '\0';
	uint64_t start = strtoull(line, &after_start, 16), size = strtoull(after_start, &name, 16);
	if (after_start == line || (*name != ' ' && *name != '\t') || !size ||
	    size > PERF_MAP_MAX_CODE_SIZE || start + size < start || map->links.count > MAX_LINKS)
		return;
	uint32_t id = intern_string(&map->names, name + strspn(name, " \t"));
	for (uint64_t page = start >> PAGE_BITS; page <= (start + size - 1) >> PAGE_BITS; page++) {
		union map_value *newest = map_slot(&map->newest, page, NULL);
		vec_push(&map->links, (struct perf_map_link){start, (uint32_t)size, id,
							     (uint32_t)newest->number});
		newest->number = map->links.count;
	}
}

size_t perf_map_parse(struct perf_map *map, const char *text, size_t size)
{
	size_t done = 0;
	for (const char *end; done < size && (end = memchr(text + done, '\n', size - done));) {
		add_line(map, text + done, (size_t)(end - text) - done);
		done = (size_t)(end - text) + 1;
	}
	return done;
}

static uint64_t hash_before(int fd, uint64_t offset)
{
	char tail[TAIL_SIZE];
	size_t size = MIN(offset, sizeof(tail));
	ssize_t got = pread(fd, tail, size, (off_t)(offset - size));
	return got > 0 ? hash_bytes(tail, (size_t)got, 0) : 0;
}

void perf_map_update(struct perf_map *map, int fd)
{
	if (hash_before(fd, map->consumed) != map->tail_hash)
		perf_map_drop(map);
	AUTO(heap) char *text = xmalloc(READ_SIZE);
	for (ssize_t got; map->consumed < PERF_MAP_LIMIT &&
			  (got = pread(fd, text, READ_SIZE, (off_t)map->consumed)) > 0;) {
		size_t used = perf_map_parse(map, text, (size_t)got);
		if (!used && got < READ_SIZE) // the rest of the line is yet to be written
			break;
		map->consumed += used ? used : READ_SIZE;
	}
	map->tail_hash = hash_before(fd, map->consumed);
}

// The newest line that covers the address and has a name other than `except`.
static const char *find_name(const struct perf_map *map, uint64_t address, const char *except)
{
	if (map->links.count > MAX_LINKS || map->consumed >= PERF_MAP_LIMIT)
		return NULL; // a line that was not taken in may have replaced any other
	const union map_value *newest = map_find(&map->newest, address >> PAGE_BITS);
	for (uint64_t at = newest ? newest->number : 0; at; at = map->links.items[at - 1].older) {
		const struct perf_map_link *link = &map->links.items[at - 1];
		if (address - link->start < link->size &&
		    interned_data(&map->names, link->name) != except)
			return interned_data(&map->names, link->name);
	}
	return NULL;
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
	return find_name(map, address, NULL);
}

bool perf_map_was_reused(const struct perf_map *map, uint64_t address)
{
	return find_name(map, address, perf_map_find(map, address));
}

void perf_map_drop(struct perf_map *map)
{
	vec_drop(&map->links);
	map_drop(&map->newest);
	interner_drop(&map->names);
	*map = (struct perf_map){0};
}
