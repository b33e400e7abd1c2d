#include "binary/symbols/symbol_source.h"

#include "arch/plt.h"
#include "base/notice.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/decompress.h"
#include "binary/symbols/go_table.h"
#include "binary/symbols/symbols.h"

enum { MAX_MINI_DEBUG_INFO = 256 << 20, VERSION_IS_HIDDEN = 0x8000, MAX_NAME = 1 << 16 };

static struct symbol_table static_symbols(const struct elf_file *file)
{
	const struct elf_section *section = elf_file_section(file, ".symtab");
	if (!section || section->header.sh_link >= file->sections.count)
		return (struct symbol_table){0};
	return (struct symbol_table){
		file, elf_section_bytes(file, section),
		elf_section_bytes(file, &file->sections.items[section->header.sh_link])};
}

// A partly stripped file can have a .symtab that is smaller than its debug file's.
static struct symbol_table best_static_symbols(struct object *object)
{
	struct symbol_table own = static_symbols(object->file);
	struct symbol_table debug = static_symbols(object_debug_file(object));
	return symbol_table_count(&debug) > symbol_table_count(&own) ? debug : own;
}

static bool needs_mini_debug_info(struct object *object, const struct symbol_table *best)
{
	return !symbol_table_count(best) && elf_file_has_bytes(object->file, ".gnu_debugdata");
}

uint64_t object_symbol_wealth(struct object *object)
{
	struct symbol_table best = best_static_symbols(object);
	// Exported symbols and PLT stubs are in the file alone, never in its debug file.
	return (symbol_table_count(&best) + needs_mini_debug_info(object, &best)) * 2 +
	       (object_dynamic(object)->symbols != 0);
}

// False for what is not defined in the file's memory.
static bool kind_of(const struct symbol_table *table, const GElf_Sym *symbol, uint8_t *ret)
{
	const struct elf_file *file = table->file;
	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS ||
	    (!table->is_dynamic && symbol->st_shndx < MIN(file->sections.count, SHN_LORESERVE) &&
	     !(file->sections.items[symbol->st_shndx].header.sh_flags & SHF_ALLOC)))
		return false;
	switch (GELF_ST_TYPE(symbol->st_info)) {
	case STT_FUNC:
		*ret = SYMBOL_FUNCTION;
		return true;
	case STT_GNU_IFUNC:
		*ret = SYMBOL_INDIRECT;
		return true;
	case STT_OBJECT:
		*ret = SYMBOL_DATA;
		return true;
	case STT_TLS:
		*ret = SYMBOL_THREAD_LOCAL;
		return true;
	case STT_NOTYPE:
		*ret = SYMBOL_LABEL;
		return true;
	default:
		return false;
	}
}

static uint8_t flags_of(const struct symbol_table *table, size_t index, const GElf_Sym *symbol)
{
	struct cursor version = table->versions;
	cursor_seek(&version, index * sizeof(Elf64_Versym));
	unsigned binding = GELF_ST_BIND(symbol->st_info);
	return (binding == STB_LOCAL ? SYMBOL_IS_LOCAL : 0) |
	       (binding == STB_WEAK ? SYMBOL_IS_WEAK : 0) |
	       (table->is_dynamic ? SYMBOL_IS_EXPORTED : 0) |
	       (cursor_le16(&version) & VERSION_IS_HIDDEN ? SYMBOL_IS_OLD_VERSION : 0);
}

