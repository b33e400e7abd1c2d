// cache/cache.c: gives objects their entries, and stores what a run had to compute.
#include "cache/internal.h"

#include "base/notice.h"
#include "binary/debuginfo/debuginfo.h"
#include "binary/dwarf/dwarf.h"
#include "binary/elf/attachment.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/decompress.h"
#include "binary/elf/internal.h"
#include "binary/symbols/line_index.h"
#include "binary/symbols/symbol_index.h"
#include "binary/symbols/symbolize.h"
#include "binary/symbols/symbols.h"
#include "cache/download.h"

#define MAX_AUTOMATIC_DWARF_SIZE (32 << 20) // of .debug_info; indexing takes seconds beyond it
#define MAX_READ_EARLY_SIZE (16 << 20)
#define MAX_READ_EARLY_SYMBOLS_SIZE (1 << 20) // of a larger file

// The version, and a hash of the sources and libraries that analysis depends on. See meson.build.
extern const char analysis_id[];

// What an object has from the cache. An entry that is absent is zeroed, and has no sections.
struct attached_entries {
	struct attachment_source source;
	struct stored_entry added, automatic;
	bool is_downloading;
};

static struct attached_entries *entries_of(const struct object *object)
{
	return (struct attached_entries *)object_attachment_source(object);
}

static struct entry_section *sound_section(struct stored_entry *stored,
					   struct entry_section *section, bool is_added)
{
	if (!section)
		return NULL;
	if (section->state == SECTION_UNCHECKED) {
		if (!section_is_sound(section) && is_added)
			notice(NOTICE_WARNING,
			       "the cache entry for %s is damaged in its \"%s\" section: add or "
			       "import it again",
			       stored->entry.path, section->name);
		file_map_trim(&stored->map);
	}
	return section_is_sound(section) ? section : NULL;
}

static const struct entry_section *best_section(struct attached_entries *entries, const char *name)
{
	struct entry_section *added = entry_find(&entries->added.entry, name);
	struct entry_section *automatic = entry_find(&entries->automatic.entry, name);
	if (added && automatic && automatic->grade > added->grade &&
	    sound_section(&entries->automatic, automatic, false))
		return automatic;
	return sound_section(&entries->added, added, true)
		       ?: sound_section(&entries->automatic, automatic, false);
}

static const void *find_attachment(struct attachment_source *source, const char *name, size_t *size)
{
	const struct entry_section *section = best_section((struct attached_entries *)source, name);
	*size = section ? section->bytes.size : 0;
	return section ? section->bytes.data : NULL;
}

static void destroy_attachments(struct attachment_source *source)
{
	struct attached_entries *entries = (struct attached_entries *)source;
	stored_entry_drop(&entries->added);
	stored_entry_drop(&entries->automatic);
	free(entries);
}

// An automatic entry that cannot be used is made again, so only an added one is worth a warning.
static struct attached_entries *read_entries(const struct cache *cache, const char *id,
					     bool with_automatic)
{
	struct attached_entries *entries = NEW(struct attached_entries);
	entries->source = (struct attachment_source){find_attachment, destroy_attachments};
	if (cache->unusable) {
		notice(NOTICE_WARNING, "%s", cache->unusable->message);
		return entries;
	}
	AUTO(error) struct error *err = cache_dir_read(&cache->added, id, true, &entries->added);
	if (err && err->kind != ERROR_NOT_FOUND)
		notice_error(error_hint(TAKE(err),
					"add or import it again, or remove it with "
					"`truestack cache prune %s`",
					id));
	if (with_automatic &&
	    succeeded(cache_dir_read(&cache->automatic, id, true, &entries->automatic)) &&
	    !streq(entries->automatic.entry.maker, analysis_id))
		stored_entry_drop(&entries->automatic);
	return entries;
}

// Two builds with no build id, or with one that was chosen by hand, can differ in their names
// alone. So an automatic entry notes the names of the richest file that it was made from.
#define NAMES_SECTION "names"

static enum grade own_grade(const struct object *object)
{
	return elf_file_has_bytes(object->file, ".debug_line") ? GRADE_DWARF : GRADE_SYMBOLS;
}

static bool has_other_names(const struct entry *stored, struct object *object)
{
	const struct entry_section *names = entry_find(stored, NAMES_SECTION);
	uint64_t hash = names && names->grade == own_grade(object) ? object_names_hash(object) : 0;
	return hash && hash != cursor_le64(&(struct cursor){names->bytes.data, names->bytes.size});
}

// Anyone can copy a build id into a file of their own. So what is made from another user's file,
// or a container's, is used again for that very file only.
static bool serves(const struct entry *stored, const struct entry *wanted)
{
	return stored->id && entries_agree(stored, wanted) &&
	       (!stored->origin || stored->origin == wanted->origin);
}

