// Values, conditions and statements. Items are in generate_items.c.
#include "lang/codegen/generate.h"

#include "base/util.h"
#include "lang/codegen/location.h"
#include "lang/recipe/script_frames.h"

enum { MAX_DEPTH = 2000, MAX_WORK = 8 * FETCH_MAX_INSNS };

bool generator_enter(struct generator *g)
{
	g->gave_up |= g->depth >= MAX_DEPTH || ++g->work > MAX_WORK ||
		      emit_position(g->emitter) > MAX_WORK;
	g->depth += !g->gave_up;
	return !g->gave_up;
}

struct error *generator_error(struct generator *g)
{
	TRY(TAKE(g->later_error));
	if (!g->gave_up)
		return NULL;
	return error_create(
		ERROR_UNSUPPORTED,
		"too complex: with its calls inlined, it is nested more than %d deep or "
		"needs more than %d instructions",
		MAX_DEPTH, FETCH_MAX_INSNS);
}

struct catch catch_begin(struct generator *g, fetch_label target)
{
	struct catch catch = {g->fail, g->is_catching};
	g->fail = target;
	g->is_catching = true;
	return catch;
}

void catch_end(struct generator *g, struct catch catch)
{
	g->fail = catch.outer_fail;
	g->is_catching = catch.was_catching;
}

fetch_label explain_failure(struct generator *g, const struct term *read, fetch_slot address,
			    int64_t offset)
{
	if (!read->origin || g->is_catching)
		return g->fail;
	return vec_push(&g->failures, (struct explained_failure){emit_new_label(g->emitter),
								 read->origin, address, offset})
		->label;
}

static void generate_failures(struct generator *g)
{
	vec_for_each(failure, &g->failures) {
		emit_bind(g->emitter, failure->label);
		generate_mark(g, YIELD_FAILED_READ, failure->origin);
		if (failure->address != FETCH_CONSTANT) {
			emit_binary_constant(g->emitter, FETCH_ADD, failure->address,
					     failure->address, failure->offset);
			emit(g->emitter,
			     (struct fetch_insn){FETCH_EMIT_NUMBER, .field = YIELD_FAILED_ADDRESS,
						 .form = FETCH_FORM_HEX, .a = failure->address});
		}
		emit_jump(g->emitter, g->fail);
	}
	vec_drop(&g->failures);
}

struct fetch_operand generate_slot(struct generator *g, const struct term *term)
{
	if (term->kind == TERM_LOCAL)
		return (struct fetch_operand){term->local->slot};
	struct fetch_operand operand = {emit_take_slot(g->emitter), .is_temporary = true};
	generate_value(g, term, operand.slot);
	return operand;
}

struct fetch_operand generate_operand(struct generator *g, const struct term *term)
{
	if (term->kind == TERM_CONSTANT)
		return (struct fetch_operand){FETCH_CONSTANT, term->value};
	return generate_slot(g, term);
}

void operand_release(struct generator *g, struct fetch_operand operand)
{
	if (operand.is_temporary)
		emit_release_slot(g->emitter, operand.slot);
}

// Completes an instruction with the term's operator and operands.
static void generate_operation(struct generator *g, const struct term *term, struct fetch_insn insn)
{
	struct fetch_operand a = generate_slot(g, term->a), b = generate_operand(g, term->b);
	insn.is_signed = term->is_signed;
	insn.a = a.slot;
	insn.b = b.slot;
	insn.value = b.value;
	emit(g->emitter, insn);
	operand_release(g, a);
	operand_release(g, b);
}

static void generate_memory(struct generator *g, const struct term *term, fetch_slot dst)
{
	struct fetch_operand base = generate_slot(g, term->a);
	const struct type *type = type_resolve(term->type);
	if (type->kind == TYPE_ARRAY)
		emit_binary_constant(g->emitter, FETCH_ADD, dst, base.slot, term->value);
	else
		emit(g->emitter,
		     (struct fetch_insn){FETCH_LOAD, .size = MIN(type_size(type), 8),
					 .is_signed = type->is_signed, .in_kernel = g->in_kernel,
					 .dst = dst, .a = base.slot,
					 .target = explain_failure(g, term, base.slot, term->value),
					 .value = term->value});
	operand_release(g, base);
}

