// Works out constants when a file is bound, by running their code against the file's own bytes
// or, for live(), against the memory of a process that has the file.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"
#include "lang/codegen/generate.h"
#include "lang/fetch/interpret.h"
#include "lang/recipe/script_frames.h"

enum { MAX_OUTPUT = 16 * FETCH_MAX_TEXT, MAX_LIVE_STEPS = 1 << 22 };

// What a pointer would hold if the file were loaded at its link-time address.
static bool relocate(struct object *object, uint64_t address, void *word)
{
	struct object_relocation slot;
	for (size_t position = 0; object_next_relocation(object, &position, &slot);) {
		if (slot.address != address)
			continue;
		struct symbol symbol = {0};
		if (slot.symbol[0] && (!object_find_symbol(object, slot.symbol, &symbol) ||
				       symbol.kind == SYMBOL_THREAD_LOCAL))
			return false;
		uint64_t value = symbol.address + slot.addend;
		if (value)
			memcpy(word, &value, object_arch(object)->word_size);
		break;
	}
	return true;
}

static bool read_file(void *context, uint64_t address, bool in_kernel __attribute__((unused)),
		      void *out, size_t size)
{
	struct object *object = context;
	size_t available;
	const uint8_t *bytes =
		object && address ? object_bytes_at(object, address, &available) : NULL;
	if (!bytes)
		return false;
	memset(out, 0, size); // a string is read in pieces, which may pass the segment's end
	memcpy(out, bytes, MIN(size, available));
	return size != object_arch(object)->word_size || object_is_read_only(object, address) ||
	       relocate(object, address, out);
}

static bool read_live(void *context, uint64_t address, bool in_kernel __attribute__((unused)),
		      void *out, size_t size)
{
	const struct live_process *live = context;
	return live->read && live->read(live->context, address, out, size);
}

static const struct term *fail_to_run(struct binder *b, struct span span, bool is_live)
{
	if (!is_live)
		return binder_fail(
			b, span,
			"this has to be a constant, but cannot be worked out from the data in %s",
			binder_file_name(b));
	b->wants_process = true;
	return binder_fail(b, span,
			   b->live.read ? "this could not be read from the running process"
					: "this is read from a running process, and there is none");
}

static const struct term *result_of(struct binder *b, const struct term *term,
				    const struct fetch_program *program, const struct buffer *out)
{
	if (!term->type) {
		AUTO(script_frames) struct script_frames decoded = {0};
		script_frames_decode(&decoded, program, out->data, out->size, FETCH_DONE,
				     &(struct yield_context){0});
		const char *text = decoded.frames.count ? decoded.frames.items->name : "";
		return TERM(b, TERM_LITERAL, .text = arena_strdup(b->arena, text));
	}
	struct symbol unnamed = {.name = ""};
	memcpy(&unnamed.address, out->data + sizeof(struct fetch_item), sizeof(unnamed.address));
	if (!term_is(term, TYPE_POINTER) || !unnamed.address)
		return term_constant(b, term->type, unnamed.address);
	return term_retyped(b, global_address(b, b->modules.items, &unnamed, term->span),
			    term->type);
}

