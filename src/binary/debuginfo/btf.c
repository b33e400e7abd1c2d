// BTF has types and prototypes but no addresses: those come from symbols and the convention.
#include "base/util.h"
#include "binary/debuginfo/name_table.h"
#include "binary/symbols/symbols.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>

struct btf_reader {
	struct debuginfo info;
	struct btf *btf;
	struct map types, functions; // by id
	struct name_table tables[DEBUGINFO_NAME_KIND_COUNT];
	bool has_table[DEBUGINFO_NAME_KIND_COUNT];
	int type_depth;
};

static const char *text_at(const struct btf_reader *reader, uint32_t offset)
{
	const char *text = btf__name_by_offset(reader->btf, offset);
	return text && *text ? text : NULL;
}

static struct type_enumerator enumerator_of(const struct btf_reader *reader,
					    const struct btf_type *raw, unsigned i)
{
	if (btf_is_enum64(raw))
		return (struct type_enumerator){text_at(reader, btf_enum64(raw)[i].name_off) ?: "",
						(int64_t)btf_enum64_value(&btf_enum64(raw)[i])};
	return (struct type_enumerator){
		text_at(reader, btf_enum(raw)[i].name_off) ?: "",
		(int64_t)extend_bits(btf_enum(raw)[i].val, 32, btf_kflag(raw))};
}

static bool is_of_kind(const struct btf_type *raw, enum debuginfo_name_kind kind)
{
	switch (kind) {
	case DEBUGINFO_FUNCTION:
		return btf_is_func(raw);
	case DEBUGINFO_GLOBAL:
		return btf_is_var(raw);
	case DEBUGINFO_TYPEDEF:
		return btf_is_typedef(raw) || btf_is_int(raw) || btf_is_float(raw);
	case DEBUGINFO_STRUCT:
		return btf_is_struct(raw);
	case DEBUGINFO_UNION:
		return btf_is_union(raw);
	default:
		return btf_is_any_enum(raw) && btf_vlen(raw);
	}
}

// An enum is listed once under each of its constants, or under its own name.
static void list_names(const struct btf_reader *reader, enum debuginfo_name_kind kind, uint32_t id,
		       struct name_list *out)
{
	const struct btf_type *raw = btf__type_by_id(reader->btf, id);
	for (unsigned i = 0; kind == DEBUGINFO_ENUMERATOR && i < btf_vlen(raw); i++)
		vec_push(out, (struct name){enumerator_of(reader, raw, i).name, .key = id});
	if (kind != DEBUGINFO_ENUMERATOR && text_at(reader, raw->name_off))
		vec_push(out, (struct name){text_at(reader, raw->name_off), .key = id});
}

static void read_names(struct debuginfo *info, enum debuginfo_name_kind kind, const char *leaf,
		       struct name_list *out)
{
	struct btf_reader *reader = (struct btf_reader *)info;
	bool wants_table = leaf && !reader->has_table[kind];
	AUTO(vec) struct name_list all = {0};
	for (uint32_t id = 1; (!leaf || wants_table) && id < btf__type_cnt(reader->btf); id++)
		if (is_of_kind(btf__type_by_id(reader->btf, id), kind))
			list_names(reader, kind, id, leaf ? &all : out);
	if (!leaf)
		return;
	vec_for_each(name, &all)
		name_table_add(&reader->tables[kind], name->leaf, name->key);
	reader->has_table[kind] = true;
	AUTO(vec) struct number_list ids = {0};
	name_table_find(&reader->tables[kind], leaf, &ids);
	vec_for_each(id, &ids)
		list_names(reader, kind, *id, out);
}

static const struct type *read_type(struct debuginfo *info, uint64_t id);

static struct type_member member_of(struct btf_reader *reader, const struct btf_type *raw,
				    unsigned i)
{
	const struct btf_member *stored = &btf_members(raw)[i];
	struct type_member member = {
		text_at(reader, stored->name_off), read_type(&reader->info, stored->type),
		btf_member_bit_offset(raw, i), btf_member_bitfield_size(raw, i)};
	// The older form gives a bit field an integer type of its own.
	const struct btf_type *integer = btf__type_by_id(reader->btf, stored->type);
	if (integer && btf_is_int(integer) && !member.bit_size &&
	    btf_int_bits(integer) != integer->size * 8ULL) {
		member.bit_offset += btf_int_offset(integer);
		member.bit_size = btf_int_bits(integer);
	}
	return member;
}

// A variadic prototype ends with a parameter of type 0.
static unsigned parameter_count(const struct btf_type *prototype)
{
	unsigned count = btf_vlen(prototype);
	return count - (count && !btf_params(prototype)[count - 1].type);
}

