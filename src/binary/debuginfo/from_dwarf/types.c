#include "base/util.h"
#include "binary/debuginfo/from_dwarf/reader.h"

enum { MAX_DIMENSIONS = 32 };

struct dwarf_type {
	struct type type;
	Dwarf_Die die;
};

const struct type *die_type(struct dwarf_reader *reader, Dwarf_Die *die)
{
	Dwarf_Die target;
	return die_reference(die, DW_AT_type, &target) ? die_as_type(reader, &target) : &type_void;
}

static bool read_member_offset(Dwarf_Die *die, uint64_t *ret)
{
	Dwarf_Attribute attribute;
	*ret = 0;
	if (!dwarf_attr(die, DW_AT_data_member_location, &attribute))
		return true;
	Dwarf_Block block;
	if (dwarf_formblock(&attribute, &block) != 0)
		return dwarf_formudata(&attribute, ret) == 0;
	// A virtual base has a longer expression: its place differs from object to object.
	Dwarf_Op *ops;
	size_t count;
	if (dwarf_getlocation(&attribute, &ops, &count) != 0 || count != 1 ||
	    ops->atom != DW_OP_plus_uconst)
		return false;
	*ret = ops->number;
	return true;
}

static bool read_member(struct dwarf_reader *reader, Dwarf_Die *die, struct type_member *ret)
{
	int tag = dwarf_tag(die);
	uint64_t offset;
	if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
	    dwarf_hasattr(die, DW_AT_declaration) || !read_member_offset(die, &offset))
		return false;
	*ret = (struct type_member){
		.name = tag == DW_TAG_member ? dwarf_diename(die) : NULL,
		.type = die_type(reader, die),
		.bit_offset = die_number(die, DW_AT_data_bit_offset, offset * 8),
		.bit_size = die_number(die, DW_AT_bit_size, 0),
		.is_base = tag == DW_TAG_inheritance,
	};
	// The older form counts from the most significant bit of a storage unit.
	if (ret->bit_size && dwarf_hasattr(die, DW_AT_bit_offset)) {
		uint64_t unit = die_number(die, DW_AT_byte_size, 0) ?: type_size(ret->type);
		ret->bit_offset += unit * 8 - die_number(die, DW_AT_bit_offset, 0) - ret->bit_size;
	}
	return true;
}

static bool is_copy_constructor(struct dwarf_reader *reader, Dwarf_Die *method,
				const struct type *class)
{
	const char *name = dwarf_diename(method), *leaf = name_leaf(class->name ?: "");
	if (!name || strlen(name) != strcspn(leaf, "<") || !starts_with(leaf, name))
		return false;
	const struct type *only = NULL;
	die_for_each_child(parameter, method) {
		if (dwarf_tag(&parameter) != DW_TAG_formal_parameter ||
		    die_flag(&parameter, DW_AT_artificial))
			continue;
		if (only)
			return false;
		only = die_type(reader, &parameter);
	}
	const struct type *target = only && only->is_reference ? only->target : &type_void;
	if (target->kind == TYPE_QUALIFIED)
		target = target->target;
	return target->name && class->name && streq(target->name, class->name);
}

// gcc does not say how a class is passed, so this applies the C++ ABI's rule to one of its parts.
static bool forbids_bitwise_copy(struct dwarf_reader *reader, Dwarf_Die *part,
				 const struct type *class)
{
	if (die_number(part, DW_AT_virtuality, DW_VIRTUALITY_none) != DW_VIRTUALITY_none)
		return true;
	if (dwarf_tag(part) != DW_TAG_subprogram || die_flag(part, DW_AT_deleted) ||
	    die_flag(part, DW_AT_artificial) ||
	    die_number(part, DW_AT_defaulted, DW_DEFAULTED_no) == DW_DEFAULTED_in_class)
		return false;
	return starts_with(dwarf_diename(part) ?: "", "~") ||
	       is_copy_constructor(reader, part, class);
}

struct member_list VEC_OF(struct type_member);

