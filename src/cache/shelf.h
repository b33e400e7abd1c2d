// cache/shelf.h: one folder of entries, each in a file that is named by its id.
//
// Readers take no lock: a file never changes once it has its name. A writer holds the shelf's
// lock, writes files under temporary names and renames them into place.
#pragma once

#include "cache/entry.h"
#include "object/file_map.h"

struct shelf {
	char *path;
	bool is_precious; // what is written reaches the disk before it replaces anything
};

struct stored_entry {
	struct entry entry;
	struct file_map map;
};

// ERROR_NOT_FOUND if there is none. Reading it counts as a use if `touch` is set.
MUST_USE struct error *shelf_read(const struct shelf *shelf, const char *id, bool touch,
				  struct stored_entry *out);
void stored_entry_drop(struct stored_entry *stored); // leaves it zeroed

struct shelf_item {
	char id[sizeof(OBJECT_HASH_PREFIX) + OBJECT_ID_MOST];
	uint64_t size;
	struct timespec last_use;
};

struct shelf_items VEC_OF(struct shelf_item);

// Appends them, least recently used first. A folder that does not exist is empty.
MUST_USE struct error *shelf_list(const struct shelf *shelf, struct shelf_items *out);
MUST_USE struct error *shelf_remove(const struct shelf *shelf, const char *id);

// Changes that take effect only when all of them have been written.
struct shelf_update {
	const struct shelf *shelf;
	int lock_fd;
	VEC(char *) ids;
};

#define SHELF_UPDATE_INIT ((struct shelf_update){.lock_fd = -1})

// Makes the folder if need be. Only a precious shelf is worth waiting long for.
MUST_USE struct error *shelf_update_begin(const struct shelf *shelf, struct shelf_update *update);
MUST_USE struct error *shelf_update_put(struct shelf_update *update, const struct entry *entry);
MUST_USE struct error *shelf_update_commit(struct shelf_update *update);
void shelf_update_drop(struct shelf_update *update); // discards what was not committed
