// What a name in an expression means.
#include "base/text.h"
#include "binary/elf/attachment.h"
#include "lang/check/base_types.h"
#include "lang/check/binder.h"

enum { MAX_ARGUMENTS = 64 };

static const struct {
	const char *name;
	enum fetch_input input;
	unsigned flag;
} inputs[] = {
	{"$cfa", FETCH_INPUT_CFA},
	{"$thread_pointer", FETCH_INPUT_THREAD_POINTER},
	{"$pid", FETCH_INPUT_PID},
	{"$tid", FETCH_INPUT_TID},
	{"$own_pid", FETCH_INPUT_OWN_PID},
	{"$own_tid", FETCH_INPUT_OWN_TID},
	{"$interrupted", FETCH_INPUT_FLAGS, FETCH_FRAME_INTERRUPTED},
	{"$beyond", FETCH_INPUT_FLAGS, FETCH_FRAME_BEYOND},
	{"$generated", FETCH_INPUT_FLAGS, FETCH_FRAME_GENERATED},
	{"$late", FETCH_INPUT_FLAGS, FETCH_FRAME_LATE},
	{"$bias", FETCH_INPUT_BIAS},
};

static const struct term *entry_argument(struct binder *b, unsigned index, struct span span)
{
	const struct arch *arch = b->site.arch;
	if (!b->site.is_entry && b->is_capturing)
		return term_fail(b); // this instance is inlined, or has a convention of its own
	if (!b->site.is_entry) {
		binder_fail(b, span, "%.*s is known only at the function's entry", SPAN_TEXT(span));
		if (b->is_flag)
			b->error = error_hint(b->error, "add --capture entry to read it there and "
							"remember it for the frame");
		return term_fail(b);
	}
	const struct type *word = binder_base_type(b, "unsigned long");
	bool in_kernel = b->site.in_kernel;
	unsigned in_registers = in_kernel ? arch->kernel_arguments.count : arch->arguments.count;
	if (index < in_registers) {
		unsigned number =
			(in_kernel ? arch->kernel_arguments : arch->arguments).numbers[index];
		return as_type(b, term_input(b, FETCH_REGISTER, number), word, span);
	}
	unsigned offset = arch->entry_cfa_offset + (index - in_registers) * arch->word_size;
	return term_memory(b, word,
			   term_offset(b, term_input(b, FETCH_REGISTER, arch->sp), offset));
}

static const struct term *find_dollar_name(struct binder *b, const char *name, struct span span)
{
	const struct arch *arch = b->site.arch;
	for (size_t i = 0; i < ARRAY_SIZE(inputs); i++) {
		if (!streq(inputs[i].name, name))
			continue;
		const struct term *input = term_input(b, FETCH_INPUT, inputs[i].input);
		if (!inputs[i].flag)
			return input;
		input = term_arithmetic(b, FETCH_AND, input->type, input,
					term_word(b, inputs[i].flag));
		return term_not(b, term_not(b, input));
	}
	if (streq(name, "$sp") || streq(name, "$pc"))
		return term_input(b, FETCH_REGISTER, name[1] == 's' ? arch->sp : arch->pc);
	if (streq(name, "$fp"))
		return term_input(b, FETCH_REGISTER, arch->fp);
	if (streq(name, "$link"))
		return arch->link == NO_REGISTER ? term_fail(b)
						 : term_input(b, FETCH_REGISTER, arch->link);
	if (streq(name, "$register_count"))
		return term_word(b, arch->register_count);
	if (streq(name, "$callee_saved_count"))
		return term_word(b, arch->callee_saved.count);
	if (streq(name, "$cpu"))
		return TERM(b, TERM_LITERAL, .text = arch->name);
	if (streq(name, "$thread_locals")) {
		struct symbol first = {.name = "", .kind = SYMBOL_THREAD_LOCAL};
		return term_retyped(b, global_address(b, b->modules.items, &first, span),
				    binder_pointer_to(b, &type_void));
	}
	uint64_t number;
	if (starts_with(name, "$arg") && text_to_number(name + 4, MAX_ARGUMENTS, &number) && number)
		return entry_argument(b, number - 1, span);
	return NULL;
}

static const struct term *find_supplied(struct binder *b, const char *name, struct span span)
{
	if (!b->site.supply)
		return NULL;
	struct supplied_name *supplied = ARENA_NEW(b->arena, struct supplied_name);
	struct error *err = b->site.supply(b->site.context, name, supplied);
	if (err)
		return binder_fail_with(b, span, err);
	if (!supplied->type)
		return NULL;
	if (supplied->variable)
		return term_of_variable(b, supplied->variable, (struct range_list){0}, span);
	if (supplied->length)
		return TERM(
			b, TERM_COUNTED, .detail = FETCH_FORM_UTF8,
			.a = TERM(b, TERM_SUPPLIED, supplied->type, .supplied = supplied),
			.b = TERM(b, TERM_SUPPLIED, supplied->type, .supplied = supplied->length));
	if (type_is_scalar(supplied->type))
		return TERM(b, TERM_SUPPLIED, supplied->type, .supplied = supplied);
	return term_memory(b, supplied->type,
			   TERM(b, TERM_SUPPLIED, integer_type(8, false), .supplied = supplied));
}