static void read_table(const struct symbol_table *table, struct raw_symbols *out)
{
	const char *source_file = "";
	// A sound table's names are hardly longer than its strings, of which they share the tails.
	size_t count = symbol_table_count(table), name_budget = table->strings.size * 16;
	for (size_t i = 0; i < count; i++) {
		struct raw_symbol raw;
		GElf_Sym symbol = symbol_table_entry(table, i, &raw.name);
		size_t length = strnlen(raw.name, MAX_NAME);
		if (length > name_budget)
			return;
		name_budget -= length;
		if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
			source_file = raw.name;
		const char *version = memchr(raw.name, '@', length);
		raw.name_length = version ? (size_t)(version - raw.name) : length;
		// $x and $d only tell arm64 code from data.
		if (!kind_of(table, &symbol, &raw.kind) || !raw.name_length ||
		    (raw.kind == SYMBOL_LABEL && *raw.name == '$'))
			continue;
		raw.flags = flags_of(table, i, &symbol);
		raw.file = raw.flags & SYMBOL_IS_LOCAL ? source_file : "";
		raw.address = symbol.st_value;
		raw.size = MIN(symbol.st_size, UINT32_MAX);
		vec_push(&out->list, raw);
	}
}

static struct error *open_mini_debug_info(const struct elf_file *file, struct elf_file **ret)
{
	struct packed_bytes packed = {
		COMPRESSION_XZ, elf_section_bytes(file, elf_file_section(file, ".gnu_debugdata")),
		MAX_MINI_DEBUG_INFO};
	AUTO(buffer) struct buffer bytes = {0};
	TRY(decompress_to_buffer(packed, &bytes));
	return elf_file_from_memory(buffer_text(&bytes), bytes.size, "it", ret);
}

struct plt_naming {
	struct object *object;
	struct map resolvers; // from an IFUNC's address to its name
	struct map slots;     // from a slot's address to its function's name
	struct relocation_table jump_slots;
};

static const char *target_of(const struct plt_naming *naming,
			     const struct object_relocation *relocation)
{
	return *relocation->symbol ? relocation->symbol
				   : map_pointer(&naming->resolvers, (uint64_t)relocation->addend);
}

static void note_slot(struct plt_naming *naming, const struct object_relocation *relocation)
{
	const char *name = target_of(naming, relocation);
	if (name)
		map_slot(&naming->slots, relocation->address, NULL)->pointer = (void *)name;
}

static bool is_better_resolver_name(const struct raw_symbol *symbol, const char *known)
{
	if (!known)
		return true;
	size_t ours = strspn(symbol->name, "_"), theirs = strspn(known, "_");
	return ours < theirs || (ours == theirs && !(symbol->flags & SYMBOL_IS_WEAK));
}

static void find_slots(struct plt_naming *naming, const struct raw_symbols *symbols)
{
	vec_for_each(symbol, &symbols->list)
		if (symbol->kind == SYMBOL_INDIRECT &&
		    is_better_resolver_name(symbol,
					    map_pointer(&naming->resolvers, symbol->address)))
			map_slot(&naming->resolvers, symbol->address, NULL)->pointer =
				(void *)symbol->name;
	struct object *object = naming->object;
	struct object_relocation relocation;
	size_t position = object_dynamic(object)->relative_count;
	while (object_next_relocation(object, &position, &relocation))
		note_slot(naming, &relocation);
	naming->jump_slots = object->dynamic.relocations[2];
	if (naming->jump_slots.bytes.size)
		return;
	// A static program has no PT_DYNAMIC, but has stubs for its IFUNCs.
	struct relocation_table table = {.has_addends = object->file->word_size == 8};
	table.bytes = elf_section_bytes(
		object->file,
		elf_file_section(object->file, table.has_addends ? ".rela.plt" : ".rel.plt"));
	for (size_t i = 0; relocation_read(object, table, i, &relocation); i++)
		note_slot(naming, &relocation);
}

static const char *stub_target(const struct plt_naming *naming, struct plt_stub stub)
{
	struct object_relocation relocation;
	if (stub.kind == PLT_RELOCATION &&
	    relocation_read(naming->object, naming->jump_slots, stub.value, &relocation))
		return target_of(naming, &relocation);
	return stub.kind == PLT_SLOT ? map_pointer(&naming->slots, stub.value) : NULL;
}