// A 128-bit tag comes as a block. Its upper half is taken to be zero.
static bool read_tag_value(Dwarf_Die *variant, bool is_signed, uint64_t *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Block block;
	*ret = 0;
	if (!dwarf_attr(variant, DW_AT_discr_value, &attribute))
		return false;
	if (dwarf_formblock(&attribute, &block) == 0)
		memcpy(ret, block.data, MIN(block.length, sizeof(*ret)));
	else if (is_signed)
		dwarf_formsdata(&attribute, (Dwarf_Sword *)ret);
	else
		dwarf_formudata(&attribute, ret);
	return true;
}

static void read_variants(struct dwarf_reader *reader, Dwarf_Die *part, struct member_list *out)
{
	Dwarf_Die tag_die;
	struct type_member tag = {.type = &type_void}, member;
	if (die_reference(part, DW_AT_discr, &tag_die) && read_member(reader, &tag_die, &tag))
		vec_push(out,
			 (struct type_member){NULL, tag.type, tag.bit_offset, .role = MEMBER_TAG});
	die_for_each_child(variant, part) {
		Dwarf_Die inside;
		if (dwarf_tag(&variant) != DW_TAG_variant || dwarf_child(&variant, &inside) != 0 ||
		    !read_member(reader, &inside, &member) || !member.name)
			continue;
		member.role = read_tag_value(&variant, tag.type->is_signed, &member.tag)
				      ? MEMBER_VARIANT
				      : MEMBER_DEFAULT_VARIANT;
		vec_push(out, member);
	}
}

static void complete_aggregate(struct type *type)
{
	struct dwarf_reader *reader = type->source;
	Dwarf_Die *die = &((struct dwarf_type *)type)->die;
	uint64_t passing = die_number(die, DW_AT_calling_convention, 0);
	type->is_indirect = passing == DW_CC_pass_by_reference;
	AUTO(vec) struct member_list members = {0};
	bool is_rust = die_language(reader, die) == LANGUAGE_RUST;
	die_for_each_child(child, die) {
		struct type_member member;
		if (is_rust && dwarf_tag(&child) == DW_TAG_variant_part) {
			type->has_variants = true;
			read_variants(reader, &child, &members);
		}
		if (is_rust && dwarf_tag(&child) == DW_TAG_template_type_parameter &&
		    !type->target && starts_with(type->name ?: "", "alloc::vec::Vec<"))
			type->target = die_type(reader, &child);
		if (read_member(reader, &child, &member)) {
			vec_push(&members, member);
			type->alignment =
				MAX(type->alignment, die_number(&child, DW_AT_alignment, 0));
		}
		if (type->is_class && !passing && !type->is_indirect)
			type->is_indirect = forbids_bitwise_copy(reader, &child, type);
	}
	type->members = KEEP(&reader->info, &members);
	type->count = members.count;
}

static void complete_enum(struct type *type)
{
	struct dwarf_reader *reader = type->source;
	Dwarf_Die *die = &((struct dwarf_type *)type)->die;
	const struct type *underlying = type_resolve(die_type(reader, die));
	type->is_signed = underlying->is_signed;
	type->size = die_number(die, DW_AT_byte_size, underlying->size);
	AUTO(vec) VEC(struct type_enumerator) enumerators = {0};
	die_for_each_child(child, die) {
		const char *name = dwarf_diename(&child);
		if (dwarf_tag(&child) != DW_TAG_enumerator || !name)
			continue;
		int64_t value = (int64_t)die_number(&child, DW_AT_const_value, 0);
		type->is_signed |= value < 0 && underlying->kind == TYPE_VOID;
		vec_push(&enumerators, (struct type_enumerator){name, value});
	}
	type->enumerators = KEEP(&reader->info, &enumerators);
	type->count = enumerators.count;
}

static void complete_function(struct type *type)
{
	struct dwarf_reader *reader = type->source;
	AUTO(vec) VEC(struct type_member) parameters = {0};
	die_for_each_child(child, &((struct dwarf_type *)type)->die)
		if (dwarf_tag(&child) == DW_TAG_formal_parameter)
			vec_push(&parameters,
				 (struct type_member){.type = die_type(reader, &child)});
	type->members = KEEP(&reader->info, &parameters);
	type->count = parameters.count;
}

