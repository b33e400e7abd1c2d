#include "lang/recipe/script_frames.h"

#include "base/map.h"
#include "base/text.h"
#include "lang/recipe/line_tables.h"

#include <inttypes.h>

enum { GENERATION_BYTES = 4 << 20, TABLE_OVERHEAD = 48 };

struct stored_table {
	size_t size;
	uint8_t data[];
};

// When `recent` fills up it becomes `older`, and what was not used since the last time goes.
struct table_store {
	struct map recent, older;
	size_t recent_bytes;
};

struct table_store *table_store_create(void)
{
	return NEW(struct table_store);
}

static void drop_tables(struct map *tables)
{
	map_for_each(entry, tables)
		free(entry->value.pointer);
	map_drop(tables);
}

void table_store_destroy(struct table_store *store)
{
	if (!store)
		return;
	drop_tables(&store->recent);
	drop_tables(&store->older);
	free(store);
}

bool table_store_has(const struct table_store *store, uint64_t key)
{
	return map_find(&store->recent, key) || map_find(&store->older, key);
}

static void keep_table(struct table_store *store, uint64_t key, struct stored_table *table)
{
	if (store->recent_bytes > GENERATION_BYTES) {
		drop_tables(&store->older);
		*store = (struct table_store){.older = store->recent};
	}
	union map_value *value = map_slot(&store->recent, key, NULL);
	if (!value->pointer)
		store->recent_bytes += table->size + TABLE_OVERHEAD;
	free(value->pointer);
	value->pointer = table;
}

static void add_table(struct table_store *store, uint64_t key, const uint8_t *data, size_t size)
{
	struct stored_table *table = xmalloc(sizeof(*table) + size);
	table->size = size;
	memcpy(table->data, data, size);
	keep_table(store, key, table);
}

static const struct stored_table *find_table(struct table_store *store, uint64_t key)
{
	struct stored_table *table = map_pointer(&store->recent, key);
	if (!table && (table = map_pointer(&store->older, key))) {
		map_remove(&store->older, key);
		keep_table(store, key, table);
	}
	return table;
}

// The frame being put together. Its name, a NUL and its file are at the end of decoded->text.
struct draft {
	size_t text_start;
	bool in_file, has_table, is_nameless;
	uint64_t numbers[YIELD_END]; // by field
	bool has_cache_key, is_first_sight;
	uint64_t cache_key;
	size_t cached_start; // where the name to be cached starts, after the other
};

struct decoding {
	struct script_frames *decoded;
	const struct fetch_program *program;
	const struct yield_context *context;
	struct draft draft;
	size_t nameless_count;
};

static uint64_t number_in(const struct fetch_item *item, const uint8_t *payload)
{
	struct cursor cursor = cursor_over(payload, item->size);
	return cursor_le64(&cursor);
}

static const char *literal_of(const struct decoding *d, const struct fetch_item *item)
{
	bool is_literal =
		item->form == FETCH_FORM_LITERAL && item->detail < d->program->strings.count;
	return is_literal ? d->program->strings.items[item->detail] : NULL;
}

// Names are C strings from here on, so a NUL in counted text is spelled out.
static void put_units(struct buffer *out, struct cursor units, unsigned size, bool is_utf8)
{
	if (is_utf8 && !memchr(units.data, 0, units.size)) {
		buffer_append(out, units.data, units.size);
		return;
	}
	while (cursor_left(&units) >= size) {
		uint32_t unit = cursor_le(&units, size);
		if (!unit)
			buffer_puts(out, "\\x00");
		else if (is_utf8 || unit < 0x80)
			buffer_putc(out, (char)unit);
		else
			utf8_encode(out, unit);
	}
}

static void put_float(struct buffer *out, const uint8_t *payload, uint32_t size)
{
	union {
		float single;
		double whole;
	} value;
	memcpy(&value, payload, sizeof(value));
	buffer_printf(out, "%g", size == sizeof(float) ? value.single : value.whole);
}