static void generate_variable(struct generator *g, const struct term *term, fetch_slot dst)
{
	struct location_context context = {term->ranges.items, term->ranges.count, g->pc,
					   g->in_kernel};
	const struct type *type = type_resolve(term->type);
	bool is_address = term->kind == TERM_VARIABLE_ADDRESS;
	struct location_part part = {term->value, type_size(is_address ? type->target : type),
				     type->is_signed, is_address && term->detail};
	if (is_address || type->kind == TYPE_ARRAY) {
		part.size = MAX(part.size, 1);
		location_emit_address(g->emitter, &context, term->variable, part, dst, g->fail);
	} else {
		part.size = MIN(part.size, 8);
		location_emit_value(g->emitter, &context, term->variable, part, dst,
				    explain_failure(g, term, FETCH_CONSTANT, 0));
	}
}

static void generate_extend(struct generator *g, const struct term *term, fetch_slot dst)
{
	struct fetch_operand a = generate_slot(g, term->a);
	emit(g->emitter,
	     (struct fetch_insn){FETCH_EXTEND, .size = term->value, .is_signed = term->is_signed,
				 .dst = dst, .a = a.slot});
	operand_release(g, a);
}

static void generate_line_count(struct generator *g, const struct term *term, fetch_slot dst)
{
	const struct term *text = term->a;
	struct fetch_operand address = generate_slot(g, text->a),
			     size = generate_operand(g, text->b);
	fetch_slot id = emit_take_slot(g->emitter);
	generate_value(g, term->b, id);
	emit(g->emitter, (struct fetch_insn){FETCH_COUNT_LINES, .form = text->detail, .dst = id,
					     .a = address.slot, .b = size.slot, .value = size.value,
					     .target = explain_failure(g, text, address.slot, 0)});
	emit_move(g->emitter, dst, id);
	emit_release_slot(g->emitter, id);
	operand_release(g, address);
	operand_release(g, size);
}

static void generate_is_in_file(struct generator *g, const struct term *term, fetch_slot dst)
{
	struct fetch_operand a = generate_slot(g, term->a);
	emit(g->emitter,
	     (struct fetch_insn){FETCH_IS_IN_FILE, .dst = dst, .a = a.slot, .target = g->fail});
	operand_release(g, a);
}

// The variable keeps its old value until the new one is certain.
static void generate_assignment(struct generator *g, const struct term *term)
{
	enum term_kind kind = (term->a->kind == TERM_RETYPED ? term->a->a : term->a)->kind;
	bool writes_once = kind == TERM_CONSTANT || kind == TERM_EXTEND ||
			   ((kind == TERM_MEMORY || kind == TERM_ARITHMETIC) && !g->is_catching);
	if (writes_once) {
		generate_value(g, term->a, term->local->slot);
		return;
	}
	struct fetch_operand value = generate_slot(g, term->a);
	emit_move(g->emitter, term->local->slot, value.slot);
	operand_release(g, value);
}

static void generate_either(struct generator *g, const struct term *term, fetch_slot dst)
{
	fetch_label second = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	if (term->kind == TERM_CHOICE) {
		generate_branch(g, term->a, false, second);
		generate_value(g, term->b, dst);
	} else {
		struct catch catch = catch_begin(g, second);
		generate_value(g, term->a, dst);
		catch_end(g, catch);
		if (term_is_text(term))
			emit_jump_if(g->emitter, FETCH_JUMP_EQUAL, dst, 0, second);
	}
	emit_jump(g->emitter, end);
	emit_bind(g->emitter, second);
	generate_value(g, term->kind == TERM_CHOICE ? term->c : term->b, dst);
	emit_bind(g->emitter, end);
}

static void generate_truth(struct generator *g, const struct term *term, fetch_slot dst)
{
	fetch_label end = emit_new_label(g->emitter);
	emit_constant(g->emitter, dst, 0);
	generate_branch(g, term, false, end);
	emit_constant(g->emitter, dst, 1);
	emit_bind(g->emitter, end);
}

