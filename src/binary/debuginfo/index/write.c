#include "base/util.h"
#include "binary/debuginfo/index/format.h"
#include "binary/debuginfo/index/type_classes.h"
#include "binary/debuginfo/name_table.h"

// A row of a sorted table.
struct index_row {
	uint64_t key, end;
	uint32_t record;
};
struct rows VEC_OF(struct index_row);

struct index_writer {
	struct debuginfo *info;
	struct buffer sections[INDEX_SECTION_COUNT];
	struct rows rows[INDEX_SECTION_COUNT];
	struct buffer *records;
	struct interner strings;
	VEC(uint32_t) string_offsets;
	struct type_classes classes;
	struct name_list names[DEBUGINFO_NAME_KIND_COUNT];
	struct variable_list globals; // one for each name
	struct function_list functions;
};

static void writer_drop(struct index_writer *w)
{
	for (int i = 0; i < INDEX_SECTION_COUNT; i++) {
		buffer_drop(&w->sections[i]);
		vec_drop(&w->rows[i]);
	}
	for (int kind = 0; kind < DEBUGINFO_NAME_KIND_COUNT; kind++)
		vec_drop(&w->names[kind]);
	interner_drop(&w->strings);
	vec_drop(&w->string_offsets);
	type_classes_drop(&w->classes);
	vec_drop(&w->globals);
	vec_drop(&w->functions);
}

static void put(struct index_writer *w, uint64_t number)
{
	buffer_put_uleb(w->records, number);
}

static void put_string(struct index_writer *w, const char *text)
{
	uint32_t id = text ? intern_string(&w->strings, text) : 0;
	if (text && id == w->string_offsets.count) {
		vec_push(&w->string_offsets, w->sections[INDEX_STRINGS].size);
		buffer_append(&w->sections[INDEX_STRINGS], text, strlen(text) + 1);
	}
	put(w, text ? w->string_offsets.items[id] : 0);
}

static void put_type(struct index_writer *w, const struct type *type)
{
	put(w, type_class(&w->classes, type));
}

static void put_location(struct index_writer *w, const struct location *location)
{
	put(w, location ? location->piece_count : 0);
	for (size_t i = 0; location && i < location->piece_count; i++) {
		const struct location_piece *piece = &location->pieces[i];
		put(w, piece->bit_offset);
		put(w, piece->bit_size + 1U);
		put(w, piece->op_count << 1 | piece->in_memory);
		for (const struct location_op *op = piece->ops; op < piece->ops + piece->op_count;
		     op++) {
			put(w, op->code);
			buffer_put_sleb(w->records,
					op->code == LOCATION_ENTRY_PARAMETER ? 0 : op->value);
		}
	}
}

static void write_type(struct index_writer *w, const struct type *type)
{
	buffer_put_le(&w->sections[INDEX_TYPES], w->records->size, INDEX_TYPE_SIZE);
	uint64_t flags = flags_pack((const bool *[]){INDEX_TYPE_FLAGS(type), NULL});
	put(w, type->kind);
	put(w, flags);
	put(w, type->alignment);
	put_string(w, type->name);
	put(w, type->size);
	put_type(w, type->target);
	put(w, type->count);
	for (uint64_t i = 0, offset = 0; type->members && i < type->count; i++) {
		const struct type_member *member = &type->members[i];
		put_string(w, member->name);
		put_type(w, member->type);
		put(w, member->bit_offset - offset);
		put(w, (uint64_t)member->bit_size << 1 | member->is_base);
		if (type->has_variants) {
			put(w, member->role);
			put(w, member->tag);
		}
		offset = member->bit_offset;
	}
	for (uint64_t i = 0; type->enumerators && i < type->count; i++) {
		put_string(w, type->enumerators[i].name);
		buffer_put_sleb(w->records, type->enumerators[i].value);
	}
}

// What the name is of follows it.
static void write_name(struct index_writer *w, enum debuginfo_name_kind kind,
		       const struct name *name)
{
	vec_push(&w->rows[INDEX_NAMES + kind],
		 (struct index_row){name_hash(name->leaf), .record = w->records->size});
	put_string(w, name->leaf);
	put_string(w, name->scope);
	put_string(w, name->linkage);
	put_string(w, name->unit);
	put(w, name->is_external);
}