static void describe(struct object *object, struct entry *out)
{
	entry_describe(object, out);
	out->origin = object_origin(object);
	// Without a fingerprint, only the whole content tells it from others of its build id.
	if (!out->origin && !out->fingerprint && object_has_bytes(object))
		out->origin = object_content_hash(object) | 1;
	out->maker = analysis_id;
}

static void start_download(struct cache *cache, struct object *object,
			   struct attached_entries *entries)
{
	// A kernel's debuginfo is too large to fetch in passing, and its BTF is at hand.
	if (!cache->downloads || entry_grade(&entries->added.entry) == GRADE_DWARF ||
	    streq(object_path(object), OBJECT_KERNEL_PATH))
		return;
	AUTO(heap) char *id = object_missing_debug_id(object);
	entries->is_downloading = id != NULL;
	if (id)
		downloads_start(cache->downloads, id);
}

void cache_attach_from(struct cache *cache, struct object *object, bool with_automatic)
{
	if (object_attachment_source(object))
		return;
	struct attached_entries *entries = read_entries(cache, object_id(object), with_automatic);
	AUTO(entry) struct entry wanted = {0};
	if (entries->added.entry.id || entries->automatic.entry.id)
		describe(object, &wanted);
	if (entries->added.entry.id && !serves(&entries->added.entry, &wanted)) {
		notice(NOTICE_WARNING,
		       "%s has the build id of the cached %s but other code, so that entry is not "
		       "used",
		       object_path(object), entries->added.entry.path);
		stored_entry_drop(&entries->added);
	}
	if (!serves(&entries->automatic.entry, &wanted) ||
	    (object_has_bytes(object) &&
	     entries->automatic.entry.fingerprint != wanted.fingerprint) ||
	    has_other_names(&entries->automatic.entry, object))
		stored_entry_drop(&entries->automatic);
	object_set_attachment_source(object, &entries->source);
	start_download(cache, object, entries);
}

static bool has_few_symbols(const struct object *object)
{
	const struct elf_section *symbols = elf_file_section(object->file, ".symtab");
	return object->file->size <= MAX_READ_EARLY_SIZE ||
	       (symbols && symbols->header.sh_size <= MAX_READ_EARLY_SYMBOLS_SIZE);
}

void cache_attach(struct cache *cache, struct object *object)
{
	cache_attach_from(cache, object, true);
	if (object_may_be_overwritten(object) && has_few_symbols(object))
		object_symbol_count(object);
}

static void deliver_debuginfo(struct cache *cache, struct object *object, bool may_wait)
{
	struct attached_entries *entries = entries_of(object);
	if (entries && entries->is_downloading)
		entries->is_downloading = !downloads_deliver(cache->downloads, object, may_wait);
}

void cache_await_debuginfo(struct cache *cache, struct object *object)
{
	deliver_debuginfo(cache, object, true);
}

void cache_poll_debuginfo(struct cache *cache, struct object *object)
{
	deliver_debuginfo(cache, object, false);
}

struct error *cache_find_object(struct cache *cache, const char *id, struct object **ret)
{
	struct attached_entries *entries = is_valid_id(id) ? read_entries(cache, id, true) : NULL;
	// There is no file to confirm that it is the one that the entry is tied to.
	if (entries && entries->automatic.entry.origin)
		stored_entry_drop(&entries->automatic);
	if (!entries || (!entries->added.entry.id && !entries->automatic.entry.id)) {
		free(entries);
		return error_create(ERROR_NOT_FOUND, "the cache has no entry for %s", id);
	}
	const struct entry *added = &entries->added.entry, *automatic = &entries->automatic.entry;
	if (added->id && !serves(automatic, added))
		stored_entry_drop(&entries->automatic);
	const struct entry *entry =
		added->id && (added->fingerprint || !automatic->id) ? added : automatic;
	*ret = object_create_absent(id, entry->path, &entry->layout);
	object_set_attachment_source(*ret, &entries->source);
	start_download(cache, *ret, entries);
	return NULL;
}

static struct error *evict(struct cache *cache, uint64_t size_added)
{
	if (cache->size_estimate && (cache->size_estimate += size_added) <= cache->size_limit)
		return NULL;
	AUTO(vec) struct cache_dir_items items = {0};
	TRY(cache_dir_list(&cache->automatic, &items));
	cache->size_estimate = 0;
	vec_for_each(item, &items)
		cache->size_estimate += item->size;
	for (size_t i = 0; cache->size_estimate > cache->size_limit; i++) {
		TRY(cache_dir_remove(&cache->automatic, items.items[i].id));
		cache->size_estimate -= items.items[i].size;
	}
	return NULL;
}

