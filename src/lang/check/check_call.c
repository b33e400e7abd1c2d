// Calls of a recipe's functions, which are inlined.
#include "lang/check/binder.h"

enum { MAX_CALL_DEPTH = 32 };

// Finds a library's thread-locals. The CPU's thread_recipe, which is appended, defines the rest.
//
// A thread's DTV lists the TLS block of each module. glibc's has pairs of words, and its length in
// the pair before the first. musl's has the length, and then a word for each module. A TLS
// descriptor holds an offset from the thread pointer, or else points at {module, offset}.
static const char prelude_text[] =
	"function module_tls(uintptr_t module) {\n"
	"	dtv = module_blocks();\n"
	"	if (is_musl())\n"
	"		return module && module <= dtv[0] ? dtv[module] : fail();\n"
	"	block = module && module <= dtv[-2] ? dtv[2 * module] : 0;\n"
	"	return block && block != (uintptr_t)-1 ? block : fail();\n"
	"}\n"
	"function descriptor_tls(intptr_t *descriptor) {\n"
	"	argument = descriptor[1];\n"
	"	if (argument < 1 << 21)\n"
	"		return $thread_pointer + argument;\n"
	"	index = (uintptr_t *)argument;\n"
	"	return module_tls(index[0]) + index[1];\n"
	"}\n";

struct argument {
	const struct term *term;
	struct span span;
};
struct argument_list VEC_OF(struct argument);

static bool stop_at_first(void *context __attribute__((unused)),
			  const struct node *assignment __attribute__((unused)))
{
	return false;
}

// A constant stays one, so that `if` can fold on it. Text and structs have no slot, so they are
// read where they are used.
static void pass(struct binder *b, const struct node *function, const struct node *parameter,
		 struct argument argument, struct sequence *steps)
{
	const struct term *value = argument.term;
	if (parameter->a)
		value = as_assigned(b, value, check_type(b, parameter->a), argument.span);
	bool is_assigned = !each_assignment(function->a, parameter->name, stop_at_first, NULL);
	bool is_simple = value->kind == TERM_CONSTANT || value->kind == TERM_LOCAL;
	if (!value->type || type_is_aggregate(value->type) || value->kind == TERM_ARRAY ||
	    (!is_assigned && (is_simple || term_is(value, TYPE_ARRAY)))) {
		scope_add(b, b->scope, parameter->name, value);
		return;
	}
	value = as_scalar(b, value, argument.span);
	const struct term *local = scope_add_local(b, b->scope, parameter->name, value->type);
	sequence_add(b, steps, term_assign(b, local, value));
}

static const struct type *result_type(struct binder *b, const struct activation *activation)
{
	size_t count = activation->returns.count;
	if (!count)
		return &type_void;
	const struct term **values = arena_alloc(b->arena, count * sizeof(void *));
	for (size_t i = 0; i < count; i++)
		values[i] = activation->returns.items[i]->a;
	const struct type *type = unify(b, values, count, activation->returns.items[0]->span);
	for (size_t i = 0; i < count; i++)
		activation->returns.items[i]->a = values[i];
	return type;
}

// Such a function gives text, which ends with whatever it returns.
static const struct term *appending_call(struct binder *b, const struct activation *activation,
					 struct sequence steps, struct local *locals)
{
	vec_for_each(each, &activation->returns)
		(*each)->a = as_showable(b, (*each)->a, (*each)->span);
	sequence_add(b, &steps,
		     TERM(b, TERM_RETURN, &type_void, .a = TERM(b, TERM_LITERAL, .text = "")));
	return TERM(b, TERM_CALL, .a = term_block(b, steps, locals));
}

static bool may_call(struct binder *b, const struct node *function, size_t given, struct span span)
{
	size_t depth = 0, wanted = 0;
	for (const struct activation *a = b->activation; a; a = a->caller, depth++)
		if (a->function == function)
			binder_fail(b, span, "%s calls itself; write a loop instead",
				    function->name);
	if (depth > MAX_CALL_DEPTH)
		binder_fail(b, span, "calls are nested more than %d deep", MAX_CALL_DEPTH);
	node_for_each(parameter, function->list)
		wanted++;
	if (given != wanted)
		binder_fail(b, span, "%s takes %zu argument%s, not %zu", function->name, wanted,
			    wanted == 1 ? "" : "s", given);
	return !b->error;
}

