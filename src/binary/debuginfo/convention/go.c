// Go's convention, as its compiler's ABI specification gives it.
//
// A value is split into its scalars, and each gets a register. If they do not all fit, or it holds
// an array of several elements, all of it goes on the stack. Results start again from the first
// register. The caller's part of the stack has three areas:
//
//	return address | stack arguments | stack results | room to spill the register arguments
//
// The runtime's table has their total size. It shows whether the debuginfo lists every parameter,
// as it does not for blank ones in older versions, nor for the dictionary of a generic function.
#include "base/util.h"
#include "binary/debuginfo/convention/convention.h"
#include "binary/symbols/go_table.h"
#include "binary/symbols/symbols.h"

enum { MAX_SCALARS = 64, MAX_PARTS_VISITED = 1024, FIRST_TO_LIST_BLANKS = 23 };

struct scalars {
	struct scalar {
		uint64_t offset, size;
		bool is_float;
	} items[MAX_SCALARS];
	unsigned count, visited;
};

// False if the type can never be in registers.
static bool split(const struct type *type, uint64_t offset, int depth, struct scalars *out)
{
	type = type_resolve(type);
	if (depth == TYPE_MAX_NESTING || ++out->visited > MAX_PARTS_VISITED)
		return false;
	if (type->kind == TYPE_ARRAY)
		return !type->count ||
		       (type->count == 1 && split(type->target, offset, depth + 1, out));
	for (uint64_t i = 0; type_is_aggregate(type) && i < type->count; i++)
		if (!split(type->members[i].type, offset + type->members[i].bit_offset / 8,
			   depth + 1, out))
			return false;
	unsigned parts = type_is_aggregate(type) ? 0 : 1 + type->is_complex;
	for (unsigned i = 0; i < parts; i++) {
		if (out->count == MAX_SCALARS)
			return false;
		out->items[out->count++] =
			(struct scalar){offset + i * type->size / parts, type->size / parts,
					type->kind == TYPE_FLOAT};
	}
	return true;
}

struct location go_restore_padding(struct debuginfo *info, const struct type *type,
				   struct location location, uint64_t bits)
{
	if (bits == type_size(type) * 8)
		return location;
	struct scalars scalars = {0};
	AUTO(vec) struct piece_list pieces = {0};
	bool is_split = split(type, 0, 0, &scalars);
	uint64_t packed = 0;
	for (const struct scalar *s = scalars.items; s < scalars.items + scalars.count; s++) {
		for (size_t i = 0; i < location.piece_count; i++)
			if (location.pieces[i].bit_offset == packed &&
			    location.pieces[i].bit_size == s->size * 8)
				vec_push(&pieces, location.pieces[i])->bit_offset = s->offset * 8;
		packed += s->size * 8;
	}
	// Some versions list a piece twice, or not at all.
	location.pieces = KEEP(info, &pieces);
	location.piece_count = is_split && packed == bits ? pieces.count : 0;
	return location;
}

const struct type *go_results_type(struct debuginfo *info, const struct variable *results,
				   size_t count)
{
	if (!count)
		return &type_void;
	struct type *type = type_create(&info->arena, TYPE_STRUCT, NULL);
	struct type_member *members = arena_alloc(&info->arena, count * sizeof(*members));
	AUTO(buffer) struct buffer spelling = {0};
	for (size_t i = 0; i < count; i++) {
		bool is_named = !strchr("~_", *results[i].name) ||
				(*results[i].name == '_' && results[i].name[1]);
		members[i] = (struct type_member){is_named ? results[i].name
							   : arena_printf(&info->arena, "r%zu", i),
						  results[i].type, type->size * 8};
		type->size += align_up(type_size(results[i].type), sizeof(uint64_t));
		buffer_printf(&spelling, "%s%s ", i ? ", " : "", members[i].name);
		type_spell(results[i].type, NULL, &spelling);
	}
	type->name = arena_printf(&info->arena, "(%s)", buffer_text(&spelling));
	type->is_class = true;
	type->members = members;
	type->count = count;
	return type;
}

struct go_assigner {
	struct debuginfo *info;
	struct register_list registers;
	unsigned floats;	    // how many registers there are for them
	unsigned used, floats_used; // of each kind
	uint64_t stack, spill;	    // the sizes of those areas so far
	uint64_t stack_padding, spill_padding;
};

static struct go_assigner assigner_for(const struct function *function)
{
	struct debuginfo *info = function->info;
	struct symbol symbol;
	bool is_for_assembly = info->object &&
			       object_symbol_at(info->object, function->entry, &symbol) &&
			       ends_with(symbol.name, ".abi0");
	if (!info->arch->go || function_body(function)->uses_only_stack || is_for_assembly)
		return (struct go_assigner){info};
	return (struct go_assigner){info, info->arch->go->arguments, info->arch->go->float_count};
}