static uint64_t outline_of(Dwarf_Die *die)
{
	Dwarf_Die first;
	const char *name = dwarf_child(die, &first) == 0 && dwarf_tag(&first) == DW_TAG_member
				   ? dwarf_diename(&first)
				   : NULL;
	return die_number(die, DW_AT_byte_size, 0) << 32 | name_hash(name ?: "");
}

// Another unit has the definition. If units disagree, any choice could be the wrong one.
static const struct type *find_definition(const struct type *type)
{
	struct dwarf_reader *reader = type->source;
	AUTO(vec) struct name_list names = {0};
	reader_names(&reader->info,
		     type->kind == TYPE_STRUCT	? DEBUGINFO_STRUCT
		     : type->kind == TYPE_UNION ? DEBUGINFO_UNION
						: DEBUGINFO_ENUM,
		     name_leaf(type->name), &names);
	Dwarf_Die first = {0};
	vec_for_each(name, &names) {
		Dwarf_Die die = reader->names.items[name->key].die;
		if (name_match(name, type->name) != NAME_IS)
			continue;
		if (!first.addr)
			first = die;
		else if (first.cu != die.cu && !type->is_class &&
			 outline_of(&first) != outline_of(&die))
			return &type_void;
	}
	return first.addr ? type_resolve(die_as_type(reader, &first)) : &type_void;
}

// Thousands of units may declare a struct and thousands define it, so the search is done once.
static void complete_declaration(struct type *type)
{
	struct dwarf_reader *reader = type->source;
	uint64_t key = hash_bytes(type->name, strlen(type->name), type->kind);
	const struct type *definition = map_pointer(&reader->definitions, key);
	if (!definition) {
		definition = find_definition(type);
		map_slot(&reader->definitions, key, NULL)->pointer = (void *)definition;
	}
	if (definition->kind == type->kind)
		*type = *definition;
	// clang leaves these to the library's own debuginfo.
	else if (starts_with(type->name, "std::") &&
		 starts_with(name_leaf(type->name), "basic_string<"))
		type->is_indirect = true;
}

static void read_tagged(struct dwarf_reader *reader, Dwarf_Die *die, enum type_kind kind,
			struct type *type)
{
	struct dwarf_unit *unit = die_unit(reader, die);
	type->kind = kind;
	type->name = die_qualified_name(reader, die);
	type->is_class =
		(unit->language > 0 && !unit_is_c(unit)) || dwarf_tag(die) == DW_TAG_class_type;
	type->alignment = die_number(die, DW_AT_alignment, 0);
	type->is_incomplete = dwarf_hasattr(die, DW_AT_declaration);
	if (type->is_incomplete)
		type->complete = type->name ? complete_declaration : NULL;
	else
		type->complete = kind == TYPE_ENUM ? complete_enum : complete_aggregate;
}

static void read_base_type(Dwarf_Die *die, struct type *type)
{
	uint64_t encoding = die_number(die, DW_AT_encoding, 0);
	type->name = dwarf_diename(die);
	type->is_complex = encoding == DW_ATE_complex_float;
	bool is_float =
		encoding == DW_ATE_float || encoding == DW_ATE_decimal_float || type->is_complex;
	type->kind = is_float ? TYPE_FLOAT : TYPE_INTEGER;
	type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
	type->is_char = encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char ||
			encoding == DW_ATE_UTF;
	type->is_bool = encoding == DW_ATE_boolean;
	if (streq(type->name ?: "", "()")) // Rust's empty tuple
		*type = (struct type){TYPE_STRUCT, .is_class = true, .name = type->name};
}

static uint64_t read_length(Dwarf_Die *subrange)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;
	if (dwarf_formudata(dwarf_attr(subrange, DW_AT_count, &attribute), &number) == 0)
		return number;
	bool is_known =
		dwarf_formudata(dwarf_attr(subrange, DW_AT_upper_bound, &attribute), &number) == 0;
	return is_known && number != UINT32_MAX ? number + 1 : 0;
}

