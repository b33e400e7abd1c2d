#include "probe/bind/values/result.h"

#include "binary/debuginfo/variable_location.h"
#include "lang/codegen/location_ops.h"
#include "probe/bind/probe.h"
#include "probe/bind/values/dropped_result.h"

_Static_assert(LOCATION_EXIT_FRAME == HIT_RESULT, "a result's location reads that frame");

#define DROPPED "no caller is seen to use all of it, so the compiler may have left it out"

// With no type to go by, it is the whole register.
static struct result_place whole_register(const struct arch *arch, struct arena *arena)
{
	struct location_op op = {LOCATION_EXIT_REGISTER, arch->result};
	struct location_piece piece = {0, LOCATION_WHOLE, false,
				       arena_memdup(arena, &op, sizeof(op)), 1};
	return (struct result_place){
		{0, UINT64_MAX, arena_memdup(arena, &piece, sizeof(piece)), 1}};
}

static uint64_t registers_of(const struct location *location)
{
	uint64_t registers = 0;
	for (size_t i = 0; i < location->piece_count; i++)
		registers |= REGISTER_BIT(location->pieces[i].ops->value);
	return registers;
}

// The convention says where the result would be. The program's code says whether it is.
static void check_against_code(struct probe_binary *binary, const struct probe_site *site,
			       struct result_place *place)
{
	uint64_t registers = registers_of(&place->location);
	if (place->is_in_memory && function_is_private_to_llvm(binary, site->address)) {
		place->location = function_result_by_argument(site->function);
		if (!place->location.piece_count)
			place->problem = "it is in memory, and no register says where";
	} else if (place->is_doubtful && !result_is_read(binary, site->address, registers)) {
		place->problem = "neither the debuginfo nor a caller shows how it is returned";
	} else if (result_was_dropped(binary, site->address, registers)) {
		place->problem = DROPPED;
	}
}

const struct call_result *call_result_find(struct probe_binary *binary,
					   const struct probe_site *site, bool is_go,
					   struct arena *arena)
{
	const struct arch *arch = object_arch(binary->object);
	const struct function_signature *signature =
		site->function ? function_signature(site->function) : NULL;
	struct call_result *result = ARENA_NEW(arena, struct call_result);
	struct result_place place = whole_register(arch, arena);
	const struct type *type = type_create_integer(arena, "integer", arch->word_size, true);
	if (signature && is_go && signature->language != LANGUAGE_GO) {
		place.problem = debuginfo_format(binary->info) == DEBUGINFO_INDEX
					? "the cache entry does not list Go's results; add it again"
					: "the debuginfo does not list the results of assembly";
	} else if (signature) {
		type = signature->result ?: &type_void;
		function_result_place(site->function, &place);
	}
	if (!place.problem && !binary->in_kernel && !is_go)
		check_against_code(binary, site, &place);
	if (signature && signature->language == LANGUAGE_GO && type_is_aggregate(type)) {
		result->list = type_resolve(type);
		type = result->list->count == 1 ? result->list->members->type : type;
	}
	result->problem = place.problem;
	result->variable = (struct variable){
		"$retval", type, .location_count = !place.problem,
		.locations = arena_memdup(arena, &place.location, sizeof(place.location))};
	return result;
}

const struct variable *call_result_named(const struct call_result *result, const char *name,
					 struct arena *arena)
{
	struct type_member member;
	if (!result->list || !type_find_member(result->list, name, &member))
		return NULL;
	struct location location = *result->variable.locations;
	struct location_piece *pieces = arena_alloc(arena, location.piece_count * sizeof(*pieces));
	size_t count = 0;
	for (size_t i = 0; i < location.piece_count; i++) {
		pieces[count] = location.pieces[i];
		pieces[count].bit_offset -= member.bit_offset;
		count += location.pieces[i].bit_offset >= member.bit_offset;
	}
	location.pieces = pieces;
	location.piece_count = count;
	struct variable variable = {name, member.type,
				    .locations = arena_memdup(arena, &location, sizeof(location)),
				    .location_count = result->variable.location_count};
	return arena_memdup(arena, &variable, sizeof(variable));
}
