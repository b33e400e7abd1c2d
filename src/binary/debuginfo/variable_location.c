// Cuts what the compiler claims down to what can be believed.
#include "base/util.h"
#include "binary/debuginfo/from_dwarf/reader.h"
#include "binary/debuginfo/stack_slot.h"

struct question {
	const struct variable *variable;
	uint64_t offset, size;
	bool wants_address; // so it does not matter whether the value has been stored
};

static struct question question_of(const struct variable *variable, uint64_t offset, uint64_t size)
{
	return (struct question){variable, offset, MAX(size, 1), !size};
}

static bool is_wanted(const struct question *q, const struct location_piece *piece)
{
	return piece->bit_offset < (q->offset + q->size) * 8 &&
	       q->offset * 8 < (uint64_t)piece->bit_offset + piece->bit_size;
}

// A compiler that gives one location, or whose frame base is a register, leaves the prologue and
// the epilogue undescribed. The lists of the others are exact.
static bool is_suspect(const struct variable *variable, struct location_op op)
{
	if (op.code == LOCATION_REGISTER)
		return variable->is_blanket ||
		       function_body(variable->function)->base_register >= 0;
	return op.code == LOCATION_CFA && variable->is_blanket;
}

static bool is_scratch(const struct arch *arch, struct location_op op)
{
	return op.code == LOCATION_REGISTER && op.value != arch->sp &&
	       !arch_is_callee_saved(arch, op.value);
}

static bool has_suspect_piece(const struct question *q, const struct location *location)
{
	for (const struct location_piece *piece = location->pieces;
	     piece && piece < location->pieces + location->piece_count; piece++)
		for (size_t i = 0; i < piece->op_count && is_wanted(q, piece); i++)
			if (is_suspect(q->variable, piece->ops[i]))
				return true;
	return false;
}

static void keep_register_live(const struct frame_flow *flow, const struct variable *variable,
			       unsigned number, bool *usable)
{
	bool is_base = number == flow->arch->sp ||
		       (int)number == function_body(variable->function)->base_register;
	struct frame_value home = is_base ? frame_flow_home(flow, number) : (struct frame_value){0};
	for (size_t i = 0; i < flow->steps.count; i++) {
		const struct frame_state *state = &flow->steps.items[i].before;
		usable[i] &=
			is_base ? home.base && frame_value_equal(state->registers[number], home)
				: !(state->untouched & REGISTER_BIT(number));
	}
}

static void keep_piece_valid(const struct frame_flow *flow, const struct question *q,
			     const struct location_piece *piece, bool *usable)
{
	for (size_t i = 0; i < piece->op_count; i++)
		if (piece->ops[i].code == LOCATION_REGISTER &&
		    is_suspect(q->variable, piece->ops[i]))
			keep_register_live(flow, q->variable, piece->ops[i].value, usable);
	struct stack_slot slot;
	if (!is_suspect(q->variable, piece->ops[0]) ||
	    !slot_of_piece(flow, q->variable, piece, &slot) || slot_is_argument(&slot))
		return;
	bool is_direct =
		piece->ops[piece->op_count - 1].code != LOCATION_LOAD && piece->op_count <= 2;
	if (is_direct && q->wants_address)
		return;
	if (is_direct && piece->bit_size == LOCATION_WHOLE && q->offset < slot.size) {
		slot.wanted_offset = q->offset;
		slot.wanted_size = MIN(q->size, slot.size - q->offset);
	}
	slot_keep_stored(flow, q->variable, &slot, usable);
}

static void add_range(struct location_list *out, struct location location, uint64_t start,
		      uint64_t end)
{
	location.start = MAX(location.start, start);
	location.end = MIN(location.end, end);
	if (location.start >= location.end)
		return;
	if (out->count && vec_last(out)->end == location.start &&
	    vec_last(out)->pieces == location.pieces)
		vec_last(out)->end = location.end;
	else
		vec_push(out, location);
}