static void complete(struct type *type)
{
	struct btf_reader *reader = type->source;
	const struct btf_type *raw = btf__type_by_id(reader->btf, type->key);
	type->count = type->kind == TYPE_FUNCTION ? parameter_count(raw) : btf_vlen(raw);
	if (type->kind == TYPE_ENUM) {
		struct type_enumerator *enumerators =
			arena_alloc(&reader->info.arena, type->count * sizeof(*enumerators));
		for (unsigned i = 0; i < type->count; i++)
			enumerators[i] = enumerator_of(reader, raw, i);
		type->enumerators = enumerators;
		return;
	}
	struct type_member *members =
		arena_alloc(&reader->info.arena, type->count * sizeof(*members));
	for (unsigned i = 0; i < type->count; i++)
		members[i] =
			type->kind == TYPE_FUNCTION
				? (struct type_member){.type = read_type(&reader->info,
									 btf_params(raw)[i].type)}
				: member_of(reader, raw, i);
	type->members = members;
}

// Returns the id of its target.
static uint32_t describe(struct btf_reader *reader, const struct btf_type *raw, struct type *type)
{
	switch (btf_kind(raw)) {
	case BTF_KIND_INT:
		*type = *type_create_integer(&reader->info.arena, type->name, raw->size,
					     btf_int_encoding(raw) & BTF_INT_SIGNED);
		type->is_bool = btf_int_encoding(raw) & BTF_INT_BOOL;
		return 0;
	case BTF_KIND_FLOAT:
		*type = (struct type){TYPE_FLOAT, .name = type->name, .size = raw->size};
		return 0;
	case BTF_KIND_STRUCT:
	case BTF_KIND_UNION:
	case BTF_KIND_ENUM:
	case BTF_KIND_ENUM64:
		type->kind = btf_is_struct(raw)	 ? TYPE_STRUCT
			     : btf_is_union(raw) ? TYPE_UNION
						 : TYPE_ENUM;
		type->is_signed = type->kind == TYPE_ENUM && btf_kflag(raw);
		type->size = raw->size;
		type->complete = complete;
		return 0;
	case BTF_KIND_FWD:
		*type = (struct type){btf_kflag(raw) ? TYPE_UNION : TYPE_STRUCT,
				      .is_incomplete = true, .name = type->name};
		return 0;
	case BTF_KIND_ARRAY:
		*type = (struct type){TYPE_ARRAY, .count = btf_array(raw)->nelems};
		return btf_array(raw)->type;
	case BTF_KIND_PTR:
		*type = (struct type){TYPE_POINTER, .size = reader->info.arch->word_size};
		return raw->type;
	case BTF_KIND_FUNC_PROTO:
		type->kind = TYPE_FUNCTION;
		type->complete = complete;
		return raw->type;
	case BTF_KIND_TYPEDEF:
		type->kind = TYPE_TYPEDEF;
		return raw->type;
	case BTF_KIND_CONST:
	case BTF_KIND_VOLATILE:
	case BTF_KIND_RESTRICT:
		*type = (struct type){TYPE_QUALIFIED, .name = btf_is_const(raw)	     ? "const"
							      : btf_is_volatile(raw) ? "volatile"
										     : "restrict"};
		return raw->type;
	default:
		*type = type_void;
		return 0;
	}
}

static const struct type *read_type(struct debuginfo *info, uint64_t id)
{
	struct btf_reader *reader = (struct btf_reader *)info;
	const struct btf_type *raw = btf__type_by_id(reader->btf, id);
	const struct type *known = map_pointer(&reader->types, id);
	if (known || !id || !raw || reader->type_depth == TYPE_MAX_NESTING)
		return known ?: &type_void;
	reader->type_depth++;
	if (btf_is_type_tag(raw)) {
		known = read_type(info, raw->type);
	} else {
		struct type *type = ARENA_NEW(&info->arena, struct type);
		*type = (struct type){
			.name = text_at(reader, raw->name_off), .source = reader, .key = id};
		known = map_slot(&reader->types, id, NULL)->pointer = type;
		type->target = read_type(info, describe(reader, raw, type));
	}
	reader->type_depth--;
	return known;
}

// Static things can share a name, and BTF does not say which is which.
static bool find_only_symbol(struct debuginfo *info, const char *name, struct symbol *ret)
{
	AUTO(vec) struct symbol_list symbols = {0};
	if (info->object)
		object_find_symbols(info->object, name, &symbols);
	if (symbols.count == 1)
		*ret = symbols.items[0];
	return symbols.count == 1;
}

