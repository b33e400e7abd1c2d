// binary/elf/file_map.h: a read-only mapping of a file that someone else may cut or rewrite.
//
// Touching a mapped page past a file's end raises SIGBUS. For these mappings a handler puts
// zeros there instead and remembers it, so readers need no care until they ask
// file_map_is_intact(). A page of zeros follows the file, which ends any string.
#pragma once

#include "base/cursor.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct file_map {
	const uint8_t *data;
	size_t size;
	struct stat status; // when it was mapped
	struct map_guard *guard;
};

MUST_USE struct error *file_map_init(struct file_map *map, int fd);
// Takes over, on success, file_map_span(size) bytes of zeros that the caller has mapped.
MUST_USE struct error *file_map_init_at(struct file_map *map, int fd, size_t size, void *at);
void file_map_drop(struct file_map *map); // a zeroed one is fine

size_t file_map_span(size_t file_size);
bool file_map_was_cut(const struct file_map *map); // so that some of it read as zeros
// Neither cut nor written to.
bool file_map_is_intact(const struct file_map *map, int fd);
// Hashes bytes of the mapping, or only 32 pages from all over them, and leaves none in memory.
uint64_t file_map_hash(const struct file_map *map, struct cursor bytes, bool may_sample);
// Takes the touched pages out of this process's memory. They come back when touched again.
void file_map_trim(const struct file_map *map);