// Another way to what a scratch register held when a call began, or the register itself.
static struct location_op outlive_call(const struct arch *arch, const struct frame_step *call,
				       struct location_op op, bool is_narrow)
{
	if (!is_scratch(arch, op) || op.value >= FRAME_REGISTERS)
		return op;
	for (unsigned i = 0; i < arch->callee_saved.count; i++)
		if (frame_state_are_twins(&call->before, op.value, arch->callee_saved.numbers[i],
					  is_narrow))
			return (struct location_op){LOCATION_REGISTER,
						    arch->callee_saved.numbers[i]};
	struct frame_value held = call->before.registers[op.value];
	if (held.base - FRAME_ENTRY < FRAME_REGISTERS && !held.offset)
		return (struct location_op){LOCATION_ENTRY_REGISTER, held.base - FRAME_ENTRY};
	return op;
}

// clang leaves a variable in its argument register until the end of a call, and only then admits
// to the copy that it made beforehand. During the call, the copy is all there is.
static struct location during_call(const struct variable *variable, const struct frame_step *call,
				   struct location location)
{
	struct debuginfo *info = variable->function->info;
	struct location_piece *pieces =
		arena_memdup(&info->arena, location.pieces, location.piece_count * sizeof(*pieces));
	for (struct location_piece *piece = pieces; piece < pieces + location.piece_count;
	     piece++) {
		bool is_narrow = piece->op_count == 1 && !piece->in_memory &&
				 MIN(type_size(variable->type) * 8, piece->bit_size) <= 32;
		struct location_op *ops =
			arena_memdup(&info->arena, piece->ops, piece->op_count * sizeof(*ops));
		for (size_t i = 0; i < piece->op_count; i++)
			ops[i] = outlive_call(info->arch, call, ops[i], is_narrow);
		piece->ops = ops;
	}
	location.pieces = pieces;
	return location;
}

static bool uses_scratch(const struct arch *arch, const struct location *location)
{
	for (size_t i = 0; i < location->piece_count; i++)
		for (size_t j = 0; j < location->pieces[i].op_count; j++)
			if (is_scratch(arch, location->pieces[i].ops[j]))
				return true;
	return false;
}

static void add_step(const struct variable *variable, const struct frame_step *step,
		     const struct location *location, struct location_list *out)
{
	uint64_t end = step->address + step->length;
	bool is_call = step->flow == FLOW_CALL && end > location->start && end <= location->end &&
		       uses_scratch(variable->function->info->arch, location);
	add_range(out, *location, step->address, end - is_call);
	if (is_call)
		add_range(out, during_call(variable, step, *location), end - 1, end);
}

static bool is_only_scratch(const struct arch *arch, const struct location *location)
{
	for (size_t i = 0; i < location->piece_count; i++)
		for (size_t j = 0; j < location->pieces[i].op_count; j++) {
			struct location_op op = location->pieces[i].ops[j];
			if (op.code == LOCATION_CFA ||
			    (op.code == LOCATION_REGISTER && !is_scratch(arch, op)))
				return false;
		}
	return true;
}

static void add_believable(const struct question *q, const struct location *location,
			   struct location_list *out)
{
	const struct function *function = q->variable->function;
	if (!has_suspect_piece(q, location))
		return add_range(out, *location, 0, UINT64_MAX);
	const struct frame_flow *flow = function_flow(function);
	if (!flow && is_only_scratch(function->info->arch, location))
		return add_range(out, *location, 0, UINT64_MAX);
	if (!flow)
		return add_range(out, *location, UINT64_MAX, UINT64_MAX);
	AUTO(heap) bool *usable = xcalloc(flow->steps.count, sizeof(bool));
	for (size_t i = 0; i < flow->steps.count; i++)
		usable[i] = flow->steps.items[i].before.is_reached;
	for (size_t i = 0; i < location->piece_count; i++)
		if (is_wanted(q, &location->pieces[i]))
			keep_piece_valid(flow, q, &location->pieces[i], usable);
	vec_for_each(step, &flow->steps)
		if (usable[step - flow->steps.items])
			add_step(q->variable, step, location, out);
}

static int compare_starts(const void *left, const void *right)
{
	return COMPARE(((const struct location *)left)->start,
		       ((const struct location *)right)->start);
}

