#include "binary/elf/debug_file.h"

#include "base/notice.h"
#include "binary/elf/internal.h"

#include <libgen.h>
#include <sys/utsname.h>
#include <zlib.h>

#define STANDARD_DEBUG_FOLDER "/usr/lib/debug"

enum { CRC_STEP = 1 << 20 };

struct debug_file_search {
	int root_fd;
	const char *build_id; // NULL to go by the CRC
	uint32_t crc;
	const struct elf_file *self;
	struct elf_file *best;
};

static bool has_dwarf(const struct elf_file *file)
{
	return elf_file_has_bytes(file, ".debug_info");
}

static uint32_t crc_of(const struct elf_file *file)
{
	uLong crc = 0;
	for (size_t at = 0; at < file->size; at += CRC_STEP) {
		crc = crc32(crc, file->data + at, MIN(file->size - at, CRC_STEP));
		file_map_trim(&file->map);
	}
	return (uint32_t)crc;
}

static bool is_same_file(const struct elf_file *a, const struct elf_file *b)
{
	return a && a->map.status.st_dev == b->map.status.st_dev &&
	       a->map.status.st_ino == b->map.status.st_ino;
}

static struct error *check_candidate(const struct debug_file_search *search,
				     const struct elf_file *file)
{
	if (file->sections_are_damaged)
		return error_create(ERROR_CORRUPT,
				    "%s is damaged: its section headers cannot be read",
				    file->path);
	bool matches = search->build_id ? file->build_id && streq(file->build_id, search->build_id)
					: crc_of(file) == search->crc;
	return matches ? NULL : error_create(ERROR_FAILED, "%s is of another build", file->path);
}

// A file with DWARF ends the search. One with only symbols is kept meanwhile.
PRINTF_LIKE(3, 4)
static void try_path(struct debug_file_search *search, int root_fd, const char *format, ...)
{
	if (has_dwarf(search->best))
		return;
	AUTO(heap) char *path = FORMATTED(format);
	AUTO(fd) int fd = -1;
	if (!succeeded(file_open_regular(root_fd, path, &fd)))
		return;
	AUTO(elf_file) struct elf_file *file = NULL;
	struct error *err = elf_file_open(fd, path, &file);
	if (!err && is_same_file(search->self, file))
		return;
	if (err || (err = check_candidate(search, file))) {
		notice_error(error_wrap(err, "ignoring a debug file"));
	} else if (!search->best || has_dwarf(file)) {
		elf_file_destroy(search->best);
		search->best = TAKE(file);
	}
}

static char *host_debug_folders(void)
{
	const char *folders = getenv("TRUESTACK_DEBUG_PATH");
	return xstrdup(folders ? folders : STANDARD_DEBUG_FOLDER);
}

// `tail` is a path under a debug folder.
static void try_debug_folders(struct debug_file_search *search, const char *tail, bool on_host_too)
{
	if (search->root_fd != HOST_ROOT)
		try_path(search, search->root_fd, STANDARD_DEBUG_FOLDER "/%s", tail);
	if (search->root_fd != HOST_ROOT && !on_host_too)
		return;
	AUTO(heap) char *folders = host_debug_folders();
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
		if (*folder)
			try_path(search, HOST_ROOT, "%s/%s", folder, tail);
}

static void try_build_id(struct debug_file_search *search)
{
	const char *id = search->build_id;
	if (!id)
		return;
	AUTO(heap) char *tail = xasprintf(".build-id/%.2s/%s.debug", id, id + 2);
	try_debug_folders(search, tail, true);
}

// The folder that the file really lies in, which is where its relative links start.
static char *folder_of(const struct elf_file *file, int root_fd)
{
	AUTO(heap) char *path = root_fd == HOST_ROOT ? realpath(file->path, NULL) : NULL;
	if (!path)
		path = xstrdup(file->path);
	return xstrdup(dirname(path));
}

static void try_debuglink(struct debug_file_search *search)
{
	const struct elf_file *file = search->self;
	struct cursor link = elf_section_bytes(file, elf_file_section(file, ".gnu_debuglink"));
	const char *name = cursor_string(&link);
	cursor_seek(&link, align_up(link.pos, sizeof(uint32_t)));
	search->crc = cursor_le32(&link);
	if (link.overrun || !*name)
		return;
	AUTO(heap) char *folder = folder_of(file, search->root_fd);
	try_path(search, search->root_fd, "%s/%s", folder, name);
	try_path(search, search->root_fd, "%s/.debug/%s", folder, name);
	AUTO(heap) char *tail = xasprintf("%s/%s", folder + (*folder == '/'), name);
	try_debug_folders(search, tail, false);
}

