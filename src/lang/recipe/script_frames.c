#include "lang/recipe/script_frames.h"

#include "base/map.h"
#include "base/text.h"
#include "base/util.h"
#include "lang/recipe/line_tables.h"

#include <inttypes.h>

#define MAX_RETRY_WAIT_NS (200 * NS_PER_MS)

// The frame being put together. Its name, a NUL and its file are at the end of decoded->text.
struct draft {
	size_t text_start;
	bool in_file, has_table, is_nameless;
	uint64_t numbers[YIELD_END]; // by field
	bool has_cache_key, is_first_sight;
	uint64_t cache_key;
	size_t cached_start; // where the name to be cached starts, after the other
	bool is_native, is_builtin, is_frameless;
	const struct fetch_program *later;
	struct registers later_arguments;
	unsigned later_count;
	const char *later_loss;
	uint64_t pc;
};

struct reversal {
	size_t first, end;
};

struct decoding {
	struct script_frames *decoded;
	const struct fetch_program *program;
	const struct yield_context *context;
	struct draft draft;
	size_t nameless_count;
	bool is_fleeting; // the frame in hand had side effects, or may come out better next time
	bool in_label_value;
	struct buffer *open_text; // the labels or what is printed, while one lacks its end
	size_t open_text_start;
	VEC(struct reversal) reversals; // of frames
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

// Joins a pair of UTF-16 surrogates.
static uint32_t next_character(struct cursor *units, unsigned size)
{
	uint32_t unit = cursor_le(units, size);
	struct cursor ahead = *units;
	uint32_t low = size == 2 && unit >> 10 == 0xd800 >> 10 ? cursor_le(&ahead, size) : 0;
	if (low >> 10 != 0xdc00 >> 10)
		return unit;
	*units = ahead;
	return 0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff));
}

static bool is_ascii(struct cursor bytes)
{
	uint8_t bits = 0;
	for (size_t i = 0; i < bytes.size; i++)
		bits |= bytes.data[i];
	return bits < 0x80;
}

// Names are C strings from here on, so a NUL in counted text is spelled out.
static void put_units(struct buffer *out, struct cursor units, unsigned size, bool is_utf8)
{
	if ((is_utf8 || (size == 1 && is_ascii(units))) && !memchr(units.data, 0, units.size)) {
		buffer_append(out, units.data, units.size);
		return;
	}
	while (cursor_left(&units) >= size) {
		uint32_t unit = next_character(&units, size);
		if (!unit)
			buffer_puts(out, "\\x00");
		else if (is_utf8 || unit < 0x80)
			buffer_putc(out, (char)unit);
		else
			utf8_put(out, unit);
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
		     const uint8_t *payload, struct buffer *out)
{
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
		if (context->read_file_text &&
		    context->read_file_text(context->context, number_in(item, payload), out))
			return true;
		if (item->detail - 1 < d->program->strings.count)
			d->decoded->failed =
				(struct failed_read){d->program->strings.items[item->detail - 1],
						     true, number_in(item, payload)};
		return false;
	case FETCH_FORM_DIGITS:
		for (uint32_t i = 0; i < item->size; i++)
			buffer_printf(out, "%02x", payload[i]);
		return true;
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

// An empty one says that there is no better name. A NUL and the file may follow the name.
static void use_cached_name(struct decoding *d)
{
	struct draft *draft = &d->draft;
	struct buffer *text = &d->decoded->text;
	if (draft->is_first_sight)
		table_store_add(d->context->tables, draft->cache_key,
				(const uint8_t *)buffer_text(text) + draft->cached_start,
				text->size - draft->cached_start);
	const struct stored_table *name = table_store_find(d->context->tables, draft->cache_key);
	buffer_truncate(text, draft->cached_start);
	if (!name) {
		vec_push(&d->decoded->missing_tables, draft->cache_key);
	} else if (name->size && name->data[0]) {
		buffer_truncate(text, draft->text_start);
		buffer_append(text, name->data, name->size);
		draft->in_file = memchr(name->data, 0, name->size);
	}
}

static void start_file(struct decoding *d)
{
	if (d->draft.in_file)
		return;
	if (d->draft.has_cache_key)
		use_cached_name(d);
	if (d->draft.in_file)
		return;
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
	const struct stored_table *table =
		table_store_find(d->context->tables, numbers[YIELD_TABLE]);
	if (!table) {
		vec_push(&d->decoded->missing_tables, numbers[YIELD_TABLE]);
		return 0;
	}
	return as_line(decode(cursor_over(table->data, table->size), as_line(numbers[YIELD_START]),
			      (int64_t)numbers[YIELD_TABLE_OFFSET]));
}

static void take_item(struct decoding *d, const struct fetch_item *item, const uint8_t *payload);
static void end_text(struct decoding *d, bool is_whole);

// Of a later call that has failed, only what helps its author counts.
static void take_diagnostics(const struct decoding *d, const struct buffer *items)
{
	struct decoding inner = {
		.decoded = d->decoded, .program = d->draft.later, .context = d->context};
	struct fetch_output output = {(const uint8_t *)items->data, items->size};
	struct fetch_item item;
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);)
		if (item.field >= YIELD_PRINT && item.field <= YIELD_FAILED_ADDRESS)
			take_item(&inner, &item, payload);
	end_text(&inner, false);
}

