// cache/entry.h: all that is stored of one build: a description of the file, and named sections.
//
// An entry points into bytes that it does not own. docs/internals/formats.md has the format.
#pragma once

#include "base/cursor.h"
#include "base/vec.h"
#include "binary/elf/decompress.h"
#include "binary/elf/object.h"

enum { CACHE_FORMAT_VERSION = 1 };

// What a section was made from. A stripped file has the same id as the full one, so a section
// gives way only to one that was made from as much or more.
enum grade { GRADE_STRIPPED, GRADE_SYMBOLS, GRADE_BTF, GRADE_DWARF };

struct entry_section {
	const char *name;
	enum grade grade;
	struct cursor bytes;
	uint64_t checksum;
	enum { SECTION_UNCHECKED, SECTION_SOUND, SECTION_DAMAGED } state;
};

struct entry {
	const char *id, *path;
	const char *maker;    // the version of truestack, and in an automatic entry of its analysis
	uint64_t fingerprint; // object_fingerprint()
	uint64_t origin;      // 0, or the one file that an automatic entry may be used for
	struct object_layout layout;
	VEC(struct object_segment) own_segments;
	VEC(struct entry_section) sections;
};

// The bytes are aligned to 8. ERROR_UNSUPPORTED if the format is newer than this program.
MUST_USE struct error *entry_parse(struct cursor bytes, struct entry *out);
void entry_drop(struct entry *entry);

// For entries and bundles alike.
MUST_USE struct error *format_check_start(struct cursor *c, const char *magic, const char *what);
bool is_valid_id(const char *id); // which makes it a safe file name

// Starts an entry with no sections.
void entry_describe(struct object *object, struct entry *out);
void entry_add(struct entry *entry, const char *name, enum grade grade, const void *data,
	       size_t size);
struct entry_section *entry_find(const struct entry *entry, const char *name); // or NULL
bool section_is_sound(struct entry_section *section); // checks it the first time
enum grade entry_grade(const struct entry *entry);    // of its best section
enum grade object_grade(struct object *object);	      // of what this host has for it

// False if the two describe different code, although they have one id.
bool entries_agree(const struct entry *a, const struct entry *b);
// Takes from `earlier` each sound section that entry lacks, or has in a lower grade.
void entry_inherit(struct entry *entry, const struct entry *earlier);

uint64_t entry_size(const struct entry *entry);
bool entry_write(const struct entry *entry, byte_sink *sink, void *context);
