// Rust's convention on x86-64. It is not promised to last, so it is used only with witnesses.
//
// The compiler sorts each type into one of a few classes:
//
//	empty	()				not passed
//	scalar	u32, &T, Option<&T>		one register
//	pair	&str, (u8, u64), Option<u32>	two, as if they were two arguments
//	memory	String, Result<u32, u8>		its bytes if they fit a register, else a pointer
//
// Debuginfo says neither that a struct is repr(C) nor that a function is extern "C", and either
// changes the class of some structs. Those are doubtful.
#include "arch/convention.h"
#include "base/util.h"
#include "binary/debuginfo/convention/convention.h"

enum { WORD = 8, MAX_PARTS_VISITED = 4096 };

// The versions of rustc 1.x that changed what matters here.
enum {
	FIRST_WITH_ONE_WORD_AGGREGATES = 61,
	FIRST_TO_PAIR_UNLIKE_INTEGERS = 78,
};

struct rust_scalar {
	uint64_t offset, size;
	enum { SCALAR_UNSIGNED, SCALAR_SIGNED, SCALAR_POINTER, SCALAR_FLOAT } kind;
	bool is_bit; // it is 0 or 1, and the rest of its register can hold anything
};

struct rust_class {
	enum { CLASS_UNKNOWN, CLASS_EMPTY, CLASS_SCALAR, CLASS_PAIR, CLASS_MEMORY } kind;
	struct rust_scalar parts[2];
	bool is_users_wrapper; // a scalar, unless it is repr(C)
	bool is_doubtful;
};

struct classifier {
	unsigned version, visited, depth;
};

static struct rust_class classify(struct classifier *c, const struct type *type);

static bool is_users(const struct type *type)
{
	const char *name = type->name ?: "";
	return !strchr("(&*", *name) && !starts_with(name, "core::") &&
	       !starts_with(name, "alloc::") && !starts_with(name, "std::");
}

static struct rust_class classify_scalar(const struct type *type)
{
	struct rust_scalar scalar = {0, type->size,
				     type->kind == TYPE_FLOAT	  ? SCALAR_FLOAT
				     : type->kind == TYPE_POINTER ? SCALAR_POINTER
				     : type->is_signed		  ? SCALAR_SIGNED
								  : SCALAR_UNSIGNED,
				     type->is_bool};
	if (type->kind == TYPE_ENUM && type->size == 1 && type->count == 2)
		scalar.is_bit = (type->enumerators[0].value | type->enumerators[1].value) == 1;
	return (struct rust_class){CLASS_SCALAR, {scalar}};
}

// Gives how many of a struct's fields take room, and the classes of the first two.
static size_t classify_fields(struct classifier *c, const struct type *type,
			      struct rust_class fields[2])
{
	size_t count = 0;
	for (uint64_t i = 0; type_is_aggregate(type) && i < type->count && count <= 2; i++) {
		struct rust_class field = classify(c, type->members[i].type);
		for (int j = 0; j < 2; j++)
			field.parts[j].offset += type->members[i].bit_offset / 8;
		if (field.kind != CLASS_EMPTY && count++ < 2)
			fields[count - 1] = field;
	}
	return count;
}

// Whether the type is laid out just as those scalars alone would be.
static bool is_filled_by(const struct type *type, const struct rust_class *class)
{
	const struct rust_scalar *first = class->parts, *last = first + (class->kind == CLASS_PAIR);
	uint64_t alignment = MAX(first->size, last->size);
	return !first->offset &&
	       (first == last || last->offset == align_up(first->size, last->size)) &&
	       type->size == align_up(last->offset + last->size, alignment) &&
	       (!type->alignment || type->alignment >= MIN(alignment, WORD)) &&
	       type->alignment <= alignment;
}

static struct rust_class pair_of(const struct type *type, struct rust_class a, struct rust_class b)
{
	bool is_in_order = a.parts->offset < b.parts->offset;
	struct rust_class pair = {
		CLASS_PAIR,
		{is_in_order ? *a.parts : *b.parts, is_in_order ? *b.parts : *a.parts},
		.is_doubtful = a.is_users_wrapper || b.is_users_wrapper};
	bool are_scalars = a.kind == CLASS_SCALAR && b.kind == CLASS_SCALAR;
	if (are_scalars && MAX(a.parts->size, b.parts->size) > WORD)
		return (struct rust_class){CLASS_UNKNOWN}; // versions differ
	if (are_scalars && is_filled_by(type, &pair))
		return pair;
	return (struct rust_class){a.kind && b.kind ? CLASS_MEMORY : CLASS_UNKNOWN};
}

