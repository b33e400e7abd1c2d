#include "binary/debuginfo/convention.h"

#include "base/util.h"

enum { FLOAT_REGISTERS = 8, MAX_LEAVES = 1024, MAX_WORDS = 3, MAX_HOMOGENEOUS = 4 };

// What a type is made of.
struct makeup {
	uint64_t size;
	bool has_integer[2], has_float[2]; // in each of its first two eightbytes
	bool has_long_double, has_vector, is_misaligned, is_indirect, is_unknown;
	uint64_t float_size, floats; // float_size is 0 unless all its leaves are alike floats
	int leaves;
};

static void add_leaf(struct makeup *makeup, const struct type *type, uint64_t first_bit,
		     uint64_t bits)
{
	bool is_float = type->kind == TYPE_FLOAT || type->is_vector;
	uint64_t size = type->is_complex ? type->size / 2 : type->size;
	for (uint64_t word = first_bit / 64;
	     bits && word < 2 && word <= (first_bit + bits - 1) / 64; word++)
		(is_float ? makeup->has_float : makeup->has_integer)[word] = true;
	makeup->has_vector |= type->is_vector || (is_float && size == 16);
	makeup->has_long_double |=
		type->kind == TYPE_FLOAT && strstr(type->name ?: "", "long double");
	makeup->is_misaligned |= size && bits == type->size * 8 && first_bit / 8 % MIN(size, 8);
	makeup->float_size =
		is_float && (!makeup->floats++ || makeup->float_size == size) ? size : 0;
	makeup->floats += !is_float;
}

static void survey(struct makeup *makeup, const struct type *type, uint64_t first_bit,
		   uint32_t bit_size, int depth)
{
	type = type_resolve(type);
	makeup->is_unknown |= type->is_incomplete || type->kind == TYPE_VOID;
	makeup->is_indirect |= type->is_indirect;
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
		add_leaf(makeup, type, first_bit, bit_size ?: type->size * 8);
	}
}

static struct makeup makeup_of(const struct type *type)
{
	struct makeup makeup = {.size = type_size(type)};
	survey(&makeup, type, 0, 0, 0);
	return makeup;
}

struct location convention_in_register(struct debuginfo *info, unsigned number,
				       bool is_pointer_to_it)
{
	return *location_create_simple(
		&info->arena, (struct location_op){LOCATION_REGISTER, number}, is_pointer_to_it);
}

struct location convention_on_stack(struct debuginfo *info, uint64_t offset, bool is_pointer_to_it)
{
	struct location_op ops[] = {{LOCATION_REGISTER, info->arch->sp},
				    {LOCATION_OFFSET, (int64_t)offset},
				    {LOCATION_LOAD, info->arch->word_size}};
	struct location_piece piece = {0, LOCATION_WHOLE, true,
				       arena_memdup(&info->arena, ops, sizeof(ops)),
				       is_pointer_to_it ? 3 : 2};
	return (struct location){0, UINT64_MAX, arena_memdup(&info->arena, &piece, sizeof(piece)),
				 1};
}

struct assignment {
	struct debuginfo *info;
	const uint8_t *registers;
	unsigned count, used, floats_used;
	uint64_t stack; // bytes of arguments so far
};

// Gives a register to each word of the value, or on x86-64 to each that holds an integer.
static struct location take_registers(struct assignment *a, const struct makeup *makeup)
{
	unsigned bits = a->info->arch->word_size * 8U;
	AUTO(vec) VEC(struct location_piece) pieces = {0};
	for (unsigned i = 0; i < MAX_WORDS && i * bits < makeup->size * 8 && a->used < a->count;
	     i++) {
		if (a->info->arch == &arch_x86_64 && (i > 1 || !makeup->has_integer[i]))
			continue;
		struct location_piece *piece = vec_push(
			&pieces,
			*convention_in_register(a->info, a->registers[a->used++], false).pieces);
		piece->bit_offset = i * bits;
		piece->bit_size = bits;
	}
	return (struct location){0, UINT64_MAX, KEEP(a->info, &pieces), pieces.count};
}

static struct location take_stack(struct assignment *a, uint64_t size, uint64_t alignment,
				  bool is_pointer_to_it)
{
	const struct arch *arch = a->info->arch;
	uint64_t offset = align_up(a->stack, MAX(alignment, arch->word_size));
	a->stack = offset + size;
	return convention_on_stack(a->info, arch->entry_cfa_offset + offset, is_pointer_to_it);
}