static uint64_t hash_name(const struct name *name)
{
	return hash_bytes(name->leaf, strlen(name->leaf), hash_string(name->scope ?: ""));
}

// A name that means one type throughout the program is written once, with no unit.
static void write_type_names(struct index_writer *w, enum debuginfo_name_kind kind)
{
	enum { VARIES = INT32_MAX, WRITTEN = VARIES - 1 };
	AUTO(map) struct map meanings = {0};
	vec_for_each(name, &w->names[kind]) {
		bool is_new;
		uint32_t class = type_class(&w->classes, w->info->source->type(w->info, name->key));
		union map_value *meaning = map_slot(&meanings, hash_name(name), &is_new);
		meaning->number = is_new || meaning->number == class ? class : VARIES;
	}
	vec_for_each(name, &w->names[kind]) {
		union map_value *meaning = map_find(&meanings, hash_name(name));
		if (meaning->number == WRITTEN)
			continue;
		if (meaning->number != VARIES) {
			meaning->number = WRITTEN;
			name->unit = NULL;
		}
		write_name(w, kind, name);
		put_type(w, w->info->source->type(w->info, name->key));
	}
}

static void write_globals(struct index_writer *w)
{
	for (size_t i = 0; i < w->globals.count; i++) {
		const struct variable *global = w->globals.items[i];
		if (!global)
			continue;
		write_name(w, DEBUGINFO_GLOBAL, &w->names[DEBUGINFO_GLOBAL].items[i]);
		put_string(w, global->name);
		put_type(w, global->type);
		put_location(w, global->is_blanket && global->location_count ? global->locations
									     : NULL);
	}
}

static void write_body(struct index_writer *w, const struct function *function)
{
	const struct function_body *body = function_body(function);
	const struct function_signature *signature = &body->signature;
	put_string(w, body->unit);
	put_string(w, signature->file);
	put(w, signature->line);
	put_type(w, signature->result);
	put(w, flags_pack((const bool *[]){INDEX_BODY_FLAGS(body), NULL}));
	put(w, signature->compiler_version * (uint64_t)LANGUAGE_ROOM + signature->language);
	put(w, signature->parameter_count);
	for (size_t i = 0; i < signature->parameter_count; i++) {
		put_string(w, signature->parameters[i].name);
		put_type(w, signature->parameters[i].type);
		put_location(w, parameter_entry_location(&signature->parameters[i]));
	}
}

// Returns its record. `real` is that of the function which an inlined copy is in.
static uint32_t write_function(struct index_writer *w, const struct function *function,
			       uint32_t real)
{
	const char *leaf = name_leaf(function->name);
	AUTO(heap)
	char *scope =
		leaf == function->name ? NULL : xstrndup(function->name, leaf - function->name - 2);
	write_name(w, DEBUGINFO_FUNCTION, &(struct name){leaf, scope, function->linkage_name});
	uint32_t record = w->records->size;
	uint64_t flags = flags_pack((const bool *[]){INDEX_FUNCTION_FLAGS(function), NULL});
	put_string(w, function->name);
	put_string(w, function->linkage_name);
	put(w, flags);
	put(w, function->inline_depth);
	if (function->inline_depth)
		put(w, record - real);
	put(w, function->entry - (function->inline_depth ? function->real->entry : 0));
	put(w, function->range_count);
	for (uint64_t i = 0, end = function->entry; i < function->range_count;
	     end = function->ranges[i++].end) {
		buffer_put_sleb(w->records, (int64_t)(function->ranges[i].start - end));
		put(w, function->ranges[i].end - function->ranges[i].start);
	}
	write_body(w, function);
	return record;
}

static int compare_hosts(const struct function *a, const struct function *b)
{
	return COMPARE(a->real->entry, b->real->entry) ?: strcmp(a->real->name, b->real->name);
}

static int compare_functions(const void *left, const void *right)
{
	const struct function *const *a = left, *const *b = right;
	return compare_hosts(*a, *b) ?: COMPARE((*a)->inline_depth, (*b)->inline_depth);
}

