#include "binary/dwarf/dwarf_view.h"

#include "base/file.h"
#include "binary/elf/decompress.h"

#include <dwarf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

static const char *const section_names[] = {
	".debug_info",	   ".debug_types",    ".debug_abbrev",	    ".debug_str",
	".debug_line",	   ".debug_line_str", ".debug_str_offsets", ".debug_addr",
	".debug_ranges",   ".debug_rnglists", ".debug_aranges",	    ".debug_loc",
	".debug_loclists",
};

enum { MAX_SECTION = ARRAY_SIZE(section_names), NAMES_SIZE = 512, HEADERS_SPAN = 1 << 16 };

// The start of the image. Section 0 is empty, and section 1 holds the names.
struct image_headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[MAX_SECTION + 2];
	char names[NAMES_SIZE];
	char empty_unit[16];
};

struct view_section {
	const char *name;
	struct packed_bytes packed;
	uint64_t scratch_offset; // if it is compressed
	bool is_unpacked;
};

struct dwarf_view {
	struct elf_file *file;
	VEC(struct view_section) sections;
	uint8_t *image;
	size_t image_size;
	struct file_map file_map, scratch_map;
	int scratch_fd;
	uint64_t scratch_size;
	Elf *elf;
	Dwarf *dwarf;
};

void dwarf_view_destroy(struct dwarf_view *view)
{
	if (!view)
		return;
	dwarf_end(view->dwarf);
	elf_end(view->elf);
	// Each part is unmapped once, since another thread may map something there at any time.
	size_t file_span = file_map_span(view->file->size);
	if (view->image) {
		munmap(view->image, HEADERS_SPAN);
		if (!view->file_map.guard)
			munmap(view->image + HEADERS_SPAN, file_span);
		if (!view->scratch_map.guard)
			munmap(view->image + HEADERS_SPAN + file_span,
			       file_map_span(view->scratch_size));
	}
	file_map_drop(&view->file_map);
	file_map_drop(&view->scratch_map);
	fd_drop(&view->scratch_fd);
	vec_drop(&view->sections);
	free(view);
}

static struct error *choose_sections(struct dwarf_view *view)
{
	for (size_t i = 0; i < MAX_SECTION; i++) {
		struct view_section chosen = {section_names[i]};
		const struct elf_section *section = elf_file_section(view->file, chosen.name);
		if (!section)
			continue;
		TRY(elf_section_packing(view->file, section, &chosen.packed));
		if (!chosen.packed.size)
			continue;
		if (chosen.packed.compression != COMPRESSION_NONE) {
			chosen.scratch_offset = view->scratch_size;
			view->scratch_size += align_up(chosen.packed.size, sizeof(uint64_t));
		}
		vec_push(&view->sections, chosen);
	}
	return NULL;
}

// A disk is best, since its pages can leave memory, but only where this will not fill it.
static int open_scratch(uint64_t size)
{
	const char *folders[] = {temporary_folder(), "/var/tmp", "/tmp"};
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		struct statvfs disk;
		if (!folders[i] || statvfs(folders[i], &disk) < 0 ||
		    disk.f_bavail * disk.f_frsize / 4 < size)
			continue;
		int fd = open(folders[i], O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
		if (fd >= 0)
			return fd;
	}
	return memfd_create("dwarf", MFD_CLOEXEC);
}

