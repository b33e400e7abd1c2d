#include "binary/symbols/symbol_index.h"

#include "binary/symbols/symbol_size.h"
#include "binary/symbols/symbols.h"

struct symbol_index_builder {
	VEC(struct symbol_record) records;
	struct buffer strings;
	struct map files; // from a file name's address in memory to its offset
};

uint32_t symbol_bucket(const char *name, uint32_t bucket_count)
{
	return (uint32_t)(hash_bytes(name, symbol_stem_length(name), 0) % bucket_count);
}

static int compare_names(const struct raw_symbol *a, const struct raw_symbol *b)
{
	return COMPARE(a->name_length, b->name_length) ?: memcmp(a->name, b->name, a->name_length);
}

static int compare_places(const void *left, const void *right)
{
	const struct raw_symbol *a = left, *b = right;
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	int order = COMPARE(a->kind, b->kind) ?: compare_names(a, b);
	return order ?: COMPARE(a->flags, b->flags);
}

// How likely users are to know this alias: read before __read, __libc_read and __GI___libc_read.
static unsigned familiarity(const struct raw_symbol *symbol)
{
	unsigned underscores = strspn(symbol->name, "_");
	unsigned score = symbol->kind != SYMBOL_LABEL;
	score = score << 1 | ((symbol->flags & (SYMBOL_IS_EXPORTED | SYMBOL_IS_OLD_VERSION)) ==
			      SYMBOL_IS_EXPORTED);
	score = score << 1 | !starts_with(symbol->name, "__GI_");
	score = score << 2 | (3 - MIN(underscores, 3));
	score = score << 1 | !(symbol->flags & SYMBOL_IS_LOCAL);
	return score << 1 | !(symbol->flags & SYMBOL_IS_WEAK);
}

static int compare_aliases(const void *left, const void *right)
{
	const struct raw_symbol *a = left, *b = right;
	int order = COMPARE(familiarity(a), familiarity(b));
	return order ? order : compare_names(b, a);
}

// .symtab and .dynsym repeat each other, and one address can have several versions of a name.
static size_t merge_repeats(struct raw_symbol *symbols, size_t count)
{
	size_t kept = 0;
	for (const struct raw_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		struct raw_symbol *last = kept ? &symbols[kept - 1] : NULL;
		if (!last || last->kind != symbol->kind || compare_names(last, symbol) != 0)
			symbols[kept++] = *symbol;
		else if (!(last->flags & SYMBOL_IS_EXPORTED) &&
			 (symbol->flags & SYMBOL_IS_EXPORTED))
			*last = *symbol;
	}
	return kept;
}

static uint32_t add_string(struct symbol_index_builder *b, const char *text, size_t length)
{
	if (!length || b->strings.size + length >= UINT32_MAX)
		return 0;
	uint32_t offset = b->strings.size;
	buffer_append(&b->strings, text, length);
	buffer_putc(&b->strings, '\0');
	return offset;
}

static uint32_t find_outer(const struct symbol_index_builder *b, uint64_t address)
{
	uint32_t link = b->records.count;
	while (link) {
		const struct symbol_record *record = &b->records.items[link - 1];
		if (record->kind != SYMBOL_THREAD_LOCAL && address - record->address < record->size)
			break;
		link = record->outer;
	}
	return link;
}

static void add_record(struct symbol_index_builder *b, const struct raw_symbol *symbol)
{
	bool is_new;
	union map_value *file = map_slot(&b->files, (uintptr_t)symbol->file, &is_new);
	if (is_new)
		file->number = add_string(b, symbol->file, strnlen(symbol->file, PATH_MAX));
	vec_push(&b->records,
		 (struct symbol_record){.address = symbol->address,
					.size = symbol->size,
					.name = add_string(b, symbol->name, symbol->name_length),
					.file = file->number,
					.outer = find_outer(b, symbol->address),
					.kind = symbol->kind,
					.flags = symbol->flags});
}

static void add_records(struct symbol_index_builder *b, struct object *object)
{
	AUTO(raw_symbols) struct raw_symbols raw = {0};
	raw_symbols_read(object, &raw);
	vec_sort(&raw.list, compare_places);
	infer_symbol_sizes(object, &raw);
	vec_reserve(&b->records, raw.list.count);
	for (size_t first = 0, end; first < raw.list.count; first = end) {
		struct raw_symbol *aliases = &raw.list.items[first];
		for (end = first + 1;
		     end < raw.list.count && raw.list.items[end].address == aliases->address;)
			end++;
		size_t count = merge_repeats(aliases, end - first);
		if (count > 1)
			qsort(aliases, count, sizeof(*aliases), compare_aliases);
		for (size_t i = 0; i < count; i++)
			add_record(b, &aliases[i]);
	}
}

void symbol_index_build(struct object *object, struct buffer *out)
{
	struct symbol_index_builder b = {0};
	buffer_putc(&b.strings, '\0');
	if (object_is_intact(object))
		add_records(&b, object);
	if (!object_is_intact(object))
		b.records.count = 0;

	struct symbol_index_header header = {object_symbol_wealth(object), b.records.count,
					     b.records.count / 2 + 1};
	AUTO(heap) uint32_t *buckets = xcalloc(header.bucket_count, sizeof(*buckets));
	for (uint32_t i = 0; i < header.record_count; i++) {
		struct symbol_record *record = &b.records.items[i];
		uint32_t bucket = symbol_bucket(b.strings.data + record->name, header.bucket_count);
		record->next = buckets[bucket];
		buckets[bucket] = i + 1;
	}
	buffer_append(out, &header, sizeof(header));
	buffer_append(out, b.records.items, b.records.count * sizeof(*b.records.items));
	buffer_append(out, buckets, header.bucket_count * sizeof(*buckets));
	buffer_append(out, b.strings.data, b.strings.size);
	vec_drop(&b.records);
	buffer_drop(&b.strings);
	map_drop(&b.files);
}