static void read_stubs(const struct plt_naming *naming, const struct elf_section *section,
		       struct raw_symbols *out)
{
	struct object *object = naming->object;
	struct cursor code = elf_section_bytes(object->file, section);
	if (!code.size)
		return;
	struct plt_section plt = {.arch = object_arch(object),
				  .code = code.data,
				  .size = code.size,
				  .address = section->header.sh_addr,
				  .got = object->dynamic.plt_got};
	for (size_t at = 0; at < plt.size;) {
		struct plt_stub stub = plt.arch->read_plt_stub(&plt, at);
		const char *target = stub_target(naming, stub);
		if (target) {
			int length = (int)MIN(strcspn(target, "@"), MAX_NAME / 16);
			const char *name = arena_printf(&out->arena, "%.*s@plt", length, target);
			vec_push(&out->list, (struct raw_symbol){.name = name,
								 .file = "",
								 .address = plt.address + at,
								 .size = stub.size,
								 .name_length = strlen(name),
								 .kind = SYMBOL_PLT,
								 .flags = SYMBOL_IS_LOCAL});
		}
		at += stub.size;
	}
}

static void read_plt(struct object *object, struct raw_symbols *out)
{
	static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	struct plt_naming naming = {object};
	find_slots(&naming, out);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		read_stubs(&naming, elf_file_section(object->file, sections[i]), out);
	map_drop(&naming.resolvers);
	map_drop(&naming.slots);
}

static void read_go_table(struct object *object, struct raw_symbols *out)
{
	struct go_table table;
	if (!go_table_open(object, &table))
		return;
	size_t name_budget = table.names.size;
	for (struct go_function f; go_table_next(&table, &f) && f.name_length <= name_budget;) {
		name_budget -= f.name_length;
		if (f.name_length)
			vec_push(&out->list, (struct raw_symbol){.name = f.name,
								 .file = "",
								 .address = f.address,
								 .size = (uint32_t)f.size,
								 .name_length = f.name_length,
								 .kind = SYMBOL_FUNCTION});
	}
}

void raw_symbols_read(struct object *object, struct raw_symbols *out)
{
	struct symbol_table table = best_static_symbols(object);
	if (needs_mini_debug_info(object, &table)) {
		struct error *err = open_mini_debug_info(object->file, &out->mini_debug_info);
		if (err)
			notice_error(
				error_wrap(err, "ignoring the MiniDebugInfo of %s", object->path));
		table = static_symbols(out->mini_debug_info);
	}
	read_table(&table, out);
	if (object->file && !out->list.count)
		read_go_table(object, out);
	table = object_dynamic_symbols(object);
	read_table(&table, out);
	if (object->file)
		read_plt(object, out);
}

void raw_symbols_drop(struct raw_symbols *symbols)
{
	vec_drop(&symbols->list);
	elf_file_destroy(symbols->mini_debug_info);
	arena_drop(&symbols->arena);
}

static bool table_defines(const struct symbol_table *table, const char *wanted)
{
	size_t count = symbol_table_count(table), length = strlen(wanted);
	for (size_t i = 0; i < count; i++) {
		const char *name;
		uint8_t kind;
		GElf_Sym symbol = symbol_table_entry(table, i, &name);
		if (*name == *wanted && strncmp(name, wanted, length) == 0 &&
		    (!name[length] || name[length] == '@') && kind_of(table, &symbol, &kind))
			return true;
	}
	return false;
}

bool raw_symbols_define(struct object *object, const char *name, bool *ret)
{
	struct symbol_table best = best_static_symbols(object);
	struct go_table go;
	if (needs_mini_debug_info(object, &best) ||
	    (!symbol_table_count(&best) && object->file && go_table_open(object, &go)))
		return false;
	struct symbol_table dynamic = object_dynamic_symbols(object);
	*ret = *name && (table_defines(&dynamic, name) || table_defines(&best, name));
	return true;
}
