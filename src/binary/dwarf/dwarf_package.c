#include "binary/dwarf/dwarf_package.h"

#include "base/notice.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/decompress.h"
#include "binary/elf/internal.h"

// The columns of an index, as DW_SECT numbers them. Strings and the index itself have none.
enum {
	INFO = 1,
	ABBREV = 3,
	LINE,
	LOCATIONS,
	STRING_OFFSETS,
	RANGES = 8,
	STRINGS,
	INDEX,
	SECTIONS
};
enum { MAX_STRINGS_OF_UNIT = 256 << 20, OFFSETS_HEADER_SIZE = 8 };

struct dwarf_package {
	struct elf_file *file;
	bool is_dwarf5;
	struct cursor sections[SECTIONS];
	struct buffer unpacked[SECTIONS];
};

static const char *section_name(unsigned section, bool is_dwarf5)
{
	static const char *const names[SECTIONS] = {
		[INFO] = ".debug_info.dwo",	  [ABBREV] = ".debug_abbrev.dwo",
		[LINE] = ".debug_line.dwo",	  [LOCATIONS] = ".debug_loclists.dwo",
		[RANGES] = ".debug_rnglists.dwo", [STRING_OFFSETS] = ".debug_str_offsets.dwo",
		[STRINGS] = ".debug_str.dwo",	  [INDEX] = ".debug_cu_index"};
	if (!is_dwarf5 && (section == LOCATIONS || section == RANGES))
		return section == LOCATIONS ? ".debug_loc.dwo" : NULL;
	return names[section];
}

void dwarf_package_destroy(struct dwarf_package *package)
{
	if (!package)
		return;
	for (unsigned i = 0; i < SECTIONS; i++)
		buffer_drop(&package->unpacked[i]);
	elf_file_destroy(package->file);
	free(package);
}
DEFINE_DROP(dwarf_package)

static struct error *load_section(struct dwarf_package *package, unsigned number)
{
	const char *name = section_name(number, package->is_dwarf5);
	const struct elf_section *section = name ? elf_file_section(package->file, name) : NULL;
	if (!section)
		return NULL;
	struct packed_bytes packed;
	TRY(elf_section_packing(package->file, section, &packed));
	package->sections[number] = packed.bytes;
	if (packed.compression == COMPRESSION_NONE)
		return NULL;
	struct buffer *bytes = &package->unpacked[number];
	TRY(decompress_to_buffer(packed, bytes));
	package->sections[number] = cursor_over(bytes->data, bytes->size);
	return NULL;
}

static struct error *open_package(int fd, const char *path, struct dwarf_package **ret)
{
	AUTO(dwarf_package) struct dwarf_package *package = NEW(struct dwarf_package);
	TRY(elf_file_open(fd, path, &package->file));
	TRY(load_section(package, INDEX));
	struct cursor index = package->sections[INDEX];
	uint32_t version = cursor_le32(&index);
	if (version != 2 && version != 5)
		return error_create(ERROR_CORRUPT, "it has no index of a known version");
	package->is_dwarf5 = version == 5;
	for (unsigned i = 0; i < INDEX; i++)
		TRY(load_section(package, i));
	*ret = TAKE(package);
	return NULL;
}

static struct dwarf_package *package_beside(int root_fd, const char *file)
{
	AUTO(heap) char *path = xasprintf("%s.dwp", file);
	AUTO(fd) int fd = -1;
	struct dwarf_package *package = NULL;
	struct error *err = succeeded(file_open_regular(root_fd, path, &fd))
				    ? open_package(fd, path, &package)
				    : NULL;
	if (err)
		notice_error(error_wrap(err, "ignoring %s", path));
	return package;
}

struct dwarf_package *dwarf_package_find(struct object *object)
{
	const struct elf_file *debug = object_debug_file(object);
	return package_beside(object->root_fd, object->path)
		       ?: debug ? package_beside(object->root_fd, debug->path)
				: NULL;
}