void generate_call(struct generator *g, const struct term *call, struct call_exit exit)
{
	const struct call_exit *outer = g->call;
	exit.end = emit_new_label(g->emitter);
	g->call = &exit;
	generate_statement(g, call->a);
	g->call = outer;
	if (exit.sink || exit.has_dst)
		emit_jump(g->emitter, g->fail);
	emit_bind(g->emitter, exit.end);
}

void generate_value(struct generator *g, const struct term *term, fetch_slot dst)
{
	if (!generator_enter(g))
		return;
	struct fetch_insn insn = {term->op, .dst = dst, .target = g->fail, .value = term->value};
	switch (term->kind) {
	case TERM_CONSTANT:
		emit_constant(g->emitter, dst, term->value);
		break;
	case TERM_ASSIGN:
		generate_assignment(g, term);
		__attribute__((fallthrough));
	case TERM_LOCAL:
		emit_move(g->emitter, dst, term->local->slot);
		break;
	case TERM_MEMORY:
		generate_memory(g, term, dst);
		break;
	case TERM_VARIABLE:
	case TERM_VARIABLE_ADDRESS:
		generate_variable(g, term, dst);
		break;
	case TERM_SUPPLIED:
		term->supplied->emit(term->supplied, g->emitter, dst, g->fail);
		break;
	case TERM_BIAS:
		insn.op = FETCH_MODULE_BIAS;
		insn.value = emit_module(g->emitter, term->text);
		__attribute__((fallthrough));
	case TERM_INPUT:
		insn.target = explain_failure(g, term, FETCH_CONSTANT, 0);
		emit(g->emitter, insn);
		break;
	case TERM_ARITHMETIC:
		generate_operation(g, term, insn);
		break;
	case TERM_RETYPED:
		generate_value(g, term->a, dst);
		break;
	case TERM_EXTEND:
		generate_extend(g, term, dst);
		break;
	case TERM_CHOICE:
	case TERM_FALLBACK:
		generate_either(g, term, dst);
		break;
	case TERM_CALL:
		generate_call(g, term, (struct call_exit){.dst = dst, .has_dst = true});
		break;
	case TERM_LINE_COUNT:
		generate_line_count(g, term, dst);
		break;
	case TERM_IS_IN_FILE:
		generate_is_in_file(g, term, dst);
		break;
	case TERM_COMPARE ... TERM_SPELLS:
		generate_truth(g, term, dst);
		break;
	default:
		emit_jump(g->emitter, g->fail);
	}
	g->depth--;
}

static enum fetch_opcode opposite(enum fetch_opcode op)
{
	static const enum fetch_opcode opposites[] = {
		[FETCH_JUMP_EQUAL] = FETCH_JUMP_NOT_EQUAL,
		[FETCH_JUMP_NOT_EQUAL] = FETCH_JUMP_EQUAL,
		[FETCH_JUMP_LESS] = FETCH_JUMP_GREATER_EQUAL,
		[FETCH_JUMP_LESS_EQUAL] = FETCH_JUMP_GREATER,
		[FETCH_JUMP_GREATER] = FETCH_JUMP_LESS_EQUAL,
		[FETCH_JUMP_GREATER_EQUAL] = FETCH_JUMP_LESS,
	};
	return opposites[op];
}

static void generate_in_ranges(struct generator *g, const struct term *term, fetch_label inside)
{
	struct range_list ranges = term->ranges;
	fetch_slot pc = emit_take_slot(g->emitter);
	fetch_label outside = emit_new_label(g->emitter);
	emit_input(g->emitter, pc, FETCH_INPUT_PC, term->value, outside);
	for (const struct code_range *r = ranges.items; r < ranges.items + ranges.count; r++) {
		fetch_label next = emit_new_label(g->emitter);
		emit_jump_if(g->emitter, FETCH_JUMP_LESS, pc, r->start, next);
		emit_jump_if(g->emitter, FETCH_JUMP_LESS, pc, r->end, inside);
		emit_bind(g->emitter, next);
	}
	emit_bind(g->emitter, outside);
	emit_release_slot(g->emitter, pc);
}

