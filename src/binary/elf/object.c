#include "binary/elf/internal.h"

#include "arch/host.h"
#include "base/notice.h"
#include "binary/elf/attachment.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/decompress.h"

#include <errno.h>
#include <fcntl.h>

enum { SMALLEST_PAGE = 4096, LARGEST_PAGE = 65536, MAX_KERNEL_NOTES = 1 << 16 };

static struct object *object_create(const char *path)
{
	struct object *object = NEW(struct object);
	object->path = arena_strdup(&object->arena, path);
	object->root_fd = HOST_ROOT;
	return object;
}

void object_destroy(struct object *object)
{
	if (!object)
		return;
	line_index_destroy(object->lines);
	object_dwarf_destroy(object->dwarf);
	symbol_index_destroy(object->symbols);
	if (object->attachment_source)
		object->attachment_source->destroy(object->attachment_source);
	vec_for_each(file, &object->offered_files)
		elf_file_destroy(*file);
	vec_for_each(section, &object->unpacked_sections)
		free((void *)section->data);
	elf_file_destroy(object->debug_file);
	elf_file_destroy(object->file);
	fd_drop(&object->root_fd);
	vec_drop(&object->offered_files);
	vec_drop(&object->unpacked_sections);
	vec_drop(&object->attachments);
	vec_drop(&object->segments);
	vec_drop(&object->dynamic.needed);
	vec_drop(&object->named_relocations);
	map_drop(&object->display_names);
	arena_drop(&object->arena);
	free(object);
}

static struct error *check_kind(const struct elf_file *file)
{
	if (file->header.e_type != ET_EXEC && file->header.e_type != ET_DYN)
		return error_create(ERROR_UNSUPPORTED, "%s is not a program or a shared library",
				    file->path);
	const struct arch *arch = arch_of_machine(file->header.e_machine);
	if (!arch || arch->word_size != file->word_size)
		return error_create(ERROR_UNSUPPORTED,
				    "%s is for an unsupported CPU (%u-bit ELF machine %u)",
				    file->path, file->word_size * 8, file->header.e_machine);
	return NULL;
}

static struct error *read_layout(struct object *object)
{
	const struct elf_file *file = object->file;
	const struct elf_section *text = elf_file_section(file, ".text");
	bool is_debug_file = text && text->header.sh_type == SHT_NOBITS;
	struct object_layout *layout = &object->layout;
	vec_for_each(header, &file->segments) {
		struct object_segment segment = {.address = header->p_vaddr,
						 .memory_size = header->p_memsz,
						 .offset = header->p_offset,
						 .file_size = is_debug_file ? 0 : header->p_filesz,
						 .alignment = header->p_align,
						 .flags = header->p_flags};
		if (header->p_type == PT_TLS)
			layout->tls = segment;
		if (header->p_type == PT_GNU_EH_FRAME)
			layout->eh_frame_header = segment;
		if (header->p_type != PT_LOAD)
			continue;
		if (segment.file_size &&
		    !elf_file_range(file, segment.offset, segment.file_size).size)
			return error_create(ERROR_CORRUPT,
					    "%s is damaged: a segment lies beyond its %zu bytes, "
					    "so it may have been cut short",
					    file->path, file->size);
		vec_push(&object->segments, segment);
	}
	if (!object->segments.count)
		return error_create(ERROR_CORRUPT, "%s is damaged: it has nothing to load",
				    file->path);
	layout->arch = arch_of_machine(file->header.e_machine);
	layout->entry = file->header.e_entry;
	layout->is_relocatable = file->header.e_type == ET_DYN;
	layout->segments = object->segments.items;
	layout->segment_count = object->segments.count;
	return NULL;
}

static struct error *adopt_file(struct object *object)
{
	TRY(check_kind(object->file));
	TRY(read_layout(object));
	if (object->file->sections_are_damaged)
		notice(NOTICE_WARNING,
		       "%s is damaged: its section headers cannot be read, so only its exported "
		       "symbols are known",
		       object->path);
	object->id = object->build_id = object->file->build_id;
	return NULL;
}

