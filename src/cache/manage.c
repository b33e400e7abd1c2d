#include "cache/manage.h"

#include "base/notice.h"
#include "binary/debuginfo/debuginfo.h"
#include "binary/dwarf/dwarf.h"
#include "binary/elf/attachment.h"
#include "binary/symbols/line_index.h"
#include "binary/symbols/symbol_index.h"
#include "cache/bundle.h"
#include "cache/internal.h"

struct error *cache_require(const struct cache *cache)
{
	return cache->unusable ? error_create(cache->unusable->kind, "%s", cache->unusable->message)
			       : NULL;
}

void cache_prepare_to_add(struct cache *cache, struct object *object)
{
	cache_attach_from(cache, object, false);
	cache_await_debuginfo(cache, object);
}

// The bytes of a new entry's sections.
struct analysis {
	struct unwind_table *unwind;
	struct buffer lines, debuginfo;
	struct arena arena;
};

static void analysis_drop(struct analysis *analysis)
{
	unwind_table_destroy(analysis->unwind);
	buffer_drop(&analysis->lines);
	buffer_drop(&analysis->debuginfo);
	arena_drop(&analysis->arena);
}

// A debug file has no code, and the kernel walks its own stacks.
static bool needs_unwind_table(struct object *object)
{
	return object_has_bytes(object) && object_layout(object)->segments[0].address <= INT64_MAX;
}

static void add_file_sections(struct entry *entry, struct object *object, struct arena *arena)
{
	static const char *const names[] = {".note.stapsdt", ".stapsdt.base"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct object_section section;
		if (!object_section(object, names[i], &section))
			continue;
		AUTO(buffer) struct buffer bytes = {0};
		buffer_put_le(&bytes, section.address, sizeof(uint64_t));
		buffer_append(&bytes, section.data, section.data ? section.size : 0);
		entry_add(entry, arena_printf(arena, ATTACHMENT_SECTION "%s", names[i]),
			  GRADE_STRIPPED, arena_memdup(arena, bytes.data, bytes.size), bytes.size);
	}
}

static struct error *add_debuginfo(struct entry *entry, struct object *object, enum grade grade,
				   struct analysis *analysis)
{
	if (grade == GRADE_DWARF) {
		if (!object_dwarf(object))
			return error_create(ERROR_FAILED, "its debuginfo cannot be read");
		notice(NOTICE_PROGRESS, "reading the lines of %s", object_name(object));
		object_lines_complete(object, UINT64_MAX);
		object_lines_serialize(object, true, &analysis->lines);
		entry_add(entry, ATTACHMENT_LINES, grade, analysis->lines.data,
			  analysis->lines.size);
	}
	notice(NOTICE_PROGRESS, "reading the functions and types of %s", object_name(object));
	AUTO(debuginfo) struct debuginfo *info = NULL;
	TRY(debuginfo_open(object, &info));
	TRY(debuginfo_serialize(info, &analysis->debuginfo));
	entry_add(entry, ATTACHMENT_DEBUGINFO, grade, analysis->debuginfo.data,
		  analysis->debuginfo.size);
	return NULL;
}

static struct error *analyse(struct entry *entry, struct object *object, struct analysis *analysis)
{
	enum grade grade = object_grade(object);
	size_t size;
	const char *name;
	for (size_t i = 0; (name = object_attached_name(object, i)); i++) {
		const void *data = object_attachment(object, name, &size);
		entry_add(entry, name, streq(name, ATTACHMENT_BTF) ? GRADE_BTF : grade, data, size);
	}
	if (!entry->layout.segment_count)
		return NULL;
	if (needs_unwind_table(object)) {
		TRY(unwind_table_create(object, &analysis->unwind));
		entry_add(entry, ATTACHMENT_UNWIND, grade, analysis->unwind->image,
			  analysis->unwind->image_size);
	}
	const void *symbols = object_symbol_image(object, &size);
	entry_add(entry, ATTACHMENT_SYMBOLS, grade, symbols, size);
	add_file_sections(entry, object, &analysis->arena);
	if (grade >= GRADE_BTF)
		TRY(add_debuginfo(entry, object, grade, analysis));
	return object_is_intact(object)
		       ? NULL
		       : error_create(ERROR_FAILED, "it changed while it was read");
}

static struct error *put_merged(struct cache_dir_update *update, struct entry *entry)
{
	AUTO(stored_entry) struct stored_entry earlier = {0};
	AUTO(error) struct error *err = cache_dir_read(update->dir, entry->id, false, &earlier);
	if (err &&
	    (err->kind == ERROR_UNSUPPORTED || (err->errno_value && err->kind != ERROR_NOT_FOUND)))
		return TAKE(err);
	if (!err && !entries_agree(entry, &earlier.entry))
		return error_hint(
			error_create(ERROR_FAILED,
				     "the cached %s has the same build id, but other code",
				     earlier.entry.path),
			"to replace it, first run `truestack cache prune %s`", entry->id);
	if (!err)
		entry_inherit(entry, &earlier.entry);
	return cache_dir_update_put(update, entry);
}