// A call may fail only for as long as a collection is under way. So it is tried again after half
// the time for which it has been failing, up to a limit.
static void try_later_call(const struct decoding *d, uint64_t key)
{
	const struct yield_context *context = d->context;
	struct {
		uint64_t since_ns, retry_ns;
	} failure = {.since_ns = context->now_ns};
	const struct stored_table *known = table_store_find(context->tables, ~key);
	if (known && known->size == sizeof(failure))
		memcpy(&failure, known->data, sizeof(failure));
	if (known && context->now_ns <= failure.retry_ns)
		return;
	AUTO(buffer) struct buffer out = {0};
	if (context->run_later(context->context, d->draft.later, &d->draft.later_arguments, &out)) {
		table_store_add(context->tables, key, (const uint8_t *)buffer_text(&out), out.size);
		return;
	}
	take_diagnostics(d, &out);
	failure.retry_ns =
		context->now_ns + MIN((context->now_ns - failure.since_ns) / 2, MAX_RETRY_WAIT_NS);
	table_store_add(context->tables, ~key, (const uint8_t *)&failure, sizeof(failure));
}

// What the frame's later call put out, or NULL if that failed. The name and the file that
// were taken with the sample are part of the key, so that other code at the same address gets its
// own.
static const struct stored_table *later_output(const struct decoding *d)
{
	const struct yield_context *context = d->context;
	const struct draft *draft = &d->draft;
	const struct buffer *text = &d->decoded->text;
	uint64_t key =
		hash_bytes(draft->later_arguments.value, draft->later_count * sizeof(uint64_t),
			   context->seed + (draft->is_frameless ? context->thread_seed : 0) +
				   (uint64_t)(draft->later - d->program->later.items));
	key = hash_bytes(text->data + draft->text_start, text->size - draft->text_start, key);
	if (!table_store_has(context->tables, key))
		try_later_call(d, key);
	return table_store_find(context->tables, key);
}

// Replaces the draft with the frames of its later call, unless there are none.
static bool take_later_frames(struct decoding *d)
{
	const struct stored_table *stored =
		d->draft.later && d->context->run_later ? later_output(d) : NULL;
	if (!stored || !stored->size)
		return false;
	AUTO(heap) uint8_t *items = xmemdup(stored->data, stored->size); // decoding may evict it
	struct fetch_output output = {items, stored->size};
	const struct fetch_program *program = d->program;
	d->program = d->draft.later;
	buffer_truncate(&d->decoded->text, d->draft.text_start);
	d->draft = (struct draft){.text_start = d->decoded->text.size};
	struct fetch_item item;
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);)
		take_item(d, &item, payload);
	d->program = program;
	return true;
}

static void take_native_pc(struct decoding *d, uint64_t pc)
{
	buffer_truncate(&d->decoded->text, d->draft.text_start);
	buffer_append(&d->decoded->text, "\0", 2);
	vec_push(&d->decoded->frames, (struct script_frame){.is_native = true, .pc = pc});
	d->draft = (struct draft){.text_start = d->decoded->text.size};
}

// Takes a piece of a label or of a printed line.
static void take_text(struct decoding *d, const struct fetch_item *item, const uint8_t *payload)
{
	struct buffer *out =
		item->field == YIELD_PRINT ? &d->decoded->printed : &d->decoded->labels;
	if (!d->open_text) {
		d->open_text = out;
		d->open_text_start = out->size;
	}
	if (item->field == YIELD_LABEL_VALUE && !d->in_label_value)
		buffer_putc(d->open_text, '\0');
	d->in_label_value |= item->field == YIELD_LABEL_VALUE;
	put_text(d, item, payload, d->open_text);
}