static const struct variable *read_global(struct debuginfo *info, uint64_t id)
{
	struct btf_reader *reader = (struct btf_reader *)info;
	const struct btf_type *raw = btf__type_by_id(reader->btf, id);
	struct variable variable = {text_at(reader, raw->name_off), read_type(info, raw->type),
				    .is_blanket = true, .location_count = 1};
	struct symbol symbol;
	if (!find_only_symbol(info, variable.name, &symbol))
		return NULL;
	variable.locations = location_create_simple(
		&info->arena, (struct location_op){LOCATION_ADDRESS, (int64_t)symbol.address},
		true);
	return arena_memdup(&info->arena, &variable, sizeof(variable));
}

static const struct function *read_function(struct debuginfo *info, uint64_t id)
{
	struct btf_reader *reader = (struct btf_reader *)info;
	union map_value *known = map_slot(&reader->functions, id, NULL);
	if (known->pointer)
		return known->pointer;
	struct function *function = known->pointer = ARENA_NEW(&info->arena, struct function);
	*function =
		(struct function){text_at(reader, btf__type_by_id(reader->btf, id)->name_off),
				  .is_call_entry = true, .real = function, .info = info, .key = id};
	struct symbol symbol;
	if (find_only_symbol(info, function->name, &symbol)) {
		struct code_range range = {symbol.address, symbol.address + MAX(symbol.size, 1)};
		function->entry = symbol.address;
		function->ranges = arena_memdup(&info->arena, &range, sizeof(range));
		function->range_count = 1;
	}
	return function;
}

static void functions_near(struct debuginfo *info, uint64_t address, struct function_list *out)
{
	struct symbol symbol;
	AUTO(vec) struct name_list names = {0};
	if (info->object && object_symbol_at(info->object, address, &symbol))
		read_names(info, DEBUGINFO_FUNCTION, symbol.name, &names);
	vec_for_each(name, &names)
		vec_push(out, read_function(info, name->key));
}

static void read_body(const struct function *function, struct function_body *body)
{
	struct debuginfo *info = function->info;
	struct btf_reader *reader = (struct btf_reader *)info;
	const struct btf_type *prototype =
		btf__type_by_id(reader->btf, btf__type_by_id(reader->btf, function->key)->type);
	if (!prototype || !btf_is_func_proto(prototype))
		return;
	unsigned count = parameter_count(prototype);
	struct variable *parameters = arena_alloc(&info->arena, count * sizeof(*parameters));
	for (unsigned i = 0; i < count; i++) {
		const struct btf_param *raw = &btf_params(prototype)[i];
		parameters[i] = (struct variable){
			text_at(reader, raw->name_off)
				?: arena_printf(&info->arena, "arg%u", i + 1),
			read_type(info, raw->type), function, .is_parameter = true};
	}
	body->signature = (struct function_signature){.result = read_type(info, prototype->type),
						      .is_variadic = count < btf_vlen(prototype),
						      .parameters = parameters,
						      .parameter_count = count};
	body->follows_convention = true;
	for (unsigned i = 0; i < count; i++) {
		parameters[i].locations = parameter_entry_location(&parameters[i]);
		parameters[i].location_count = 1;
	}
}

static void destroy(struct debuginfo *info)
{
	struct btf_reader *reader = (struct btf_reader *)info;
	btf__free(reader->btf);
	map_drop(&reader->types);
	map_drop(&reader->functions);
	for (int kind = 0; kind < DEBUGINFO_NAME_KIND_COUNT; kind++)
		name_table_drop(&reader->tables[kind]);
}

static const struct arch *guess_arch(const struct btf *btf)
{
	return arch_of_kernel_types(btf__pointer_size(btf),
				    btf__find_by_name_kind(btf, "user_pt_regs", BTF_KIND_STRUCT) >
					    0);
}

struct error *debuginfo_from_btf(const void *data, size_t size, struct object *object,
				 struct debuginfo **ret)
{
	static const struct debuginfo_source source = {.format = DEBUGINFO_BTF,
						       .names = read_names,
						       .type = read_type,
						       .global = read_global,
						       .function = read_function,
						       .functions_near = functions_near,
						       .read_body = read_body,
						       .destroy = destroy};
	libbpf_print_fn_t print = libbpf_set_print(NULL);
	struct btf *btf = btf__new(data, MIN(size, UINT32_MAX));
	libbpf_set_print(print);
	if (!btf)
		return error_create(ERROR_CORRUPT, "the BTF is damaged, or newer than libbpf %s",
				    libbpf_version_string());
	struct btf_reader *reader = NEW(struct btf_reader);
	bool has_file = object && object_layout(object)->segment_count;
	reader->info = (struct debuginfo){&source, object,
					  has_file ? object_arch(object) : guess_arch(btf)};
	reader->info.is_kernel = !has_file || object_defines(object, "linux_banner");
	reader->btf = btf;
	*ret = &reader->info;
	return NULL;
}