struct error *cache_add(struct cache *cache, struct object *object)
{
	// Check that the entry can be stored first, since the analysis can take minutes.
	{
		AUTO(cache_dir_update) struct cache_dir_update trial = CACHE_DIR_UPDATE_INIT;
		TRY(cache_dir_update_begin(&cache->added, &trial));
	}
	AUTO(analysis) struct analysis analysis = {0};
	AUTO(entry) struct entry entry = {0};
	entry_describe(object, &entry);
	AUTO(heap) char *path = realpath(entry.path, NULL);
	entry.path = path ? path : entry.path;
	struct error *err = analyse(&entry, object, &analysis);
	notice(NOTICE_PROGRESS, "%s", "");
	TRY(err);
	AUTO(cache_dir_update) struct cache_dir_update update = CACHE_DIR_UPDATE_INIT;
	TRY(cache_dir_update_begin(&cache->added, &update));
	TRY(put_merged(&update, &entry));
	return cache_dir_update_commit(&update);
}

static struct error *list_dir(const struct cache_dir *dir, struct cache_items *out)
{
	AUTO(vec) struct cache_dir_items files = {0};
	TRY(cache_dir_list(dir, &files));
	for (size_t i = files.count; i--;) {
		struct cache_item item = {files.items[i], dir->is_durable};
		item.problem = cache_dir_read(dir, item.file.id, false, &item.stored);
		if (item.problem && item.problem->kind == ERROR_NOT_FOUND)
			error_destroy(item.problem);
		else
			vec_push(out, item);
	}
	return NULL;
}

struct error *cache_list(const struct cache *cache, struct cache_items *out)
{
	TRY(list_dir(&cache->added, out));
	return list_dir(&cache->automatic, out);
}

void cache_items_drop(struct cache_items *items)
{
	vec_for_each(item, items) {
		stored_entry_drop(&item->stored);
		error_destroy(item->problem);
	}
	vec_drop(items);
}

uint64_t cache_size_limit(const struct cache *cache)
{
	return cache->size_limit;
}

struct error *cache_remove(const struct cache *cache, const struct cache_item *item)
{
	return cache_dir_remove(item->is_added ? &cache->added : &cache->automatic, item->file.id);
}

static struct error *pack_one(const struct cache *cache, const char *id, struct buffer *body)
{
	AUTO(stored_entry) struct stored_entry stored = {0};
	TRY(cache_dir_read(&cache->added, id, true, &stored));
	vec_for_each(section, &stored.entry.sections)
		if (!section_is_sound(section))
			return error_create(ERROR_CORRUPT,
					    "the cache entry for %s is damaged: add it again",
					    stored.entry.path);
	return bundle_pack_entry(&stored.entry, body);
}

struct error *cache_export(const struct cache *cache, const char *const *ids, size_t count,
			   struct buffer *out)
{
	AUTO(buffer) struct buffer body = {0};
	for (size_t i = 0; i < count; i++)
		TRY(pack_one(cache, ids[i], &body));
	bundle_finish(&body, out);
	return NULL;
}

static struct error *check_section(struct object *object, const struct entry_section *section,
				   binding_check *check)
{
	// Their readers check each offset as they follow it.
	static const char *const indexes[] = {ATTACHMENT_SYMBOLS, ATTACHMENT_LINES,
					      ATTACHMENT_DEBUGINFO, ATTACHMENT_BTF};
	const char *name = section->name;
	if (starts_with(name, ATTACHMENT_HOOKS) || starts_with(name, ATTACHMENT_PROBE))
		return check(object, name, section->bytes.data, section->bytes.size);
	if (streq(name, ATTACHMENT_UNWIND)) {
		AUTO(unwind_table) struct unwind_table *table = NULL;
		return unwind_table_from_image(section->bytes.data, section->bytes.size, &table);
	}
	bool is_known = starts_with(name, ATTACHMENT_SECTION ".note.stapsdt") ||
			starts_with(name, ATTACHMENT_SECTION ".stapsdt.base");
	for (size_t i = 0; i < ARRAY_SIZE(indexes); i++)
		is_known |= streq(name, indexes[i]);
	return is_known ? NULL : error_create(ERROR_CORRUPT, "there is no such kind of section");
}

static struct error *check_entry(void *check, struct entry *entry)
{
	if (entry->origin)
		return error_create(ERROR_CORRUPT, "it is tied to a file on another host");
	AUTO(object)
	struct object *object = object_create_absent(entry->id, entry->path, &entry->layout);
	vec_for_each(section, &entry->sections) {
		struct error *err = check_section(object, section, *(binding_check **)check);
		if (err)
			return error_wrap(err, "section \"%s\"", section->name);
	}
	return NULL;
}

struct error *cache_check_bundle(struct cursor bundle, binding_check *check)
{
	return bundle_read(bundle, check_entry, &check);
}

struct import {
	struct cache_dir_update update;
	struct buffer announcement;
};

static void import_drop(struct import *import)
{
	cache_dir_update_drop(&import->update);
	buffer_drop(&import->announcement);
}

static struct error *stage_entry(void *context, struct entry *entry)
{
	struct import *import = context;
	buffer_printf(&import->announcement, "imported %s, id %s", entry->path, entry->id);
	buffer_putc(&import->announcement, '\0');
	return put_merged(&import->update, entry);
}

struct error *cache_import(struct cache *cache, struct cursor bundle, binding_check *check)
{
	TRY(cache_check_bundle(bundle, check));
	AUTO(import) struct import import = {CACHE_DIR_UPDATE_INIT};
	TRY(cache_dir_update_begin(&cache->added, &import.update));
	TRY(bundle_read(bundle, stage_entry, &import));
	TRY(cache_dir_update_commit(&import.update));
	struct cursor lines = cursor_over(import.announcement.data, import.announcement.size);
	while (cursor_left(&lines))
		notice(NOTICE_INFO, "%s", cursor_string(&lines));
	return NULL;
}