static struct rust_class classify_struct(struct classifier *c, const struct type *type)
{
	struct rust_class fields[2];
	size_t count = classify_fields(c, type, fields);
	if (count == 2)
		return pair_of(type, fields[0], fields[1]);
	if (count != 1)
		return (struct rust_class){count ? CLASS_MEMORY : CLASS_UNKNOWN};
	bool has_parts = fields->kind == CLASS_SCALAR || fields->kind == CLASS_PAIR;
	return has_parts && !is_filled_by(type, fields) ? (struct rust_class){CLASS_MEMORY}
							: fields[0];
}

// The tag takes spare values of one variant's field, as a null pointer stands for None.
static struct rust_class classify_niche(struct classifier *c, const struct type *type,
					const struct type_member *tag,
					const struct type_member *dataful)
{
	struct rust_class fields[2];
	for (const struct type_member *m = type->members; m < type->members + type->count; m++)
		if (m != dataful && m != tag && classify_fields(c, type_resolve(m->type), fields))
			return (struct rust_class){CLASS_MEMORY};
	struct rust_class class = classify_struct(c, type_resolve(dataful->type));
	for (int i = 0; tag && i < 2; i++)
		class.parts[i].is_bit &= class.parts[i].offset != tag->bit_offset / 8;
	return class;
}

static bool can_share_register(const struct classifier *c, struct rust_scalar a,
			       struct rust_scalar b)
{
	return a.offset == b.offset && a.size == b.size &&
	       (a.kind == b.kind || (a.kind != SCALAR_FLOAT && b.kind != SCALAR_FLOAT &&
				     c->version >= FIRST_TO_PAIR_UNLIKE_INTEGERS));
}

// It is a pair if the variants that have data all have one scalar, of the same kind.
static struct rust_class classify_tagged(struct classifier *c, const struct type *type,
					 const struct type_member *tag)
{
	struct rust_class head = classify(c, tag->type), data = {CLASS_EMPTY}, fields[2];
	uint64_t all_tags = 0;
	for (const struct type_member *m = type->members; m < type->members + type->count; m++) {
		size_t count = m == tag ? 0 : classify_fields(c, type_resolve(m->type), fields);
		all_tags |= m->tag;
		if (!count)
			continue;
		if (count == 1 && fields->kind == CLASS_UNKNOWN)
			return fields[0];
		if (count > 1 || fields->kind != CLASS_SCALAR ||
		    (data.kind == CLASS_SCALAR &&
		     !can_share_register(c, *data.parts, *fields->parts)))
			return (struct rust_class){CLASS_MEMORY};
		fields->is_users_wrapper |= data.is_users_wrapper;
		data = fields[0];
	}
	head.parts->offset = tag->bit_offset / 8;
	head.parts->is_bit = head.parts->size == 1 && all_tags == 1;
	data.parts->is_bit = false;
	if (data.kind == CLASS_SCALAR)
		return pair_of(type, head, data);
	return is_filled_by(type, &head) ? head : (struct rust_class){CLASS_MEMORY};
}

static struct rust_class classify_enum(struct classifier *c, const struct type *type)
{
	const struct type_member *tag = type_tag(type), *dataful = type_default_variant(type);
	if (dataful)
		return classify_niche(c, type, tag, dataful);
	for (uint64_t i = 0; i < type->count; i++)
		if (type->members[i].role == MEMBER_DEFAULT_VARIANT)
			return (struct rust_class){CLASS_UNKNOWN};
	return tag ? classify_tagged(c, type, tag) : (struct rust_class){CLASS_UNKNOWN};
}