static const struct term *run_now(struct binder *b, const struct term *term, struct span span,
				  bool is_live)
{
	struct yield yield = {term->type ? term_retyped(b, term, integer_type(8, false)) : term};
	AUTO(fetch_program) struct fetch_program program = {0};
	struct error *err =
		generate_program((struct generator){0}, TERM(b, TERM_YIELD, .yield = &yield),
				 FETCH_DONE, FETCH_FAILED, &program);
	if (err)
		return binder_fail_with(b, span, err);
	AUTO(buffer) struct buffer out = {0};
	AUTO(heap) struct interpreter_state *state = NEW(struct interpreter_state);
	struct fetch_host host = is_live ? (struct fetch_host){&b->live, read_live}
					 : (struct fetch_host){b->site.object, read_file};
	struct fetch_run run = {.host = &host,
				.thread = &(struct fetch_thread){0},
				.frames = &(struct fetch_frame){.bias = is_live ? b->live.bias : 0},
				.frame_count = 1,
				.steps_left = is_live ? MAX_LIVE_STEPS : FETCH_MAX_STEPS,
				.out = &out,
				.out_limit = MAX_OUTPUT};
	if (fetch_interpret(&program, state, &run) != FETCH_DONE)
		return fail_to_run(b, span, is_live);
	// An address in the file is kept as at link time, so that it serves every process.
	uint64_t address;
	if (is_live && term_is(term, TYPE_POINTER)) {
		memcpy(&address, out.data + sizeof(struct fetch_item), sizeof(address));
		address -= address ? b->live.bias : 0;
		if (address && !object_segment_at(b->site.object, address))
			return binder_fail(
				b, span,
				"this points outside %s, so it differs between processes; make a "
				"constant of the address that holds it",
				binder_file_name(b));
		memcpy(out.data + sizeof(struct fetch_item), &address, sizeof(address));
	}
	return result_of(b, term, &program, &out);
}

static const struct term *check_constant(struct binder *b, const struct node *node)
{
	bool was_constant = b->is_constant;
	unsigned outputs = b->outputs;
	b->is_constant = true;
	const struct term *term = check_expression(b, node);
	b->is_constant = was_constant;
	if (b->outputs != outputs)
		return binder_fail(b, node->span, "a constant cannot yield or pause");
	return term;
}

// Only the names in scope that stand for constants can be seen from one.
static const struct term *check_apart(struct binder *b, const struct node *node, bool sees_scope)
{
	struct scope *outer = b->scope, constants = {0};
	if (sees_scope && node->kind == NODE_NAME) {
		const struct scoped_name *name = scope_find(outer, node->name);
		if (name && (name->term->kind == TERM_CONSTANT || name->term->kind == TERM_LITERAL))
			scope_add(b, &constants, name->name, name->term);
	}
	b->scope = constants.names ? &constants : NULL;
	const struct term *term = check_constant(b, node);
	b->scope = outer;
	return term;
}

static const struct term *reduce(struct binder *b, const struct term *term, struct span span)
{
	if (term->type)
		term = as_scalar(b, term, span);
	if (b->error)
		return term_fail(b);
	bool is_known = term->kind == TERM_CONSTANT || term->kind == TERM_LITERAL;
	return is_known ? term : run_now(b, term, span, false);
}

const struct term *evaluate(struct binder *b, const struct node *node)
{
	return reduce(b, check_apart(b, node, false), node->span);
}

int64_t evaluate_integer(struct binder *b, const struct node *node)
{
	const struct term *term = as_integer(b, check_apart(b, node, true), node->span);
	return reduce(b, term, node->span)->value;
}

uint64_t evaluate_address(struct binder *b, const struct node *node)
{
	const struct term *term = as_scalar(b, check_apart(b, node, true), node->span);
	return reduce(b, term_retyped(b, term, integer_type(8, false)), node->span)->value;
}

const char *evaluate_text(struct binder *b, const struct node *node)
{
	const struct term *term = as_showable(b, check_apart(b, node, true), node->span);
	if (term->type)
		term = TERM(b, TERM_CONCAT, .a = term, .b = TERM(b, TERM_LITERAL, .text = ""));
	return reduce(b, term, node->span)->text ?: "";
}

const struct term *check_live(struct binder *b, const struct node *call)
{
	struct scope *outer = b->scope, constants = {0};
	for (const struct scope *scope = outer; scope; scope = scope->outer)
		for (const struct scoped_name *name = scope->names; name; name = name->next)
			if ((name->term->kind == TERM_CONSTANT ||
			     name->term->kind == TERM_LITERAL) &&
			    scope_find(outer, name->name) == name)
				scope_add(b, &constants, name->name, name->term);
	b->scope = constants.names ? &constants : NULL;
	const struct term *term = check_constant(b, call->list);
	b->scope = outer;
	if (term->type)
		term = as_scalar(b, term, call->span);
	if (b->error || !b->site.object)
		return binder_fail(b, call->span, "live() belongs in a recipe");
	return run_now(b, term, call->span, true);
}