static struct error *write_automatic(struct cache *cache, struct object *object,
				     struct entry *entry)
{
	AUTO(cache_dir_update) struct cache_dir_update update = CACHE_DIR_UPDATE_INIT;
	TRY(cache_dir_update_begin(&cache->automatic, &update));
	AUTO(stored_entry) struct stored_entry earlier = {0};
	if (succeeded(cache_dir_read(&cache->automatic, entry->id, false, &earlier)) &&
	    streq(earlier.entry.maker, entry->maker) && serves(&earlier.entry, entry) &&
	    !has_other_names(&earlier.entry, object)) {
		if (earlier.entry.origin != entry->origin)
			return NULL;
		entry_inherit(entry, &earlier.entry);
	}
	uint64_t size = entry_size(entry);
	if (size > cache->size_limit)
		return evict(cache, 0);
	TRY(cache_dir_update_put(&update, entry));
	TRY(cache_dir_update_commit(&update));
	return evict(cache, size);
}

static bool can_store(const struct cache *cache, struct object *object)
{
	return !cache->unusable && !cache->has_failed_writing && cache->size_limit &&
	       object_layout(object)->segment_count && object_is_intact(object);
}

static void store(struct cache *cache, struct object *object, struct entry *entry)
{
	uint64_t names = object_names_hash(object);
	if (names)
		entry_add(entry, NAMES_SECTION, own_grade(object), &names, sizeof(names));
	struct error *err = write_automatic(cache, object, entry);
	cache->has_failed_writing = err != NULL;
	if (err)
		notice_error(error_wrap(err, "nothing more is cached in this run"));
}

// A debug file can bring .debug_frame, for code that has no .eh_frame.
static bool is_outdated(const struct entry_section *table, struct object *object)
{
	return table->grade < GRADE_DWARF &&
	       elf_file_has_bytes(object_dwarf_file(object), ".debug_frame");
}

struct error *cache_unwind_table(struct cache *cache, struct object *object,
				 struct unwind_table **ret)
{
	cache_attach(cache, object);
	const struct entry_section *stored = best_section(entries_of(object), ATTACHMENT_UNWIND);
	if (stored && (!object_has_bytes(object) || !is_outdated(stored, object)) &&
	    succeeded(unwind_table_from_image(stored->bytes.data, stored->bytes.size, ret)))
		return NULL;
	TRY(unwind_table_create(object, ret));
	if (can_store(cache, object) && object_has_bytes(object)) {
		AUTO(entry) struct entry entry = {0};
		describe(object, &entry);
		entry_add(&entry, ATTACHMENT_UNWIND, object_grade(object), (*ret)->image,
			  (*ret)->image_size);
		store(cache, object, &entry);
	}
	return NULL;
}

void cache_store(struct cache *cache, struct object *object)
{
	bool has_symbols = object_symbols_are_new(object), has_lines = object_lines_are_new(object);
	if ((!has_symbols && !has_lines) || !can_store(cache, object))
		return;
	AUTO(entry) struct entry entry = {0};
	describe(object, &entry);
	if (has_symbols) {
		size_t size;
		const void *image = object_symbol_image(object, &size);
		entry_add(&entry, ATTACHMENT_SYMBOLS, object_grade(object), image, size);
	}
	AUTO(buffer) struct buffer lines = {0};
	if (has_lines) {
		uint64_t start = monotonic_ns();
		object_lines_complete(object, start + cache->spare_ns);
		cache->spare_ns -= MIN(cache->spare_ns, monotonic_ns() - start);
		object_lines_serialize(object, false, &lines);
		entry_add(&entry, ATTACHMENT_LINES, GRADE_DWARF, lines.data, lines.size);
	}
	if (object_is_intact(object))
		store(cache, object, &entry);
	object_trim(object);
}

static bool is_quick_to_index(struct object *object)
{
	const struct elf_file *file = object_dwarf_file(object);
	struct packed_bytes units;
	return file &&
	       succeeded(
		       elf_section_packing(file, elf_file_section(file, ".debug_info"), &units)) &&
	       units.size <= MAX_AUTOMATIC_DWARF_SIZE;
}

void cache_store_debuginfo(struct cache *cache, struct object *object, struct debuginfo *info)
{
	size_t size;
	if (!info || debuginfo_format(info) != DEBUGINFO_DWARF || !can_store(cache, object) ||
	    object_attachment(object, ATTACHMENT_DEBUGINFO, &size) || !is_quick_to_index(object))
		return;
	notice(NOTICE_PROGRESS, "indexing %s for the next run", object_name(object));
	AUTO(buffer) struct buffer index = {0};
	bool is_made = succeeded(debuginfo_serialize(info, &index));
	notice(NOTICE_PROGRESS, "%s", "");
	if (!is_made || !object_is_intact(object) || object_lacks_split_units(object))
		return;
	AUTO(entry) struct entry entry = {0};
	describe(object, &entry);
	entry_add(&entry, ATTACHMENT_DEBUGINFO, GRADE_DWARF, index.data, index.size);
	store(cache, object, &entry);
}