const struct term *term_of_variable(struct binder *b, const struct variable *variable,
				    struct range_list ranges, struct span span)
{
	struct symbol unnamed = {.name = "", .kind = SYMBOL_DATA};
	bool is_thread_local;
	if (!variable_fixed_address(variable, &unnamed.address, &is_thread_local))
		return TERM(b, TERM_VARIABLE, variable->type, .variable = variable,
			    .ranges = ranges);
	if (is_thread_local)
		unnamed.kind = SYMBOL_THREAD_LOCAL;
	return term_memory(b, variable->type, global_address(b, b->modules.items, &unnamed, span));
}

struct candidate {
	const struct variable *variable;
	const struct instance *instance;
	size_t order;
};
struct candidate_list VEC_OF(struct candidate);

static int by_scope_depth(const void *left, const void *right)
{
	const struct candidate *x = left, *y = right;
	return COMPARE(x->variable->scope_depth, y->variable->scope_depth)
		       ?: COMPARE(x->order, y->order);
}

// With a NULL name, all of them.
static void find_candidates(struct binder *b, const char *name, struct candidate_list *out)
{
	AUTO(vec) struct variable_list variables = {0};
	if (!b->instances && b->site.function)
		function_variables(b->site.function, b->site.pc, &variables);
	vec_for_each(variable, &variables)
		if (!name || streq((*variable)->name ?: "", name))
			vec_push(out, (struct candidate){*variable, NULL, out->count});
	for (size_t i = 0; b->instances && i < b->instances->count; i++) {
		struct instance *instance = &b->instances->items[i];
		variables.count = 0;
		if (instance_function(b, instance))
			function_variables(instance->function, ANY_ADDRESS, &variables);
		vec_for_each(variable, &variables)
			if (!name || streq((*variable)->name ?: "", name))
				vec_push(out, (struct candidate){*variable, instance, out->count});
	}
	vec_sort(out, by_scope_depth);
}

// A name can mean several variables: in different instances, and in nested blocks, where the inner
// hides the outer. The outermost one decides the type.
static const struct term *choose_by_pc(struct binder *b, const struct candidate_list *candidates,
				       struct span span)
{
	const struct type *type = candidates->items[0].variable->type;
	const char *spelling = binder_spell(b, type_resolve(type));
	struct range_list chosen = chosen_ranges(b, b->instances);
	const struct term *term = NULL;
	vec_for_each(candidate, candidates) {
		const struct variable *variable = candidate->variable;
		struct range_list ranges = candidate->instance->ranges, scope = ranges;
		if (!candidate->instance->is_chosen)
			continue;
		if (variable->scope_count)
			scope = (struct range_list){variable->scope, variable->scope_count};
		const struct term *value =
			streq(binder_spell(b, type_resolve(variable->type)), spelling)
				? term_of_variable(b, variable, ranges, span)
				: term_fail(b);
		bool is_everywhere =
			scope.count == chosen.count && chosen.count &&
			!memcmp(scope.items, chosen.items, scope.count * sizeof(*scope.items));
		term = is_everywhere && value->kind != TERM_FAIL
			       ? value
			       : TERM(b, TERM_CHOICE, type, .a = term_in_ranges(b, scope),
				      .b = value, .c = term ?: term_fail(b));
	}
	return term ?: term_fail(b);
}

static const struct term *find_frame_variable(struct binder *b, const char *name, struct span span)
{
	AUTO(vec) struct candidate_list candidates = {0};
	if (!b->is_constant)
		find_candidates(b, name, &candidates);
	if (!candidates.count)
		return NULL;
	const struct variable *variable = candidates.items[0].variable;
	binder_explain(b, name, "%s, a %s of %s", binder_spell(b, variable->type),
		       variable->is_parameter ? "parameter" : "local",
		       variable->function ? variable->function->name : "the function");
	return b->instances ? choose_by_pc(b, &candidates, span)
			    : term_of_variable(b, variable, (struct range_list){0}, span);
}

// In a C++ method, a member needs no `this->`.
static const struct term *find_own_member(struct binder *b, const char *name, struct span span)
{
	const struct term *self = find_frame_variable(b, "this", span);
	struct type_member member;
	if (!self || !term_is(self, TYPE_POINTER))
		return NULL;
	const struct type *class = complete_type(b, type_resolve(self->type)->target);
	if (!type_is_aggregate(class) || !type_find_member(class, name, &member))
		return NULL;
	struct node object = {NODE_NAME, .span = span, .name = "this"};
	return check_expression(
		b, &(struct node){NODE_MEMBER, .span = span, .name = name, .a = &object});
}

