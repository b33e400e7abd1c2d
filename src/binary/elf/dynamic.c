// What the dynamic linker reads: it is there even in a file without section headers.
#include "binary/elf/internal.h"

enum { MAX_LINKAGE_STRING = 1 << 16, MAX_NEEDED = 4096 };

// The tags that appear once. Those with small numbers are found by their number.
struct dynamic_tags {
	uint64_t value[DT_NUM];
	bool is_present[DT_NUM];
	uint64_t flags_1;
	VEC(uint64_t) needed;
};

static const char *copy_string(struct object *object, struct cursor strings, uint64_t offset)
{
	cursor_seek(&strings, offset);
	strings = cursor_slice(&strings, MIN(cursor_left(&strings), MAX_LINKAGE_STRING));
	return arena_strdup(&object->arena, cursor_string(&strings));
}

static void read_tags(struct cursor c, unsigned word_size, struct dynamic_info *info,
		      struct dynamic_tags *tags)
{
	for (uint64_t tag; (tag = cursor_le(&c, word_size)) != DT_NULL;) {
		uint64_t value = cursor_le(&c, word_size);
		if (tag == DT_NEEDED && tags->needed.count < MAX_NEEDED) {
			vec_push(&tags->needed, value);
		} else if (tag < DT_NUM) {
			tags->value[tag] = value;
			tags->is_present[tag] = true;
		} else if (tag == DT_GNU_HASH) {
			info->gnu_hash = value;
		} else if (tag == DT_VERSYM) {
			info->versions = value;
		} else if (tag == DT_FLAGS_1) {
			tags->flags_1 = value;
		} else if (tag == DT_RELACOUNT || tag == DT_RELCOUNT) {
			info->relative_count = value;
		}
	}
}

static struct cursor table_of(struct object *object, const struct dynamic_tags *tags, int address,
			      int size)
{
	struct cursor c = object_cursor_at(object, tags->value[address]);
	return cursor_over(c.data, MIN(c.size, tags->value[size]));
}

static const char *string_of(struct object *object, const struct dynamic_tags *tags, int tag)
{
	return tags->is_present[tag]
		       ? copy_string(object, object->dynamic.strings, tags->value[tag])
		       : NULL;
}

static void apply_tags(struct object *object, const struct dynamic_tags *tags)
{
	struct dynamic_info *info = &object->dynamic;
	info->strings = table_of(object, tags, DT_STRTAB, DT_STRSZ);
	info->symbols = tags->value[DT_SYMTAB];
	info->hash = tags->value[DT_HASH];
	info->plt_got = tags->value[DT_PLTGOT];
	info->has_text_relocations =
		tags->is_present[DT_TEXTREL] || (tags->value[DT_FLAGS] & DF_TEXTREL);
	info->relocations[0] =
		(struct relocation_table){table_of(object, tags, DT_RELA, DT_RELASZ), true};
	info->relocations[1] =
		(struct relocation_table){table_of(object, tags, DT_REL, DT_RELSZ), false};
	info->relocations[2] = (struct relocation_table){
		table_of(object, tags, DT_JMPREL, DT_PLTRELSZ), tags->value[DT_PLTREL] == DT_RELA};

	struct object_linkage *linkage = &info->linkage;
	linkage->soname = string_of(object, tags, DT_SONAME);
	linkage->rpath = string_of(object, tags, DT_RPATH);
	linkage->runpath = string_of(object, tags, DT_RUNPATH);
	vec_for_each(offset, &tags->needed)
		vec_push(&info->needed, copy_string(object, info->strings, *offset));
	linkage->needed = info->needed.items;
	linkage->needed_count = info->needed.count;
	// libc has an interpreter too, so that it can print its version.
	linkage->is_program = !object->layout.is_relocatable || (tags->flags_1 & DF_1_PIE) ||
			      (linkage->interpreter && !linkage->soname);
}

const struct dynamic_info *object_dynamic(struct object *object)
{
	struct dynamic_info *info = &object->dynamic;
	if (info->is_read || !object->file)
		return info;
	info->is_read = true;
	const GElf_Phdr *dynamic = NULL, *interpreter = NULL;
	vec_for_each(segment, &object->file->segments) {
		dynamic = segment->p_type == PT_DYNAMIC ? segment : dynamic;
		interpreter = segment->p_type == PT_INTERP ? segment : interpreter;
	}
	if (interpreter)
		info->linkage.interpreter =
			copy_string(object, object_cursor_at(object, interpreter->p_vaddr), 0);
	struct dynamic_tags tags = {0};
	if (dynamic)
		read_tags(object_cursor_at(object, dynamic->p_vaddr), object->file->word_size, info,
			  &tags);
	apply_tags(object, &tags);
	vec_drop(&tags.needed);
	return info;
}

const struct object_linkage *object_linkage(struct object *object)
{
	return &object_dynamic(object)->linkage;
}

static size_t symbol_entry_size(const struct elf_file *file)
{
	return file->word_size == 4 ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
}

