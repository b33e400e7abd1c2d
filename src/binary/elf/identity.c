// binary/elf/identity.c: what tells one file from another. It is always the content, as paths,
// inodes, sizes and times can each be equal for different code, and differ for the same.
//
//	object_content_hash()	this file: modules, the kernel's tables and probes go by it
//	object_id()		its build, which a stripped copy shares: the cache is filed by it
//	object_fingerprint()	and object_names_hash(): they confirm that an entry is of this build
#include "binary/elf/internal.h"

#include <inttypes.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { HASH_STEP = 1 << 20, SAMPLE_COUNT = 16, SAMPLE_SIZE = 4096 };

static void hash_range(XXH3_state_t *state, const struct elf_file *file, uint64_t address,
		       struct cursor bytes)
{
	uint64_t place[] = {address, bytes.size};
	XXH3_128bits_update(state, place, sizeof(place));
	while (cursor_left(&bytes)) {
		size_t size = MIN(cursor_left(&bytes), HASH_STEP);
		XXH3_128bits_update(state, cursor_take(&bytes, size), size);
		if (size == HASH_STEP)
			file_map_trim(&file->map);
	}
}

// strip rewrites the headers, the padding between sections and, at times, the section numbers in
// .dynsym. It keeps the other loaded sections as they are.
static void hash_contents(XXH3_state_t *state, const struct object *object)
{
	const struct elf_file *file = object->file;
	bool has_sections = false;
	vec_for_each(section, &file->sections) {
		struct cursor bytes = elf_section_bytes(file, section);
		if (!(section->header.sh_flags & SHF_ALLOC) || !bytes.size ||
		    section->header.sh_type == SHT_DYNSYM)
			continue;
		hash_range(state, file, section->header.sh_addr, bytes);
		has_sections = true;
	}
	vec_for_each(segment, &object->segments)
		if (!has_sections)
			hash_range(state, file, segment->address,
				   elf_file_range(file, segment->offset, segment->file_size));
}

const char *object_id(struct object *object)
{
	if (object->id)
		return object->id;
	XXH3_state_t state;
	XXH3_INITSTATE(&state);
	XXH3_128bits_reset(&state);
	hash_contents(&state, object);
	// What was read of a rewritten file must not pass for the build that is there now.
	if (!elf_file_is_intact(object->file))
		XXH3_128bits_update(&state, &object->file->map.status, sizeof(struct stat));
	XXH128_hash_t hash = XXH3_128bits_digest(&state);
	object->id = arena_printf(&object->arena, OBJECT_HASH_PREFIX "%016" PRIx64 "%016" PRIx64,
				  hash.high64, hash.low64);
	return object->id;
}

uint64_t object_fingerprint(struct object *object)
{
	const struct elf_section *section = elf_file_section(object->file, ".text");
	struct cursor text = elf_section_bytes(object->file, section);
	if (!text.size)
		return 0;
	uint64_t hash = section->header.sh_addr ^ text.size;
	size_t stride = MAX(text.size / SAMPLE_COUNT, SAMPLE_SIZE);
	for (size_t at = 0; at < text.size; at += stride) {
		uint8_t copy[SAMPLE_SIZE];
		size_t size = MIN(text.size - at, SAMPLE_SIZE);
		// Reading is cheaper than faulting in scattered pages.
		bool is_copied = pread(object->file->fd, copy, size,
				       (off_t)(section->header.sh_offset + at)) == (ssize_t)size;
		hash = hash_bytes(is_copied ? copy : text.data + at, size, hash);
	}
	return hash | 1;
}

uint64_t object_content_hash(struct object *object)
{
	return object->file ? elf_file_content_hash(object->file) : 0;
}

uint64_t object_origin(const struct object *object)
{
	const struct stat *status = object_fd(object) >= 0 ? &object->file->map.status : NULL;
	if (!status ||
	    (object_is_on_host(object) && (status->st_uid == 0 || status->st_uid == geteuid())))
		return 0;
	// An overlay can put the number of a layer in an inode's upper half.
	uint64_t marks[] = {(uint32_t)status->st_ino, timespec_ns(status->st_ctim)};
	return hash_bytes(marks, sizeof(marks), 0) | 1;
}

uint64_t object_names_hash(struct object *object)
{
	static const char *const names[] = {".strtab", ".debug_line"};
	uint64_t hash = 0;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct cursor bytes =
			elf_section_bytes(object->file, elf_file_section(object->file, names[i]));
		if (bytes.size)
			hash = hash * 31 +
			       file_map_hash(&object->file->map, bytes, object->build_id);
	}
	return hash;
}