static struct rust_class classify(struct classifier *c, const struct type *type)
{
	type = type_resolve(type);
	struct rust_class class = {CLASS_UNKNOWN};
	if (type->is_incomplete || type->kind == TYPE_VOID || c->depth == TYPE_MAX_NESTING ||
	    ++c->visited > MAX_PARTS_VISITED)
		return class;
	if (!type->size)
		return (struct rust_class){CLASS_EMPTY};
	if (type_is_scalar(type))
		return classify_scalar(type);
	if (type->kind == TYPE_ARRAY || type->size > 4 * WORD)
		return (struct rust_class){CLASS_MEMORY};
	c->depth++;
	if (type->has_variants) {
		class = classify_enum(c, type);
	} else if (type->kind == TYPE_STRUCT) {
		class = classify_struct(c, type);
		class.is_users_wrapper |= class.kind == CLASS_SCALAR && is_users(type);
	}
	c->depth--;
	return class;
}

static struct rust_class class_of(const struct function *function, const struct type *type)
{
	struct classifier c = {function_signature(function)->compiler_version};
	struct rust_class class = classify(&c, type);
	type = type_resolve(type);
	bool is_two_words = type->size > WORD && type->size <= 2 * WORD;
	bool is_other_in_c = class.kind == CLASS_PAIR ? type->size <= WORD
						      : class.kind == CLASS_MEMORY && is_two_words;
	class.is_doubtful |= is_other_in_c && (is_users(type) || !function->linkage_name);
	class.is_doubtful |= class.is_users_wrapper && class.parts->kind == SCALAR_FLOAT;
	if (class.kind == CLASS_MEMORY && is_two_words &&
	    c.version < FIRST_WITH_ONE_WORD_AGGREGATES)
		class.kind = CLASS_UNKNOWN;
	return class;
}

static bool is_known_here(const struct function *function)
{
	const struct arch *arch = function->info->arch;
	return arch->word_size == WORD && arch->returns_struct_address;
}

static bool is_returned_in_memory(const struct rust_class *class, const struct type *type)
{
	return class->kind == CLASS_MEMORY ? type_size(type) > WORD : type_size(type) > 2 * WORD;
}

// Parameters

static struct location pass_word(struct debuginfo *info, struct argument_assigner *a, bool is_float,
				 bool is_pointer_to_it)
{
	if (is_float && a->floats_used++ < FLOAT_ARGUMENT_REGISTERS)
		return (struct location){0};
	if (!is_float && a->used < a->registers.count)
		return convention_in_register(info, a->registers.numbers[a->used++],
					      is_pointer_to_it);
	return convention_on_stack(info, assign_stack(a, WORD, WORD).stack_offset,
				   is_pointer_to_it);
}

static void pass(struct debuginfo *info, struct argument_assigner *a,
		 const struct rust_class *class, uint64_t size, struct piece_list *out)
{
	a->is_lost |= class->kind == CLASS_UNKNOWN;
	if (class->kind == CLASS_MEMORY)
		pieces_add(out, pass_word(info, a, false, size > WORD), 0, size);
	int parts = class->kind == CLASS_PAIR ? 2 : class->kind == CLASS_SCALAR;
	for (const struct rust_scalar *s = class->parts; s < class->parts + parts; s++) {
		// Versions differ on where a 128-bit integer goes if two registers are not left.
		a->is_lost |= s->size > WORD && a->used + 2 > a->registers.count;
		for (uint64_t done = 0; done < MIN(s->size, 2 * WORD); done += WORD)
			pieces_add(out, pass_word(info, a, s->kind == SCALAR_FLOAT, false),
				   s->offset + done, MIN(s->size, WORD));
	}
}

// An optimiser that sees all of a function's callers drops and splits its parameters.
static bool may_be_altered(const struct function *function)
{
	const struct function_signature *signature = function_signature(function);
	if (!function_body(function)->follows_convention || !function_may_be_altered(function))
		return function_may_be_altered(function);
	// Unoptimised code keeps every parameter in memory.
	for (size_t i = 0; i < signature->parameter_count; i++) {
		const struct variable *p = &signature->parameters[i];
		if (type_size(p->type) && !(p->location_count && p->locations->piece_count &&
					    p->locations->pieces->in_memory))
			return true;
	}
	return false;
}

// LLVM leaves the last step out of the location of a value whose pointer is on the stack. The same
// location is right for a value that C's convention has copied there.
static bool may_lack_a_load(const struct variable *parameter, const struct location *found)
{
	struct origin origin = location_origin(parameter->function->info->arch, found, 0);
	struct rust_class class = class_of(parameter->function, parameter->type);
	return origin.kind == ORIGIN_STACK && !origin.is_pointer_to_it &&
	       found->pieces->bit_size == LOCATION_WHOLE && type_size(parameter->type) > WORD &&
	       (class.kind == CLASS_MEMORY || class.kind == CLASS_UNKNOWN || class.is_doubtful);
}