static uint64_t reserve(uint64_t *area, uint64_t *padding, uint64_t size, uint64_t alignment)
{
	uint64_t offset = align_up(*area, alignment);
	*padding += offset - *area;
	*area = offset + size;
	return offset;
}

static bool take_registers(struct go_assigner *a, const struct type *type, struct location *ret)
{
	struct scalars scalars = {0};
	if (!type_size(type) || !split(type, 0, 0, &scalars))
		return false;
	AUTO(vec) struct piece_list pieces = {0};
	unsigned used = a->used, floats_used = a->floats_used;
	for (const struct scalar *s = scalars.items; s < scalars.items + scalars.count; s++) {
		if (s->is_float ? floats_used++ == a->floats : used == a->registers.count)
			return false;
		if (!s->is_float)
			pieces_add(&pieces,
				   convention_in_register(a->info, a->registers.numbers[used++],
							  false),
				   s->offset, s->size);
	}
	a->used = used;
	a->floats_used = floats_used;
	*ret = pieces_keep(a->info, &pieces);
	return true;
}

static struct location assign(struct go_assigner *a, const struct type *type)
{
	const struct arch *arch = a->info->arch;
	uint64_t size = type_size(type), alignment = type_alignment(type, arch->word_size);
	struct location location;
	if (take_registers(a, type, &location)) {
		reserve(&a->spill, &a->spill_padding, size, alignment);
		return location;
	}
	uint64_t offset = reserve(&a->stack, &a->stack_padding, size, alignment);
	// They start after the return address, or after the word in which the caller keeps its own.
	return convention_on_stack(a->info, arch->word_size + offset, false);
}

static void end_area(const struct go_assigner *a, uint64_t *area, uint64_t *padding)
{
	reserve(area, padding, 0, a->info->arch->word_size);
}

static bool is_on_stack(const struct location *location)
{
	return location->piece_count && location->pieces->in_memory;
}

// Where the arguments and the results of a call are, if its signature is all there is.
struct go_call {
	struct location *parameters;
	struct piece_list results;
	uint64_t size;
	// Padding, in which a small parameter that is not listed would not change the size.
	uint64_t stack_padding, spill_padding;
};

static void call_drop(struct go_call *call)
{
	free(call->parameters);
	vec_drop(&call->results);
}

// The dictionary is a pointer that comes before parameter number `dictionary`. SIZE_MAX is none.
static void lay_out_call(const struct function *function, size_t dictionary, struct go_call *call)
{
	const struct function_signature *signature = function_signature(function);
	struct debuginfo *info = function->info;
	struct go_assigner a = assigner_for(function);
	call_drop(call);
	*call = (struct go_call){xcalloc(signature->parameter_count + 1, sizeof(struct location))};
	for (size_t i = 0; i <= signature->parameter_count; i++) {
		if (i == dictionary)
			assign(&a, &(struct type){TYPE_POINTER, .size = info->arch->word_size});
		if (i < signature->parameter_count)
			call->parameters[i] = assign(&a, signature->parameters[i].type);
	}
	end_area(&a, &a.stack, &a.stack_padding);
	end_area(&a, &a.spill, &a.spill_padding);
	call->stack_padding = a.stack_padding;
	call->spill_padding = a.spill_padding;
	call->size = a.spill;

	const struct type *results = type_resolve(signature->result);
	a.used = a.floats_used = 0;
	for (uint64_t i = 0; type_is_aggregate(results) && i < results->count; i++) {
		const struct type_member *result = &results->members[i];
		struct location place = assign(&a, result->type);
		if (is_on_stack(&place))
			pieces_add(&call->results, place, result->bit_offset / 8,
				   type_size(result->type));
		for (size_t j = 0; !is_on_stack(&place) && j < place.piece_count; j++)
			vec_push(&call->results, place.pieces[j])->bit_offset += result->bit_offset;
	}
	end_area(&a, &a.stack, &a.stack_padding);
	call->size += a.stack;
}

// Where the compiler says that the parameter is at the entry. It may have no pieces.
static struct location witness_of(const struct variable *parameter)
{
	uint64_t entry = parameter->function->entry;
	for (size_t i = 0; i < parameter->location_count; i++) {
		struct location location = parameter->locations[i];
		if (location.start <= entry && entry < location.end)
			return location_pin(parameter->function, location, entry);
	}
	return (struct location){0};
}

enum testimony { SILENT, AGREES, DISAGREES };