static void read_array(struct dwarf_reader *reader, Dwarf_Die *die, struct type *type)
{
	uint64_t lengths[MAX_DIMENSIONS] = {0};
	size_t count = 0;
	die_for_each_child(child, die)
		if (dwarf_tag(&child) == DW_TAG_subrange_type && count < MAX_DIMENSIONS)
			lengths[count++] = read_length(&child);
	const struct type *element = die_type(reader, die);
	while (count > 1)
		element = type_create_array(&reader->info.arena, element, lengths[--count]);
	type->kind = TYPE_ARRAY;
	type->target = element;
	type->count = lengths[0];
	type->is_vector = die_flag(die, DW_AT_GNU_vector);
}

static void read_derived(struct dwarf_reader *reader, Dwarf_Die *die, enum type_kind kind,
			 const char *name, struct type *type)
{
	type->target = &type_void; // in case the target leads back here
	type->kind = kind;
	type->name = name;
	type->target = die_type(reader, die);
}

// A pointer to a member is an offset, or for a method a pair of words.
static void read_member_pointer(struct dwarf_reader *reader, Dwarf_Die *die, struct type *type)
{
	unsigned word = reader->info.arch->word_size;
	bool is_method = die_type(reader, die)->kind == TYPE_FUNCTION;
	type->kind = TYPE_INTEGER;
	type->name = is_method ? "pointer to method" : "pointer to member";
	type->size = is_method ? 2 * word : word;
	type->alignment = word;
}

static void read_type(struct dwarf_reader *reader, Dwarf_Die *die, struct type *type)
{
	int tag = dwarf_tag(die);
	type->size = die_number(die, DW_AT_byte_size, 0);
	switch (tag) {
	case DW_TAG_base_type:
		return read_base_type(die, type);
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
		return read_tagged(reader, die, TYPE_STRUCT, type);
	case DW_TAG_union_type:
		return read_tagged(reader, die, TYPE_UNION, type);
	case DW_TAG_enumeration_type:
		return read_tagged(reader, die, TYPE_ENUM, type);
	case DW_TAG_array_type:
		return read_array(reader, die, type);
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
	case DW_TAG_unspecified_type: // nullptr_t
		type->is_reference =
			tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type;
		type->size = reader->info.arch->word_size;
		// Only its name tells a Rust reference from a pointer.
		return read_derived(reader, die, TYPE_POINTER,
				    die_language(reader, die) == LANGUAGE_RUST ? dwarf_diename(die)
									       : NULL,
				    type);
	case DW_TAG_ptr_to_member_type:
		return read_member_pointer(reader, die, type);
	case DW_TAG_subroutine_type:
		if (die_language(reader, die) == LANGUAGE_GO) { // a func is a pointer to a closure
			*type = (struct type){TYPE_POINTER, .size = reader->info.arch->word_size,
					      .target = &type_void};
			return;
		}
		type->complete = complete_function;
		return read_derived(reader, die, TYPE_FUNCTION, NULL, type);
	case DW_TAG_typedef:
		return read_derived(reader, die, TYPE_TYPEDEF, die_qualified_name(reader, die),
				    type);
	case DW_TAG_const_type:
		return read_derived(reader, die, TYPE_QUALIFIED, "const", type);
	case DW_TAG_volatile_type:
		return read_derived(reader, die, TYPE_QUALIFIED, "volatile", type);
	case DW_TAG_restrict_type:
		return read_derived(reader, die, TYPE_QUALIFIED, "restrict", type);
	case DW_TAG_atomic_type:
		return read_derived(reader, die, TYPE_QUALIFIED, "_Atomic", type);
	default:
		*type = type_void;
	}
}

const struct type *die_as_type(struct dwarf_reader *reader, Dwarf_Die *die)
{
	Dwarf_Die in_type_unit;
	if (dwarf_hasattr(die, DW_AT_signature) &&
	    die_reference(die, DW_AT_signature, &in_type_unit))
		die = &in_type_unit;
	const struct type *known = map_pointer(&reader->types, (uintptr_t)die->addr);
	if (known || reader->type_depth == DWARF_MAX_NESTING)
		return known ?: &type_void;
	struct dwarf_type *made = ARENA_NEW(&reader->info.arena, struct dwarf_type);
	*made = (struct dwarf_type){.type.source = reader, .die = *die};
	map_slot(&reader->types, (uintptr_t)die->addr, NULL)->pointer = made;
	reader->type_depth++;
	read_type(reader, die, &made->type);
	reader->type_depth--;
	return &made->type;
}