size_t symbol_table_count(const struct symbol_table *table)
{
	return table->entries.size ? table->entries.size / symbol_entry_size(table->file) : 0;
}

GElf_Sym symbol_table_entry(const struct symbol_table *table, size_t index, const char **name)
{
	GElf_Sym symbol = {0};
	*name = "";
	if (index >= symbol_table_count(table))
		return symbol;
	const uint8_t *entry = table->entries.data + index * symbol_entry_size(table->file);
	if (table->file->word_size == 8) {
		memcpy(&symbol, entry, sizeof(symbol));
	} else {
		Elf32_Sym small;
		memcpy(&small, entry, sizeof(small));
		symbol = (GElf_Sym){small.st_name,  small.st_info,  small.st_other,
				    small.st_shndx, small.st_value, small.st_size};
	}
	// A table that ends in a NUL ends all its strings, so none of them has to be touched.
	if (symbol.st_name < table->strings.size && !table->strings.data[table->strings.size - 1])
		*name = (const char *)table->strings.data + symbol.st_name;
	return symbol;
}

// The table ends with the chain of the last bucket that is in use.
static uint64_t count_by_gnu_hash(struct cursor c, unsigned word_size)
{
	uint32_t bucket_count = cursor_le32(&c), first_hashed = cursor_le32(&c);
	uint64_t bloom_words = cursor_le32(&c), last = 0;
	cursor_take(&c, sizeof(uint32_t) + bloom_words * word_size);
	for (uint32_t i = 0; i < bucket_count && !c.overrun; i++) {
		uint32_t start = cursor_le32(&c);
		last = MAX(last, start);
	}
	if (last < first_hashed)
		return first_hashed;
	cursor_take(&c, (last - first_hashed) * sizeof(uint32_t));
	while (!(cursor_le32(&c) & 1) && !c.overrun)
		last++;
	return last + 1;
}

// Its entries run on to the end of their segment, since nothing states their number.
static struct symbol_table unbounded_symbols(struct object *object)
{
	const struct dynamic_info *info = object_dynamic(object);
	struct symbol_table table = {object->file, .strings = info->strings, .is_dynamic = true};
	if (info->symbols)
		table.entries = object_cursor_at(object, info->symbols);
	if (info->versions)
		table.versions = object_cursor_at(object, info->versions);
	return table;
}

struct symbol_table object_dynamic_symbols(struct object *object)
{
	struct symbol_table table = unbounded_symbols(object);
	if (!table.entries.size)
		return table;
	const struct dynamic_info *info = &object->dynamic;
	uint64_t count = 0;
	if (info->hash) {
		struct cursor hash = object_cursor_at(object, info->hash);
		count = cursor_le64(&hash) >> 32;
	} else if (info->gnu_hash) {
		count = count_by_gnu_hash(object_cursor_at(object, info->gnu_hash),
					  object->file->word_size);
	}
	table.entries.size = MIN(table.entries.size, count * symbol_entry_size(object->file));
	return table;
}

static size_t relocation_size(const struct object *object, struct relocation_table table)
{
	return (size_t)object->layout.arch->word_size * (table.has_addends ? 3 : 2);
}

bool relocation_read(struct object *object, struct relocation_table table, size_t index,
		     struct object_relocation *ret)
{
	unsigned word_size = object->layout.arch->word_size;
	struct cursor *c = &table.bytes;
	cursor_seek(c, index * relocation_size(object, table));
	uint64_t address = cursor_le(c, word_size), info = cursor_le(c, word_size);
	struct cursor slot =
		table.has_addends ? cursor_slice(c, word_size) : object_cursor_at(object, address);
	if (c->overrun)
		return false;
	*ret = (struct object_relocation){
		.address = address,
		.type = word_size == 4 ? ELF32_R_TYPE(info) : ELF64_R_TYPE(info),
		.addend = (int64_t)extend_bits(cursor_le(&slot, word_size), word_size * 8, true),
		.symbol = ""};
	size_t symbol = word_size == 4 ? ELF32_R_SYM(info) : ELF64_R_SYM(info);
	if (symbol) {
		struct symbol_table symbols = unbounded_symbols(object);
		symbol_table_entry(&symbols, symbol, &ret->symbol);
	}
	return true;
}

const struct object_relocations *object_named_relocations(struct object *object)
{
	struct object_relocation slot;
	for (size_t at = 0;
	     !object->has_named_relocations && object_next_relocation(object, &at, &slot);)
		if (slot.symbol[0])
			vec_push(&object->named_relocations, slot);
	object->has_named_relocations = true;
	return &object->named_relocations;
}

bool object_next_relocation(struct object *object, size_t *position, struct object_relocation *ret)
{
	const struct dynamic_info *info = object_dynamic(object);
	size_t index = (*position)++;
	for (size_t i = 0; i < ARRAY_SIZE(info->relocations); i++) {
		struct relocation_table table = info->relocations[i];
		size_t count = table.bytes.size / relocation_size(object, table);
		if (index < count)
			return relocation_read(object, table, index, ret);
		index -= count;
	}
	return false;
}
