#include "cache/entry.h"

#include "base/map.h"
#include "binary/dwarf/dwarf.h"
#include "binary/symbols/symbol_source.h"

#include <elf.h>

#define ENTRY_MAGIC "TSTKENTR"

enum { ALIGNMENT = 8, MAX_SEGMENTS = 1 << 16, MAX_SECTIONS = 1 << 14 };

struct error *format_check_start(struct cursor *c, const char *magic, const char *what)
{
	size_t size = MIN(strlen(magic), cursor_left(c));
	if (!size || memcmp(cursor_take(c, size), magic, size) != 0)
		return error_create(ERROR_CORRUPT, "it is not a truestack %s", what);
	uint32_t version = cursor_le32(c);
	if (c->overrun)
		return error_create(ERROR_CORRUPT, "it is cut short, within its header");
	if (version > CACHE_FORMAT_VERSION)
		return error_hint(error_create(ERROR_UNSUPPORTED,
					       "it has format version %u, which is newer than this "
					       "truestack's version %d",
					       version, CACHE_FORMAT_VERSION),
				  "upgrade truestack, or make the %s with this version", what);
	return version ? NULL : error_create(ERROR_CORRUPT, "it has format version 0");
}

bool is_valid_id(const char *id)
{
	if (starts_with(id, OBJECT_HASH_PREFIX))
		id += strlen(OBJECT_HASH_PREFIX);
	size_t length = strspn(id, "0123456789abcdef");
	return !id[length] && length && length % 2 == 0 && length <= OBJECT_MAX_ID_LENGTH;
}

static struct object_segment read_segment(struct cursor *c)
{
	struct object_segment segment;
	segment.address = cursor_le64(c);
	segment.memory_size = cursor_le64(c);
	segment.offset = cursor_le64(c);
	segment.file_size = cursor_le64(c);
	segment.alignment = cursor_le64(c);
	segment.flags = cursor_le32(c);
	return segment;
}

static void put_segment(struct buffer *out, const struct object_segment *segment)
{
	const uint64_t fields[] = {segment->address, segment->memory_size, segment->offset,
				   segment->file_size, segment->alignment};
	buffer_append(out, fields, sizeof(fields));
	buffer_put_le(out, segment->flags, sizeof(uint32_t));
}

static struct error *read_description(struct cursor *c, struct entry *entry)
{
	struct object_layout *layout = &entry->layout;
	entry->id = cursor_string(c);
	entry->path = cursor_string(c);
	entry->maker = cursor_string(c);
	entry->fingerprint = cursor_le64(c);
	entry->origin = cursor_le64(c);
	layout->arch = arch_of_machine(cursor_le16(c));
	layout->is_relocatable = cursor_u8(c);
	layout->entry = cursor_le64(c);
	layout->tls = read_segment(c);
	layout->eh_frame_header = read_segment(c);
	uint32_t count = cursor_le32(c);
	TRY(cursor_error(c, "its description"));
	if (!is_valid_id(entry->id))
		return error_create(ERROR_CORRUPT, "its id is not a build id");
	if (!layout->arch || count > MAX_SEGMENTS)
		return error_create(ERROR_CORRUPT, "its description is invalid");
	while (count-- && !c->overrun)
		vec_push(&entry->own_segments, read_segment(c));
	layout->segments = entry->own_segments.items;
	layout->segment_count = entry->own_segments.count;
	return cursor_error(c, "its segments");
}

static struct error *read_sections(struct cursor *table, struct cursor *body, struct entry *entry)
{
	uint32_t count = cursor_le32(table);
	if (count > MAX_SECTIONS)
		return error_create(ERROR_CORRUPT, "it has over %d sections", MAX_SECTIONS);
	AUTO(map) struct map names = {0};
	while (count--) {
		struct entry_section section = {cursor_string(table)};
		section.grade = cursor_u8(table);
		cursor_seek(body, align_up(body->pos, ALIGNMENT));
		section.bytes = cursor_slice(body, cursor_le64(table));
		section.checksum = cursor_le64(table);
		TRY(cursor_error(table, "its list of sections"));
		bool is_new;
		map_slot(&names, hash_string(section.name), &is_new);
		if (section.grade > GRADE_DWARF || !is_new)
			return error_create(ERROR_CORRUPT, "its list of sections is invalid");
		vec_push(&entry->sections, section);
	}
	if (body->overrun || cursor_left(body))
		return error_create(ERROR_CORRUPT, "it is %s than its sections",
				    body->overrun ? "shorter" : "longer");
	return cursor_error(table, "its list of sections");
}

struct error *entry_parse(struct cursor bytes, struct entry *out)
{
	TRY(format_check_start(&bytes, ENTRY_MAGIC, "cache entry"));
	uint32_t table_size = cursor_le32(&bytes);
	uint64_t checksum = cursor_le64(&bytes);
	struct cursor table = cursor_slice(&bytes, table_size);
	TRY(cursor_error(&bytes, "its header"));
	if (hash_bytes(table.data, table.size, 0) != checksum)
		return error_create(ERROR_CORRUPT, "its header fails its checksum");
	TRY(read_description(&table, out));
	return read_sections(&table, &bytes, out);
}

void entry_drop(struct entry *entry)
{
	vec_drop(&entry->own_segments);
	vec_drop(&entry->sections);
}

void entry_describe(struct object *object, struct entry *out)
{
	*out = (struct entry){.id = object_id(object),
			      .path = object_path(object),
			      .maker = TRUESTACK_VERSION,
			      .fingerprint = object_fingerprint(object),
			      .layout = *object_layout(object)};
}

