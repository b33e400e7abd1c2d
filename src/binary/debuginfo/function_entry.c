// Parameters at a function's first instruction.
//
// Three sources are used, in this order: the compiler's location, where it holds that early; the
// prologue, which shows what register it saves in a parameter's slot; and the calling convention,
// unless it contradicts one of the others, as it does where the compiler has made up its own.
#include "binary/debuginfo/convention/convention.h"
#include "binary/debuginfo/stack_slot.h"

static bool is_passed_by_pointer(const struct variable *parameter)
{
	return convention_passes_pointer(parameter->function->info, parameter->type);
}

// LLVM stretches the first value of a variable back to the entry, and where the argument itself is
// dead, that may be one that is assigned later.
static bool may_be_assigned_later(const struct variable *parameter, const struct location *claimed)
{
	return !parameter->function->inline_depth && parameter->location_count > 1 &&
	       function_body(parameter->function)->is_optimised_by_clang &&
	       claimed->piece_count == 1 && claimed->pieces->bit_size == LOCATION_WHOLE &&
	       claimed->pieces->ops->code == LOCATION_CONSTANT;
}

static bool can_be_passed(const struct variable *parameter, struct origin origin)
{
	const struct function *function = parameter->function;
	if (function->inline_depth || origin.kind != ORIGIN_STACK)
		return true;
	// gcc puts one that a clone is no longer passed in the frame, which is yet to be made. LLVM
	// takes a hidden pointer on the stack for the object itself.
	return origin.offset >= function->info->arch->entry_cfa_offset &&
	       (origin.is_pointer_to_it || !is_passed_by_pointer(parameter));
}

static bool ask_compiler(const struct variable *parameter, struct location *ret)
{
	const struct function *function = parameter->function;
	struct location claimed;
	if (!location_find(parameter, 0, type_size(parameter->type), function->entry, &claimed) ||
	    may_be_assigned_later(parameter, &claimed))
		return false;
	AUTO(vec) struct piece_list pieces = {0};
	for (size_t i = 0; i < claimed.piece_count; i++)
		if (can_be_passed(parameter, location_origin(function->info->arch, &claimed,
							     claimed.pieces[i].bit_offset / 8)))
			vec_push(&pieces, claimed.pieces[i]);
	*ret = pieces.count < claimed.piece_count ? pieces_keep(function->info, &pieces) : claimed;
	return ret->piece_count;
}

static struct location ask_prologue(const struct variable *parameter)
{
	const struct function *function = parameter->function;
	struct debuginfo *info = function->info;
	const struct location *first = parameter->locations;
	if (!parameter->location_count || first->piece_count != 1 ||
	    first->pieces->bit_size != LOCATION_WHOLE || !first->pieces->in_memory)
		return (struct location){0};
	const struct location_piece *piece = first->pieces;
	bool is_pointer_to_it = piece->ops[piece->op_count - 1].code == LOCATION_LOAD;
	const struct frame_flow *flow =
		piece->op_count <= 2U + is_pointer_to_it ? function_flow(function) : NULL;
	struct stack_slot slot;
	if (!flow || !slot_of_piece(flow, parameter, piece, &slot))
		return (struct location){0};
	int number = parameter->is_blanket ? slot_saved_register(flow, &slot) : -1;
	if (number >= 0)
		return convention_in_register(info, number, is_pointer_to_it);
	if (slot_is_argument(&slot) && (parameter->is_blanket || first->start == function->entry))
		return convention_on_stack(info, info->arch->entry_cfa_offset + slot.start.offset,
					   is_pointer_to_it || is_passed_by_pointer(parameter));
	return (struct location){0};
}

// Unoptimised, clang gives the location of a class only once its hidden pointer has been saved.
static struct location trace_hidden_pointer(const struct variable *parameter)
{
	struct debuginfo *info = parameter->function->info;
	const struct function_body *body = function_body(parameter->function);
	struct origin seen[MAX_TRACED_BYTES] = {0};
	if (body->base_register >= 0 && !body->is_optimised_by_clang &&
	    is_passed_by_pointer(parameter))
		prologue_trace(parameter, seen);
	if (!seen->is_pointer_to_it)
		return (struct location){0};
	return seen->kind == ORIGIN_STACK ? convention_on_stack(info, seen->offset, true)
					  : convention_in_register(info, seen->number, true);
}