static bool put_text(const struct decoding *d, const struct fetch_item *item,
		     const uint8_t *payload)
{
	struct buffer *out = &d->decoded->text;
	const struct yield_context *context = d->context;
	switch (item->form) {
	case FETCH_FORM_UNSIGNED:
		buffer_printf(out, "%" PRIu64, number_in(item, payload));
		return true;
	case FETCH_FORM_SIGNED:
	case FETCH_FORM_ENUM:
		buffer_printf(out, "%" PRId64, (int64_t)number_in(item, payload));
		return true;
	case FETCH_FORM_HEX:
		buffer_printf(out, "0x%" PRIx64, number_in(item, payload));
		return true;
	case FETCH_FORM_FLOAT:
		put_float(out, payload, item->detail);
		return true;
	case FETCH_FORM_UNREAD_TEXT:
		return context->read_file_text &&
		       context->read_file_text(context->context, number_in(item, payload), out);
	case FETCH_FORM_LITERAL:
		buffer_puts(out, literal_of(d, item) ?: "");
		return true;
	case FETCH_FORM_UTF8 ... FETCH_FORM_BYTES:
		put_units(out, cursor_over(payload, item->size),
			  item->form == FETCH_FORM_UCS4	  ? 4
			  : item->form == FETCH_FORM_UCS2 ? 2
							  : 1,
			  item->form == FETCH_FORM_UTF8 || item->form == FETCH_FORM_BYTES);
		// Bytes are a char array, which may be full without having been cut.
		buffer_puts(out, item->detail && item->form != FETCH_FORM_BYTES ? "..." : "");
		return true;
	default:
		return false;
	}
}

// An empty one says that there is no better name.
static void use_cached_name(const struct decoding *d)
{
	const struct draft *draft = &d->draft;
	struct buffer *text = &d->decoded->text;
	if (draft->is_first_sight)
		add_table(d->context->tables, draft->cache_key,
			  (const uint8_t *)buffer_text(text) + draft->cached_start,
			  text->size - draft->cached_start);
	const struct stored_table *name = find_table(d->context->tables, draft->cache_key);
	if (!name) {
		vec_push(&d->decoded->missing_tables, draft->cache_key);
	} else if (name->size && !memchr(name->data, 0, name->size)) {
		buffer_truncate(text, draft->text_start);
		buffer_append(text, name->data, name->size);
	}
}

static void start_file(struct decoding *d)
{
	if (d->draft.in_file)
		return;
	if (d->draft.has_cache_key)
		use_cached_name(d);
	d->draft.in_file = true;
	d->draft.is_nameless |= d->decoded->text.size == d->draft.text_start;
	buffer_putc(&d->decoded->text, '\0');
}

static uint32_t as_line(uint64_t number)
{
	return number <= INT32_MAX ? number : 0;
}

static uint32_t line_of(const struct decoding *d, const char *decoder_name)
{
	const uint64_t *numbers = d->draft.numbers;
	line_decoder *decode = decoder_name ? line_decoder_find(decoder_name) : NULL;
	if (!d->draft.has_table || !decode)
		return as_line(numbers[YIELD_LINE]);
	const struct stored_table *table = find_table(d->context->tables, numbers[YIELD_TABLE]);
	if (!table) {
		vec_push(&d->decoded->missing_tables, numbers[YIELD_TABLE]);
		return 0;
	}
	return as_line(decode(cursor_over(table->data, table->size), as_line(numbers[YIELD_START]),
			      (int64_t)numbers[YIELD_TABLE_OFFSET]));
}

static void end_frame(struct decoding *d, const struct fetch_item *item)
{
	struct script_frames *decoded = d->decoded;
	start_file(d);
	if (d->draft.is_nameless) {
		buffer_truncate(&decoded->text, d->draft.text_start);
		d->nameless_count++;
	} else {
		buffer_putc(&decoded->text, '\0');
		vec_push(&decoded->frames,
			 (struct script_frame){.line = line_of(d, literal_of(d, item)),
					       .start = as_line(d->draft.numbers[YIELD_START])});
	}
	d->draft = (struct draft){.text_start = decoded->text.size};
}

