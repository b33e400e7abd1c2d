#include "profile/export/otlp_tables.h"

#include "base/text.h"
#include "base/util.h"

enum { TRACE_ID_SIZE = 16, SPAN_ID_SIZE = 8 };

// *ret_slot is where to put the entry if it is new, and otherwise NULL.
static int32_t find(struct otlp_table *table, const void *key, size_t size, void ***ret_slot)
{
	uint32_t index = intern(&table->keys, key, size);
	*ret_slot = index == table->entries.count ? vec_push(&table->entries, NULL) : NULL;
	return (int32_t)index;
}

static void begin(struct otlp_table *table, void *empty)
{
	void **slot;
	find(table, "", 0, &slot);
	table->entries.items[0] = empty;
}

void otlp_tables_init(struct otlp_tables *t, const struct profile *profile)
{
	*t = (struct otlp_tables){profile};
	begin(&t->strings, "");
	begin(&t->mappings, OTLP_NEW(t, Mapping, mapping));
	begin(&t->locations, OTLP_NEW(t, Location, location));
	begin(&t->functions, OTLP_NEW(t, Function, function));
	begin(&t->links, OTLP_NEW(t, Link, link));
	begin(&t->attributes, OTLP_NEW(t, Attribute, attribute));
	begin(&t->stacks, OTLP_NEW(t, Stack, stack));
}

void otlp_tables_drop(struct otlp_tables *t)
{
	struct otlp_table *all[] = {&t->strings, &t->mappings,	 &t->locations, &t->functions,
				    &t->links,	 &t->attributes, &t->stacks,	NULL};
	for (struct otlp_table **table = all; *table; table++) {
		interner_drop(&(*table)->keys);
		vec_drop(&(*table)->entries);
	}
	arena_drop(&t->arena);
}

// A receiver refuses a request that has invalid UTF-8.
static char *printable(struct otlp_tables *t, const char *text)
{
	AUTO(buffer) struct buffer valid = {0};
	text_put_printable(&valid, text, strlen(text));
	return arena_strdup(&t->arena, buffer_text(&valid));
}

int32_t otlp_string(struct otlp_tables *t, const char *text)
{
	void **slot;
	int32_t index = find(&t->strings, text, strlen(text), &slot);
	if (slot)
		*slot = printable(t, text);
	return index;
}

Otlp__Value *otlp_value(struct otlp_tables *t, const char *text, int64_t number)
{
	Otlp__Value *value = OTLP_NEW(t, Value, value);
	value->kind_case = text ? OTLP__VALUE__KIND_TEXT : OTLP__VALUE__KIND_NUMBER;
	if (text)
		value->text = printable(t, text);
	else
		value->number = number;
	return value;
}

int32_t otlp_attribute(struct otlp_tables *t, const char *key, const char *text, int64_t number)
{
	uint64_t identity[] = {otlp_string(t, key), text ? hash_string(text) : 0, number};
	void **slot;
	int32_t index = find(&t->attributes, identity, sizeof(identity), &slot);
	if (slot) {
		Otlp__Attribute *attribute = *slot = OTLP_NEW(t, Attribute, attribute);
		attribute->key_string = (int32_t)identity[0];
		attribute->value = otlp_value(t, text, number);
	}
	return index;
}

static int32_t *one_attribute(struct otlp_tables *t, const char *key, const char *text)
{
	int32_t index = otlp_attribute(t, key, text, 0);
	return arena_memdup(&t->arena, &index, sizeof(index));
}

// Addresses are link-time ones, so each mapping starts at 0.
static int32_t mapping_of(struct otlp_tables *t, const struct frame *frame)
{
	if (!*frame->module)
		return 0;
	const char *identity[] = {frame->module, frame->build_id}; // a profile has one copy of each
	void **slot;
	int32_t index = find(&t->mappings, identity, sizeof(identity), &slot);
	if (slot)
		*slot = OTLP_NEW(t, Mapping, mapping);
	Otlp__Mapping *mapping = t->mappings.entries.items[index];
	mapping->file_string = otlp_string(t, frame->module);
	mapping->limit = MAX(mapping->limit, add_weights(frame->address, 1));
	if (slot && *frame->build_id) {
		mapping->n_attributes = 1;
		mapping->attributes =
			one_attribute(t, "process.executable.build_id.gnu", frame->build_id);
	}
	return index;
}

static Otlp__Line *line_of(struct otlp_tables *t, const struct frame *frame)
{
	int32_t identity[] = {otlp_string(t, frame->name), otlp_string(t, frame->file),
			      (int32_t)frame->first_line};
	void **slot;
	Otlp__Line *line = OTLP_NEW(t, Line, line);
	line->function = find(&t->functions, identity, sizeof(identity), &slot);
	line->line = frame->line;
	if (slot) {
		Otlp__Function *function = *slot = OTLP_NEW(t, Function, function);
		function->name_string = identity[0];
		function->file_string = identity[1];
		function->first_line = frame->first_line;
	}
	return line;
}

