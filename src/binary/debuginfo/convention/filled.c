// Which bytes of an argument in memory its callers have to fill in.
//
// An optimiser that sees a function never read a part of its argument, or overwrite it first, drops
// the callers' stores to that part. The debuginfo still gives its place.
#include "arch/frame_flow.h"
#include "base/util.h"
#include "binary/debuginfo/convention/convention.h"

enum { MAX_BYTES = 512 }; // any further ones count as the last of these

struct pointer_watch {
	const struct frame_flow *flow;
	struct origin origin; // of the pointer
	bool reads_all_or_none;
	uint64_t holders; // the REGISTER_BIT of each that points into the argument
	int64_t offsets[FRAME_REGISTERS];
	enum { UNTOUCHED, READ, OVERWRITTEN } bytes[MAX_BYTES];
};

static void touch(struct pointer_watch *w, int64_t offset, uint64_t size, bool is_store)
{
	for (int64_t i = MAX(offset, 0); i < MIN(offset + (int64_t)size, MAX_BYTES); i++)
		if (w->bytes[i] == UNTOUCHED)
			w->bytes[i] = is_store ? OVERWRITTEN : READ;
}

static void hold(struct pointer_watch *w, unsigned number, int64_t offset)
{
	if (number >= FRAME_REGISTERS)
		return;
	w->holders |= REGISTER_BIT(number);
	w->offsets[number] = offset;
}

static bool holds(const struct pointer_watch *w, unsigned number)
{
	return number < FRAME_REGISTERS && w->holders & REGISTER_BIT(number);
}

// Whether code that is not watched gets the pointer, and so may read anything.
static bool lets_go(const struct pointer_watch *w, const struct frame_step *step)
{
	const struct instruction_effect *effect = &step->effect;
	struct register_list arguments = w->flow->arch->arguments;
	bool leaves = step->flow == FLOW_CALL || step->flow == FLOW_INDIRECT_JUMP ||
		      (step->flow == FLOW_JUMP && step->target == FRAME_NO_STEP);
	for (unsigned i = 0; leaves && i < arguments.count; i++)
		if (holds(w, arguments.numbers[i]))
			return true;
	if (effect->action == ACTION_COPY)
		return false;
	bool is_base = effect->accessed_size && holds(w, effect->base) && !effect->is_indexed &&
		       !effect->is_repeated;
	return holds(w, effect->source) ||
	       effect->read & w->holders & ~(is_base ? REGISTER_BIT(effect->base) : 0);
}

static void watch_step(struct pointer_watch *w, const struct frame_step *step)
{
	const struct instruction_effect *effect = &step->effect;
	const struct arch *arch = w->flow->arch;
	// The steps come by address, so what is known on every path makes up for jumps.
	for (unsigned i = 0; w->origin.kind == ORIGIN_REGISTER && i < FRAME_REGISTERS; i++)
		if (frame_value_equal(step->before.registers[i],
				      (struct frame_value){FRAME_ENTRY + w->origin.number}))
			hold(w, i, 0);
	bool accesses = effect->accessed_size && holds(w, effect->base);
	if (accesses && !effect->is_indexed)
		touch(w, w->offsets[effect->base] + effect->constant, effect->accessed_size,
		      effect->is_store);
	if (lets_go(w, step) || (accesses && !effect->is_store && w->reads_all_or_none))
		touch(w, 0, MAX_BYTES, false);

	bool copies = effect->action == ACTION_COPY && holds(w, effect->source);
	int64_t offset = copies ? w->offsets[effect->source] + effect->constant : 0;
	struct frame_value slot = {FRAME_CFA, w->origin.offset - arch->entry_cfa_offset};
	bool fetches = w->origin.kind == ORIGIN_STACK &&
		       frame_value_equal(frame_step_accessed(step), slot);
	if (fetches && effect->action != ACTION_LOAD)
		touch(w, 0, MAX_BYTES, false);
	w->holders &= ~effect->written;
	for (unsigned i = 0; step->flow == FLOW_CALL && i < FRAME_REGISTERS; i++)
		w->holders &= arch_is_callee_saved(arch, i) ? UINT64_MAX : ~REGISTER_BIT(i);
	if (copies || (fetches && effect->action == ACTION_LOAD))
		hold(w, effect->destination, offset);
}

static struct location_piece part_of(struct debuginfo *info, struct location_piece whole,
				     uint64_t offset, uint64_t size)
{
	AUTO(vec) VEC(struct location_op) ops = {0};
	vec_append(&ops, whole.ops, whole.op_count);
	vec_push(&ops, (struct location_op){LOCATION_OFFSET, (int64_t)offset});
	return (struct location_piece){offset * 8, size * 8, true, KEEP(info, &ops), ops.count};
}

struct location location_where_filled(const struct variable *parameter, struct location location)
{
	const struct function *function = parameter->function;
	const struct function_body *body = function_body(function);
	struct origin origin = location_origin(function->info->arch, &location, 0);
	uint64_t size = MIN(type_size(parameter->type), LOCATION_WHOLE / 16);
	bool is_llvm = body->is_optimised_by_clang || body->signature.language == LANGUAGE_RUST;
	if (function->inline_depth || debuginfo_format(function->info) != DEBUGINFO_DWARF ||
	    type_is_scalar(parameter->type))
		return location;
	if (origin.kind == ORIGIN_STACK && !origin.is_pointer_to_it && is_llvm &&
	    !function_uses_origin(function, origin, size))
		return (struct location){0};
	if (!origin.is_pointer_to_it || location.piece_count != 1)
		return location;

	// gcc goes by the bytes that are read, and LLVM by whether any are.
	struct pointer_watch w = {function_flow(function), origin, is_llvm};
	for (size_t i = 0; w.flow && i < w.flow->steps.count; i++)
		watch_step(&w, &w.flow->steps.items[(w.flow->entry + i) % w.flow->steps.count]);
	AUTO(vec) struct piece_list pieces = {0};
	for (uint64_t start = 0, end; start < MIN(size, MAX_BYTES); start = end) {
		for (end = start; end < MIN(size, MAX_BYTES) && w.bytes[end] == w.bytes[start];)
			end++;
		end = end == MAX_BYTES ? size : end;
		if (w.bytes[start] == READ && end - start == size)
			return location;
		if (w.bytes[start] == READ)
			vec_push(&pieces,
				 part_of(function->info, *location.pieces, start, end - start));
	}
	return pieces_keep(function->info, &pieces);
}