static void take_item(struct decoding *d, const struct fetch_item *item, const uint8_t *payload)
{
	struct draft *draft = &d->draft;
	switch (item->field) {
	case YIELD_NAME:
		draft->is_nameless |= draft->in_file || !put_text(d, item, payload);
		break;
	case YIELD_FILE:
		start_file(d);
		put_text(d, item, payload);
		break;
	case YIELD_LINE ... YIELD_TABLE_OFFSET:
		draft->numbers[item->field] = number_in(item, payload);
		draft->has_table |= item->form == FETCH_FORM_TABLE;
		if (item->form == FETCH_FORM_TABLE && item->detail)
			add_table(d->context->tables, draft->numbers[item->field],
				  payload + sizeof(uint64_t), item->size - sizeof(uint64_t));
		break;
	case YIELD_CACHED:
		draft->has_cache_key = d->context->tables;
		draft->is_first_sight = item->detail;
		draft->cache_key = number_in(item, payload);
		draft->cached_start = d->decoded->text.size;
		break;
	case YIELD_END:
		end_frame(d, item);
		break;
	case YIELD_KEEP:
		d->decoded->keep_native = true;
		break;
	case YIELD_RETRACT:
		d->decoded->frames.count = 0;
		d->nameless_count = 0;
		buffer_truncate(&d->decoded->text, 0);
		*draft = (struct draft){0};
		break;
	case YIELD_INCOMPLETE:
		d->decoded->incomplete = literal_of(d, item);
		break;
	default:
		break;
	}
}

static void point_at_text(struct script_frames *decoded)
{
	const char *next = decoded->text.data;
	vec_for_each(frame, &decoded->frames) {
		frame->name = next;
		frame->file = frame->name + strlen(frame->name) + 1;
		next = frame->file + strlen(frame->file) + 1;
	}
}

static bool same_frame(const struct script_frame *a, const struct script_frame *b)
{
	return a->line == b->line && streq(a->name, b->name) && streq(a->file, b->file);
}

// A cycle is noticed only after some laps. Whatever its length, what is left was really there.
static void drop_repeated_frames(struct script_frames *decoded)
{
	const struct script_frame *frames = decoded->frames.items;
	size_t count = decoded->frames.count, fewest = count;
	for (size_t lap = 1; lap < fewest; lap++) {
		size_t kept = count;
		while (kept > lap && same_frame(&frames[kept - 1], &frames[kept - 1 - lap]))
			kept--;
		fewest = MIN(fewest, kept);
	}
	decoded->frames.count = fewest;
}

static const char *reason_for(enum fetch_outcome outcome)
{
	switch (outcome) {
	case FETCH_FAILED:
		return "script frame unreadable";
	case FETCH_OUT_OF_STEPS:
		return "recipe ran out of steps";
	case FETCH_OUT_OF_ROOM:
		return "too many script frames";
	default:
		return NULL;
	}
}

void script_frames_decode(struct script_frames *decoded, const struct fetch_program *program,
			  const void *items, size_t size, enum fetch_outcome outcome,
			  const struct yield_context *context)
{
	decoded->frames.count = decoded->missing_tables.count = 0;
	decoded->keep_native = false;
	decoded->incomplete = reason_for(outcome);
	buffer_truncate(&decoded->text, 0);

	struct decoding d = {decoded, program, context};
	struct fetch_output output = {items, size};
	struct fetch_item item;
	bool is_cyclic = false;
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);) {
		take_item(&d, &item, payload);
		is_cyclic |= item.field == YIELD_CYCLE;
	}
	point_at_text(decoded);
	decoded->keep_native |= d.nameless_count;
	// The native frame can stand for a lone script frame, but not for a gap in a chain.
	if (d.nameless_count && (decoded->frames.count || d.nameless_count > 1))
		decoded->incomplete = decoded->incomplete ?: reason_for(FETCH_FAILED);
	if (is_cyclic) {
		drop_repeated_frames(decoded);
		decoded->incomplete = "cyclic frame list";
	}
}

void script_frames_drop(struct script_frames *decoded)
{
	vec_drop(&decoded->frames);
	vec_drop(&decoded->missing_tables);
	buffer_drop(&decoded->text);
}