// The protocol has words of its own for some runtimes. Others go by their recipe's name.
static const char *frame_type(const struct frame *frame)
{
	static const char *const words[][2] = {
		{"python", "cpython"}, {"hotspot", "jvm"}, {"v8", "v8js"}, {"erlang", "beam"}};
	if (frame->kind < FRAME_SCRIPT)
		return frame->kind == FRAME_KERNEL ? "kernel" : "native";
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (streq(frame->runtime, words[i][0]))
			return words[i][1];
	bool is_recipe = *frame->runtime && !strchr(frame->runtime, '='); // and not a --frame flag
	return is_recipe ? frame->runtime : frame->kind == FRAME_JIT ? "jit" : "script";
}

// frames[0] is the innermost, and all but the last are inlined.
static Otlp__Location *location_for(struct otlp_tables *t, const struct frame *const *frames,
				    size_t count)
{
	Otlp__Location *location = OTLP_NEW(t, Location, location);
	location->mapping = mapping_of(t, frames[0]);
	location->address = frames[0]->address;
	location->n_lines = count;
	location->lines = arena_alloc(&t->arena, count * sizeof(void *));
	for (size_t i = 0; i < count; i++)
		location->lines[i] = line_of(t, frames[i]);
	location->n_attributes = 1;
	location->attributes = one_attribute(t, "profile.frame.type", frame_type(frames[0]));
	return location;
}

// A root that every viewer shows.
static int32_t incomplete_mark(struct otlp_tables *t, const char *reason)
{
	AUTO(heap) char *name = xasprintf(INCOMPLETE_PREFIX "%s]", reason);
	const struct frame *mark = &(struct frame){.name = name, .file = "", .module = ""};
	void **slot;
	int32_t index = find(&t->locations, name, strlen(name), &slot);
	if (slot)
		*slot = location_for(t, &mark, 1);
	return index;
}

int32_t otlp_stack(struct otlp_tables *t, uint32_t path, const char *incomplete)
{
	AUTO(vec) struct id_vec ids = {0};
	AUTO(vec) VEC(const struct frame *) run = {0};
	AUTO(vec) VEC(int32_t) locations = {0};
	void **slot;
	profile_path_frames(t->profile, path, &ids);
	vec_for_each(id, &ids) {
		const struct frame *frame = *vec_push(&run, profile_frame_at(t->profile, *id));
		const struct frame *caller =
			id == vec_last(&ids) ? NULL : profile_frame_at(t->profile, id[1]);
		if (frame->kind == FRAME_INLINED && caller && caller->address == frame->address &&
		    caller->module == frame->module)
			continue;
		vec_push(&locations,
			 find(&t->locations, run.items, run.count * sizeof(void *), &slot));
		if (slot)
			*slot = location_for(t, run.items, run.count);
		run.count = 0;
	}
	if (*incomplete)
		vec_push(&locations, incomplete_mark(t, incomplete));
	if (!locations.count)
		return 0;
	int32_t index = find(&t->stacks, locations.items, locations.count * sizeof(int32_t), &slot);
	if (slot) {
		Otlp__Stack *stack = *slot = OTLP_NEW(t, Stack, stack);
		stack->n_locations = locations.count;
		stack->locations = OTLP_KEEP(t, &locations);
	}
	return index;
}

static bool parse_id(const char *hex, uint8_t *out, size_t size)
{
	if (strlen(hex) != 2 * size || hex[strspn(hex, "0123456789abcdef")])
		return false;
	for (size_t i = 0; i < size; i++)
		out[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
	return true;
}

int32_t otlp_link(struct otlp_tables *t, const char *trace_id, const char *span_id)
{
	uint8_t ids[TRACE_ID_SIZE + SPAN_ID_SIZE];
	if (!parse_id(trace_id, ids, TRACE_ID_SIZE) ||
	    !parse_id(span_id, ids + TRACE_ID_SIZE, SPAN_ID_SIZE))
		return 0;
	void **slot;
	int32_t index = find(&t->links, ids, sizeof(ids), &slot);
	if (slot) {
		uint8_t *kept = arena_memdup(&t->arena, ids, sizeof(ids));
		Otlp__Link *link = *slot = OTLP_NEW(t, Link, link);
		link->trace_id = (ProtobufCBinaryData){TRACE_ID_SIZE, kept};
		link->span_id = (ProtobufCBinaryData){SPAN_ID_SIZE, kept + TRACE_ID_SIZE};
	}
	return index;
}

Otlp__Dictionary *otlp_dictionary(struct otlp_tables *t)
{
	Otlp__Dictionary *dictionary = OTLP_NEW(t, Dictionary, dictionary);
#define SET(table)                                       \
	(dictionary->n_##table = t->table.entries.count, \
	 dictionary->table = (void *)t->table.entries.items)
	SET(strings), SET(mappings), SET(locations), SET(functions);
	SET(links), SET(attributes), SET(stacks);
#undef SET
	return dictionary;
}