struct entry_section *entry_find(const struct entry *entry, const char *name)
{
	vec_for_each(section, &entry->sections)
		if (streq(section->name, name))
			return section;
	return NULL;
}

void entry_add(struct entry *entry, const char *name, enum grade grade, const void *data,
	       size_t size)
{
	if (!entry_find(entry, name))
		vec_push(&entry->sections,
			 (struct entry_section){.name = name,
						.grade = grade,
						.bytes = cursor_over(data, size),
						.checksum = hash_bytes(data, size, 0),
						.state = SECTION_SOUND});
}

bool section_is_sound(struct entry_section *section)
{
	if (section->state == SECTION_UNCHECKED)
		section->state =
			hash_bytes(section->bytes.data, section->bytes.size, 0) == section->checksum
				? SECTION_SOUND
				: SECTION_DAMAGED;
	return section->state == SECTION_SOUND;
}

enum grade entry_grade(const struct entry *entry)
{
	enum grade best = GRADE_STRIPPED;
	vec_for_each(section, &entry->sections)
		best = MAX(best, section->grade);
	return best;
}

enum grade object_grade(struct object *object)
{
	if (object_has_dwarf(object))
		return GRADE_DWARF;
	if (elf_file_has_bytes(object->file, ".BTF"))
		return GRADE_BTF;
	return object_symbol_wealth(object) > 1 ? GRADE_SYMBOLS : GRADE_STRIPPED;
}

// A debug file has no code, but says where its program has it.
static uint64_t hash_places_of_code(const struct object_layout *layout)
{
	uint64_t hash = 0;
	for (size_t i = 0; i < layout->segment_count; i++) {
		const struct object_segment *segment = &layout->segments[i];
		if (segment->flags & PF_X)
			hash = hash_bytes(&segment->memory_size, sizeof(uint64_t),
					  hash + segment->address);
	}
	return hash;
}

bool entries_agree(const struct entry *a, const struct entry *b)
{
	if (!streq(a->id, b->id) || a->layout.arch != b->layout.arch)
		return false;
	if (a->fingerprint && b->fingerprint)
		return a->fingerprint == b->fingerprint;
	// A kernel that is known only by its BTF, or as the running one, has no segments.
	return !a->layout.segment_count || !b->layout.segment_count ||
	       hash_places_of_code(&a->layout) == hash_places_of_code(&b->layout);
}

void entry_inherit(struct entry *entry, const struct entry *earlier)
{
	// A debug file, or BTF, says less about the file than the file did.
	if (!entry->fingerprint && earlier->layout.segment_count) {
		entry->fingerprint = earlier->fingerprint;
		entry->layout = earlier->layout;
		entry->path = earlier->path;
	}
	vec_for_each(section, &earlier->sections) {
		struct entry_section *ours = entry_find(entry, section->name);
		if ((ours && ours->grade >= section->grade) || !section_is_sound(section))
			continue;
		if (ours)
			*ours = *section;
		else
			vec_push(&entry->sections, *section);
	}
}

static void put_string(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text) + 1);
}

static void put_table(const struct entry *entry, struct buffer *out)
{
	const struct object_layout *layout = &entry->layout;
	put_string(out, entry->id);
	put_string(out, entry->path);
	put_string(out, entry->maker);
	buffer_put_le(out, entry->fingerprint, sizeof(uint64_t));
	buffer_put_le(out, entry->origin, sizeof(uint64_t));
	buffer_put_le(out, layout->arch->elf_machine, sizeof(uint16_t));
	buffer_put_le(out, layout->is_relocatable, sizeof(uint8_t));
	buffer_put_le(out, layout->entry, sizeof(uint64_t));
	put_segment(out, &layout->tls);
	put_segment(out, &layout->eh_frame_header);
	buffer_put_le(out, layout->segment_count, sizeof(uint32_t));
	for (size_t i = 0; i < layout->segment_count; i++)
		put_segment(out, &layout->segments[i]);
	buffer_put_le(out, entry->sections.count, sizeof(uint32_t));
	vec_for_each(section, &entry->sections) {
		put_string(out, section->name);
		buffer_put_le(out, section->grade, sizeof(uint8_t));
		buffer_put_le(out, section->bytes.size, sizeof(uint64_t));
		buffer_put_le(out, section->checksum, sizeof(uint64_t));
	}
}

bool entry_write(const struct entry *entry, byte_sink *sink, void *context)
{
	AUTO(buffer) struct buffer table = {0}, head = {0};
	put_table(entry, &table);
	buffer_puts(&head, ENTRY_MAGIC);
	buffer_put_le(&head, CACHE_FORMAT_VERSION, sizeof(uint32_t));
	buffer_put_le(&head, table.size, sizeof(uint32_t));
	buffer_put_le(&head, hash_bytes(table.data, table.size, 0), sizeof(uint64_t));
	buffer_append(&head, table.data, table.size);
	if (!sink(context, head.data, head.size))
		return false;
	uint64_t done = head.size;
	vec_for_each(section, &entry->sections) {
		static const char zeros[ALIGNMENT];
		size_t padding = align_up(done, ALIGNMENT) - done;
		if (!sink(context, zeros, padding) ||
		    !sink(context, section->bytes.data, section->bytes.size))
			return false;
		done += padding + section->bytes.size;
	}
	return true;
}

static bool count_bytes(void *total, const void *data, size_t size)
{
	(void)data;
	*(uint64_t *)total += size;
	return true;
}

uint64_t entry_size(const struct entry *entry)
{
	uint64_t total = 0;
	entry_write(entry, count_bytes, &total);
	return total;
}
