#include "probe/trace/render.h"

#include "base/text.h"
#include "base/util.h"
#include "profile/stack_text.h"

#include <math.h>

enum { MAX_NESTING = 8, COMM_WIDTH = COMM_SIZE - 1, ID_WIDTH = 7 };

// Printing has to keep up with a probe that fires every microsecond, which printf cannot.
static void put_padded(struct buffer *out, uint64_t value, int width, char padding)
{
	char digits[24], *at = digits + sizeof(digits);
	do
		*--at = (char)('0' + value % 10);
	while (value /= 10);
	while (digits + sizeof(digits) - at < width)
		*--at = padding;
	buffer_append(out, at, digits + sizeof(digits) - at);
}

static void put_unsigned(struct buffer *out, uint64_t value)
{
	put_padded(out, value, 0, ' ');
}

static void put_signed(struct buffer *out, uint64_t bits)
{
	if ((int64_t)bits < 0)
		buffer_putc(out, '-');
	put_unsigned(out, (int64_t)bits < 0 ? -bits : bits);
}

static void put_hex(struct buffer *out, uint64_t value, bool json)
{
	char digits[24], *at = digits + sizeof(digits);
	if (json)
		*--at = '"';
	do
		*--at = "0123456789abcdef"[value % 16];
	while (value /= 16);
	buffer_puts(out, json ? "\"0x" : "0x");
	buffer_append(out, at, digits + sizeof(digits) - at);
}

// With the fewest digits that give the same value back. JSON has no number for NaN or infinity.
static void put_float(struct buffer *out, uint64_t bits, bool is_single, bool json)
{
	union {
		uint64_t bits;
		double wide;
		float single;
	} as = {bits};
	double value = is_single ? as.single : as.wide;
	char text[40];
	for (int digits = is_single ? 6 : 15; digits <= 17; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		if (is_single ? strtof(text, NULL) == as.single : strtod(text, NULL) == value)
			break;
	}
	buffer_printf(out, json && !isfinite(value) ? "\"%s\"" : "%s", text);
}

static void put_name(struct buffer *out, const char *name, bool json)
{
	(json ? text_put_json : text_put_printable)(out, name, strlen(name));
}

static void put_text(struct buffer *out, const char *text, size_t size, bool is_cut, bool json)
{
	if (json) {
		text_put_json(out, text, size);
	} else {
		buffer_putc(out, '"');
		for (size_t start = 0, i = 0; i <= size; i++) {
			const char *special =
				i < size && text[i] ? strchr("\"\\\n\t", text[i]) : NULL;
			if (i < size && !special)
				continue;
			text_put_printable(out, text + start, i - start);
			start = i + 1;
			if (special)
				buffer_printf(out, "\\%c",
					      text[i] == '\n'	? 'n'
					      : text[i] == '\t' ? 't'
								: text[i]);
		}
		buffer_putc(out, '"');
	}
	if (is_cut) {
		buffer_truncate(out, out->size - 1);
		buffer_puts(out, "...\"");
	}
}

static void put_enum(struct buffer *out, const struct probe *probe, uint32_t number, uint64_t value,
		     bool json)
{
	if (number < probe->enums.count)
		vec_for_each(enumerator, &probe->enums.items[number])
			if ((uint64_t)enumerator->value == value)
				return put_name(out, enumerator->name, json);
	put_signed(out, value);
}

struct renderer {
	const struct probe *probe;
	const struct fetch_program *program;
	struct fetch_output *output;
	bool json;
	struct buffer *out;
};

static void put_item(const struct renderer *r, const struct fetch_item *item,
		     const uint8_t *payload)
{
	uint64_t number = 0;
	memcpy(&number, payload, MIN(item->size, sizeof(number)));
	switch (item->form) {
	case FETCH_FORM_UNSIGNED:
		return put_unsigned(r->out, number);
	case FETCH_FORM_SIGNED:
		return put_signed(r->out, number);
	case FETCH_FORM_HEX:
		return put_hex(r->out, number, r->json);
	case FETCH_FORM_FLOAT:
		return put_float(r->out, number, item->detail == sizeof(float), r->json);
	case FETCH_FORM_ENUM:
		return put_enum(r->out, r->probe, item->detail, number, r->json);
	case FETCH_FORM_UTF8 ... FETCH_FORM_BYTES:
		return put_text(r->out, (const char *)payload, item->size,
				item->detail && item->form != FETCH_FORM_BYTES, r->json);
	default:
		if (item->form != FETCH_FORM_LITERAL || item->detail >= r->program->strings.count)
			return buffer_puts(r->out, "null");
		const char *text = r->program->strings.items[item->detail];
		if (item->field != COLUMN_VALUE)
			return put_name(r->out, text, r->json);
		put_text(r->out, text, strlen(text), false, r->json);
	}
}