// A group is a real function and the copies inlined into it. Returns how many it took.
static size_t write_group(struct index_writer *w, const struct function *const *functions,
			  size_t most)
{
	const struct function *real = functions[0]->real;
	AUTO(vec) struct number_list records = {0};
	vec_push(&records, write_function(w, real, 0));
	size_t taken = 0;
	for (; taken < most && compare_hosts(real, functions[taken]) == 0; taken++)
		if (functions[taken]->inline_depth)
			vec_push(&records, write_function(w, functions[taken], records.items[0]));
	uint32_t group = w->records->size;
	for (size_t i = 0; i < real->range_count; i++)
		vec_push(&w->rows[INDEX_SPANS],
			 (struct index_row){real->ranges[i].start, real->ranges[i].end, group});
	put(w, records.count);
	vec_for_each(record, &records)
		put(w, group - *record);
	return taken;
}

static void gather(struct index_writer *w)
{
	struct debuginfo *info = w->info;
	debuginfo_find_functions(info, "*", &w->functions);
	vec_sort(&w->functions, compare_functions);
	for (size_t i = 0; i < w->functions.count * 2; i++) {
		const struct function *function = w->functions.items[i / 2];
		const struct function_signature *signature =
			function_signature(i % 2 ? function : function->real);
		type_classes_add(&w->classes, signature->result);
		for (size_t j = 0; j < signature->parameter_count; j++)
			type_classes_add(&w->classes, signature->parameters[j].type);
	}
	info->source->names(info, DEBUGINFO_GLOBAL, NULL, &w->names[DEBUGINFO_GLOBAL]);
	vec_for_each(name, &w->names[DEBUGINFO_GLOBAL]) {
		const struct variable *global =
			*vec_push(&w->globals, info->source->global(info, name->key));
		type_classes_add(&w->classes, global ? global->type : NULL);
	}
	for (int kind = DEBUGINFO_TYPEDEF; kind < DEBUGINFO_NAME_KIND_COUNT; kind++) {
		info->source->names(info, kind, NULL, &w->names[kind]);
		vec_for_each(name, &w->names[kind])
			type_classes_add(&w->classes, info->source->type(info, name->key));
	}
	type_classes_settle(&w->classes);
}

static int compare_rows(const void *left, const void *right)
{
	const struct index_row *a = left, *b = right;
	return COMPARE(a->key, b->key) ?: COMPARE(a->record, b->record);
}

static void write_table(struct index_writer *w, enum index_section section)
{
	vec_sort(&w->rows[section], compare_rows);
	vec_for_each(row, &w->rows[section]) {
		buffer_put_le(&w->sections[section], row->key, section == INDEX_SPANS ? 8 : 4);
		if (section == INDEX_SPANS)
			buffer_put_le(&w->sections[section], row->end, 8);
		buffer_put_le(&w->sections[section], row->record, 4);
	}
}

struct error *debuginfo_serialize(struct debuginfo *info, struct buffer *out)
{
	AUTO(writer) struct index_writer w = {info};
	w.records = &w.sections[INDEX_RECORDS];
	buffer_putc(&w.sections[INDEX_STRINGS], 0); // offset 0 is no string
	gather(&w);
	vec_for_each(type, &w.classes.examples)
		write_type(&w, *type);
	for (int kind = DEBUGINFO_TYPEDEF; kind < DEBUGINFO_NAME_KIND_COUNT; kind++)
		write_type_names(&w, kind);
	write_globals(&w);
	for (size_t i = 0; i < w.functions.count;)
		i += write_group(&w, w.functions.items + i, w.functions.count - i);
	for (int i = 0; i < INDEX_SECTION_COUNT; i++) {
		write_table(&w, i);
		if (w.sections[i].size > UINT32_MAX)
			return error_create(
				ERROR_UNSUPPORTED,
				"the debuginfo is too large: a part of its index would pass 4 GiB");
	}
	buffer_put_le(out, INDEX_VERSION, 4);
	buffer_put_le(out, info->arch->elf_machine, 4);
	buffer_put_le(out, info->is_kernel, 4);
	for (int i = 0; i < INDEX_SECTION_COUNT; i++)
		buffer_put_le(out, w.sections[i].size, 4);
	for (int i = 0; i < INDEX_SECTION_COUNT; i++)
		buffer_append(out, buffer_text(&w.sections[i]), w.sections[i].size);
	return NULL;
}
