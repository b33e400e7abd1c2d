// yield(), and the line_table(), cached() and later call that it can take.
#include "lang/check/binder.h"
#include "lang/recipe/line_tables.h"
#include "lang/recipe/script_frames.h"

enum { MAX_COMPARED = 1024 };

// The index of an argument's label, or -1 after an error. The labels end with NULL.
static int label_index(struct binder *b, const struct node *argument, const char *const *labels,
		       unsigned *seen)
{
	struct near near = {.wanted = argument->label ?: ""};
	for (int i = 0; labels[i]; i++) {
		if (!streq(labels[i], near.wanted))
			continue;
		if (*seen & 1U << i && !streq(labels[i], "key"))
			binder_fail(b, argument->span, "%s: is given twice", labels[i]);
		*seen |= 1U << i;
		return i;
	}
	AUTO(buffer) struct buffer list = {0};
	for (int i = 0; labels[i]; i++) {
		near_offer(&near, labels[i]);
		buffer_printf(&list, " %s:", labels[i]);
	}
	binder_fail_near(b, argument->span, &near, "this needs one of the labels%s", list.data);
	return -1;
}

static const struct term *check_word(struct binder *b, const struct node *node)
{
	return as_type(b, check_scalar(b, node), term_word(b, 0)->type, node->span);
}

static uint32_t check_compared(struct binder *b, const struct node *node)
{
	uint64_t count = evaluate_integer(b, node);
	if (count > MAX_COMPARED)
		binder_fail(b, node->span, "at most %d bytes can be compared", MAX_COMPARED);
	return count;
}

static void check_line_table(struct binder *b, const struct node *call, struct yield *yield)
{
	enum { DATA, SIZE, AT, KEY, COMPARE_BYTES };
	static const char *const labels[] = {"data", "size", "at", "key", "compare", NULL};
	yield->decoder = call->list ? evaluate_text(b, call->list) : "";
	if (!call->list || !line_decoder_find(yield->decoder)) {
		struct near near = {.wanted = yield->decoder};
		line_decoders_offer(&near);
		binder_fail_near(b, (call->list ?: call)->span, &near,
				 "there is no line-table decoder '%s'", yield->decoder);
		return;
	}
	const struct term **parts[] = {&yield->data, &yield->size, &yield->offset};
	struct sequence keys = {0};
	unsigned seen = 0;
	node_for_each(argument, call->list->next) {
		int label = label_index(b, argument, labels, &seen);
		if (label == KEY)
			sequence_add(b, &keys, check_word(b, argument));
		else if (label == COMPARE_BYTES)
			yield->compared = check_compared(b, argument);
		else if (label >= 0)
			*parts[label] = check_word(b, argument);
	}
	yield->keys = keys.first;
	if (!yield->data || !yield->size || !yield->offset)
		binder_fail(b, call->span, "line_table needs data:, size: and at:");
}

static void check_cached(struct binder *b, const struct node *call, struct yield *yield)
{
	enum { OTHERWISE, OF, KEY, FILE_NAME, RETRY };
	static const char *const labels[] = {"otherwise", "of", "key", "file", "retry", NULL};
	struct sequence keys = {0};
	unsigned seen = 0;
	const struct node *first = call->list && !call->list->label ? call->list : NULL;
	if (first)
		yield->cached = check_shown(b, first);
	node_for_each(argument, first && yield->cached ? first->next : NULL) {
		int label = label_index(b, argument, labels, &seen);
		if (label == OTHERWISE)
			yield->name = check_shown(b, argument);
		else if (label == OF)
			yield->cached_of = check_word(b, argument);
		else if (label == RETRY)
			yield->retries_cached = evaluate_integer(b, argument);
		else if (label == FILE_NAME)
			yield->cached_file = check_shown(b, argument);
		else if (label == KEY)
			sequence_add(b, &keys, check_word(b, argument));
	}
	yield->cached_keys = keys.first;
	if (!yield->name || !yield->cached_of)
		binder_fail(b, call->span, "cached needs a text, and then of: and otherwise:");
}

static bool is_call_of(const struct node *node, const char *name)
{
	return node->kind == NODE_CALL && streq(node->name, name);
}

// This also takes `f(...) ?? incomplete("reason")`.
static void check_later(struct binder *b, const struct node *node, struct yield *yield)
{
	if (node->kind == NODE_BINARY && streq(node->name, "??") &&
	    is_call_of(node->b, "incomplete") && node->b->list && !node->b->list->next) {
		yield->later_loss = evaluate_text(b, node->b->list);
		node = node->a;
	}
	struct sequence arguments = {0};
	yield->later_body = check_later_call(b, node, &arguments);
	yield->later_arguments = arguments.first;
}

// This also checks task().
const struct term *check_later_statement(struct binder *b, const struct node *call)
{
	if (streq(call->name, "task") != (b->block >= BLOCK_TASKS))
		return binder_fail(b, call->span, "%s belongs %s a tasks block", call->name,
				   b->block >= BLOCK_TASKS ? "outside" : "in");
	struct yield *yield = ARENA_NEW(b->arena, struct yield);
	yield->name = TERM(b, TERM_LITERAL, .text = "");
	yield->is_frameless = true;
	check_later(b, call->list, yield);
	b->outputs++;
	return TERM(b, TERM_YIELD, &type_void, .yield = yield);
}

// yield(pc:) is a native frame, and is named like any other.
static const struct term *check_yield_pc(struct binder *b, const struct node *call)
{
	const struct term *pc = check_word(b, call->list);
	b->outputs++;
	return TERM(b, TERM_ITEMS, &type_void, .value = YIELD_NATIVE_PC, .a = pc);
}

const struct term *check_yield(struct binder *b, const struct node *call)
{
	if (b->block == BLOCK_TASKS)
		return binder_fail(
			b, call->span,
			"in a tasks block, yield belongs in a function that task() calls");
	if (call->list && !call->list->next && streq(call->list->label ?: "", "pc"))
		return check_yield_pc(b, call);
	enum { NAME, FILE_NAME, LINE, START, NATIVE, LATER, PC, BUILTIN };
	static const char *const labels[] = {"name",  "file", "line",	 "start", "native",
					     "later", "pc",   "builtin", NULL};
	struct yield *yield = ARENA_NEW(b->arena, struct yield);
	const struct term **parts[] = {&yield->name, &yield->file, &yield->line, &yield->start};
	unsigned seen = 0, outputs = b->outputs;
	node_for_each(argument, call->list) {
		int label = label_index(b, argument, labels, &seen);
		if (label == LINE && is_call_of(argument, "line_table"))
			check_line_table(b, argument, yield);
		else if (label == NAME && is_call_of(argument, "cached"))
			check_cached(b, argument, yield);
		else if (label == NATIVE)
			yield->is_native = evaluate_integer(b, argument);
		else if (label == BUILTIN)
			yield->is_builtin = evaluate_integer(b, argument);
		else if (label == LATER)
			check_later(b, argument, yield);
		else if (label == PC)
			yield->pc = check_word(b, argument);
		else if (label >= 0)
			*parts[label] = (label >= LINE ? as_integer : as_showable)(
				b, check_expression(b, argument), argument->span);
	}
	if (!yield->name)
		return binder_fail(b, call->span, "yield needs a name:");
	if (yield->cached_file && yield->file)
		return binder_fail(b, call->span, "file: is given twice");
	if (b->outputs++ != outputs)
		return binder_fail(b, call->span, "the arguments of yield cannot yield or pause");
	return TERM(b, TERM_YIELD, &type_void, .yield = yield);
}