static void add_in_scope(const struct variable *variable, struct location location,
			 struct location_list *out)
{
	const struct code_range *scope =
		variable->scope_count ? variable->scope : variable->function->ranges;
	size_t count = variable->scope_count ?: variable->function->range_count;
	for (size_t i = 0; i < count; i++)
		add_range(out, location, MAX(scope[i].start, out->count ? vec_last(out)->end : 0),
			  scope[i].end);
}

void variable_locations(const struct variable *variable, uint64_t offset, uint64_t size,
			struct location_list *out)
{
	const struct function *function = variable->function;
	if (!function || debuginfo_format(function->info) != DEBUGINFO_DWARF) {
		vec_append(out, variable->locations, variable->location_count);
		return;
	}
	struct question q = question_of(variable, offset, size);
	AUTO(vec) struct location_list found = {0};
	if (variable->is_parameter && function->is_call_entry &&
	    parameter_entry_location(variable)->piece_count)
		vec_push(&found, *parameter_entry_location(variable));
	for (size_t i = 0; i < variable->location_count; i++)
		if (variable->locations[i].piece_count)
			add_believable(&q, &variable->locations[i], &found);
	vec_sort(&found, compare_starts);
	vec_for_each(location, &found)
		add_in_scope(variable, *location, out);
}

static struct location_piece without_cfa(const struct function *function, uint64_t pc,
					 struct location_piece piece)
{
	unsigned number;
	int64_t offset;
	if (piece.ops[0].code != LOCATION_CFA ||
	    debuginfo_format(function->info) != DEBUGINFO_DWARF ||
	    !function_cfa_rule(function, pc, &number, &offset))
		return piece;
	AUTO(vec) VEC(struct location_op) ops = {0};
	vec_push(&ops, (struct location_op){LOCATION_REGISTER, number});
	vec_push(&ops, (struct location_op){LOCATION_OFFSET, offset});
	for (size_t i = 1; i < piece.op_count; i++) {
		struct location_op *op = vec_push(&ops, piece.ops[i]);
		op->value += op->code == LOCATION_JUMP || op->code == LOCATION_BRANCH;
	}
	piece.ops = KEEP(function->info, &ops);
	piece.op_count = ops.count;
	return piece;
}

struct location location_pin(const struct function *function, struct location location, uint64_t pc)
{
	AUTO(vec) VEC(struct location_piece) pieces = {0};
	for (size_t i = 0; i < location.piece_count; i++)
		vec_push(&pieces, without_cfa(function, pc, location.pieces[i]));
	return (struct location){pc, pc + 1, KEEP(function->info, &pieces), pieces.count};
}

bool location_find(const struct variable *variable, uint64_t offset, uint64_t size, uint64_t pc,
		   struct location *ret)
{
	struct question q = question_of(variable, offset, size);
	for (size_t i = 0; i < variable->location_count; i++) {
		struct location location = variable->locations[i];
		// gcc gives an empty range to what holds only until the next statement at the same
		// pc.
		if (variable->is_parameter && pc == variable->function->entry &&
		    location.start == pc && location.end == pc)
			location.end++;
		if (pc < location.start || pc >= location.end || !location.piece_count)
			continue;
		AUTO(vec) struct location_list found = {0};
		// The common case needs no look at the code.
		if (pc == variable->function->entry &&
		    is_only_scratch(variable->function->info->arch, &location))
			vec_push(&found, location);
		else
			add_believable(&q, &location, &found);
		vec_for_each(part, &found) {
			if (pc >= part->start && pc < part->end) {
				*ret = location_pin(variable->function, *part, pc);
				return true;
			}
		}
	}
	return false;
}

bool variable_location_at(const struct variable *variable, uint64_t offset, uint64_t size,
			  uint64_t pc, struct location *ret)
{
	const struct function *function = variable->function;
	if (!function) {
		*ret = variable->location_count ? variable->locations[0] : (struct location){0};
		return ret->piece_count;
	}
	if (variable->is_parameter && pc == function->entry) {
		*ret = *parameter_entry_location(variable);
		return ret->piece_count;
	}
	bool in_scope = variable->scope_count
				? code_ranges_contain(variable->scope, variable->scope_count, pc)
				: function_contains(function, pc) || pc == function->entry;
	return in_scope && debuginfo_format(function->info) == DEBUGINFO_DWARF &&
	       location_find(variable, offset, size, pc, ret);
}
