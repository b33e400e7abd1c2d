#include "binary/symbols/symbols.h"

#include "binary/elf/attachment.h"
#include "binary/symbols/symbol_index.h"
#include "binary/symbols/symbol_source.h"

// After this many searches of the tables in place, an index has paid for itself.
enum { SCANS_BEFORE_INDEX = 24 };

struct symbol_index {
	struct cursor image; // empty until it is found or built
	struct symbol_index_header header;
	const struct symbol_record *records;
	const uint32_t *buckets;
	struct cursor strings;
	struct buffer built;
	unsigned scans, debug_generation;
	struct symbol_index *outdated; // callers may still hold its strings
};

void symbol_index_destroy(struct symbol_index *index)
{
	if (!index)
		return;
	symbol_index_destroy(index->outdated);
	buffer_drop(&index->built);
	free(index);
}

// Links and offsets are checked where they are followed.
static bool use_image(struct symbol_index *index, const void *image, size_t size, uint64_t wealth)
{
	struct cursor c = cursor_over(image, size);
	const struct symbol_index_header *header = (const void *)cursor_take(&c, sizeof(*header));
	if (!header || !header->bucket_count || header->wealth < wealth)
		return false;
	index->records =
		(const void *)cursor_take(&c, header->record_count * sizeof(struct symbol_record));
	index->buckets = (const void *)cursor_take(&c, header->bucket_count * sizeof(uint32_t));
	index->strings = cursor_slice(&c, cursor_left(&c));
	if (!index->strings.size || index->strings.data[index->strings.size - 1])
		return false;
	index->header = *header;
	index->image = cursor_over(image, size);
	return true;
}

// Its image is there only if one was attached or has been built.
static struct symbol_index *current_index(struct object *object)
{
	if (object->symbols && object->symbols->debug_generation == object->debug_generation)
		return object->symbols;
	struct symbol_index *index = NEW(struct symbol_index);
	index->outdated = object->symbols;
	index->debug_generation = object->debug_generation;
	size_t size;
	const void *image = object_attachment(object, ATTACHMENT_SYMBOLS, &size);
	if (image)
		use_image(index, image, size, object_symbol_wealth(object));
	return object->symbols = index;
}

static const struct symbol_index *full_index(struct object *object)
{
	struct symbol_index *index = current_index(object);
	if (!index->image.size) {
		symbol_index_build(object, &index->built);
		use_image(index, index->built.data, index->built.size, 0);
	}
	return index;
}

const void *object_symbol_image(struct object *object, size_t *size)
{
	const struct symbol_index *index = full_index(object);
	*size = index->image.size;
	return index->image.data;
}

bool object_symbols_are_new(struct object *object)
{
	return object->symbols && current_index(object)->built.size;
}

static const char *string_at(const struct symbol_index *index, uint32_t offset)
{
	return offset < index->strings.size ? (const char *)index->strings.data + offset : "";
}

// `from` is the record that holds the link, or NULL. Only links to earlier records count.
static const struct symbol_record *follow(const struct symbol_index *index,
					  const struct symbol_record *from, uint32_t link)
{
	size_t limit = from ? (size_t)(from - index->records) : index->header.record_count;
	return link && link <= limit ? &index->records[link - 1] : NULL;
}

static struct symbol symbol_of(const struct symbol_index *index, const struct symbol_record *record)
{
	return (struct symbol){.name = string_at(index, record->name),
			       .file = string_at(index, record->file),
			       .address = record->address,
			       .size = record->size,
			       .kind = MIN(record->kind, SYMBOL_PLT),
			       .is_local = record->flags & SYMBOL_IS_LOCAL,
			       .is_size_inferred = record->flags & SYMBOL_IS_SIZE_INFERRED,
			       .is_exported = record->flags & SYMBOL_IS_EXPORTED,
			       .is_old_version = record->flags & SYMBOL_IS_OLD_VERSION};
}

size_t object_symbol_count(struct object *object)
{
	return full_index(object)->header.record_count;
}

struct symbol object_symbol(struct object *object, size_t index)
{
	const struct symbol_index *symbols = full_index(object);
	return symbol_of(symbols, &symbols->records[index]);
}

static int compare_matches(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	int order =
		COMPARE(a->is_local * 2 + a->is_old_version, b->is_local * 2 + b->is_old_version);
	return order ? order : COMPARE(a->address, b->address);
}

static void sort_matches(struct symbol_list *matches, size_t first)
{
	if (matches->count > first + 1)
		qsort(matches->items + first, matches->count - first, sizeof(*matches->items),
		      compare_matches);
}

static const struct symbol_record *first_in_chain(const struct symbol_index *index,
						  const char *name)
{
	return follow(index, NULL, index->buckets[symbol_bucket(name, index->header.bucket_count)]);
}

void object_find_symbols(struct object *object, const char *name, struct symbol_list *out)
{
	const struct symbol_index *index = full_index(object);
	size_t first = out->count;
	for (const struct symbol_record *record = first_in_chain(index, name); record;
	     record = follow(index, record, record->next))
		if (streq(string_at(index, record->name), name))
			vec_push(out, symbol_of(index, record));
	sort_matches(out, first);
}

bool object_find_symbol(struct object *object, const char *name, struct symbol *ret)
{
	AUTO(vec) struct symbol_list matches = {0};
	object_find_symbols(object, name, &matches);
	if (matches.count)
		*ret = matches.items[0];
	return matches.count > 0;
}

bool object_defines(struct object *object, const char *name)
{
	struct symbol_index *index = current_index(object);
	bool found;
	if (!index->image.size && index->scans++ < SCANS_BEFORE_INDEX &&
	    raw_symbols_define(object, name, &found))
		return found && object_is_intact(object);
	struct symbol symbol;
	return object_find_symbol(object, name, &symbol);
}