static void end_text(struct decoding *d, bool is_whole)
{
	bool is_label = d->open_text == &d->decoded->labels;
	if (d->open_text && is_whole && is_label == d->in_label_value)
		buffer_putc(d->open_text, is_label ? '\0' : '\n');
	else if (d->open_text)
		buffer_truncate(d->open_text, d->open_text_start);
	d->open_text = NULL;
	d->in_label_value = false;
}

static void end_frame(struct decoding *d, const struct fetch_item *item)
{
	struct script_frames *decoded = d->decoded;
	start_file(d);
	if (take_later_frames(d))
		return;
	decoded->incomplete = decoded->incomplete ?: d->draft.later_loss;
	d->is_fleeting |= d->draft.later || d->draft.later_loss || d->draft.is_nameless;
	if (d->draft.is_nameless) {
		buffer_truncate(&decoded->text, d->draft.text_start);
		d->nameless_count += !d->draft.is_frameless;
	} else {
		buffer_putc(&decoded->text, '\0');
		vec_push(&decoded->frames,
			 (struct script_frame){.line = line_of(d, literal_of(d, item)),
					       .start = as_line(d->draft.numbers[YIELD_START]),
					       .is_native = d->draft.is_native,
					       .is_builtin = d->draft.is_builtin,
					       .pc = d->draft.pc});
	}
	d->draft = (struct draft){.text_start = decoded->text.size};
}

static bool is_part_of_frame(const struct fetch_item *item)
{
	return item->field <= YIELD_END || item->field == YIELD_CACHED ||
	       item->field == YIELD_NATIVE || item->field == YIELD_LATER_ARGUMENT ||
	       item->field == YIELD_LATER ||
	       (item->field >= YIELD_CACHED_FILE && item->field <= YIELD_CACHED_FAILED);
}