static struct location take_pointer(struct assignment *a)
{
	if (a->used < a->count)
		return convention_in_register(a->info, a->registers[a->used++], true);
	return take_stack(a, a->info->arch->word_size, 1, true);
}

static bool x86_64_needs_memory(const struct makeup *makeup)
{
	bool is_one_vector = makeup->has_vector && makeup->floats == 1 && !makeup->has_long_double;
	return makeup->is_misaligned || (makeup->size > 16 && !is_one_vector);
}

static struct location take_x86_64(struct assignment *a, const struct type *type,
				   const struct makeup *makeup)
{
	unsigned integers = 0, floats = 0;
	for (int i = 0; i < 2; i++) {
		integers += makeup->has_integer[i];
		floats += makeup->has_float[i] && !makeup->has_integer[i] &&
			  !(i && makeup->has_vector && floats);
	}
	if (x86_64_needs_memory(makeup) || makeup->has_long_double ||
	    a->used + integers > a->count || a->floats_used + floats > FLOAT_REGISTERS)
		return take_stack(a, makeup->size, type_alignment(type, 8), false);
	a->floats_used += floats;
	return take_registers(a, makeup);
}

static struct location take_i386(struct assignment *a, const struct makeup *makeup)
{
	bool is_float = makeup->float_size && makeup->floats == 1;
	if (!is_float && makeup->size <= (a->count - a->used) * 4ULL)
		return take_registers(a, makeup);
	if (!is_float)
		a->used = a->count;
	return take_stack(a, makeup->floats ? makeup->size : 0, 1, false);
}

static bool arm64_is_homogeneous(const struct makeup *makeup)
{
	return makeup->float_size && makeup->size <= makeup->float_size * MAX_HOMOGENEOUS;
}

static struct location take_arm64(struct assignment *a, const struct type *type,
				  const struct makeup *makeup)
{
	uint64_t alignment = MIN(type_alignment(type, 8), 16);
	if (arm64_is_homogeneous(makeup)) {
		a->floats_used += makeup->size / makeup->float_size;
		return a->floats_used <= FLOAT_REGISTERS
			       ? (struct location){0}
			       : take_stack(a, makeup->size, alignment, false);
	}
	if (makeup->size > 16)
		return take_pointer(a);
	a->used += alignment == 16 && a->used % 2;
	if (makeup->size <= (a->count - a->used) * 8ULL)
		return take_registers(a, makeup);
	a->used = a->count;
	return take_stack(a, makeup->size, alignment, false);
}

static bool is_returned_in_memory(const struct arch *arch, const struct type *type,
				  const struct makeup *makeup)
{
	if (arch == &arch_i386)
		return type_is_aggregate(type) ||
		       (makeup->size > 12 && !type_resolve(type)->is_vector);
	if (arch == &arch_arm64)
		return makeup->is_indirect || (makeup->size > 16 && !arm64_is_homogeneous(makeup));
	return makeup->is_indirect || (type_is_aggregate(type) && x86_64_needs_memory(makeup));
}

void convention_place_arguments(struct debuginfo *info, const struct function_signature *signature,
				bool in_registers, struct location *out)
{
	const struct arch *arch = info->arch;
	struct assignment a = {info, arch->arguments, arch->argument_count};
	if (in_registers && !signature->is_variadic)
		a = (struct assignment){info, arch->kernel_arguments, arch->kernel_argument_count};
	struct makeup result = makeup_of(signature->result);
	bool is_lost = type_resolve(signature->result)->is_incomplete;
	if (arch != &arch_arm64 && is_returned_in_memory(arch, signature->result, &result))
		take_pointer(&a);
	for (size_t i = 0; i < signature->parameter_count; i++) {
		const struct type *type = signature->parameters[i].type;
		struct makeup makeup = makeup_of(type);
		is_lost |= makeup.is_unknown || (arch == &arch_i386 && makeup.has_vector);
		out[i] = is_lost		? (struct location){0}
			 : makeup.is_indirect	? take_pointer(&a)
			 : arch == &arch_x86_64 ? take_x86_64(&a, type, &makeup)
			 : arch == &arch_i386	? take_i386(&a, &makeup)
						: take_arm64(&a, type, &makeup);
	}
}
