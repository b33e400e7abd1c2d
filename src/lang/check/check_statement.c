// Statements and the recipe's own variables.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"
#include "lang/recipe/script_frames.h"

static const struct term *check_statement(struct binder *b, const struct node *node);

struct scoped_name *scope_find(const struct scope *scope, const char *name)
{
	for (; scope; scope = scope->outer)
		for (struct scoped_name *entry = scope->names; entry; entry = entry->next)
			if (streq(entry->name, name))
				return entry;
	return NULL;
}

struct scoped_name *scope_add(struct binder *b, struct scope *scope, const char *name,
			      const struct term *term)
{
	struct scoped_name *entry = ARENA_NEW(b->arena, struct scoped_name);
	scope->name_count++;
	*entry = (struct scoped_name){name, term, .next = scope->names};
	return scope->names = entry;
}

const struct term *scope_add_local(struct binder *b, struct scope *scope, const char *name,
				   const struct type *type)
{
	struct local *local = ARENA_NEW(b->arena, struct local);
	*local = (struct local){type, scope->locals};
	scope->locals = local;
	const struct term *term = TERM(b, TERM_LOCAL, type, .local = local);
	if (name)
		scope_add(b, scope, name, term)->is_assignable = true;
	return term;
}

const struct term *term_assign(struct binder *b, const struct term *local, const struct term *value)
{
	return TERM(b, TERM_ASSIGN, local->type, .a = value, .local = local->local);
}

// An integer variable that has no declared type holds 64 bits.
static const struct type *variable_type(struct binder *b, const struct term *value,
					struct span span)
{
	if (!value->type)
		binder_fail(b, span,
			    "text cannot be kept in a variable; return it from a function instead");
	const struct type *type = as_scalar(b, value, span)->type, *plain = type_resolve(type);
	return plain->kind == TYPE_POINTER ? type
					   : integer_type(8, plain->is_signed || plain->size < 8);
}

static const struct term *assigned_variable(struct binder *b, const struct node *node,
					    const struct term *value)
{
	const struct node *target = node->a;
	if (target->kind != NODE_NAME || target->name[0] == '$')
		return binder_fail(b, node->span,
				   "only a recipe's own variable can be assigned: the target is "
				   "never written to");
	const struct scoped_name *entry = scope_find(b->scope, target->name);
	if (entry && entry->is_assignable)
		return entry->term;
	if (entry || declaration_find(&b->declarations, target->name))
		return binder_fail(b, target->span, "'%s' cannot be assigned", target->name);
	if (node->name[0])
		return binder_fail(b, target->span, "'%s' has not been given a value yet",
				   target->name);
	struct scope *outermost = b->scope;
	while (outermost->outer)
		outermost = outermost->outer;
	return scope_add_local(b, outermost, target->name, variable_type(b, value, node->b->span));
}

const struct term *check_assignment(struct binder *b, const struct node *node, bool wants_value)
{
	if (!b->scope)
		return binder_fail(b, node->span,
				   "nothing can be assigned here; to compare, write ==");
	const struct term *array = node->a->kind == NODE_INDEX ? array_named(b, node->a->a) : NULL;
	if (array)
		return array_assign(b, array, node, wants_value);
	const struct term *value = check_expression(b, node->b);
	const struct term *variable = assigned_variable(b, node, value);
	if (node->name[0])
		value = apply_operator(b, node->name, variable, value, node->span);
	value = as_assigned(b, value, variable->type, node->b->span);
	if (b->error)
		return term_fail(b);

	struct sequence steps = {0};
	if (wants_value && node->flags & NODE_IS_POSTFIX) {
		const struct term *old = scope_add_local(b, b->scope, NULL, variable->type);
		sequence_add(b, &steps, term_assign(b, old, variable));
		sequence_add(b, &steps, term_assign(b, variable, value));
		return term_after(b, steps, old);
	}
	const struct term *check = cycles_check(b, scope_find(b->scope, node->a->name), node);
	if (!check)
		return term_assign(b, variable, value);
	sequence_add(b, &steps, term_assign(b, variable, value));
	sequence_add(b, &steps, check);
	return wants_value ? term_after(b, steps, variable) : term_block(b, steps, NULL);
}

static const struct term *check_let(struct binder *b, const struct node *node)
{
	const struct term *value = node->b ? check_expression(b, node->b) : term_truth(b, 0);
	struct span span = node->b ? node->b->span : node->span;
	const struct type *type = node->a ? check_type(b, node->a) : variable_type(b, value, span);
	if (type_resolve(type)->kind == TYPE_ARRAY)
		return array_declare(b, node, type);
	value = as_scalar(b, as_assigned(b, value, type, span), span);
	return term_assign(b, scope_add_local(b, b->scope, node->name, type), value);
}

const struct term *term_exit(const struct term *term)
{
	if (term->kind == TERM_BLOCK) {
		const struct term *step = term->a;
		while (step && step->b)
			step = step->b;
		return step ? term_exit(step->a) : NULL;
	}
	bool leaves = term->kind == TERM_RETURN || term->kind == TERM_BREAK ||
		      term->kind == TERM_CONTINUE ||
		      (term->kind == TERM_END && term->value != FETCH_PAUSED);
	return leaves ? term : NULL;
}

