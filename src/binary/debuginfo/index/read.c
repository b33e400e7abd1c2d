// The index is used in place. It may come from another host, so every offset and count is checked.
#include "base/cursor.h"
#include "base/util.h"
#include "binary/debuginfo/convention/convention.h"
#include "binary/debuginfo/index/format.h"
#include "binary/debuginfo/name_table.h"

struct index_reader {
	struct debuginfo info;
	struct cursor sections[INDEX_SECTION_COUNT];
	struct map types;     // by number
	struct map functions; // by record
	int type_depth;
	uint32_t version;
};

static struct cursor section_at(struct debuginfo *info, enum index_section section, uint64_t offset)
{
	struct cursor c = ((struct index_reader *)info)->sections[section];
	cursor_seek(&c, offset);
	return c;
}

static const char *take_string(struct debuginfo *info, struct cursor *c)
{
	uint64_t offset = cursor_uleb(c);
	const struct cursor *strings = &((struct index_reader *)info)->sections[INDEX_STRINGS];
	return offset && offset < strings->size ? (const char *)strings->data + offset : NULL;
}

// Each element takes a byte at least.
static uint64_t checked_count(struct cursor *c, uint64_t count)
{
	c->overrun |= count > cursor_left(c);
	return c->overrun ? 0 : count;
}

static uint64_t take_count(struct cursor *c)
{
	return checked_count(c, cursor_uleb(c));
}

static const struct type *take_type(struct debuginfo *info, struct cursor *c);

static void complete(struct type *type)
{
	struct debuginfo *info = type->source;
	struct cursor c = section_at(info, INDEX_RECORDS, type->key);
	uint64_t count = take_count(&c);
	if (type->kind == TYPE_ENUM) {
		struct type_enumerator *enumerators =
			arena_alloc(&info->arena, count * sizeof(*enumerators));
		for (uint64_t i = 0; i < count; i++) {
			enumerators[i].name = take_string(info, &c) ?: "";
			enumerators[i].value = cursor_sleb(&c);
		}
		type->enumerators = enumerators;
	} else {
		struct type_member *members = arena_alloc(&info->arena, count * sizeof(*members));
		for (uint64_t i = 0, offset = 0; i < count; i++) {
			members[i].name = take_string(info, &c);
			members[i].type = take_type(info, &c);
			members[i].bit_offset = offset += cursor_uleb(&c);
			uint64_t bits = cursor_uleb(&c);
			members[i].bit_size = bits >> 1;
			members[i].is_base = bits & 1;
			members[i].role = type->has_variants ? cursor_uleb(&c) : MEMBER_FIELD;
			members[i].tag = type->has_variants ? cursor_uleb(&c) : 0;
		}
		type->members = members;
	}
	type->count = c.overrun ? 0 : count;
}

static const struct type *take_type(struct debuginfo *info, struct cursor *from)
{
	struct index_reader *reader = (struct index_reader *)info;
	uint64_t number = (uint32_t)cursor_uleb(from);
	struct cursor row = section_at(info, INDEX_TYPES, number * INDEX_TYPE_SIZE);
	struct cursor c = section_at(info, INDEX_RECORDS, cursor_le32(&row));
	uint64_t kind = cursor_uleb(&c), flags = cursor_uleb(&c);
	const struct type *known = map_pointer(&reader->types, number);
	if (known || row.overrun || kind == TYPE_VOID || kind >= TYPE_KIND_COUNT ||
	    reader->type_depth == TYPE_MAX_NESTING)
		return known ?: &type_void;
	struct type *type = type_create(&info->arena, kind, NULL);
	map_slot(&reader->types, number, NULL)->pointer = type;
	flags_unpack(flags, (bool *[]){INDEX_TYPE_FLAGS(type), NULL});
	type->alignment = cursor_uleb(&c);
	type->name = take_string(info, &c);
	type->size = cursor_uleb(&c);
	reader->type_depth++;
	type->target = take_type(info, &c);
	reader->type_depth--;
	type->source = info;
	type->key = c.pos;
	if (kind == TYPE_ARRAY)
		type->count = cursor_uleb(&c);
	else if (kind == TYPE_ENUM || kind == TYPE_STRUCT || kind == TYPE_UNION ||
		 kind == TYPE_FUNCTION)
		type->complete = complete;
	return type;
}

static const struct type *read_type(struct debuginfo *info, uint64_t key)
{
	struct cursor c = section_at(info, INDEX_RECORDS, key);
	return take_type(info, &c);
}

static struct location_piece take_piece(struct debuginfo *info, struct cursor *c)
{
	struct location_piece piece = {cursor_uleb(c)};
	piece.bit_size = cursor_uleb(c) - 1;
	uint64_t shape = cursor_uleb(c);
	piece.in_memory = shape & 1;
	piece.op_count = checked_count(c, shape >> 1);
	c->overrun |= !piece.op_count;
	struct location_op *ops = arena_alloc(&info->arena, piece.op_count * sizeof(*ops));
	for (size_t i = 0; i < piece.op_count; i++) {
		uint64_t code = cursor_uleb(c);
		c->overrun |= code >= LOCATION_EXIT_REGISTER;
		ops[i] = (struct location_op){code % LOCATION_OPCODE_COUNT, cursor_sleb(c)};
	}
	piece.ops = ops;
	return piece;
}

