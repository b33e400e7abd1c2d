// process/module.h: the files whose code processes run. Each is opened and analysed once, however
// many processes map it, and stays open so that its names outlive them.
#pragma once

#include "base/map.h"
#include "binary/elf/object.h"
#include "binary/unwind/table.h"

struct cache;

struct module {
	uint32_t number; // from 1; never given to another
	char *path;
	struct object *object;		  // NULL if the file could not be read
	unsigned mappings;		  // in all address spaces
	uint64_t unmapped_ns;		  // when that last fell to 0
	uint64_t key;			  // what modules_find() knows it by
	struct unwind_table *table;	  // see module_table()
	struct recent_rule *recent_rules; // of that table, kept by walk_thread()
	bool has_no_table;
	struct cache *cache;
};

// A zeroed one is empty.
struct modules {
	struct map by_number, by_key;
	uint32_t last_number;
	struct cache *cache; // may be NULL; not owned
};

// Takes over object, which may be NULL. The key is the caller's own; an earlier module with the
// same key is no longer found by it.
NEVER_NULL struct module *modules_add(struct modules *modules, uint64_t key, const char *path,
				      struct object *object);
struct module *modules_find(const struct modules *modules, uint64_t key);
struct module *modules_at(const struct modules *modules, uint32_t number);
void modules_remove(struct modules *modules, struct module *module); // which nothing maps
void modules_drop(struct modules *modules);

// Built or mapped on first use. NULL if the file cannot be read.
const struct unwind_table *module_table(struct module *module);
void module_release_table(struct module *module);