static void take_item(struct decoding *d, const struct fetch_item *item, const uint8_t *payload)
{
	struct draft *draft = &d->draft;
	d->is_fleeting |= !is_part_of_frame(item) || item->field == YIELD_FRAMELESS ||
			  item->form == FETCH_FORM_UNREAD_TEXT ||
			  (item->form == FETCH_FORM_TABLE && item->detail);
	switch (item->field) {
	case YIELD_NAME:
		draft->is_nameless |=
			draft->in_file || !put_text(d, item, payload, &d->decoded->text);
		break;
	case YIELD_FILE:
		start_file(d);
		put_text(d, item, payload, &d->decoded->text);
		break;
	case YIELD_LINE ... YIELD_TABLE_OFFSET:
		draft->numbers[item->field] = number_in(item, payload);
		draft->has_table |= item->form == FETCH_FORM_TABLE;
		if (item->form == FETCH_FORM_TABLE && item->detail)
			table_store_add(d->context->tables, draft->numbers[item->field],
					payload + sizeof(uint64_t), item->size - sizeof(uint64_t));
		break;
	case YIELD_CACHED:
		draft->has_cache_key = d->context->tables;
		draft->is_first_sight = item->detail;
		draft->cache_key = number_in(item, payload);
		draft->cached_start = d->decoded->text.size;
		break;
	case YIELD_CACHED_FAILED:
		draft->is_first_sight = false;
		break;
	case YIELD_CACHED_FILE:
		if (draft->has_cache_key && !draft->in_file)
			buffer_putc(&d->decoded->text, '\0');
		break;
	case YIELD_LATER_LOSS:
		draft->later_loss = literal_of(d, item);
		break;
	case YIELD_PC:
		draft->pc = number_in(item, payload);
		break;
	case YIELD_END:
		end_frame(d, item);
		break;
	case YIELD_NATIVE:
		draft->is_native = true;
		break;
	case YIELD_BUILTIN:
		draft->is_builtin = true;
		break;
	case YIELD_FRAMELESS:
		draft->is_frameless = true;
		break;
	case YIELD_NATIVE_PC:
		take_native_pc(d, number_in(item, payload));
		break;
	case YIELD_LATER_ARGUMENT:
		if (draft->later_count < FETCH_MAX_LATER_ARGUMENTS) {
			draft->later_arguments.known |= REGISTER_BIT(draft->later_count);
			draft->later_arguments.value[draft->later_count++] =
				number_in(item, payload);
		}
		break;
	case YIELD_LATER:
		draft->later = item->detail < d->program->later.count
				       ? &d->program->later.items[item->detail]
				       : NULL;
		break;
	case YIELD_LABEL_KEY ... YIELD_PRINT:
		take_text(d, item, payload);
		break;
	case YIELD_END_OF_TEXT:
		end_text(d, true);
		break;
	case YIELD_FAILED_READ:
		d->decoded->failed = (struct failed_read){literal_of(d, item)};
		break;
	case YIELD_FAILED_ADDRESS:
		d->decoded->failed.has_address = true;
		d->decoded->failed.address = number_in(item, payload);
		break;
	case YIELD_HIDE:
		d->decoded->hides_native = true;
		break;
	case YIELD_KEEP:
		d->decoded->keep_native = true;
		break;
	case YIELD_REVERSE: {
		size_t end = d->decoded->frames.count;
		vec_push(&d->reversals,
			 (struct reversal){end - MIN(end, number_in(item, payload)), end});
		break;
	}
	case YIELD_RETRACT:
		d->decoded->frames.count = d->reversals.count = 0;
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

// Takes the next items, if they make one frame.
static bool take_whole_frame(struct decoding *d, struct fetch_output *output)
{
	struct script_frames *decoded = d->decoded;
	struct fetch_output own = *output;
	struct fetch_item item;
	const uint8_t *payload;
	do {
		if (!fetch_output_next(&own, &item, &payload) || !is_part_of_frame(&item))
			return false;
	} while (item.field != YIELD_END);
	own = (struct fetch_output){own.data, own.pos, output->pos};
	output->pos = own.size;
	uint64_t key = hash_bytes(own.data + own.pos, own.size - own.pos, d->context->seed);
	if (known_frames_recall(d->context->known, key, &decoded->frames))
		return true;

	size_t first = decoded->frames.count, text_start = decoded->text.size,
	       missing = decoded->missing_tables.count;
	d->is_fleeting = false;
	while (fetch_output_next(&own, &item, &payload))
		take_item(d, &item, payload);
	if (!d->is_fleeting && decoded->missing_tables.count == missing &&
	    decoded->frames.count > first)
		known_frames_add(d->context->known, key, decoded->frames.items + first,
				 decoded->frames.count - first, decoded->text.data + text_start,
				 decoded->text.size - text_start);
	return true;
}

// Returns whether the frames have a cycle.
static bool take_items(struct decoding *d, struct fetch_output output)
{
	bool is_cyclic = false, is_in_frame = false;
	for (;;) {
		if (d->context->known && !is_in_frame && take_whole_frame(d, &output))
			continue;
		struct fetch_item item;
		const uint8_t *payload;
		if (!fetch_output_next(&output, &item, &payload))
			return is_cyclic;
		take_item(d, &item, payload);
		is_cyclic |= item.field == YIELD_CYCLE;
		is_in_frame = (is_in_frame || is_part_of_frame(&item)) && item.field != YIELD_END;
	}
}

static void reverse_frames(struct script_frame *frames, struct reversal range)
{
	for (; range.first + 1 < range.end; range.first++, range.end--) {
		struct script_frame first = frames[range.first];
		frames[range.first] = frames[range.end - 1];
		frames[range.end - 1] = first;
	}
}

static bool same_frame(const struct script_frame *a, const struct script_frame *b)
{
	return a->line == b->line && a->pc == b->pc && streq(a->name, b->name) &&
	       streq(a->file, b->file);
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
	decoded->keep_native = decoded->hides_native = false;
	decoded->failed = (struct failed_read){0};
	buffer_truncate(&decoded->labels, 0);
	buffer_truncate(&decoded->printed, 0);
	decoded->incomplete = reason_for(outcome);
	buffer_truncate(&decoded->text, 0);

	struct decoding d = {decoded, program, context};
	bool is_cyclic = take_items(&d, (struct fetch_output){items, size});
	end_text(&d, false);
	script_frames_point_at(decoded->frames.items, decoded->frames.count, decoded->text.data);
	vec_for_each(range, &d.reversals)
		reverse_frames(decoded->frames.items, *range);
	vec_drop(&d.reversals);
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
	buffer_drop(&decoded->labels);
	buffer_drop(&decoded->printed);
}