static struct location take_location(struct debuginfo *info, struct cursor *c, uint64_t start,
				     uint64_t end)
{
	AUTO(vec) VEC(struct location_piece) pieces = {0};
	for (uint64_t count = take_count(c); count && !c->overrun; count--)
		vec_push(&pieces, take_piece(info, c));
	return (struct location){start, end, KEEP(info, &pieces), c->overrun ? 0 : pieces.count};
}

static const struct variable *read_global(struct debuginfo *info, uint64_t key)
{
	struct cursor c = section_at(info, INDEX_RECORDS, key);
	struct variable global = {take_string(info, &c), .is_blanket = true, .location_count = 1};
	global.type = take_type(info, &c);
	struct location location = take_location(info, &c, 0, UINT64_MAX);
	global.locations = arena_memdup(&info->arena, &location, sizeof(location));
	return global.name ? arena_memdup(&info->arena, &global, sizeof(global)) : NULL;
}

static void take_ranges(struct cursor *c, struct function *function)
{
	AUTO(vec) struct code_ranges ranges = {0};
	for (uint64_t count = take_count(c), end = function->entry; count && !c->overrun; count--) {
		uint64_t start = end + cursor_sleb(c);
		end = start + cursor_uleb(c);
		vec_push(&ranges, (struct code_range){start, end});
	}
	code_ranges_normalize(&ranges);
	function->ranges = KEEP(function->info, &ranges);
	function->range_count = ranges.count;
}

static const struct function *function_at_record(struct debuginfo *info, uint64_t record,
						 bool must_be_real)
{
	struct index_reader *reader = (struct index_reader *)info;
	const struct function *known = map_pointer(&reader->functions, record);
	if (known)
		return must_be_real && known->inline_depth ? NULL : known;
	struct cursor c = section_at(info, INDEX_RECORDS, record);
	struct function *function = ARENA_NEW(&info->arena, struct function);
	*function = (struct function){take_string(info, &c) ?: "", .real = function, .info = info};
	function->linkage_name = take_string(info, &c);
	uint64_t flags = cursor_uleb(&c);
	flags_unpack(flags, (bool *[]){INDEX_FUNCTION_FLAGS(function), NULL});
	function->inline_depth = cursor_uleb(&c);
	if (function->inline_depth)
		function->real = must_be_real
					 ? NULL
					 : function_at_record(info, record - cursor_uleb(&c), true);
	if (!function->real)
		return NULL;
	function->entry = function->real->entry + cursor_uleb(&c);
	take_ranges(&c, function);
	function->key = c.pos;
	return c.overrun ? NULL : (map_slot(&reader->functions, record, NULL)->pointer = function);
}

static const struct function *read_function(struct debuginfo *info, uint64_t key)
{
	return function_at_record(info, key, false);
}

// Version 1 has Go's results among the parameters, where only the unnamed ones can be told apart,
// and its parameters' locations are the compiler's own.
static void adapt_version_1(const struct function *function, struct function_body *body)
{
	struct function_signature *signature = &body->signature;
	if (ends_with(signature->file ?: "", ".rs"))
		signature->language = LANGUAGE_RUST;
	size_t count = 0;
	while (count < signature->parameter_count && *signature->parameters[count].name != '~')
		count++;
	if (count == signature->parameter_count || !streq(signature->parameters[count].name, "~r0"))
		return;
	signature->language = LANGUAGE_GO;
	signature->result = go_results_type(function->info, signature->parameters + count,
					    signature->parameter_count - count);
	signature->parameter_count = count;
	body->uses_only_stack = function->info->arch->word_size < 8;
	body->entry_locations = NULL;
}

static void read_body(const struct function *function, struct function_body *body)
{
	struct debuginfo *info = function->info;
	struct function_signature *signature = &body->signature;
	struct cursor c = section_at(info, INDEX_RECORDS, function->key);
	body->unit = take_string(info, &c);
	signature->file = take_string(info, &c);
	signature->line = cursor_uleb(&c);
	signature->result = take_type(info, &c);
	bool is_version_1 = ((struct index_reader *)info)->version == 1;
	uint64_t flags = cursor_uleb(&c), compiler = is_version_1 ? 0 : cursor_uleb(&c);
	uint64_t count = take_count(&c);
	signature->language = compiler % LANGUAGE_ROOM < LANGUAGE_COUNT ? compiler % LANGUAGE_ROOM
									: LANGUAGE_OTHER;
	signature->compiler_version = compiler / LANGUAGE_ROOM;
	flags_unpack(flags, (bool *[]){INDEX_BODY_FLAGS(body), NULL});
	struct variable *parameters = arena_alloc(&info->arena, count * sizeof(*parameters));
	struct location *locations = arena_alloc(&info->arena, count * sizeof(*locations));
	for (uint64_t i = 0; i < count; i++) {
		parameters[i] = (struct variable){take_string(info, &c) ?: "", .function = function,
						  .is_parameter = true, .locations = &locations[i],
						  .location_count = 1};
		parameters[i].type = take_type(info, &c);
		locations[i] = take_location(info, &c, function->entry, function->entry + 1);
	}
	signature->parameters = parameters;
	signature->parameter_count = c.overrun ? 0 : count;
	body->entry_locations = locations;
	if (is_version_1)
		adapt_version_1(function, body);
}

