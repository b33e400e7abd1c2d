// binary/elf/elf_file.h: the headers and sections of any ELF file: a program, a debug file, a dwz
// file.
//
// Headers are copied when the file is opened, and bytes are handed out only as cursors within the
// file, so a file that changes underneath cannot lead a reader outside it.
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/vec.h"
#include "binary/elf/file_map.h"

#include <gelf.h>

struct elf_section {
	const char *name;
	GElf_Shdr header;
};

struct elf_file {
	char *path;
	int fd; // -1 if it came from memory
	struct file_map map;
	const uint8_t *data;
	size_t size;
	bool has_changed;
	uint64_t content_hash; // 0 until it is asked for

	GElf_Ehdr header;
	unsigned word_size;
	VEC(GElf_Phdr) segments;
	VEC(struct elf_section) sections; // by index; empty if there are none or they are damaged
	bool sections_are_damaged;
	char *build_id; // in hex; NULL if there is none
	struct arena arena;
};

MUST_USE struct error *elf_file_open(int fd, const char *path, struct elf_file **ret); // dups fd
MUST_USE struct error *elf_file_from_memory(const void *data, size_t size, const char *name,
					    struct elf_file **ret); // copies the bytes
void elf_file_destroy(struct elf_file *file);			    // NULL is fine
DEFINE_DROP(elf_file)

// Tells this file from any that differs in its code or its names, whatever its path and times.
// A large file with a build id is only sampled, since the id stands for the rest.
uint64_t elf_file_content_hash(struct elf_file *file);
// Whether it is as it was when it was opened. Warns the first time that it is not. NULL is intact.
bool elf_file_is_intact(struct elf_file *file);

// Empty unless all of the range is in the file.
struct cursor elf_file_range(const struct elf_file *file, uint64_t offset, uint64_t size);
// NULL if there is none, or no file. ".debug_x" also finds the older ".zdebug_x".
const struct elf_section *elf_file_section(const struct elf_file *file, const char *name);
// As stored, so perhaps compressed. Empty for a NULL section or one without bytes.
struct cursor elf_section_bytes(const struct elf_file *file, const struct elf_section *section);
bool elf_file_has_bytes(const struct elf_file *file, const char *section_name);

// Build ids are compared and shown in hex. NULL if it is empty or too long. The caller frees it.
char *build_id_text(struct cursor bytes);
char *build_id_in_notes(struct cursor notes, uint64_t alignment);