static void put_parts(const struct renderer *r, const char *brackets, unsigned depth);

// Text has Some(1) and Move{x=1}. JSON has {"Some":1}, {"Pair":[1,2]} and {"Move":{"x":1}}.
static void put_variant(const struct renderer *r, const struct fetch_item *name,
			const uint8_t *payload, unsigned depth)
{
	struct fetch_item open = {0};
	buffer_puts(r->out, r->json ? "{" : "");
	put_item(r, name, payload);
	buffer_puts(r->out, r->json ? ":" : "");
	fetch_output_next(r->output, &open, &payload);
	const char *of_tuple = !r->json ? "()" : open.detail == 1 ? "" : "[]";
	put_parts(r, open.field == COLUMN_OPEN_STRUCT ? "{}" : of_tuple, depth);
	buffer_puts(r->out, r->json ? "}" : "");
}

static void put_value(const struct renderer *r, const struct fetch_item *item,
		      const uint8_t *payload, unsigned depth)
{
	bool is_struct = item->field == COLUMN_OPEN_STRUCT;
	if ((is_struct || item->field == COLUMN_OPEN_LIST) && depth < MAX_NESTING)
		put_parts(r, is_struct ? "{}" : "[]", depth + 1);
	else if (item->field == COLUMN_VARIANT && depth < MAX_NESTING)
		put_variant(r, item, payload, depth + 1);
	else
		put_item(r, item, payload);
}

static void put_parts(const struct renderer *r, const char *brackets, unsigned depth)
{
	struct fetch_item item = {0};
	const uint8_t *payload;
	const char *separator = "";
	if (*brackets)
		buffer_putc(r->out, brackets[0]);
	while (fetch_output_next(r->output, &item, &payload) && item.field != COLUMN_CLOSE) {
		buffer_puts(r->out, separator);
		put_value(r, &item, payload, depth);
		if (item.field == COLUMN_MEMBER_NAME)
			separator = r->json ? ":" : "=";
		else
			separator = r->json ? "," : ", ";
	}
	enum column_cut cut = item.field == COLUMN_CLOSE ? item.detail : COLUMN_WHOLE;
	if (r->json ? cut == COLUMN_CUT_SLICE : cut != COLUMN_WHOLE)
		buffer_printf(r->out, r->json ? "%s\"...\"" : "%s...", separator);
	if (*brackets)
		buffer_putc(r->out, brackets[1]);
}

// Appends the next value of a point's output, or null if that has run out.
static void render_value(const struct probe *probe, const struct fetch_program *program,
			 struct fetch_output *output, bool json, struct buffer *out)
{
	struct fetch_item item;
	const uint8_t *payload;
	if (fetch_output_next(output, &item, &payload))
		put_value(&(struct renderer){.probe = probe,
					     .program = program,
					     .output = output,
					     .json = json,
					     .out = out},
			  &item, payload, 0);
	else
		buffer_puts(out, "null");
}

void render_columns(const struct live_point *live, size_t count, struct fetch_output *output,
		    bool json, struct buffer *out)
{
	for (size_t i = 0; i < count; i++) {
		if (i)
			buffer_putc(out, json ? ',' : ' ');
		put_name(out, live->columns->items[i].name, json);
		buffer_putc(out, json ? ':' : '=');
		render_value(live->probe, &live->program, output, json, out);
	}
}

static void put_frame(const char *text, bool json, struct buffer *out)
{
	if (!json)
		buffer_puts(out, "        ");
	else if (out->data[out->size - 1] != '[')
		buffer_putc(out, ',');
	put_name(out, text, json);
	if (!json)
		buffer_putc(out, '\n');
}

void render_stack(const struct profile *profile, struct profile_entry stack,
		  const struct render_style *style, struct buffer *out)
{
	AUTO(stack_text)
	struct stack_text text = stack_text_of(profile, stack, &style->stacks, false);
	if (style->json)
		buffer_putc(out, '[');
	for (size_t i = 0, count = text.frames.count; i < count; i++)
		put_frame(text.frames.items[style->json ? count - 1 - i : i], style->json, out);
	if (style->json)
		buffer_putc(out, ']');
}

void render_labels(const struct labels *labels, struct buffer *out)
{
	for (size_t i = 0; i < labels->other_count; i++) {
		buffer_puts(out, i ? "," : ",\"labels\":{");
		put_name(out, labels->others[i].key, true);
		buffer_putc(out, ':');
		put_name(out, labels->others[i].value, true);
	}
	buffer_puts(out, labels->other_count ? "}" : "");
}

