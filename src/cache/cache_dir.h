// cache/cache_dir.h: one folder of entries, each in a file that is named by its id.
//
// Readers take no lock: a file never changes once it has its name. A writer holds the folder's
// lock, writes files under temporary names and renames them into place.
#pragma once

#include "binary/elf/file_map.h"
#include "cache/entry.h"

struct cache_dir {
	char *path;
	bool is_durable; // what is written reaches the disk before it replaces anything
};

struct stored_entry {
	struct entry entry;
	struct file_map map;
};

// ERROR_NOT_FOUND if there is none. Reading it counts as a use if `touch` is set.
MUST_USE struct error *cache_dir_read(const struct cache_dir *dir, const char *id, bool touch,
				      struct stored_entry *out);
void stored_entry_drop(struct stored_entry *stored); // leaves it zeroed

struct cache_dir_item {
	char id[sizeof(OBJECT_HASH_PREFIX) + OBJECT_MAX_ID_LENGTH];
	uint64_t size;
	struct timespec last_use;
};

struct cache_dir_items VEC_OF(struct cache_dir_item);

// Appends them, least recently used first. A folder that does not exist is empty.
MUST_USE struct error *cache_dir_list(const struct cache_dir *dir, struct cache_dir_items *out);
MUST_USE struct error *cache_dir_remove(const struct cache_dir *dir, const char *id);

// Changes that take effect only when all of them have been written.
struct cache_dir_update {
	const struct cache_dir *dir;
	int lock_fd;
	VEC(char *) ids;
};

#define CACHE_DIR_UPDATE_INIT ((struct cache_dir_update){.lock_fd = -1})

// Makes the folder if need be. Only a durable one is worth waiting long for.
MUST_USE struct error *cache_dir_update_begin(const struct cache_dir *dir,
					      struct cache_dir_update *update);
MUST_USE struct error *cache_dir_update_put(struct cache_dir_update *update,
					    const struct entry *entry);
MUST_USE struct error *cache_dir_update_commit(struct cache_dir_update *update);
void cache_dir_update_drop(struct cache_dir_update *update); // discards what was not committed