static int64_t offset_of(const struct location_piece *piece)
{
	uint64_t sum = 0;
	for (size_t i = 1; i < piece->op_count && piece->ops[i].code == LOCATION_OFFSET; i++)
		sum += piece->ops[i].value;
	return (int64_t)sum;
}

static bool agree(const struct location *seen, const struct location *expected)
{
	if (!seen->piece_count || !expected->piece_count ||
	    seen->pieces->bit_offset != expected->pieces->bit_offset)
		return true;
	const struct location_piece *a = seen->pieces, *b = expected->pieces;
	return a->ops->code == LOCATION_REGISTER && a->ops->value == b->ops->value &&
	       offset_of(a) == offset_of(b);
}

static bool is_ever_located(const struct variable *parameter, uint64_t bit)
{
	for (size_t i = 0; i < parameter->location_count; i++)
		for (size_t j = 0; j < parameter->locations[i].piece_count; j++) {
			const struct location_piece *piece = &parameter->locations[i].pieces[j];
			if (piece->bit_offset <
				    bit + parameter->function->info->arch->word_size * 8U &&
			    bit < (uint64_t)piece->bit_offset + piece->bit_size)
				return true;
		}
	return false;
}

// clang splits a small struct into words, and its callers stop passing those that are never used.
static struct location without_dead_words(const struct variable *parameter,
					  struct location location)
{
	struct debuginfo *info = parameter->function->info;
	uint64_t size = type_size(parameter->type), word = info->arch->word_size;
	if (function_body(parameter->function)->base_register < 0 || !location.piece_count ||
	    size > 4 * word)
		return location;
	AUTO(vec) VEC(struct location_piece) live = {0};
	bool is_on_stack = location.pieces->op_count == 2, has_dead = false;
	for (uint64_t i = 0; i < (is_on_stack ? (size + word - 1) / word : location.piece_count);
	     i++) {
		struct location_piece piece = location.pieces[is_on_stack ? 0 : i];
		if (is_on_stack) {
			piece = *convention_on_stack(info, offset_of(&piece) + i * word, false)
					 .pieces;
			piece.bit_offset = i * word * 8;
			piece.bit_size = word * 8;
		}
		if (is_ever_located(parameter, piece.bit_offset))
			vec_push(&live, piece);
		else
			has_dead = true;
	}
	return has_dead ? (struct location){.pieces = KEEP(info, &live), live.count} : location;
}

// clang drops the constant parameters of a static function without saying so, which moves the rest.
static struct location borne_out_by_prologue(const struct variable *parameter,
					     struct location expected)
{
	struct debuginfo *info = parameter->function->info;
	struct origin seen[MAX_TRACED_BYTES];
	prologue_trace(parameter, seen);
	AUTO(vec) struct piece_list pieces = {0};
	for (size_t i = 0; i < expected.piece_count; i++) {
		uint64_t byte = expected.pieces[i].bit_offset / 8;
		if (byte < MAX_TRACED_BYTES &&
		    origin_equal(seen[byte], location_origin(info->arch, &expected, byte)))
			vec_push(&pieces, expected.pieces[i]);
	}
	return pieces_keep(info, &pieces);
}

// Unoptimised, clang leaves a class that is never used out of the parameters. It saves all the
// others, so the prologue shows whether they are where they would be without it.
static bool prologue_agrees(const struct variable *parameter, const struct location *expected)
{
	const struct function *function = parameter->function;
	const struct function_body *body = function_body(function);
	if (body->base_register < 0 || body->is_optimised_by_clang || !parameter->is_blanket ||
	    !parameter->location_count || !expected->piece_count || !function_flow(function))
		return true;
	uint64_t byte = expected->pieces->bit_offset / 8;
	struct origin seen[MAX_TRACED_BYTES];
	struct origin origin = location_origin(function->info->arch, expected, byte);
	if (!origin.kind || origin.is_pointer_to_it)
		return true;
	prologue_trace(parameter, seen);
	return seen[byte].kind
		       ? origin_equal(seen[byte], origin)
		       : origin.kind == ORIGIN_STACK || function_uses_origin(function, origin, 1);
}