// Byte by byte, since a shorter string may end where its mapping does.
static void generate_readable(struct generator *g, const struct term *term, fetch_label if_not)
{
	struct catch catch = catch_begin(g, if_not);
	generate_statement(g, term);
	catch_end(g, catch);
}

// For the conditions whose code can only jump on one truth value.
static void generate_one_sided(struct generator *g, const struct term *term, bool when,
			       fetch_label target)
{
	bool jumps_when = term->kind == TERM_OR || term->kind == TERM_IN_RANGES;
	fetch_label end = emit_new_label(g->emitter), taken = when == jumps_when ? target : end;
	if (term->kind == TERM_AND || term->kind == TERM_OR) {
		generate_branch(g, term->a, jumps_when, taken);
		generate_branch(g, term->b, when, target);
	} else {
		if (term->kind == TERM_IN_RANGES)
			generate_in_ranges(g, term, taken);
		else if (term->kind == TERM_SPELLS)
			generate_spells(g, term, taken);
		else
			generate_readable(g, term->a, taken);
		if (when != jumps_when)
			emit_jump(g->emitter, target);
	}
	emit_bind(g->emitter, end);
}

void generate_branch(struct generator *g, const struct term *term, bool when, fetch_label target)
{
	if (!generator_enter(g))
		return;
	switch (term->kind) {
	case TERM_CONSTANT:
		if ((term->value != 0) == when)
			emit_jump(g->emitter, target);
		break;
	case TERM_COMPARE:
		generate_operation(g, term,
				   (struct fetch_insn){when ? term->op : opposite(term->op),
						       .target = target});
		break;
	case TERM_NOT:
		generate_branch(g, term->a, !when, target);
		break;
	case TERM_AND ... TERM_SPELLS:
		generate_one_sided(g, term, when, target);
		break;
	default: {
		struct fetch_operand value = generate_slot(g, term);
		emit_jump_if(g->emitter, when ? FETCH_JUMP_NOT_EQUAL : FETCH_JUMP_EQUAL, value.slot,
			     0, target);
		operand_release(g, value);
	}
	}
	g->depth--;
}

static void generate_block(struct generator *g, const struct term *block)
{
	for (struct local *local = block->local; local; local = local->next) {
		local->slot = emit_take_slot(g->emitter);
		emit_constant(g->emitter, local->slot, 0);
	}
	for (const struct term *step = block->a; step; step = step->b)
		generate_statement(g, step->a);
	for (struct local *local = block->local; local; local = local->next)
		emit_release_slot(g->emitter, local->slot);
}

static fetch_label loop_exit(const struct generator *g, const struct term *term)
{
	return term->kind == TERM_BREAK ? g->on_break : g->on_continue;
}

static void generate_if(struct generator *g, const struct term *term)
{
	if (!term->c && (term->b->kind == TERM_BREAK || term->b->kind == TERM_CONTINUE)) {
		generate_branch(g, term->a, true, loop_exit(g, term->b));
		return;
	}
	fetch_label otherwise = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	generate_branch(g, term->a, false, otherwise);
	generate_statement(g, term->b);
	emit_jump(g->emitter, end);
	emit_bind(g->emitter, otherwise);
	if (term->c)
		generate_statement(g, term->c);
	emit_bind(g->emitter, end);
}

// One backward jump for each lap, since those are what is counted.
static void generate_loop(struct generator *g, const struct term *loop)
{
	fetch_label top = emit_new_label(g->emitter);
	fetch_label outer_break = g->on_break, outer_continue = g->on_continue;
	g->on_break = emit_new_label(g->emitter);
	g->on_continue = emit_new_label(g->emitter);
	emit_bind(g->emitter, top);
	if (!loop->value)
		generate_branch(g, loop->a, false, g->on_break);
	generate_statement(g, loop->c);
	emit_bind(g->emitter, g->on_continue);
	if (loop->b)
		generate_statement(g, loop->b);
	if (loop->value)
		generate_branch(g, loop->a, false, g->on_break);
	emit_jump(g->emitter, top);
	emit_bind(g->emitter, g->on_break);
	g->on_break = outer_break;
	g->on_continue = outer_continue;
}