static bool is_host_root(int root_fd)
{
	struct statx ours, theirs;
	return root_fd == HOST_ROOT ||
	       (statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &ours) == 0 &&
		statx(root_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &theirs) == 0 &&
		(ours.stx_mask & STATX_MNT_ID) && ours.stx_mnt_id == theirs.stx_mnt_id &&
		ours.stx_ino == theirs.stx_ino);
}

struct error *object_open_fd(int fd, const char *path, int root_fd, struct object **ret)
{
	AUTO(object) struct object *object = object_create(path);
	if (!is_host_root(root_fd) && (object->root_fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_from_errno(errno, "cannot open %s", path);
	TRY(elf_file_open(fd, path, &object->file));
	TRY(adopt_file(object));
	*ret = TAKE(object);
	return NULL;
}

struct error *object_open(int root_fd, const char *path, struct object **ret)
{
	AUTO(fd) int fd = -1;
	TRY(file_open_regular(root_fd, path, &fd));
	return object_open_fd(fd, path, root_fd, ret);
}

struct error *object_open_memory(const void *data, size_t size, const char *name,
				 struct object **ret)
{
	AUTO(object) struct object *object = object_create(name);
	TRY(elf_file_from_memory(data, size, name, &object->file));
	TRY(adopt_file(object));
	*ret = TAKE(object);
	return NULL;
}

struct error *object_open_kernel(struct object **ret)
{
	AUTO(buffer) struct buffer notes = {0};
	TRY(file_read("/sys/kernel/notes", MAX_KERNEL_NOTES, &notes));
	AUTO(heap) char *id = build_id_in_notes(cursor_over(notes.data, notes.size), 4);
	if (!id)
		return error_create(ERROR_NOT_FOUND, "the running kernel has no build id");
	*ret = object_create_absent(id, OBJECT_KERNEL_PATH, &(struct object_layout){ARCH_HOST});
	return NULL;
}

struct object *object_create_absent(const char *id, const char *path,
				    const struct object_layout *layout)
{
	struct object *object = object_create(path);
	object->id = arena_strdup(&object->arena, id);
	object->build_id = starts_with(id, OBJECT_HASH_PREFIX) ? NULL : object->id;
	vec_append(&object->segments, layout->segments, layout->segment_count);
	object->layout = *layout;
	object->layout.segments = object->segments.items;
	return object;
}

bool object_is_intact(struct object *object)
{
	return elf_file_is_intact(object->file) && elf_file_is_intact(object->debug_file);
}

const char *object_build_id(const struct object *object)
{
	return object->build_id;
}

const char *object_path(const struct object *object)
{
	return object->path;
}

const char *object_name(const struct object *object)
{
	return path_basename(object->path);
}

int object_fd(const struct object *object)
{
	return object->file ? object->file->fd : -1;
}

bool object_is_on_host(const struct object *object)
{
	return object->root_fd == HOST_ROOT;
}

const struct object_layout *object_layout(const struct object *object)
{
	return &object->layout;
}

const struct object_segment *object_segment_at(const struct object *object, uint64_t address)
{
	vec_for_each(segment, &object->segments)
		if (address - segment->address < segment->memory_size)
			return segment;
	return NULL;
}

bool object_address_to_offset(const struct object *object, uint64_t address, uint64_t *ret)
{
	const struct object_segment *segment = object_segment_at(object, address);
	if (!segment || address - segment->address >= segment->file_size)
		return false;
	*ret = address - segment->address + segment->offset;
	return true;
}

bool object_mapping_address(const struct object *object, uint64_t offset, bool is_executable,
			    uint64_t *ret)
{
	const struct object_segment *best = NULL;
	int best_score = -1;
	vec_for_each(segment, &object->segments) {
		// A larger page, as far as the file allows one, starts further before it.
		uint64_t page = SMALLEST_PAGE;
		while (page < MIN(segment->alignment, LARGEST_PAGE) &&
		       offset < segment->offset / page * page)
			page *= 4;
		uint64_t slack = segment->offset % page, first = segment->offset - slack;
		if (offset - first >= segment->file_size + slack)
			continue;
		int score = 2 * (is_executable == !!(segment->flags & PF_X)) + (offset == first);
		if (score > best_score) {
			best = segment;
			best_score = score;
		}
	}
	if (best)
		*ret = offset - best->offset + best->address;
	return best != NULL;
}

struct cursor object_cursor_at(struct object *object, uint64_t address)
{
	uint64_t offset;
	if (!object->file || object->file->has_changed ||
	    !object_address_to_offset(object, address, &offset))
		return cursor_over(NULL, 0);
	const struct object_segment *segment = object_segment_at(object, address);
	return elf_file_range(object->file, offset, segment->offset + segment->file_size - offset);
}

bool object_has_bytes(const struct object *object)
{
	vec_for_each(segment, &object->segments)
		if (segment->file_size)
			return object->file != NULL;
	return false;
}

const uint8_t *object_bytes_at(struct object *object, uint64_t address, size_t *size)
{
	struct cursor bytes = object_cursor_at(object, address);
	*size = bytes.size;
	return bytes.data;
}

bool object_is_read_only(struct object *object, uint64_t address)
{
	const struct object_segment *segment = object_segment_at(object, address);
	return segment && !(segment->flags & PF_W) && !object_dynamic(object)->has_text_relocations;
}

static struct error *unpack_section(struct object *object, const struct elf_file *file,
				    const struct elf_section *section, struct cursor *ret)
{
	struct packed_bytes packed;
	TRY(elf_section_packing(file, section, &packed));
	*ret = packed.bytes;
	if (packed.compression == COMPRESSION_NONE)
		return NULL;
	vec_for_each(known, &object->unpacked_sections) {
		*ret = cursor_over(known->data, known->size);
		if (known->name == section->name)
			return NULL;
	}
	AUTO(buffer) struct buffer bytes = {0};
	TRY(decompress_to_buffer(packed, &bytes));
	ret->size = bytes.size;
	ret->data = (const uint8_t *)buffer_take(&bytes);
	vec_push(&object->unpacked_sections,
		 (struct named_bytes){section->name, ret->data, ret->size});
	return NULL;
}

// A cache entry keeps a few small sections, each as its address and then its bytes.
static bool attached_section(struct object *object, const char *name, struct object_section *ret)
{
	AUTO(heap) char *key = xasprintf(ATTACHMENT_SECTION "%s", name);
	struct cursor c = {0};
	c.data = object_attachment(object, key, &c.size);
	uint64_t address = cursor_le64(&c);
	if (c.overrun)
		return false;
	*ret = (struct object_section){address, c.data + c.pos, cursor_left(&c)};
	return true;
}

bool object_section(struct object *object, const char *name, struct object_section *ret)
{
	const struct elf_file *file = object->file;
	if (!elf_file_has_bytes(file, name) && elf_file_section(object_debug_file(object), name))
		file = object->debug_file;
	const struct elf_section *section = elf_file_section(file, name);
	if (!section)
		return attached_section(object, name, ret);
	struct cursor bytes;
	struct error *err = unpack_section(object, file, section, &bytes);
	if (err) {
		notice_error(error_wrap(err, "cannot read %s of %s", name, file->path));
		return false;
	}
	*ret = (struct object_section){section->header.sh_addr, bytes.data,
				       bytes.data ? bytes.size : section->header.sh_size};
	return true;
}

bool object_may_be_overwritten(const struct object *object)
{
	const char *path = object_path(object);
	bool is_packaged = starts_with(path, "/lib") ||
			   (starts_with(path, "/usr/") && !starts_with(path, "/usr/local/") &&
			    !starts_with(path, "/usr/src/"));
	return !is_packaged && object_fd(object) >= 0;
}