// Only a value's first register is compared, since compilers have muddled the later ones.
static enum testimony ask_witness(const struct variable *parameter, const struct location *expected)
{
	const struct arch *arch = parameter->function->info->arch;
	struct location seen = witness_of(parameter);
	uint64_t byte = expected->piece_count ? expected->pieces->bit_offset / 8 : 0;
	struct origin origin = location_origin(arch, &seen, byte);
	if (!origin.kind || origin.is_pointer_to_it || !type_size(parameter->type))
		return SILENT;
	return origin_equal(origin, location_origin(arch, expected, byte)) ? AGREES : DISAGREES;
}

static bool is_generic(const struct function *function)
{
	return strstr(function->name, "[go.shape.");
}

static bool lists_blanks(const struct function *function)
{
	return function_signature(function)->compiler_version >= FIRST_TO_LIST_BLANKS;
}

static bool is_borne_out(const struct function *function, const struct go_call *call)
{
	const struct function_signature *signature = function_signature(function);
	struct object *object = function->info->object;
	uint32_t size;
	if (object && go_argument_size(object, function->entry, &size)
		    ? size != call->size
		    : !lists_blanks(function) || is_generic(function))
		return false;
	bool needs_witnesses = !lists_blanks(function) && call->spill_padding;
	for (size_t i = 0; i < signature->parameter_count; i++) {
		const struct location *expected = &call->parameters[i];
		enum testimony testimony = ask_witness(&signature->parameters[i], expected);
		if (testimony == DISAGREES || (testimony == SILENT && needs_witnesses &&
					       expected->piece_count && !is_on_stack(expected)))
			return false;
	}
	return true;
}

// Even if this fails, *call has the right registers for the results.
static bool find_call(const struct function *function, struct go_call *call)
{
	// A closure in a generic function has no dictionary. A method's may follow its receiver,
	// which only a witness can show.
	if (is_generic(function)) {
		const struct function_signature *signature = function_signature(function);
		bool is_method = !ends_with(function->name, "]");
		lay_out_call(function, 0, call);
		if (is_borne_out(function, call) &&
		    (!is_method || !signature->parameter_count ||
		     ask_witness(signature->parameters, call->parameters) == AGREES))
			return true;
		lay_out_call(function, 1, call);
		if (is_method && signature->parameter_count && is_borne_out(function, call) &&
		    ask_witness(signature->parameters, call->parameters) == AGREES)
			return true;
	}
	lay_out_call(function, SIZE_MAX, call);
	return is_borne_out(function, call);
}

// The convention for one parameter alone, starting where its witness does.
static struct location from_witness(const struct variable *parameter)
{
	struct go_assigner a = assigner_for(parameter->function);
	struct location seen = witness_of(parameter), location;
	if (seen.piece_count == 1 && seen.pieces->bit_size == LOCATION_WHOLE) {
		struct origin origin = location_origin(a.info->arch, &seen, 0);
		bool is_passed = origin.kind == ORIGIN_REGISTER
					 ? type_size(parameter->type) <= a.info->arch->word_size
					 : origin.offset >= a.info->arch->entry_cfa_offset;
		return is_passed && origin.kind ? seen : (struct location){0};
	}
	for (unsigned first = 0; first < a.registers.count; first++) {
		a.used = first;
		a.floats_used = 0;
		if (take_registers(&a, parameter->type, &location) &&
		    ask_witness(parameter, &location) == AGREES)
			return location;
	}
	return (struct location){0};
}

void go_place_parameters(const struct function *function, struct location *out)
{
	const struct function_signature *signature = function_signature(function);
	const struct arch *arch = function->info->arch;
	AUTO(call) struct go_call call = {0};
	bool is_known = find_call(function, &call);
	for (size_t i = 0; i < signature->parameter_count; i++) {
		const struct variable *parameter = &signature->parameters[i];
		bool may_have_moved =
			!lists_blanks(function) && call.stack_padding &&
			is_on_stack(&call.parameters[i]) &&
			type_alignment(parameter->type, arch->word_size) < arch->word_size;
		out[i] = is_known && !may_have_moved ? call.parameters[i] : from_witness(parameter);
	}
}

void go_place_result(const struct function *function, struct result_place *ret)
{
	AUTO(call) struct go_call call = {0};
	bool is_known = find_call(function, &call);
	AUTO(vec) struct piece_list pieces = {0};
	vec_for_each(piece, &call.results)
		if (is_known || !piece->in_memory)
			vec_push(&pieces, *piece);
	if (!pieces.count && call.results.count)
		ret->problem = "it is on the stack, after arguments that the debuginfo leaves out";
	ret->location = location_at_exit(function->info, pieces_keep(function->info, &pieces));
}
