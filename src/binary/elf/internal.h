// binary/elf/internal.h: the inside of struct object, for the readers that keep their state in it.
#pragma once

#include "base/map.h"
#include "binary/elf/elf_file.h"
#include "binary/elf/object.h"

// PT_DYNAMIC. Tables are link-time addresses, or 0.
struct dynamic_info {
	bool is_read;
	struct object_linkage linkage;
	VEC(const char *) needed;
	struct cursor strings;
	uint64_t symbols, versions, hash, gnu_hash, plt_got;
	bool has_text_relocations;
	struct relocation_table {
		struct cursor bytes;
		bool has_addends;
	} relocations[3];      // DT_RELA, DT_REL, DT_JMPREL
	size_t relative_count; // at the start of those
};

struct named_bytes {
	const char *name;
	const void *data;
	size_t size;
};

struct object {
	struct elf_file *file; // NULL for the running kernel
	const char *path, *id, *build_id;
	int root_fd;
	struct object_layout layout;
	VEC(struct object_segment) segments;
	struct dynamic_info dynamic;

	bool debug_file_is_sought;
	struct elf_file *debug_file;
	VEC(struct elf_file *) offered_files; // dwz files that were fetched, and displaced files
	unsigned debug_generation; // counts new sources of names, which outdate what was made
	VEC(struct named_bytes) unpacked_sections;

	VEC(struct named_bytes) attachments;
	struct attachment_source *attachment_source;

	// Each is made when first needed.
	struct symbol_index *symbols;
	struct object_dwarf *dwarf;
	struct line_index *lines;
	struct object_relocations named_relocations;
	bool has_named_relocations;
	struct map display_names; // from a symbol's name, by its address in memory
	struct arena arena;
};

// Empty if the file has no bytes there.
struct cursor object_cursor_at(struct object *object, uint64_t address);

const struct dynamic_info *object_dynamic(struct object *object);

struct symbol_table {
	const struct elf_file *file;
	struct cursor entries, strings, versions;
	bool is_dynamic;
};

struct symbol_table object_dynamic_symbols(struct object *object);
size_t symbol_table_count(const struct symbol_table *table);
// The name lies in the file, and is "" if it cannot be read.
GElf_Sym symbol_table_entry(const struct symbol_table *table, size_t index, const char **name);

bool relocation_read(struct object *object, struct relocation_table table, size_t index,
		     struct object_relocation *ret);

void symbol_index_destroy(struct symbol_index *index);
void object_dwarf_destroy(struct object_dwarf *dwarf);
void object_dwarf_trim(struct object_dwarf *dwarf);
void line_index_destroy(struct line_index *index);
