// process/files/module.h: a module is one content of an ELF file, under one path. It is analysed
// once, however many inodes hold that content and however many processes map those.
//
//	mapping ──► open_file (an inode, through one mount) ──► module ──► object, unwind table
//
// Ten containers of one image are ten open files and one module. A deploy in place makes a second
// module with the same path. See process/files/open_file.h for when files are opened and closed.
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "binary/elf/object.h"
#include "binary/unwind/table.h"

struct cache;

struct module {
	uint32_t number; // from 1; never given to another
	char *path;
	uint64_t content_hash;		  // see object_content_hash()
	struct object *object;		  // NULL if the file could not be read, or has been closed
	struct open_file *source;	  // the one that the object reads, or NULL
	unsigned open_files;		  // that hold its content
	unsigned mappings;		  // in all address spaces
	uint64_t unmapped_ns;		  // when that last fell to 0
	bool is_sampled;		  // since its addresses were last named
	uint64_t key;			  // what modules_find() knows it by
	struct unwind_table *table;	  // see module_table()
	uint64_t table_base;		  // its layout.base, which outlasts it
	struct recent_rule *recent_rules; // of that table, kept by walk_thread()
	bool has_no_table;
	bool has_moved_code; // in some process: see process/files/moved_code.h
	struct cache *cache;
};
struct module_list VEC_OF(struct module *);

struct open_file_list VEC_OF(struct open_file *);

struct held_root {
	pid_t pid;
	int root_fd, namespace_fd;
};

// A zeroed one is empty.
struct modules {
	struct map by_number, by_key;
	uint32_t last_number;
	struct open_file_list files;
	struct map files_by_hint;
	struct cache *cache;		  // may be NULL; not owned
	VEC(struct held_root) held_roots; // see live_file_find()
};

// Takes over object, which may be NULL. The key is the caller's own; an earlier module with the
// same key is no longer found by it.
NEVER_NULL struct module *modules_add(struct modules *modules, uint64_t key, const char *path,
				      struct object *object);
// The module that stands for any file of that path which cannot be read.
NEVER_NULL struct module *modules_unreadable(struct modules *modules, const char *path);
struct module *modules_find(const struct modules *modules, uint64_t key);
struct module *modules_at(const struct modules *modules, uint32_t number);
void modules_remove(struct modules *modules, struct module *module); // with no mapping or open file
void modules_release_roots(struct modules *modules);
void modules_drop(struct modules *modules);

// Takes over another object of the same content, or NULL.
void module_replace_object(struct module *module, struct object *object);
// Built or mapped on first use. NULL if the file cannot be read.
const struct unwind_table *module_table(struct module *module);
