#include "lang/codegen/location.h"

#include "arch/host.h"
#include "base/util.h"
#include "lang/codegen/location_ops.h"

struct location_request {
	struct emitter *emitter;
	struct location_frame frame;
	struct location_part part;
	bool wants_address;
	fetch_slot dst;
	fetch_label fail;
};

// dst = `bits` bits of the piece, from bit `skipped` on.
static bool emit_bits(const struct location_request *r, const struct location_piece *piece,
		      uint64_t skipped, unsigned bits, bool is_signed, fetch_slot dst)
{
	int64_t offset;
	if (!location_emit_ops(r->emitter, &r->frame, piece, dst, r->fail, &offset))
		return false;
	if (piece->in_memory) {
		location_emit_load(r->emitter, &r->frame, dst, (int64_t)(offset + skipped / 8),
				   (bits + 7) / 8, is_signed, r->fail);
		if (bits % 8)
			emit_extend(r->emitter, dst, bits, is_signed);
		return skipped % 8 == 0;
	}
	emit_binary_constant(r->emitter, FETCH_ADD, dst, dst, offset);
	emit_binary_constant(r->emitter, FETCH_SHIFT_RIGHT, dst, dst, (int64_t)skipped);
	emit_extend(r->emitter, dst, bits, is_signed);
	return skipped + bits <=
	       (piece->ops->code == LOCATION_CONSTANT ? 64 : r->frame.arch->word_size * 8U);
}

static const struct location_piece *piece_at(const struct location *location, uint64_t bit)
{
	for (size_t i = 0; i < location->piece_count; i++)
		if (bit - location->pieces[i].bit_offset < location->pieces[i].bit_size)
			return &location->pieces[i];
	return NULL;
}

static bool emit_value(const struct location_request *r, const struct location *location)
{
	uint64_t first = r->part.offset * 8, end = first + r->part.size * 8;
	for (uint64_t bit = first; bit < end;) {
		const struct location_piece *piece = piece_at(location, bit);
		if (!piece)
			return false;
		uint64_t skipped = bit - piece->bit_offset,
			 bits = MIN(end - bit, piece->bit_size - skipped);
		fetch_slot slot = bit == first ? r->dst : emit_take_slot(r->emitter);
		bool is_possible = emit_bits(r, piece, skipped, bits,
					     r->part.is_signed && bit + bits == end, slot);
		if (bit != first) {
			emit_binary_constant(r->emitter, FETCH_SHIFT_LEFT, slot, slot,
					     (int64_t)(bit - first));
			emit_binary(r->emitter, FETCH_OR, r->dst, r->dst, slot);
			emit_release_slot(r->emitter, slot);
		}
		if (!is_possible)
			return false;
		bit += bits;
	}
	return r->part.size >= 1 && r->part.size <= 8;
}

static bool emit_address(const struct location_request *r, const struct location *location)
{
	const struct location_piece *piece = piece_at(location, r->part.offset * 8);
	int64_t offset;
	if (!piece || !piece->in_memory ||
	    piece != piece_at(location, (r->part.offset + MAX(r->part.size, 1)) * 8 - 1) ||
	    !location_emit_ops(r->emitter, &r->frame, piece, r->dst, r->fail, &offset))
		return false;
	emit_binary_constant(r->emitter, FETCH_ADD, r->dst, r->dst,
			     (int64_t)(offset + r->part.offset - piece->bit_offset / 8));
	return true;
}

// Emits nothing if it cannot succeed.
static bool emit_location(const struct location_request *r, const struct location *location)
{
	size_t position = emit_position(r->emitter);
	bool is_possible = r->wants_address ? emit_address(r, location) : emit_value(r, location);
	if (!is_possible)
		emit_rewind(r->emitter, position);
	return is_possible;
}

static bool same_piece(const struct location_piece *a, const struct location_piece *b)
{
	bool is_same = a->bit_offset == b->bit_offset && a->bit_size == b->bit_size &&
		       a->in_memory == b->in_memory && a->op_count == b->op_count;
	for (size_t i = 0; is_same && i < a->op_count; i++)
		is_same = a->ops[i].code == b->ops[i].code && a->ops[i].value == b->ops[i].value;
	return is_same;
}

static bool same_place(const struct location *a, const struct location *b)
{
	bool is_same = a->piece_count == b->piece_count;
	for (size_t i = 0; is_same && i < a->piece_count; i++)
		is_same = same_piece(&a->pieces[i], &b->pieces[i]);
	return is_same;
}

// From `start` up to the next case, the program goes to `label`.
struct pc_case {
	uint64_t start;
	fetch_label label;
};
struct pc_cases VEC_OF(struct pc_case);

static void add_case(struct pc_cases *cases, uint64_t start, fetch_label label)
{
	if (!cases->count || vec_last(cases)->label != label)
		vec_push(cases, (struct pc_case){start, label});
}

// The program never runs outside the context, so its gaps need no case.
static void plan_cases(const struct location_context *context,
		       const struct location_list *locations, const fetch_label *labels,
		       fetch_label fail, struct pc_cases *out)
{
	size_t next = 0;
	for (size_t i = 0; i < context->range_count; i++) {
		for (uint64_t at = context->ranges[i].start; at < context->ranges[i].end;) {
			while (next < locations->count && locations->items[next].end <= at)
				next++;
			const struct location *location =
				next < locations->count ? &locations->items[next] : NULL;
			bool is_there = location && location->start <= at;
			add_case(out, at, is_there ? labels[next] : fail);
			at = is_there ? location->end : location ? location->start : UINT64_MAX;
		}
	}
}