static const struct term *find_enumerator(struct binder *b, const char *name)
{
	struct debuginfo *info = module_info(b->modules.items);
	int64_t value;
	const struct type *type =
		info ? debuginfo_find_enumerator(info, name, binder_function(b), &value) : NULL;
	if (!type)
		return NULL;
	binder_explain(b, name, "%jd, of %s", (intmax_t)value, binder_spell(b, type));
	return term_constant(b, value == (int32_t)value ? integer_type(4, true) : type, value);
}

static const struct term *find_reserved(struct binder *b, const char *name)
{
	if (streq(name, "NULL") || streq(name, "nullptr"))
		return term_constant(b, binder_pointer_to(b, &type_void), 0);
	if (streq(name, "true") || streq(name, "false"))
		return term_truth(b, name[0] == 't');
	return NULL;
}

const struct term *find_name(struct binder *b, const char *name, struct span span)
{
	const struct scoped_name *scoped = scope_find(b->scope, name);
	struct declaration *declaration = declaration_find(&b->declarations, name);
	enum node_kind kind = declaration ? declaration->node->kind : NODE_NAME;
	b->recipe_names += scoped || kind == NODE_CONSTANT;
	if (scoped)
		return scoped->term;
	if (kind == NODE_CONSTANT || kind == NODE_ENUMERATOR)
		return declared_constant(b, declaration);
	if (kind == NODE_EXTERN)
		return find_global(b, name, span);
	const struct term *term = find_reserved(b, name) ?: find_supplied(b, name, span);
	if (term || name[0] == '$')
		return term ?: find_dollar_name(b, name, span);
	term = find_frame_variable(b, name, span);
	if (!term && (streq(name, "pid") || streq(name, "tid")) && !b->instances && !b->is_constant)
		return term_input(b, FETCH_INPUT,
				  name[0] == 'p' ? FETCH_INPUT_PID : FETCH_INPUT_TID);
	return term ?: find_own_member(b, name, span) ?: find_enumerator(b, name) ?: find_global(b, name, span);
}

static void offer_names(struct binder *b, struct near *near)
{
	if (b->site.offer)
		b->site.offer(b->site.context, near);
	if (near->wanted[0] == '$') {
		static const char *const others[] = {"$sp",
						     "$pc",
						     "$fp",
						     "$link",
						     "$cpu",
						     "$arg1",
						     "$thread_locals",
						     "$register_count",
						     "$callee_saved_count"};
		for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
			near_offer(near, inputs[i].name);
		for (size_t i = 0; i < ARRAY_SIZE(others); i++)
			near_offer(near, others[i]);
		return;
	}
	for (const struct scope *scope = b->scope; scope; scope = scope->outer)
		for (const struct scoped_name *name = scope->names; name; name = name->next)
			near_offer(near, name->name);
	AUTO(vec) struct candidate_list candidates = {0};
	find_candidates(b, NULL, &candidates);
	vec_for_each(candidate, &candidates)
		near_offer(near, candidate->variable->name ?: "");
	declarations_offer(&b->declarations, near);
	globals_offer(b->modules.items, near);
	if (module_info(b->modules.items))
		debuginfo_offer_names(b->modules.items->info, DEBUGINFO_ENUMERATOR, near);
}

// Whether the function has a variable of that name, though not at this pc.
static bool is_out_of_scope(const struct binder *b, const char *name)
{
	AUTO(vec) struct variable_list variables = {0};
	if (!b->instances && b->site.function)
		function_variables(b->site.function, ANY_ADDRESS, &variables);
	vec_for_each(variable, &variables)
		if (streq((*variable)->name ?: "", name))
			return true;
	return false;
}

const struct term *check_name(struct binder *b, const struct node *node)
{
	const char *name = node->name;
	const struct term *term = find_name(b, name, node->span);
	if (term || b->error)
		return term ?: term_fail(b);
	if (is_out_of_scope(b, name))
		return b->is_flag ? term_fail(b)
				  : binder_fail(b, node->span, "'%s' is not in scope at this place",
						name);
	const struct declaration *declaration = declaration_find(&b->declarations, name);
	if (declaration && declaration->node->kind == NODE_EXTERN)
		return binder_fail(b, node->span, "'%s' is declared, but %s has no such symbol",
				   name, binder_file_name(b));
	struct near near = {.wanted = name};
	offer_names(b, &near);
	const struct function *function = b->is_constant ? NULL : binder_function(b);
	if (name[0] == '$')
		return binder_fail_near(b, node->span, &near, "there is no %s here", name);
	binder_fail_near(b, node->span, &near, "there is no variable or constant '%s' in %s", name,
			 function ? function->name : binder_file_name(b));
	binder_hint_debuginfo(b, b->is_flag ? "use --capture entry with a cast, as in (char *)$arg1"
				 : b->scope ? "declare the name in the recipe"
					    : "use a register or $arg1 with a cast");
	return term_fail(b);
}