static const struct term *inline_call(struct binder *b, const struct node *function,
				      const struct argument *arguments, size_t count,
				      struct span span)
{
	if (!may_call(b, function, count, span))
		return term_fail(b);
	struct activation activation = {function, b->activation}, *caller = b->activation;
	struct scope scope = {0}, *outer = b->scope;
	struct sequence steps = {0};
	b->activation = &activation;
	b->scope = &scope;
	const struct node *parameter = function->list;
	for (size_t i = 0; i < count; i++, parameter = parameter->next)
		pass(b, function, parameter, arguments[i], &steps);
	check_statements(b, function->a->list, &steps);
	b->activation = caller;
	b->scope = outer;

	const struct term *body = term_block(b, steps, scope.locals);
	const struct term *call =
		activation.appends ? appending_call(b, &activation, steps, scope.locals)
		: body->kind == TERM_RETURN && body->a
			? body->a
			: TERM(b, TERM_CALL, result_type(b, &activation), .a = body);
	vec_drop(&activation.returns);
	return call;
}

// The prelude has its own names, whatever the recipe declares.
const struct term *call_prelude(struct binder *b, const char *name, const struct term *argument,
				struct span span)
{
	struct map declared = b->declarations;
	b->declarations = (struct map){0};
	const struct node *functions = NULL;
	struct source *prelude = ARENA_NEW(b->arena, struct source);
	const char *text =
		arena_printf(b->arena, "%s%s", prelude_text, b->site.arch->thread_recipe);
	*prelude = (struct source){"(prelude)", text, strlen(text)};
	struct error *err = parse_file(b->arena, prelude, &functions);
	node_for_each(function, functions)
		declare(b, function);
	const struct term *call =
		err ? binder_fail_with(b, span, err)
		    : inline_call(b, declaration_find(&b->declarations, name)->node,
				  &(struct argument){argument, span}, 1, span);
	map_drop(&b->declarations);
	b->declarations = declared;
	return call;
}

static const struct term *fail_unknown_function(struct binder *b, const struct node *call)
{
	struct near near = {.wanted = call->name};
	builtins_offer(&near);
	map_for_each(entry, &b->declarations) {
		const struct declaration *declaration = entry->value.pointer;
		if (declaration->node->kind == NODE_FUNCTION)
			near_offer(&near, declaration->node->name);
	}
	return binder_fail_near(b, call->span, &near,
				"there is no function '%s', and the target's own cannot be called",
				call->name);
}

const struct term *check_call(struct binder *b, const struct node *node)
{
	const struct declaration *declaration = declaration_find(&b->declarations, node->name);
	b->recipe_names++;
	if (!declaration || declaration->node->kind != NODE_FUNCTION)
		return check_builtin(b, node) ?: fail_unknown_function(b, node);
	AUTO(vec) struct argument_list arguments = {0};
	node_for_each(argument, node->list) {
		unsigned outputs = b->outputs;
		const struct term *term = array_named(b, argument) ?: check_expression(b, argument);
		if (argument->label)
			binder_fail(b, argument->span, "the arguments of %s have no labels",
				    node->name);
		if (!term->type && b->outputs != outputs)
			binder_fail(b, argument->span,
				    "text that is passed on cannot yield or pause");
		vec_push(&arguments, (struct argument){term, argument->span});
	}
	return inline_call(b, declaration->node, arguments.items, arguments.count, node->span);
}

const struct term *check_later_call(struct binder *b, const struct node *call,
				    struct sequence *arguments)
{
	const struct declaration *declaration =
		call->kind == NODE_CALL ? declaration_find(&b->declarations, call->name) : NULL;
	if (!declaration || declaration->node->kind != NODE_FUNCTION || b->block == BLOCK_LATER ||
	    b->block == BLOCK_TASK)
		return binder_fail(b, call->span,
				   "%s takes a call of one of the recipe's functions, and "
				   "cannot be nested",
				   b->block >= BLOCK_TASKS ? "task" : "later:");
	AUTO(vec) struct argument_list received = {0};
	unsigned sent = 0;
	node_for_each(argument, call->list) {
		const struct term *value = check_scalar(b, argument);
		if (value->kind != TERM_CONSTANT) {
			sequence_add(b, arguments, term_retyped(b, value, term_word(b, 0)->type));
			value = term_retyped(b, term_input(b, FETCH_REGISTER, sent++), value->type);
		}
		vec_push(&received, (struct argument){value, argument->span});
	}
	if (sent > FETCH_MAX_LATER_ARGUMENTS)
		return binder_fail(b, call->span, "at most %d values can be passed on",
				   FETCH_MAX_LATER_ARGUMENTS);
	enum block_kind block = b->block;
	unsigned outputs = b->outputs;
	b->block = block == BLOCK_TASKS ? BLOCK_TASK : BLOCK_LATER;
	const struct term *body =
		inline_call(b, declaration->node, received.items, received.count, call->span);
	b->block = block;
	b->outputs = outputs;
	return body;
}
