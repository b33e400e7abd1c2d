// Loops that follow pointers notice a cycle by Brent's method: the pointer is compared with an
// earlier one, which is replaced after 1, 2, 4, ... steps.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"
#include "lang/recipe/script_frames.h"

struct cycle_watch {
	const struct node *loop;
	const struct node *step; // the new value, in the assignments that are checked
	const struct term *earlier, *count;
};

bool each_assignment(const struct node *node, const char *name, assignment_visitor *visit,
		     void *context)
{
	for (; node; node = node->next) {
		const struct node *target = node->kind == NODE_ASSIGN ? node->a : node;
		bool assigns = node->kind == NODE_LET ||
			       (node->kind == NODE_ASSIGN && target->kind == NODE_NAME);
		if (assigns && streq(target->name, name) && !visit(context, node))
			return false;
		const struct node *children[] = {node->list, node->a, node->b, node->c};
		for (size_t i = 0; i < ARRAY_SIZE(children); i++)
			if (!each_assignment(children[i], name, visit, context))
				return false;
	}
	return true;
}

static bool same_syntax(const struct node *x, const struct node *y)
{
	if (!x || !y)
		return x == y;
	return x->kind == y->kind && x->number == y->number &&
	       streq(x->name ?: "", y->name ?: "") && same_syntax(x->a, y->a) &&
	       same_syntax(x->b, y->b) && same_syntax(x->c, y->c) && same_syntax(x->list, y->list);
}

struct cycle_search {
	const struct node *loop;
	const char *name;
	const struct node *step;
	bool steps_differ;
	bool is_indirect; // looking at a variable that the pointer is assigned from
};

static bool is_step(struct cycle_search *search, const struct node *node, bool has_read);

static bool is_plain(const struct node *assignment)
{
	return assignment->b && (assignment->kind == NODE_LET || !assignment->name[0]);
}

static bool visit_step(void *context, const struct node *assignment)
{
	struct cycle_search *search = context;
	if (!is_plain(assignment) || !is_step(search, assignment->b, false))
		return false;
	search->steps_differ |= search->step && !same_syntax(search->step, assignment->b);
	search->step = search->step ?: assignment->b;
	return true;
}

static bool only_steps(struct cycle_search *search, const char *name)
{
	const struct node *loop = search->loop;
	return each_assignment(loop->b, name, visit_step, search) &&
	       each_assignment(loop->a, name, visit_step, search) &&
	       each_assignment(loop->c, name, visit_step, search) && search->step;
}

// Whether the value is read from memory through the pointer, and depends on nothing else.
static bool is_step(struct cycle_search *search, const struct node *node, bool has_read)
{
	struct cycle_search other = {search->loop, search->name, .is_indirect = true};
	switch (node->kind) {
	case NODE_NAME:
		if (streq(node->name, search->name))
			return has_read;
		return !search->is_indirect && only_steps(&other, node->name);
	case NODE_MEMBER:
		return is_step(search, node->a, true);
	case NODE_INDEX:
		return node->b->kind == NODE_NUMBER && is_step(search, node->a, true);
	case NODE_UNARY:
		return node->name[0] == '*' && is_step(search, node->a, true);
	case NODE_CAST:
		return is_step(search, node->b, has_read);
	case NODE_BINARY:
		return (streq(node->name, "&") || streq(node->name, "??") ||
			node->b->kind == NODE_NUMBER) &&
		       is_step(search, node->a, has_read);
	case NODE_CHOICE:
		return is_step(search, node->b, has_read) && is_step(search, node->c, has_read);
	case NODE_CALL:
		return node->list && !node->list->next && is_step(search, node->list, true);
	default:
		return false;
	}
}

static void watch(struct binder *b, struct scoped_name *pointer, const struct node *loop,
		  struct sequence *before)
{
	// A walk that goes both ways, as in a tree, meets a pointer twice without any cycle.
	struct cycle_search search = {loop, pointer->name}, in_header = search;
	if (!only_steps(&search, pointer->name))
		return;
	each_assignment(loop->b, pointer->name, visit_step, &in_header);
	if (search.steps_differ && !in_header.step)
		return;
	struct cycle_watch *watch = ARENA_NEW(b->arena, struct cycle_watch);
	*watch = (struct cycle_watch){loop, search.step};
	watch->earlier = scope_add_local(b, b->scope, NULL, pointer->term->type);
	watch->count = scope_add_local(b, b->scope, NULL, integer_type(8, false));
	sequence_add(b, before, term_assign(b, watch->earlier, pointer->term));
	pointer->watch = watch;
}

void cycles_watch(struct binder *b, const struct node *loop, struct sequence *before)
{
	for (const struct scope *scope = b->scope; scope; scope = scope->outer)
		for (struct scoped_name *name = scope->names; name; name = name->next)
			if (name->is_assignable && !name->watch &&
			    term_is(name->term, TYPE_POINTER))
				watch(b, name, loop, before);
}

void cycles_unwatch(struct binder *b, const struct node *loop)
{
	for (const struct scope *scope = b->scope; scope; scope = scope->outer)
		for (struct scoped_name *name = scope->names; name; name = name->next)
			if (name->watch && name->watch->loop == loop)
				name->watch = NULL;
}

const struct term *cycles_check(struct binder *b, const struct scoped_name *name,
				const struct node *assignment)
{
	const struct cycle_watch *watch = name->watch;
	if (!watch || !same_syntax(watch->step, assignment->b))
		return NULL;
	const struct term *pointer = name->term, *count = watch->count;
	struct sequence report = {0}, steps = {0};
	sequence_add(b, &report, TERM(b, TERM_MARK, &type_void, .value = YIELD_CYCLE));
	sequence_add(b, &report, TERM(b, TERM_END, &type_void, .value = FETCH_FINISHED));
	const struct term *is_back =
		term_compare(b, FETCH_JUMP_EQUAL, false, pointer, watch->earlier);
	is_back = TERM(b, TERM_AND, is_back->type, .a = is_back, .b = pointer);
	sequence_add(b, &steps,
		     TERM(b, TERM_IF, &type_void, .a = is_back, .b = term_block(b, report, NULL)));

	const struct term *next = term_offset(b, count, 1);
	const struct term *is_due =
		term_not(b, term_arithmetic(b, FETCH_AND, count->type, count, next));
	sequence_add(b, &steps,
		     TERM(b, TERM_IF, &type_void, .a = is_due,
			  .b = term_assign(b, watch->earlier, pointer)));
	sequence_add(b, &steps, term_assign(b, count, next));
	return term_block(b, steps, NULL);
}