void check_statements(struct binder *b, const struct node *first, struct sequence *out)
{
	node_for_each(node, first) {
		const struct term *term = check_statement(b, node);
		if (term->kind != TERM_BLOCK || term->a)
			sequence_add(b, out, term);
		for (const struct scope *scope = b->scope; scope; scope = scope->outer)
			if (scope->name_count > FETCH_MAX_SLOTS)
				binder_fail(b, node->span, "a block can have at most %d variables",
					    FETCH_MAX_SLOTS);
		if (term_exit(term) || b->error)
			return;
	}
}

static const struct term *check_block(struct binder *b, const struct node *first)
{
	struct scope scope = {b->scope};
	struct sequence steps = {0};
	b->scope = &scope;
	check_statements(b, first, &steps);
	b->scope = scope.outer;
	return term_block(b, steps, scope.locals);
}

static const struct term *check_if(struct binder *b, const struct node *node)
{
	const struct term *condition = check_scalar(b, node->a);
	if (condition->kind == TERM_CONSTANT)
		return check_block(b, condition->value ? node->b : node->c);
	const struct term *then = check_statement(b, node->b);
	return TERM(b, TERM_IF, &type_void, .a = condition, .b = then,
		    .c = node->c ? check_statement(b, node->c) : NULL);
}

static const struct term *check_loop(struct binder *b, const struct node *node)
{
	struct scope scope = {b->scope};
	struct sequence steps = {0};
	struct term loop = {TERM_LOOP, &type_void, .value = !!(node->flags & NODE_IS_POSTFIX)};
	b->scope = &scope;
	check_statements(b, node->list, &steps);
	cycles_watch(b, node, &steps);
	if (!loop.value)
		loop.a = node->a ? check_scalar(b, node->a) : term_truth(b, true);
	b->activation->loops++;
	loop.c = check_statement(b, node->c);
	b->activation->loops--;
	loop.b = node->b ? check_statement(b, node->b) : NULL;
	if (loop.value)
		loop.a = check_scalar(b, node->a);
	cycles_unwatch(b, node);
	b->scope = scope.outer;
	sequence_add(b, &steps, term_create(b, loop));
	return term_block(b, steps, scope.locals);
}

static const struct term *check_return(struct binder *b, const struct node *node)
{
	if (!b->activation->function)
		return node->a ? binder_fail(b, node->span, "a frames block returns no value")
			       : TERM(b, TERM_END, &type_void, .value = FETCH_DONE);
	struct term *term = TERM(b, TERM_RETURN, &type_void, node->span,
				 .a = node->a ? check_expression(b, node->a) : NULL);
	if (term->a)
		vec_push(&b->activation->returns, term);
	return term;
}

static const struct term *check_control(struct binder *b, const struct node *node)
{
	bool is_break = streq(node->name, "break");
	if (is_break || streq(node->name, "continue"))
		return b->activation->loops
			       ? TERM(b, is_break ? TERM_BREAK : TERM_CONTINUE, &type_void)
			       : binder_fail(b, node->span, "%s is outside any loop", node->name);
	if (b->block != BLOCK_FRAMES && (streq(node->name, "stop") || streq(node->name, "pause")))
		return binder_fail(b, node->span, "%s belongs in a frames block", node->name);
	if (streq(node->name, "stop"))
		return TERM(b, TERM_END, &type_void, .value = FETCH_FINISHED);
	b->outputs++;
	if (streq(node->name, "keep"))
		return TERM(b, TERM_MARK, &type_void, .value = YIELD_KEEP);
	if (streq(node->name, "retract"))
		return TERM(b, TERM_MARK, &type_void, .value = YIELD_RETRACT);
	b->pauses = true;
	struct sequence steps = {0};
	sequence_add(b, &steps, TERM(b, TERM_END, &type_void, .value = FETCH_PAUSED));
	if (b->on_resume)
		sequence_add(b, &steps, b->on_resume);
	return term_block(b, steps, NULL);
}

static const struct term *check_by_kind(struct binder *b, const struct node *node)
{
	switch (node->kind) {
	case NODE_BLOCK:
		return check_block(b, node->list);
	case NODE_LET:
		return check_let(b, node);
	case NODE_IF:
		return check_if(b, node);
	case NODE_LOOP:
		return check_loop(b, node);
	case NODE_RETURN:
		return check_return(b, node);
	case NODE_CONTROL:
		return check_control(b, node);
	case NODE_ASSIGN:
		return check_assignment(b, node, false);
	case NODE_CALL:
		return check_call(b, node);
	default: {
		static const char *const words[] = {"break", "continue", "pause",  "stop",
						    "keep",  "return",	 "retract"};
		struct near near = {.wanted = node->kind == NODE_NAME ? node->name : ""};
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			near_offer(&near, words[i]);
		return binder_fail_near(b, node->span, &near, "this statement does nothing");
	}
	}
}

static const struct term *check_statement(struct binder *b, const struct node *node)
{
	if (!binder_enter(b, node->span))
		return term_fail(b);
	const struct term *term = check_by_kind(b, node);
	b->depth--;
	return term;
}

const struct term *check_body(struct binder *b, const struct node *node)
{
	struct activation activation = {0};
	struct scope scope = {0};
	struct sequence steps = {0};
	b->activation = &activation;
	b->scope = &scope;
	b->pauses = false;
	b->term_count = 0;
	if (b->on_resume)
		sequence_add(b, &steps, b->on_resume);
	check_statements(b, node, &steps);
	b->activation = NULL;
	b->scope = NULL;
	return term_block(b, steps, scope.locals);
}