static void generate_return(struct generator *g, const struct term *value)
{
	const struct call_exit *exit = g->call;
	if (value && exit->sink)
		generate_items(g, value, *exit->sink);
	else if (value && exit->has_dst)
		generate_value(g, value, exit->dst);
	else if (value)
		generate_statement(g, value);
	emit_jump(g->emitter, !value && (exit->sink || exit->has_dst) ? g->fail : exit->end);
}

// Evaluates an expression whose value is not used. It can still assign, or fail.
static void generate_discarded(struct generator *g, const struct term *term)
{
	if (term->type) {
		operand_release(g, generate_operand(g, term));
		return;
	}
	fetch_slot mark = emit_take_slot(g->emitter);
	fetch_label failed = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	struct fetch_insn rewind = {FETCH_REWIND, .a = mark};
	emit(g->emitter, (struct fetch_insn){FETCH_TELL, .dst = mark});
	struct catch catch = catch_begin(g, failed);
	generate_items(g, term, (struct item_sink){YIELD_NAME, .has_fallback = true});
	catch_end(g, catch);
	emit(g->emitter, rewind);
	emit_jump(g->emitter, end);
	emit_bind(g->emitter, failed);
	emit(g->emitter, rewind);
	emit_jump(g->emitter, g->fail);
	emit_bind(g->emitter, end);
	emit_release_slot(g->emitter, mark);
}

static void generate_set_caller(struct generator *g, const struct term *term)
{
	fetch_label unknown = emit_new_label(g->emitter);
	struct catch catch =
		term->detail ? catch_begin(g, unknown) : (struct catch){g->fail, g->is_catching};
	struct fetch_operand value = generate_slot(g, term->a);
	emit(g->emitter,
	     (struct fetch_insn){FETCH_SET_CALLER, .a = value.slot, .value = term->value});
	operand_release(g, value);
	catch_end(g, catch);
	emit_bind(g->emitter, unknown);
}

void generate_statement(struct generator *g, const struct term *term)
{
	if (!generator_enter(g))
		return;
	switch (term->kind) {
	case TERM_ASSIGN:
		generate_assignment(g, term);
		break;
	case TERM_BLOCK:
		generate_block(g, term);
		break;
	case TERM_IF:
		generate_if(g, term);
		break;
	case TERM_LOOP:
		generate_loop(g, term);
		break;
	case TERM_BREAK:
	case TERM_CONTINUE:
		emit_jump(g->emitter, loop_exit(g, term));
		break;
	case TERM_RETURN:
		generate_return(g, term->a);
		break;
	case TERM_YIELD:
		generate_yield(g, term->yield);
		break;
	case TERM_MARK:
		generate_mark(g, term->value, term->text);
		break;
	case TERM_END:
		emit_end(g->emitter, term->value);
		break;
	case TERM_ITEMS:
		generate_labelled(g, term);
		break;
	case TERM_APPEND:
		generate_items(g, term->a, g->call->sink ? *g->call->sink : (struct item_sink){0});
		break;
	case TERM_SET_CALLER:
		generate_set_caller(g, term);
		break;
	default:
		if (term->kind == TERM_CALL && term_is(term, TYPE_VOID))
			generate_call(g, term, (struct call_exit){0});
		else
			generate_discarded(g, term);
	}
	g->depth--;
}

struct error *generate_program(struct generator g, const struct term *body,
			       enum fetch_outcome at_end, enum fetch_outcome on_failure,
			       struct fetch_program *ret)
{
	AUTO(emitter) struct emitter emitter = {0};
	g.emitter = &emitter;
	g.fail = emit_new_label(&emitter);
	generate_statement(&g, body);
	emit_end(&emitter, at_end);
	generate_failures(&g);
	emit_bind(&emitter, g.fail);
	emit_end(&emitter, on_failure);
	TRY(generator_error(&g));
	return emit_finish(&emitter, ret);
}