static struct error *map_parts(struct dwarf_view *view)
{
	const struct elf_file *file = view->file;
	size_t file_span = file_map_span(file->size);
	view->image_size = HEADERS_SPAN + file_span + file_map_span(view->scratch_size);
	void *image = mmap(NULL, view->image_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (image == MAP_FAILED)
		return error_from_errno(errno, "cannot map it");
	view->image = image;
	size_t writable = HEADERS_SPAN + (file->fd < 0 ? file_span : 0);
	if (mprotect(image, writable, PROT_READ | PROT_WRITE) < 0)
		return error_from_errno(errno, "cannot map it");
	if (file->fd < 0)
		memcpy(view->image + HEADERS_SPAN, file->data, file->size);
	else
		TRY(file_map_init_at(&view->file_map, file->fd, file->size,
				     view->image + HEADERS_SPAN));
	if (!view->scratch_size)
		return NULL;
	view->scratch_fd = open_scratch(view->scratch_size);
	if (view->scratch_fd < 0 || !file_size_is_allowed(view->scratch_size) ||
	    ftruncate(view->scratch_fd, (off_t)view->scratch_size) < 0)
		return error_from_errno(errno, "cannot make a temporary file to unpack it in");
	return file_map_init_at(&view->scratch_map, view->scratch_fd, view->scratch_size,
				view->image + HEADERS_SPAN + file_span);
}

static bool write_scratch(void *context, const void *data, size_t size)
{
	const struct dwarf_view *view = context;
	return file_write_all(view->scratch_fd, data, size);
}

static struct error *unpack_sections(struct dwarf_view *view, bool locations)
{
	vec_for_each(section, &view->sections) {
		if (section->packed.compression == COMPRESSION_NONE || section->is_unpacked ||
		    starts_with(section->name, ".debug_loc") != locations)
			continue;
		lseek(view->scratch_fd, (off_t)section->scratch_offset, SEEK_SET);
		struct error *err = decompress(section->packed, write_scratch, view);
		file_map_trim(&view->file->map);
		if (err)
			return error_wrap(err, "%s", section->name);
		section->is_unpacked = true;
	}
	return NULL;
}

static void add_header(struct image_headers *headers, const char *name, uint64_t offset,
		       uint64_t size)
{
	Elf64_Shdr *names = &headers->sections[1];
	uint32_t name_offset = names->sh_size;
	memcpy(headers->names + name_offset, name, strlen(name) + 1);
	names->sh_size += strlen(name) + 1;
	headers->sections[headers->file.e_shnum++] = (Elf64_Shdr){.sh_name = name_offset,
								  .sh_type = SHT_PROGBITS,
								  .sh_offset = offset,
								  .sh_size = size};
}

static uint64_t offset_of(const struct dwarf_view *view, const struct view_section *section)
{
	if (section->packed.compression == COMPRESSION_NONE)
		return HEADERS_SPAN + (uint64_t)(section->packed.bytes.data - view->file->data);
	return HEADERS_SPAN + file_map_span(view->file->size) + section->scratch_offset;
}

// The image is 64-bit whatever the file is: each DWARF unit states its own address size.
static void write_headers(struct dwarf_view *view)
{
	struct image_headers *headers = (void *)view->image;
	headers->file = (Elf64_Ehdr){.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
						 ELFDATA2LSB, EV_CURRENT},
				     .e_type = ET_DYN,
				     .e_machine = view->file->header.e_machine,
				     .e_version = EV_CURRENT,
				     .e_shoff = offsetof(struct image_headers, sections),
				     .e_ehsize = sizeof(Elf64_Ehdr),
				     .e_shentsize = sizeof(Elf64_Shdr),
				     .e_shnum = 2,
				     .e_shstrndx = 1};
	headers->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
					    .sh_offset = offsetof(struct image_headers, names),
					    .sh_size = 1};
	vec_for_each(section, &view->sections)
		add_header(headers, section->name, offset_of(view, section), section->packed.size);
	// libdw refuses a dwz file that has only strings.
	if (!elf_file_has_bytes(view->file, ".debug_info"))
		add_header(headers, ".debug_info", offsetof(struct image_headers, empty_unit), 1);
}

struct error *dwarf_view_create(struct elf_file *file, struct dwarf_view **ret)
{
	AUTO(dwarf_view) struct dwarf_view *view = NEW(struct dwarf_view);
	view->file = file;
	view->scratch_fd = -1;
	TRY(choose_sections(view));
	TRY(map_parts(view));
	TRY(unpack_sections(view, false));
	write_headers(view);
	view->elf = elf_memory((char *)view->image, view->image_size);
	view->dwarf = view->elf ? dwarf_begin_elf(view->elf, DWARF_C_READ, NULL) : NULL;
	if (!view->dwarf)
		return error_create(ERROR_CORRUPT, "%s", dwarf_errmsg(-1));
	*ret = TAKE(view);
	return NULL;
}

Dwarf *dwarf_view_dwarf(const struct dwarf_view *view)
{
	return view->dwarf;
}

struct cursor dwarf_view_section(const struct dwarf_view *view, const char *name)
{
	vec_for_each(section, &view->sections)
		if (streq(section->name, name))
			return cursor_over(view->image + offset_of(view, section),
					   section->packed.size);
	return cursor_over(NULL, 0);
}

struct error *dwarf_view_unpack_locations(struct dwarf_view *view)
{
	return unpack_sections(view, true);
}

// libdw pairs units only by opening the path that the skeleton names. So that name is overwritten
// for the moment, in this private copy, with the path of a file in memory.
void dwarf_view_pair(struct dwarf_view *view, Dwarf_Attribute *dwo_name, const struct buffer *dwo,
		     Dwarf_Die *ret)
{
	char *name = (char *)dwarf_formstring(dwo_name);
	AUTO(fd) int fd = memfd_create("dwo", MFD_CLOEXEC);
	char path[32], original[sizeof(path)];
	size_t size = (size_t)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd) + 1;
	size_t offset = (uintptr_t)name - (uintptr_t)view->image;
	if (offset < HEADERS_SPAN || offset > view->image_size - size ||
	    dwarf_whatform(dwo_name) == DW_FORM_string || fd < 0 ||
	    !file_size_is_allowed(dwo->size) || !file_write_all(fd, dwo->data, dwo->size))
		return;
	size_t before = offset % (size_t)getpagesize();
	if (mprotect(name - before, before + size, PROT_READ | PROT_WRITE) < 0)
		return;
	memcpy(original, name, size);
	memcpy(name, path, size);
	dwarf_cu_info(dwo_name->cu, NULL, NULL, NULL, ret, NULL, NULL, NULL);
	memcpy(name, original, size);
	mprotect(name - before, before + size, PROT_READ);
}

bool dwarf_view_is_intact(struct dwarf_view *view)
{
	return !view || (elf_file_is_intact(view->file) && !file_map_was_cut(&view->file_map));
}

void dwarf_view_trim(const struct dwarf_view *view)
{
	if (view) {
		file_map_trim(&view->file_map);
		file_map_trim(&view->scratch_map);
	}
}