static bool fill_by_convention(const struct function *function, bool in_registers,
			       struct location *found)
{
	const struct function_signature *signature = function_signature(function);
	AUTO(heap)
	struct location *expected = xcalloc(signature->parameter_count, sizeof(*expected));
	convention_place_arguments(function->info, signature, in_registers, expected);
	for (size_t i = 0; i < signature->parameter_count; i++)
		if (!agree(&found[i], &expected[i]) ||
		    (!found[i].piece_count &&
		     !prologue_agrees(&signature->parameters[i], &expected[i])))
			return false;
	// A parameter with no location at all may be one that callers no longer pass.
	bool is_dwarf = debuginfo_format(function->info) == DEBUGINFO_DWARF;
	for (size_t i = 0; i < signature->parameter_count; i++) {
		if (is_dwarf && !signature->parameters[i].location_count) {
			if (!function->is_external)
				break;
		} else if (!function->is_external && function_may_be_altered(function)) {
			if (!found[i].piece_count)
				found[i] = borne_out_by_prologue(&signature->parameters[i],
								 expected[i]);
		} else if (found[i].piece_count < expected[i].piece_count) {
			found[i] = without_dead_words(&signature->parameters[i], expected[i]);
		}
	}
	return true;
}

static void ask_all_sources(const struct function *function, struct location *found)
{
	struct debuginfo *info = function->info;
	const struct function_body *body = function_body(function);
	size_t count = body->signature.parameter_count;
	bool is_complete = true, has_witness = false, has_lists = false;
	for (size_t i = 0; i < count; i++) {
		const struct variable *parameter = &body->signature.parameters[i];
		if (debuginfo_format(info) == DEBUGINFO_DWARF &&
		    !ask_compiler(parameter, &found[i]) && !function->inline_depth)
			found[i] = ask_prologue(parameter);
		if (!found[i].piece_count && !function->inline_depth)
			found[i] = trace_hidden_pointer(parameter);
		has_witness |= found[i].piece_count;
		has_lists |= parameter->location_count && !parameter->is_blanket;
		is_complete &= found[i].piece_count && found[i].pieces->bit_size == LOCATION_WHOLE;
	}
	if (body->signature.language == LANGUAGE_RUST && !function->inline_depth)
		rust_place_parameters(function, found);
	if (body->signature.language != LANGUAGE_OTHER)
		return;
	// Optimisers can move the arguments of static functions to registers without saying so.
	bool is_doubtful =
		info->arch->has_regparm && !function->is_external && has_lists && !has_witness;
	if (!is_complete && !is_doubtful && body->follows_convention &&
	    !fill_by_convention(function, info->is_kernel, found) && info->arch->has_regparm)
		fill_by_convention(function, !info->is_kernel, found);
}

static const struct location *find_entry_locations(const struct function *function)
{
	const struct function_body *body = function_body(function);
	size_t count = body->signature.parameter_count;
	struct location *found = arena_alloc(&function->info->arena, count * sizeof(*found));
	if (body->signature.language == LANGUAGE_GO && !function->inline_depth &&
	    (function->info->arch->go || body->uses_only_stack))
		go_place_parameters(function, found);
	else
		ask_all_sources(function, found);
	for (size_t i = 0; i < count; i++) {
		found[i] = location_where_filled(&body->signature.parameters[i], found[i]);
		found[i].start = function->entry;
		found[i].end = function->entry + 1;
	}
	return found;
}

const struct location *parameter_entry_location(const struct variable *parameter)
{
	struct function_body *body = function_body(parameter->function);
	if (!body->entry_locations)
		body->entry_locations = find_entry_locations(parameter->function);
	return &body->entry_locations[parameter - body->signature.parameters];
}