struct rust_argument {
	struct location expected;
	struct origin seen[MAX_TRACED_BYTES];
	bool is_doubtful;
	bool is_witnessed;     // in its last piece
	struct origin claimed; // by a location that may lack a load
};

// False if a witness has it somewhere else.
static bool hear_witnesses(const struct variable *parameter, const struct location *found,
			   struct rust_argument *argument)
{
	const struct arch *arch = parameter->function->info->arch;
	const struct location *expected = &argument->expected;
	if (argument->claimed.kind)
		return origin_equal(argument->claimed, location_origin(arch, expected, 0));
	if (!found->piece_count)
		prologue_trace(parameter, argument->seen);
	for (unsigned i = 0; found->piece_count && i < MAX_TRACED_BYTES; i++)
		argument->seen[i] = location_origin(arch, found, i);
	for (size_t i = 0; i < expected->piece_count; i++) {
		uint64_t byte = expected->pieces[i].bit_offset / 8;
		struct origin seen = argument->seen[MIN(byte, MAX_TRACED_BYTES - 1)];
		argument->is_witnessed = origin_equal(seen, location_origin(arch, expected, byte));
		if (seen.kind && !argument->is_witnessed)
			return false;
	}
	return true;
}

// A piece that is not witnessed needs the convention to be sure, and the function to read it.
static struct location believable_pieces(const struct function *function,
					 const struct rust_argument *argument, bool is_sure)
{
	AUTO(vec) struct piece_list pieces = {0};
	for (size_t i = 0; i < argument->expected.piece_count; i++) {
		const struct location_piece *piece = &argument->expected.pieces[i];
		uint64_t byte = piece->bit_offset / 8;
		struct origin origin =
			location_origin(function->info->arch, &argument->expected, byte);
		if (argument->seen[MIN(byte, MAX_TRACED_BYTES - 1)].kind ||
		    (is_sure && function_uses_origin(function, origin, piece->bit_size / 8)))
			vec_push(&pieces, *piece);
	}
	return pieces_keep(function->info, &pieces);
}

// The function is not as Rust would have it. If it is extern "C", C's places are witnessed.
static void place_as_in_c(const struct function *function, struct rust_argument *arguments,
			  struct location *found)
{
	const struct function_signature *signature = function_signature(function);
	AUTO(heap) struct location *places = xcalloc(signature->parameter_count, sizeof(*places));
	convention_place_arguments(function->info, signature, false, places);
	for (size_t i = 0; i < signature->parameter_count; i++) {
		arguments[i].expected = places[i];
		arguments[i].claimed.is_pointer_to_it = false;
		if (!hear_witnesses(&signature->parameters[i], &found[i], &arguments[i]))
			return;
	}
	for (size_t i = 0; i < signature->parameter_count; i++)
		if (!found[i].piece_count)
			found[i] = arguments[i].claimed.kind
					   ? places[i]
					   : believable_pieces(function, &arguments[i], false);
}

void rust_place_parameters(const struct function *function, struct location *found)
{
	const struct function_signature *signature = function_signature(function);
	struct debuginfo *info = function->info;
	if (!is_known_here(function))
		return;
	struct rust_class result = class_of(function, signature->result);
	bool returns_something = type_resolve(signature->result)->kind != TYPE_VOID;
	struct argument_assigner a = {info->arch, info->arch->arguments,
				      .used = is_returned_in_memory(&result, signature->result)};
	size_t count = 0, witnessed = 0;
	AUTO(heap)
	struct rust_argument *arguments = xcalloc(signature->parameter_count, sizeof(*arguments));
	for (size_t i = 0; i < signature->parameter_count; i++) {
		if (!may_lack_a_load(&signature->parameters[i], &found[i]))
			continue;
		arguments[i].claimed = location_origin(info->arch, &found[i], 0);
		arguments[i].claimed.is_pointer_to_it = true;
		found[i] = (struct location){0};
	}
	for (; count < signature->parameter_count; count++) {
		const struct variable *parameter = &signature->parameters[count];
		struct rust_class class = class_of(function, parameter->type);
		AUTO(vec) struct piece_list pieces = {0};
		pass(info, &a, &class, type_size(parameter->type), &pieces);
		arguments[count].expected = pieces_keep(info, &pieces);
		// C copies a large struct to the stack, where Rust points at it.
		arguments[count].is_doubtful =
			class.is_doubtful ||
			(class.kind == CLASS_MEMORY && is_users(type_resolve(parameter->type)));
		if (a.is_lost)
			break;
		if (!hear_witnesses(parameter, &found[count], &arguments[count])) {
			if (!may_be_altered(function))
				place_as_in_c(function, arguments, found);
			return;
		}
		witnessed = arguments[count].is_witnessed ? count + 1 : witnessed;
	}
	// A witness settles the doubts about all that comes before it.
	bool is_altered = may_be_altered(function);
	bool has_doubt = !witnessed && returns_something && (result.is_doubtful || !result.kind);
	for (size_t i = 0; i < count; i++) {
		has_doubt |= i >= witnessed && arguments[i].is_doubtful;
		bool is_sure = (!is_altered || arguments[i].claimed.kind) && !has_doubt;
		if (!found[i].piece_count)
			found[i] = believable_pieces(function, &arguments[i], is_sure);
	}
}