// The index is a hash table from ids to rows, then a row of DW_SECT numbers, the rows of offsets,
// and those of sizes.
static bool find_parts(const struct dwarf_package *package, uint64_t unit_id, struct cursor *parts)
{
	struct cursor c = package->sections[INDEX];
	cursor_le32(&c);
	uint64_t columns = cursor_le32(&c), units = cursor_le32(&c), slots = cursor_le32(&c);
	if (columns > SECTIONS || !slots)
		return false;
	struct cursor ids = cursor_slice(&c, slots * 8), rows = cursor_slice(&c, slots * 4);
	struct cursor numbers = cursor_slice(&c, columns * 4);
	struct cursor offsets = cursor_slice(&c, units * columns * 4);
	struct cursor sizes = cursor_slice(&c, units * columns * 4);
	uint64_t slot = unit_id % slots, row = 0;
	for (uint64_t tries = 0; !c.overrun && tries < slots; tries++) {
		cursor_seek(&ids, slot * 8);
		cursor_seek(&rows, slot * 4);
		uint64_t id = cursor_le64(&ids), its_row = cursor_le32(&rows);
		if (!its_row || id == unit_id) {
			row = its_row;
			break;
		}
		slot = (slot + ((unit_id >> 32) % slots | 1)) % slots;
	}
	if (!row || row > units)
		return false;
	cursor_seek(&offsets, (row - 1) * columns * 4);
	cursor_seek(&sizes, (row - 1) * columns * 4);
	for (uint64_t i = 0; i < columns; i++) {
		uint32_t number = cursor_le32(&numbers);
		uint32_t offset = cursor_le32(&offsets), size = cursor_le32(&sizes);
		if (number >= STRINGS)
			continue;
		struct cursor whole = package->sections[number];
		cursor_seek(&whole, offset);
		parts[number] = cursor_slice(&whole, size);
	}
	return parts[INFO].size;
}

// The package has one table of strings for all units, which is too large to copy for each.
static void copy_strings(const struct dwarf_package *package, struct cursor old_offsets,
			 struct buffer *offsets, struct buffer *strings)
{
	if (package->is_dwarf5 && old_offsets.size >= OFFSETS_HEADER_SIZE)
		buffer_append(offsets, cursor_take(&old_offsets, OFFSETS_HEADER_SIZE),
			      OFFSETS_HEADER_SIZE);
	while (cursor_left(&old_offsets) >= 4 && strings->size < MAX_STRINGS_OF_UNIT) {
		struct cursor all = package->sections[STRINGS];
		cursor_seek(&all, cursor_le32(&old_offsets));
		const char *text = cursor_string(&all);
		buffer_put_le(offsets, strings->size, 4);
		buffer_append(strings, text, strlen(text) + 1);
	}
}

static Elf64_Shdr append_section(struct buffer *out, struct cursor bytes, size_t name)
{
	Elf64_Shdr header = {(uint32_t)name, SHT_PROGBITS, .sh_offset = out->size,
			     .sh_size = bytes.size};
	buffer_append(out, bytes.data, bytes.size);
	size_t padding = -out->size % sizeof(uint64_t);
	memset(buffer_extend(out, padding), 0, padding);
	return header;
}

static void write_elf(const struct dwarf_package *package, const struct cursor *parts,
		      struct buffer *out)
{
	Elf64_Shdr headers[SECTIONS + 2] = {0};
	Elf64_Ehdr file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				       EV_CURRENT},
			   .e_type = ET_REL,
			   .e_machine = package->file->header.e_machine,
			   .e_version = EV_CURRENT,
			   .e_ehsize = sizeof(file),
			   .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shnum = 2,
			   .e_shstrndx = 1};
	buffer_extend(out, sizeof(file));
	AUTO(buffer) struct buffer names = {0};
	buffer_putc(&names, '\0');
	for (unsigned i = 0; i < INDEX; i++) {
		const char *name = section_name(i, package->is_dwarf5);
		if (!name || !parts[i].size)
			continue;
		headers[file.e_shnum++] = append_section(out, parts[i], names.size);
		buffer_append(&names, name, strlen(name) + 1);
	}
	headers[1] = append_section(out, cursor_over(names.data, names.size), 0);
	headers[1].sh_type = SHT_STRTAB;
	file.e_shoff = out->size;
	buffer_append(out, headers, file.e_shnum * sizeof(*headers));
	memcpy(out->data, &file, sizeof(file));
}

bool dwarf_package_extract(struct dwarf_package *package, uint64_t unit_id, struct buffer *out)
{
	struct cursor parts[SECTIONS] = {0};
	if (!find_parts(package, unit_id, parts))
		return false;
	AUTO(buffer) struct buffer offsets = {0};
	AUTO(buffer) struct buffer strings = {0};
	copy_strings(package, parts[STRING_OFFSETS], &offsets, &strings);
	parts[STRING_OFFSETS] = cursor_over(offsets.data, offsets.size);
	parts[STRINGS] = cursor_over(strings.data, strings.size);
	write_elf(package, parts, out);
	return elf_file_is_intact(package->file);
}
