// What is asked of a function, whatever its source.
#include "arch/frame_flow.h"
#include "base/util.h"
#include "binary/debuginfo/provider.h"
#include "binary/elf/object.h"

bool function_contains(const struct function *function, uint64_t address)
{
	return code_ranges_contain(function->ranges, function->range_count, address);
}

struct function_body *function_body(const struct function *function)
{
	if (!function->body) {
		struct function_body *body =
			ARENA_NEW(&function->info->arena, struct function_body);
		*body = (struct function_body){.signature.result = &type_void, .base_register = -1};
		((struct function *)function)->body = body;
		function->info->source->read_body(function, body);
	}
	return function->body;
}

const struct function_signature *function_signature(const struct function *function)
{
	return &function_body(function)->signature;
}

bool function_may_be_altered(const struct function *function)
{
	// From this rustc on, LLVM marks the functions that it alters.
	enum { FIRST_TO_MARK = 65 };
	const struct function_body *body = function_body(function);
	if (body->signature.language != LANGUAGE_RUST)
		return body->is_optimised_by_clang;
	return !body->follows_convention || body->signature.compiler_version < FIRST_TO_MARK;
}

const struct frame_flow *function_flow(const struct function *function)
{
	const struct function *real = function->real;
	struct debuginfo *info = real->info;
	struct function_body *body = function_body(real);
	if (body->has_tried_flow || !info->object)
		return body->flow;
	body->has_tried_flow = true;
	AUTO(vec) VEC(struct code) parts = {0};
	for (size_t i = 0; i < real->range_count; i++) {
		struct code_range range = real->ranges[i];
		size_t size;
		const uint8_t *bytes = object_bytes_at(info->object, range.start, &size);
		if (!bytes || size < range.end - range.start)
			return NULL;
		vec_push(&parts,
			 (struct code){info->arch, bytes, range.end - range.start, range.start});
	}
	body->flow = frame_flow_create(info->arch, parts.items, parts.count, real->entry);
	struct function_body **oldest =
		&info->with_flows[info->flows_made++ % ARRAY_SIZE(info->with_flows)];
	if (*oldest) {
		frame_flow_destroy(TAKE((*oldest)->flow));
		(*oldest)->has_tried_flow = false;
	}
	*oldest = body;
	return body->flow;
}

static bool is_visible(const struct variable *variable, uint64_t address)
{
	return !variable->scope_count ||
	       code_ranges_contain(variable->scope, variable->scope_count, address);
}

static bool is_hidden(const struct function_body *body, const struct variable *variable,
		      uint64_t address)
{
	for (size_t i = 0; i < body->local_count; i++) {
		const struct variable *other = &body->locals[i];
		if (other->scope_depth > variable->scope_depth &&
		    streq(other->name, variable->name) && is_visible(other, address))
			return true;
	}
	return false;
}

void function_variables(const struct function *function, uint64_t address,
			struct variable_list *out)
{
	const struct function_body *body = function_body(function);
	size_t parameters = body->signature.parameter_count;
	for (size_t i = 0; i < parameters + body->local_count; i++) {
		const struct variable *variable = i < parameters ? &body->signature.parameters[i]
								 : &body->locals[i - parameters];
		if (address == ANY_ADDRESS ||
		    (is_visible(variable, address) && !is_hidden(body, variable, address)))
			vec_push(out, variable);
	}
}

void function_calls(const struct function *function, struct code_points *out)
{
	const struct frame_flow *flow = function_flow(function);
	for (size_t i = 0; flow && i < flow->steps.count; i++) {
		const struct frame_step *step = &flow->steps.items[i];
		uint64_t pc = step->address + step->length - 1;
		if (step->flow != FLOW_CALL || !function_contains(function, pc))
			continue;
		AUTO(vec) struct function_list there = {0};
		debuginfo_functions_at(function->info, pc, &there);
		vec_push(out, (struct code_point){pc, there.count ? *vec_last(&there) : function});
	}
}

const struct location *location_create(struct arena *arena, const struct location_op *ops,
				       size_t count, bool in_memory)
{
	struct location_piece piece = {.bit_size = LOCATION_WHOLE,
				       .in_memory = in_memory,
				       .ops = arena_memdup(arena, ops, count * sizeof(*ops)),
				       .op_count = count};
	struct location location = {0, UINT64_MAX, arena_memdup(arena, &piece, sizeof(piece)), 1};
	return arena_memdup(arena, &location, sizeof(location));
}

const struct location *location_create_simple(struct arena *arena, struct location_op op,
					      bool in_memory)
{
	return location_create(arena, &op, 1, in_memory);
}

bool variable_fixed_address(const struct variable *variable, uint64_t *address,
			    bool *is_thread_local)
{
	if (!variable->is_blanket || variable->location_count != 1 ||
	    variable->locations->piece_count != 1)
		return false;
	const struct location_piece *piece = variable->locations->pieces;
	if (!piece->in_memory || piece->bit_offset || !piece->op_count || piece->op_count > 2)
		return false;
	const struct location_op *ops = piece->ops;
	bool has_offset = piece->op_count == 2;
	if ((ops[0].code != LOCATION_ADDRESS && ops[0].code != LOCATION_THREAD_ADDRESS) ||
	    (has_offset && ops[1].code != LOCATION_OFFSET))
		return false;
	*address = (uint64_t)ops[0].value + (has_offset ? (uint64_t)ops[1].value : 0);
	*is_thread_local = ops[0].code == LOCATION_THREAD_ADDRESS;
	return true;
}