static void put_json_hit(const struct live_point *live, const struct hit_record *record,
			 struct fetch_output *output, const char *stack, const char *labels,
			 struct buffer *out)
{
	buffer_puts(out, "{\"time_ns\":");
	put_unsigned(out, record->time_ns);
	buffer_puts(out, ",\"pid\":");
	put_unsigned(out, record->pid);
	buffer_puts(out, ",\"tid\":");
	put_unsigned(out, record->tid);
	buffer_puts(out, ",\"comm\":");
	text_put_json(out, record->comm, strnlen(record->comm, COMM_SIZE));
	buffer_puts(out, ",\"probe\":");
	put_name(out, live->point->label, true);
	buffer_puts(out, ",\"args\":{");
	render_columns(live, live->columns->count, output, true, out);
	buffer_puts(out, point_has_duration(live->point) ? "},\"duration_ns\":" : "}");
	if (point_has_duration(live->point) && record->duration_ns)
		put_unsigned(out, record->duration_ns);
	else if (point_has_duration(live->point))
		buffer_puts(out,
			    record->kind == HIT_TAIL_CALL ? "null,\"tail_call\":true" : "null");
	buffer_puts(out, labels);
	if (stack) {
		buffer_puts(out, ",\"stack\":");
		buffer_puts(out, *stack ? stack : "null");
	}
	buffer_puts(out, "}\n");
}

static void put_left(struct buffer *out, const char *text, size_t size, int width)
{
	size_t start = out->size;
	text_put_printable(out, text, size);
	size_t blanks = 1 + MAX(width - (int)(out->size - start), 0);
	memset(buffer_extend(out, blanks), ' ', blanks);
}

void render_duration(uint64_t ns, struct buffer *out)
{
	uint64_t unit = ns >= NS_PER_SECOND ? NS_PER_SECOND
			: ns >= NS_PER_MS   ? NS_PER_MS
					    : NS_PER_US;
	put_unsigned(out, ns / unit);
	buffer_putc(out, '.');
	put_padded(out, ns % unit / (unit / 1000), 3, '0');
	buffer_puts(out, unit == NS_PER_SECOND ? " s" : unit == NS_PER_MS ? " ms" : " us");
}

static void put_duration(struct buffer *out, uint64_t ns)
{
	buffer_putc(out, '(');
	render_duration(ns, out);
	buffer_putc(out, ')');
}

void render_heading(struct hit_layout *layout, struct buffer *out)
{
	buffer_printf(out, "%11s %-*s %*s %*s %-*s ARGUMENTS\n", "TIME", COMM_WIDTH, "COMM",
		      ID_WIDTH, "PID", ID_WIDTH, "TID", layout->label_width, "PROBE");
	layout->has_heading = true;
}

static void put_text_hit(const struct live_point *live, const struct hit_record *record,
			 struct fetch_output *output, struct hit_layout *layout, struct buffer *out)
{
	const char *label = live->point->label;
	uint64_t since = record->time_ns - MIN(layout->start_ns, record->time_ns);
	layout->label_width = MAX(layout->label_width, (int)strlen(label));
	if (!layout->has_heading)
		render_heading(layout, out);
	put_padded(out, since / NS_PER_SECOND, 4, ' ');
	buffer_putc(out, '.');
	put_padded(out, since % NS_PER_SECOND / NS_PER_US, 6, '0');
	buffer_putc(out, ' ');
	put_left(out, record->comm, strnlen(record->comm, COMM_SIZE), COMM_WIDTH);
	put_padded(out, record->pid, ID_WIDTH, ' ');
	put_padded(out, record->tid, ID_WIDTH + 1, ' ');
	buffer_putc(out, ' ');
	put_left(out, label, strlen(label), layout->label_width);
	render_columns(live, live->columns->count, output, false, out);
	buffer_puts(out, live->columns->count ? " " : "");
	if (record->kind == HIT_TAIL_CALL)
		buffer_puts(out, "(tail call)");
	else if (record->duration_ns)
		put_duration(out, record->duration_ns);
	size_t end = out->size;
	while (out->data[end - 1] == ' ')
		end--;
	buffer_truncate(out, end);
	buffer_putc(out, '\n');
}

void render_hit(const struct live_point *live, const struct hit_record *record, size_t size,
		const char *stack, bool json, struct hit_layout *layout, struct buffer *out)
{
	struct fetch_output output = {(const uint8_t *)(record + 1), size - sizeof(*record)};
	if (json)
		return put_json_hit(live, record, &output, stack, layout->labels ?: "", out);
	put_text_hit(live, record, &output, layout, out);
	if (stack)
		buffer_puts(out, *stack ? stack : "        [stack lost]\n");
}