// How many rows of a table start with a number below `key`.
static size_t rows_below(struct debuginfo *info, enum index_section section, uint64_t key)
{
	size_t row_size = section == INDEX_SPANS ? INDEX_SPAN_SIZE : INDEX_NAME_SIZE;
	size_t low = 0, high = section_at(info, section, 0).size / row_size;
	while (low < high) {
		size_t middle = (low + high) / 2;
		struct cursor row = section_at(info, section, middle * row_size);
		if (cursor_le(&row, section == INDEX_SPANS ? 8 : 4) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void functions_near(struct debuginfo *info, uint64_t address, struct function_list *out)
{
	size_t after = rows_below(info, INDEX_SPANS, address + 1);
	if (!after)
		return;
	struct cursor span = section_at(info, INDEX_SPANS, (after - 1) * INDEX_SPAN_SIZE + 8);
	uint64_t end = cursor_le64(&span), group = cursor_le32(&span);
	struct cursor c = section_at(info, INDEX_RECORDS, group);
	for (uint64_t count = address < end ? take_count(&c) : 0; count; count--) {
		const struct function *function = read_function(info, group - cursor_uleb(&c));
		if (function)
			vec_push(out, function);
	}
}

// A name's key is the offset of what follows it in its record.
static void read_names(struct debuginfo *info, enum debuginfo_name_kind kind, const char *leaf,
		       struct name_list *out)
{
	uint32_t wanted = leaf ? name_hash(leaf) : 0;
	struct cursor rows =
		section_at(info, INDEX_NAMES + kind,
			   rows_below(info, INDEX_NAMES + kind, wanted) * INDEX_NAME_SIZE);
	while (cursor_left(&rows) >= INDEX_NAME_SIZE && (cursor_le32(&rows) == wanted || !leaf)) {
		struct cursor c = section_at(info, INDEX_RECORDS, cursor_le32(&rows));
		struct name name = {take_string(info, &c)};
		name.scope = take_string(info, &c);
		name.linkage = take_string(info, &c);
		name.unit = take_string(info, &c);
		name.is_external = cursor_uleb(&c);
		name.key = c.pos;
		if (name.leaf && !c.overrun)
			vec_push(out, name);
	}
}

static void destroy(struct debuginfo *info)
{
	struct index_reader *reader = (struct index_reader *)info;
	map_drop(&reader->types);
	map_drop(&reader->functions);
}

bool index_is_outdated(const void *data, size_t size)
{
	struct cursor c = cursor_over(data, size);
	return cursor_le32(&c) < INDEX_VERSION;
}

struct error *debuginfo_from_index(const void *data, size_t size, struct object *object,
				   struct debuginfo **ret)
{
	static const struct debuginfo_source source = {.format = DEBUGINFO_INDEX,
						       .names = read_names,
						       .type = read_type,
						       .global = read_global,
						       .function = read_function,
						       .functions_near = functions_near,
						       .read_body = read_body,
						       .destroy = destroy};
	struct cursor c = cursor_over(data, size);
	uint32_t version = cursor_le32(&c), machine = cursor_le32(&c), is_kernel = cursor_le32(&c);
	struct cursor sizes = cursor_slice(&c, INDEX_SECTION_COUNT * sizeof(uint32_t));
	if (!c.overrun && (!version || version > INDEX_VERSION))
		return error_create(
			ERROR_UNSUPPORTED,
			"the cached debuginfo has version %u, and this truestack reads up to %d",
			version, INDEX_VERSION);
	struct index_reader reader = {{&source, object, arch_of_machine(machine), is_kernel},
				      .version = version};
	for (int i = 0; i < INDEX_SECTION_COUNT; i++)
		reader.sections[i] = cursor_slice(&c, cursor_le32(&sizes));
	TRY(cursor_error(&c, "the cached debuginfo"));
	const struct cursor *strings = &reader.sections[INDEX_STRINGS];
	if (!reader.info.arch || !strings->size || strings->data[strings->size - 1])
		return error_create(ERROR_CORRUPT, "the cached debuginfo is damaged");
	*ret = xmemdup(&reader, sizeof(reader));
	return NULL;
}