static void emit_search(struct emitter *emitter, fetch_slot pc, const struct pc_case *cases,
			size_t count)
{
	if (count == 1)
		return emit_jump(emitter, cases->label);
	size_t half = count / 2;
	fetch_label upper = count == 2 ? cases[1].label : emit_new_label(emitter);
	emit_jump_if(emitter, FETCH_JUMP_GREATER_EQUAL, pc, (int64_t)cases[half].start, upper);
	emit_search(emitter, pc, cases, half);
	if (count > 2) {
		emit_bind(emitter, upper);
		emit_search(emitter, pc, cases + half, count - half);
	}
}

// Gives each distinct location that can succeed a label, and the others `fail`.
static void label_locations(const struct location_request *r, const struct location_list *locations,
			    fetch_label *labels, struct location_list *distinct,
			    struct pc_cases *bodies)
{
	vec_for_each(location, locations) {
		size_t known = 0;
		while (known < distinct->count && !same_place(&distinct->items[known], location))
			known++;
		if (known == distinct->count) {
			size_t position = emit_position(r->emitter);
			*r->frame.usage = (struct location_usage){0};
			bool is_possible = emit_location(r, location);
			emit_rewind(r->emitter, position);
			vec_push(distinct, *location);
			vec_push(bodies,
				 (struct pc_case){.label = is_possible ? emit_new_label(r->emitter)
								       : r->fail});
		}
		labels[location - locations->items] = bodies->items[known].label;
	}
}

static uint64_t size_to_believe(struct location_part part)
{
	return part.is_unread ? 0 : part.size;
}

static bool emit_dispatch(const struct location_request *r, const struct location_context *context,
			  const struct variable *variable)
{
	AUTO(vec) struct location_list locations = {0};
	variable_locations(variable, r->part.offset, size_to_believe(r->part), &locations);
	AUTO(heap) fetch_label *labels = xcalloc(locations.count + 1, sizeof(*labels));
	AUTO(vec) struct location_list distinct = {0};
	AUTO(vec) struct pc_cases bodies = {0};
	AUTO(vec) struct pc_cases cases = {0};
	label_locations(r, &locations, labels, &distinct, &bodies);
	plan_cases(context, &locations, labels, r->fail, &cases);
	if (!cases.count || (cases.count == 1 && cases.items->label == r->fail))
		return false;

	if (cases.count > 1)
		emit_input(r->emitter, r->dst, FETCH_INPUT_PC, 0, r->fail);
	emit_search(r->emitter, r->dst, cases.items, cases.count);
	fetch_label done = emit_new_label(r->emitter);
	*r->frame.usage = (struct location_usage){0};
	for (size_t i = 0; i < distinct.count; i++) {
		if (bodies.items[i].label == r->fail)
			continue;
		emit_bind(r->emitter, bodies.items[i].label);
		emit_jump(r->emitter, emit_location(r, &distinct.items[i]) ? done : r->fail);
	}
	emit_bind(r->emitter, done);
	return true;
}

static struct location_frame frame_of(const struct variable *variable, struct location_usage *usage)
{
	const struct function *function = variable->function;
	return (struct location_frame){function ? debuginfo_arch(function->info) : ARCH_HOST,
				       function ? function->real : NULL, .usage = usage};
}

static bool emit_variable(struct location_request r, const struct location_context *context,
			  const struct variable *variable)
{
	struct location_usage usage = {0};
	r.frame = frame_of(variable, &usage);
	r.frame.in_kernel = context->in_kernel;
	r.frame.sees_callers = context->range_count;
	r.frame.is_at_entry =
		!context->range_count && r.frame.function && context->pc == r.frame.function->entry;
	struct location location;
	bool is_possible = context->range_count ? emit_dispatch(&r, context, variable)
						: variable_location_at(variable, r.part.offset,
								       size_to_believe(r.part),
								       context->pc, &location) &&
							  emit_location(&r, &location);
	if (!is_possible)
		emit_jump(r.emitter, r.fail);
	return is_possible;
}

bool location_emit_value(struct emitter *emitter, const struct location_context *context,
			 const struct variable *variable, struct location_part part, fetch_slot dst,
			 fetch_label fail)
{
	return emit_variable(
		(struct location_request){emitter, .part = part, .dst = dst, .fail = fail}, context,
		variable);
}

bool location_emit_address(struct emitter *emitter, const struct location_context *context,
			   const struct variable *variable, struct location_part part,
			   fetch_slot dst, fetch_label fail)
{
	return emit_variable((struct location_request){emitter, .part = part, .wants_address = true,
						       .dst = dst, .fail = fail},
			     context, variable);
}

enum location_odds location_odds(const struct variable *variable, uint64_t pc, bool is_caller,
				 bool is_unread)
{
	AUTO(emitter) struct emitter scratch = {0};
	struct location_usage usage = {0};
	uint64_t size = type_is_scalar(variable->type) ? MIN(type_size(variable->type), 8) : 1;
	struct location_request r = {
		&scratch,  frame_of(variable, &usage), {0, size, .is_unread = is_unread},
		is_unread, emit_take_slot(&scratch),   emit_new_label(&scratch)};
	r.frame.is_caller = is_caller;
	r.frame.sees_callers = true;
	struct location location;
	if (!variable_location_at(variable, 0, size_to_believe(r.part), pc, &location) ||
	    !emit_location(&r, &location))
		return LOCATION_NEVER;
	return usage.call_sites ? LOCATION_SOMETIMES : LOCATION_ALWAYS;
}