static void try_kernel_places(struct debug_file_search *search)
{
	struct utsname host;
	uname(&host);
	AUTO(heap) char *debian = xasprintf("boot/vmlinux-%s", host.release);
	AUTO(heap) char *fedora = xasprintf("lib/modules/%s/vmlinux", host.release);
	try_debug_folders(search, debian, true);
	try_debug_folders(search, fedora, true);
	try_path(search, HOST_ROOT, "/%s", debian);
	try_path(search, HOST_ROOT, "/lib/modules/%s/build/vmlinux", host.release);
}

struct elf_file *object_debug_file(struct object *object)
{
	if (object->debug_file_is_sought)
		return object->debug_file;
	object->debug_file_is_sought = true;
	if (has_dwarf(object->file) && elf_file_has_bytes(object->file, ".symtab"))
		return NULL;
	struct debug_file_search search = {object->root_fd, object->build_id, .self = object->file};
	try_build_id(&search);
	if (object_fd(object) >= 0 && elf_file_is_intact(object->file))
		try_debuglink(&search);
	if (streq(object->path, OBJECT_KERNEL_PATH))
		try_kernel_places(&search);
	return object->debug_file = search.best;
}

struct elf_file *object_dwarf_file(struct object *object)
{
	if (has_dwarf(object->file))
		return object->file;
	return has_dwarf(object_debug_file(object)) ? object->debug_file : NULL;
}

static char *read_dwz_link(const struct elf_file *file, const char **path)
{
	struct cursor link = elf_section_bytes(file, elf_file_section(file, ".gnu_debugaltlink"));
	*path = cursor_string(&link);
	return build_id_text(cursor_slice(&link, cursor_left(&link)));
}

char *elf_file_dwz_id(const struct elf_file *file)
{
	const char *path;
	return read_dwz_link(file, &path);
}

struct elf_file *object_find_dwz_file(struct object *object, const struct elf_file *file)
{
	const char *path;
	AUTO(heap) char *id = read_dwz_link(file, &path);
	if (!id)
		return NULL;
	struct debug_file_search search = {object->root_fd, id};
	vec_for_each(offered, &object->offered_files)
		if (streq((*offered)->build_id, id))
			try_path(&search, HOST_ROOT, "%s", (*offered)->path);
	try_build_id(&search);
	const char *in_debug_folder = STANDARD_DEBUG_FOLDER "/.dwz/";
	if (starts_with(path, in_debug_folder) && !strstr(path, ".."))
		try_debug_folders(&search, path + strlen(STANDARD_DEBUG_FOLDER "/"), true);
	AUTO(heap) char *folder = *path == '/' ? xstrdup("") : folder_of(file, object->root_fd);
	if (!search.best)
		try_path(&search, object->root_fd, "%s/%s", folder, path + (*path == '/'));
	return search.best;
}

char *object_missing_debug_id(struct object *object)
{
	struct elf_file *file = object_dwarf_file(object);
	if (!file)
		return object->build_id ? xstrdup(object->build_id) : NULL;
	AUTO(elf_file) struct elf_file *dwz = object_find_dwz_file(object, file);
	return dwz ? NULL : elf_file_dwz_id(file);
}

struct error *object_offer_debug_file(struct object *object, const char *path)
{
	AUTO(heap) char *id = object_missing_debug_id(object);
	if (!id)
		return NULL;
	AUTO(fd) int fd = -1;
	TRY(file_open_regular(HOST_ROOT, path, &fd));
	AUTO(elf_file) struct elf_file *file = NULL;
	TRY(elf_file_open(fd, path, &file));
	TRY(check_candidate(&(struct debug_file_search){.build_id = id}, file));
	if (!object_dwarf_file(object)) {
		struct elf_file *earlier = object->debug_file;
		object->debug_file = file;
		file = earlier;
	}
	if (file)
		vec_push(&object->offered_files, TAKE(file));
	object->debug_generation++;
	return NULL;
}
