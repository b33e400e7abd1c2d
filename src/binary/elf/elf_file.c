#include "binary/elf/elf_file.h"

#include "base/map.h"
#include "base/notice.h"
#include "binary/elf/object.h"

#include <errno.h>
#include <fcntl.h>

enum { MAX_SECTION_NAME = 255 };

char *build_id_text(struct cursor bytes)
{
	if (!cursor_left(&bytes) || cursor_left(&bytes) > OBJECT_MAX_ID_LENGTH / 2)
		return NULL;
	struct buffer text = {0};
	while (cursor_left(&bytes))
		buffer_printf(&text, "%02x", cursor_u8(&bytes));
	return buffer_take(&text);
}

char *build_id_in_notes(struct cursor notes, uint64_t alignment)
{
	alignment = alignment == 8 ? 8 : 4;
	while (cursor_left(&notes)) {
		uint32_t name_size = cursor_le32(&notes), size = cursor_le32(&notes);
		uint32_t type = cursor_le32(&notes);
		const uint8_t *name = cursor_take(&notes, name_size);
		cursor_seek(&notes, align_up(notes.pos, alignment));
		struct cursor bytes = cursor_slice(&notes, size);
		if (!notes.overrun && type == NT_GNU_BUILD_ID &&
		    name_size == sizeof(ELF_NOTE_GNU) && memcmp(name, ELF_NOTE_GNU, name_size) == 0)
			return build_id_text(bytes);
		cursor_seek(&notes, align_up(notes.pos, alignment));
	}
	return NULL;
}

// Sections come first, since a debug file's segments describe the file that it was cut from.
static char *find_build_id(const struct elf_file *file)
{
	char *id = NULL;
	vec_for_each(section, &file->sections)
		if (!id && section->header.sh_type == SHT_NOTE)
			id = build_id_in_notes(elf_section_bytes(file, section),
					       section->header.sh_addralign);
	vec_for_each(segment, &file->segments)
		if (!id && segment->p_type == PT_NOTE)
			id = build_id_in_notes(
				elf_file_range(file, segment->p_offset, segment->p_filesz),
				segment->p_align);
	return id;
}

static bool read_sections(struct elf_file *file, Elf *elf)
{
	size_t count, names_index;
	if (elf_getshdrnum(elf, &count) < 0 || elf_getshdrstrndx(elf, &names_index) < 0)
		return false;
	if (!count)
		return !file->header.e_shoff;
	struct elf_section names;
	if (!gelf_getshdr(elf_getscn(elf, names_index), &names.header) ||
	    names.header.sh_type != SHT_STRTAB)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct elf_section section;
		if (!gelf_getshdr(elf_getscn(elf, i), &section.header))
			return false;
		struct cursor name = elf_section_bytes(file, &names);
		cursor_seek(&name, section.header.sh_name);
		name = cursor_slice(&name, MIN(cursor_left(&name), MAX_SECTION_NAME + 1));
		section.name = arena_strdup(&file->arena, cursor_string(&name));
		if (section.header.sh_type != SHT_NOBITS && section.header.sh_type != SHT_NULL &&
		    section.header.sh_size && !elf_section_bytes(file, &section).size)
			return false;
		vec_push(&file->sections, section);
	}
	return true;
}

static bool read_segments(struct elf_file *file, Elf *elf)
{
	size_t count;
	if (elf_getphdrnum(elf, &count) < 0 || count < MIN(file->header.e_phnum, PN_XNUM - 1))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!gelf_getphdr(elf, (int)i, vec_push(&file->segments, (GElf_Phdr){0})))
			return false;
	return true;
}

static void libelf_drop(Elf **elf)
{
	elf_end(*elf);
}

static struct error *read_headers(struct elf_file *file)
{
	if (file->size < SELFMAG || memcmp(file->data, ELFMAG, SELFMAG) != 0)
		return error_create(ERROR_UNSUPPORTED, "%s is not an ELF file", file->path);
	if (file->size > EI_DATA && file->data[EI_DATA] == ELFDATA2MSB)
		return error_create(ERROR_UNSUPPORTED, "%s is for a big-endian CPU", file->path);
	elf_version(EV_CURRENT);
	AUTO(libelf) Elf *elf = elf_memory((char *)file->data, file->size);
	if (!elf || !gelf_getehdr(elf, &file->header))
		return error_create(ERROR_CORRUPT,
				    "%s is damaged: its ELF header is cut or invalid", file->path);
	file->word_size = gelf_getclass(elf) == ELFCLASS32 ? 4 : 8;
	if (!read_segments(file, elf))
		return error_create(ERROR_CORRUPT,
				    "%s is damaged: its program headers lie outside the file",
				    file->path);
	file->sections_are_damaged = !read_sections(file, elf);
	if (file->sections_are_damaged)
		vec_drop(&file->sections);
	file->build_id = find_build_id(file);
	return NULL;
}

