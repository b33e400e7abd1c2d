// The convention of C and C++. Each CPU has its own rules, which go by what a type is made of.
#include "arch/convention.h"
#include "base/util.h"
#include "binary/debuginfo/convention/convention.h"

enum { MAX_LEAVES = 1024 };

// What a type is made of.
struct makeup {
	struct value_shape shape;
	bool is_unknown;
	int leaves;
};

static void add_leaf(struct value_shape *shape, const struct type *type, uint64_t first_bit,
		     uint64_t bits)
{
	bool is_float = type->kind == TYPE_FLOAT || type->is_vector;
	uint64_t size = type->is_complex ? type->size / 2 : type->size;
	for (uint64_t word = first_bit / 64;
	     bits && word < 2 && word <= (first_bit + bits - 1) / 64; word++)
		(is_float ? shape->has_float : shape->has_integer)[word] = true;
	shape->has_vector |= type->is_vector || (is_float && size == 16);
	shape->has_long_double |=
		type->kind == TYPE_FLOAT && strstr(type->name ?: "", "long double");
	shape->is_misaligned |= size && bits == type->size * 8 && first_bit / 8 % MIN(size, 8);
	shape->float_size = is_float && (!shape->floats++ || shape->float_size == size) ? size : 0;
	shape->floats += !is_float;
}

static void survey(struct makeup *makeup, const struct type *type, uint64_t first_bit,
		   uint32_t bit_size, int depth)
{
	type = type_resolve(type);
	makeup->is_unknown |=
		(type->is_incomplete && !type->is_indirect) || type->kind == TYPE_VOID;
	makeup->shape.is_indirect |= type->is_indirect;
	if (depth == TYPE_MAX_NESTING)
		return;
	if (type_is_aggregate(type)) {
		for (uint64_t i = 0; i < type->count && ++makeup->leaves < MAX_LEAVES; i++)
			survey(makeup, type->members[i].type,
			       first_bit + type->members[i].bit_offset, type->members[i].bit_size,
			       depth + 1);
	} else if (type->kind == TYPE_ARRAY && !type->is_vector) {
		for (uint64_t i = 0; i < MIN(type->count, 16) && ++makeup->leaves < MAX_LEAVES; i++)
			survey(makeup, type->target, first_bit + i * type_size(type->target) * 8, 0,
			       depth + 1);
	} else {
		add_leaf(&makeup->shape, type, first_bit, bit_size ?: type->size * 8);
	}
}

static struct makeup makeup_of(const struct type *type)
{
	struct makeup makeup = {.shape = {.size = type_size(type),
					  .alignment = type_alignment(type, 8),
					  .is_aggregate = type_is_aggregate(type),
					  .is_vector = type_resolve(type)->is_vector}};
	survey(&makeup, type, 0, 0, 0);
	return makeup;
}

static struct location location_of(struct debuginfo *info, struct argument_location passed)
{
	if (passed.is_on_stack)
		return convention_on_stack(info, passed.stack_offset, passed.is_pointer_to_it);
	if (passed.is_pointer_to_it)
		return convention_in_register(info, passed.words[0].number, true);
	unsigned bits = info->arch->word_size * 8U;
	AUTO(vec) struct piece_list pieces = {0};
	for (unsigned i = 0; i < passed.word_count; i++) {
		struct location_piece *piece = vec_push(
			&pieces,
			*convention_in_register(info, passed.words[i].number, false).pieces);
		piece->bit_offset = passed.words[i].index * bits;
		piece->bit_size = bits;
	}
	return pieces_keep(info, &pieces);
}

bool convention_passes_pointer(const struct debuginfo *info, const struct type *type)
{
	struct makeup makeup = makeup_of(type);
	struct argument_assigner a = {info->arch, info->arch->arguments};
	return type_resolve(type)->is_indirect ||
	       info->arch->pass_argument(&a, &makeup.shape).is_pointer_to_it;
}

// Whether it may, or may not, take a hidden argument.
static bool is_result_unknown(const struct makeup *result)
{
	return result->shape.is_aggregate && result->is_unknown && !result->shape.is_indirect &&
	       result->shape.size <= 16;
}

void convention_place_arguments(struct debuginfo *info, const struct function_signature *signature,
				bool in_registers, struct location *out)
{
	const struct arch *arch = info->arch;
	struct makeup result = makeup_of(signature->result);
	struct argument_assigner a = {.arch = arch,
				      .registers = in_registers && !signature->is_variadic
							   ? arch->kernel_arguments
							   : arch->arguments,
				      .is_lost = is_result_unknown(&result)};
	if (arch->returns_through_argument && arch->returns_through_argument(&result.shape))
		assign_pointer(&a);
	for (size_t i = 0; i < signature->parameter_count; i++) {
		struct makeup makeup = makeup_of(signature->parameters[i].type);
		struct argument_location passed = makeup.shape.is_indirect
							  ? assign_pointer(&a)
							  : arch->pass_argument(&a, &makeup.shape);
		a.is_lost |= makeup.is_unknown;
		out[i] = a.is_lost ? (struct location){0} : location_of(info, passed);
	}
}

// A result in registers is placed as a first argument would be, if those were for arguments.
void c_place_result(const struct function *function, struct result_place *ret)
{
	const struct function_signature *signature = function_signature(function);
	struct debuginfo *info = function->info;
	const struct arch *arch = info->arch;
	struct makeup makeup = makeup_of(signature->result);
	const struct value_shape *shape = &makeup.shape;
	if (is_result_unknown(&makeup)) {
		ret->problem = "the debuginfo does not have all of its type";
		return;
	}
	ret->is_in_memory = shape->is_indirect ||
			    (arch->returns_through_argument ? arch->returns_through_argument(shape)
							    : shape->size > 16);
	// The i386 kernel returns small structs in registers, and other languages have their own
	// ways.
	bool is_c = function_body(function)->follows_convention || function->is_clone;
	if (shape->is_aggregate &&
	    (ret->is_in_memory ? info->is_kernel && shape->size <= 8 : !is_c)) {
		ret->is_in_memory = false;
		ret->problem = "it is a struct, and the function has a convention of its own";
	}
	if (ret->is_in_memory || ret->problem || (shape->float_size && !shape->is_aggregate))
		return;
	struct argument_assigner a = {arch, REGISTER_LIST(arch->result, arch->result_high)};
	struct argument_location passed = arch->pass_argument(&a, shape);
	if (!passed.is_on_stack && !passed.is_pointer_to_it)
		ret->location = location_at_exit(info, location_of(info, passed));
}