static const struct symbol_record *last_at_or_before(const struct symbol_index *index,
						     uint64_t address)
{
	uint32_t low = 0, high = index->header.record_count;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (index->records[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return follow(index, NULL, low);
}

bool object_symbol_at(struct object *object, uint64_t address, struct symbol *ret)
{
	const struct symbol_index *index = full_index(object);
	const struct symbol_record *last = last_at_or_before(index, address), *record = last;
	while (record &&
	       (record->kind == SYMBOL_THREAD_LOCAL || address - record->address >= record->size))
		record = follow(index, record, record->outer);
	// A function that states no size still names its first byte.
	if (!record && last && last->address == address && last->kind == SYMBOL_FUNCTION)
		record = last;
	if (record)
		*ret = symbol_of(index, record);
	return record != NULL;
}

static bool is_code(struct object *object, const struct symbol_record *record)
{
	if (record->kind != SYMBOL_LABEL)
		return record->kind == SYMBOL_FUNCTION || record->kind == SYMBOL_INDIRECT;
	const struct object_segment *segment = object_segment_at(object, record->address);
	return segment && (segment->flags & PF_X);
}

static void find_by_stem(struct object *object, const char *name, struct symbol_list *out)
{
	const struct symbol_index *index = full_index(object);
	size_t length = strlen(name);
	for (const struct symbol_record *record = first_in_chain(index, name); record;
	     record = follow(index, record, record->next)) {
		const char *found = string_at(index, record->name);
		if (is_code(object, record) && starts_with(found, name) &&
		    (!found[length] || found[length] == '.') && symbol_stem_length(found) <= length)
			vec_push(out, symbol_of(index, record));
	}
}

bool object_function_of_part(struct object *object, const struct symbol *part, struct symbol *ret)
{
	size_t length = symbol_stem_length(part->name);
	if (!part->name[length])
		return false;
	AUTO(heap) char *stem = xstrndup(part->name, length);
	AUTO(vec) struct symbol_list matches = {0};
	object_find_symbols(object, stem, &matches);
	// With several of that name, only the one from the same source file is sure.
	vec_for_each(match, &matches)
		if (match->kind == SYMBOL_FUNCTION &&
		    (streq(match->file, part->file) || (matches.count == 1 && !*match->file)))
			return object_symbol_at(object, match->address, ret) &&
			       ret->address == match->address;
	return false;
}

// The parts of malloc are named after its alias __libc_malloc.
static void find_parts_of_aliases(struct object *object, struct symbol function,
				  struct symbol_list *out)
{
	const struct symbol_index *index = full_index(object);
	for (const struct symbol_record *alias = last_at_or_before(index, function.address);
	     alias && alias->address == function.address;
	     alias = follow(index, alias, alias - index->records)) {
		const char *name = string_at(index, alias->name);
		if (streq(name, function.name))
			continue;
		AUTO(vec) struct symbol_list parts = {0};
		find_by_stem(object, name, &parts);
		struct symbol whole;
		vec_for_each(part, &parts)
			if (part->address != function.address &&
			    object_function_of_part(object, part, &whole) &&
			    whole.address == function.address)
				vec_push(out, *part);
	}
}

// ns::f also stands for ns::f<int> and ns::f[abi:cxx11].
static bool is_shown_as(const char *mangled, const char *wanted)
{
	static const char anonymous[] = "(anonymous namespace)::";
	AUTO(heap) char *shown = symbol_display_name(mangled);
	const char *name = shown;
	if (starts_with(name, anonymous) && !starts_with(wanted, anonymous))
		name += strlen(anonymous);
	if (!starts_with(name, wanted))
		return false;
	const char *rest = name + strlen(wanted);
	if (starts_with(rest, "[abi:") && strchr(rest, ']'))
		rest = strchr(rest, ']') + 1;
	if (starts_with(rest, "::<"))
		rest += strlen("::");
	for (int depth = 0; *rest == '<' || (*rest && depth > 0); rest++)
		depth += (*rest == '<') - (*rest == '>');
	return !*rest;
}

// A word that every mangled form of the name spells out, to spare most of the demangling.
static char *telling_word(const char *name)
{
	static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789_";
	const char *colon = strrchr(name, ':'), *last = colon ? colon + 1 : name;
	if (last[strspn(last, letters)] || strstr(name, "operator") || starts_with(name, "std::"))
		last = "";
	return xstrdup(last);
}

static void find_by_display_name(struct object *object, const char *name, struct symbol_list *out)
{
	const struct symbol_index *index = full_index(object);
	AUTO(heap) char *word = telling_word(name);
	for (uint32_t i = 0; i < index->header.record_count; i++) {
		const struct symbol_record *record = &index->records[i];
		const char *mangled = string_at(index, record->name);
		if (mangled[0] == '_' && (mangled[1] == 'Z' || mangled[1] == 'R') &&
		    is_code(object, record) && strstr(mangled, word) && is_shown_as(mangled, name))
			vec_push(out, symbol_of(index, record));
	}
}

void object_find_function(struct object *object, const char *name, struct symbol_list *out)
{
	size_t first = out->count;
	find_by_stem(object, name, out);
	for (size_t i = first, end = out->count; i < end; i++)
		if (streq(out->items[i].name, name))
			find_parts_of_aliases(object, out->items[i], out);
	if (out->count == first)
		find_by_display_name(object, name, out);
	sort_matches(out, first);
	// Constructors and .localalias symbols give one piece of code two names.
	size_t kept = first;
	for (size_t i = first; i < out->count; i++) {
		size_t earlier = first;
		while (earlier < kept && out->items[earlier].address != out->items[i].address)
			earlier++;
		if (earlier == kept)
			out->items[kept++] = out->items[i];
	}
	out->count = kept;
}