struct error *elf_file_open(int fd, const char *path, struct elf_file **ret)
{
	AUTO(elf_file) struct elf_file *file = NEW(struct elf_file);
	file->path = xstrdup(path);
	file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (file->fd < 0)
		return error_from_errno(errno, "cannot open %s", path);
	struct error *err = file_map_init(&file->map, fd);
	if (err)
		return error_wrap(err, "%s", path);
	file->data = file->map.data;
	file->size = file->map.size;
	TRY(read_headers(file));
	*ret = TAKE(file);
	return NULL;
}

struct error *elf_file_from_memory(const void *data, size_t size, const char *name,
				   struct elf_file **ret)
{
	AUTO(elf_file) struct elf_file *file = NEW(struct elf_file);
	file->path = xstrdup(name);
	file->fd = -1;
	file->data = arena_memdup(&file->arena, data, size);
	file->size = size;
	TRY(read_headers(file));
	*ret = TAKE(file);
	return NULL;
}

void elf_file_destroy(struct elf_file *file)
{
	if (!file)
		return;
	file_map_drop(&file->map);
	fd_drop(&file->fd);
	vec_drop(&file->segments);
	vec_drop(&file->sections);
	arena_drop(&file->arena);
	free(file->build_id);
	free(file->path);
	free(file);
}

static uint64_t hash_content(const struct elf_file *file)
{
	AUTO(heap) char *id = find_build_id(file);
	return file_map_hash(&file->map, cursor_over(file->data, file->size), id != NULL) ^
	       hash_string(id ?: "");
}

uint64_t elf_file_content_hash(struct elf_file *file)
{
	return file->content_hash = file->content_hash ?: hash_content(file);
}

// `touch`, or copying the same build over the file, changes its time and nothing that matters. Nor
// does a write to an overlay, which goes to a copy while the mapping keeps the old bytes.
static bool is_only_touched(struct elf_file *file)
{
	struct stat now;
	if (fstat(file->fd, &now) < 0)
		return false;
	AUTO(heap) char *id = find_build_id(file);
	bool is_same = file->content_hash ? hash_content(file) == file->content_hash
					  : id && file->build_id && streq(id, file->build_id) &&
						    now.st_size == file->map.status.st_size;
	file->map.status = now;
	return is_same && !file_map_was_cut(&file->map);
}

bool elf_file_is_intact(struct elf_file *file)
{
	if (!file || file->fd < 0)
		return true;
	if (!file->has_changed && !file_map_is_intact(&file->map, file->fd) &&
	    !is_only_touched(file)) {
		file->has_changed = true;
		notice(NOTICE_WARNING,
		       "%s was rewritten while in use, so some of its names are unknown",
		       file->path);
	}
	return !file->has_changed;
}

struct cursor elf_file_range(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	if (offset > file->size || size > file->size - offset)
		return cursor_over(NULL, 0);
	return cursor_over(file->data + offset, size);
}

const struct elf_section *elf_file_section(const struct elf_file *file, const char *name)
{
	if (!file)
		return NULL;
	vec_for_each(section, &file->sections)
		if (streq(section->name, name) ||
		    (starts_with(section->name, ".zdebug_") && *name == '.' &&
		     streq(section->name + 2, name + 1)))
			return section;
	return NULL;
}

struct cursor elf_section_bytes(const struct elf_file *file, const struct elf_section *section)
{
	if (!section || section->header.sh_type == SHT_NOBITS)
		return cursor_over(NULL, 0);
	return elf_file_range(file, section->header.sh_offset, section->header.sh_size);
}

bool elf_file_has_bytes(const struct elf_file *file, const char *section_name)
{
	return elf_section_bytes(file, elf_file_section(file, section_name)).size > 0;
}