// Results

static struct location in_result_register(struct debuginfo *info, unsigned index, bool is_bit)
{
	struct location_op ops[] = {
		{LOCATION_EXIT_REGISTER, index ? info->arch->result_high : info->arch->result},
		{LOCATION_CONSTANT, 1},
		{LOCATION_AND}};
	return *location_create(&info->arena, ops, is_bit ? ARRAY_SIZE(ops) : 1, false);
}

// Whether the first register is seen to hold no parameter, though the function uses it.
static bool takes_result_pointer(const struct function *function)
{
	const struct function_signature *signature = function_signature(function);
	const struct arch *arch = function->info->arch;
	for (size_t i = 0; i < signature->parameter_count; i++) {
		const struct variable *parameter = &signature->parameters[i];
		const struct location *location = parameter_entry_location(parameter);
		if (!type_size(parameter->type) ||
		    type_resolve(parameter->type)->kind == TYPE_FLOAT)
			continue;
		struct origin origin = location_origin(arch, location, 0);
		return origin.kind == ORIGIN_REGISTER &&
		       origin.number == arch->arguments.numbers[1];
	}
	return function_uses_origin(
		function, (struct origin){ORIGIN_REGISTER, .number = arch->arguments.numbers[0]},
		WORD);
}

void rust_place_result(const struct function *function, struct result_place *ret)
{
	static const char unsure[] = "the debuginfo does not show how Rust returns this type";
	const struct function_signature *signature = function_signature(function);
	struct debuginfo *info = function->info;
	const struct type *type = type_resolve(signature->result);
	struct rust_class class = class_of(function, type);
	if (!is_known_here(function) && type_is_scalar(type))
		return c_place_result(function, ret);
	bool in_memory = is_returned_in_memory(&class, type);
	bool has_float = class.parts[0].kind == SCALAR_FLOAT || class.parts[1].kind == SCALAR_FLOAT;
	// A caller that reads the second register shows a pair to be one, but only of integers.
	if (!is_known_here(function) || class.kind == CLASS_UNKNOWN ||
	    (class.is_doubtful && (in_memory ? !takes_result_pointer(function) : has_float))) {
		ret->problem = unsure;
		return;
	}
	ret->is_in_memory = in_memory;
	ret->is_doubtful = class.is_doubtful && !in_memory;
	AUTO(vec) struct piece_list pieces = {0};
	if (class.kind == CLASS_MEMORY && !in_memory) {
		// C would return a struct of floats in a register for floats.
		if (is_users(type) && !type_holds_integer(type))
			ret->problem = unsure;
		else
			pieces_add(&pieces, in_result_register(info, 0, false), 0, type->size);
	}
	int parts = in_memory ? 0 : class.kind == CLASS_PAIR ? 2 : class.kind == CLASS_SCALAR;
	for (const struct rust_scalar *s = class.parts; s < class.parts + parts; s++)
		for (uint64_t done = 0; s->kind != SCALAR_FLOAT && done < s->size; done += WORD)
			pieces_add(&pieces, in_result_register(info, pieces.count, s->is_bit),
				   s->offset + done, MIN(s->size, WORD));
	ret->location = pieces_keep(info, &pieces);
}
