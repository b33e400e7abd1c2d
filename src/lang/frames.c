#include "lang/frames.h"

#include "lang/generate.h"
#include "lang/yielded.h"

// A hook finds its copy by trying each in turn.
enum { MOST_COPIES_IN_HOOK = 32 };
// What is left of an entry's room after the headers of its text and of its end.
enum { MOST_REMEMBERED_TEXT = FETCH_MOST_REMEMBERED - 2 * sizeof(struct fetch_item) };

struct block {
	struct binder *b;
	const struct node *node;
	const char *runtime;
	struct copy_list copies;
	struct hook_list *out;
};

static struct hook *start_hook(struct block *block, uint32_t inline_depth)
{
	struct hook *hook = vec_push(
		block->out, (struct hook){xstrdup(block->runtime), .inline_depth = inline_depth});
	vec_for_each(copy, &block->copies)
		if (copy->is_chosen && !hook->function)
			hook->function = xstrdup(copy->name);
	struct range_list ranges = chosen_ranges(block->b, &block->copies);
	for (size_t i = 0; i < ranges.count; i++)
		vec_push(&hook->ranges,
			 (struct hook_range){ranges.items[i].start, ranges.items[i].end});
	return hook;
}

static void report(struct block *block, struct error *err)
{
	if (err)
		binder_fail_with(block->b, block->node->span, err);
}

static void add_hook(struct block *block, const struct term *body, uint32_t inline_depth)
{
	struct binder *b = block->b;
	if (b->error)
		return;
	struct hook *hook = start_hook(block, inline_depth);
	report(block, generate_program((struct generator){.object = b->site.object}, body,
				       b->pauses ? FETCH_FINISHED : FETCH_DONE,
				       b->is_flag ? FETCH_DONE : FETCH_FAILED, &hook->program));
}

// What runs once for each stack is one hook, and so replaces frames at one depth of inlining.
// Copies at other depths keep their native frames.
static void add_single_hook(struct block *block, const struct term *body)
{
	struct binder *b = block->b;
	uint32_t depth = UINT32_MAX;
	vec_for_each(copy, &block->copies)
		depth = MIN(depth, copy->inline_depth);
	vec_for_each(copy, &block->copies)
		copy->is_chosen = copy->inline_depth != depth;
	struct range_list deeper = chosen_ranges(b, &block->copies);
	vec_for_each(copy, &block->copies)
		copy->is_chosen = true;
	if (deeper.count) {
		b->on_resume = TERM(b, TERM_IF, &type_void, .a = term_in_ranges(b, deeper),
				    .b = TERM(b, TERM_MARK, &type_void, .value = YIELD_KEEP));
		body = check_body(b, block->node->a);
		b->on_resume = NULL;
	}
	add_hook(block, body, depth);
}

static int by_depth(const void *left, const void *right)
{
	const struct copy *x = left, *y = right;
	return COMPARE(x->inline_depth, y->inline_depth)
		       ?: COMPARE(x->ranges.items->start, y->ranges.items->start);
}

// `body` was checked with all copies chosen, or is NULL.
static void add_hooks_by_depth(struct block *block, const struct term *body)
{
	struct copy *copies = block->copies.items;
	size_t count = block->copies.count;
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first; end < MIN(count, first + MOST_COPIES_IN_HOOK) &&
				  copies[end].inline_depth == copies[first].inline_depth;)
			end++;
		for (size_t i = 0; i < count; i++)
			copies[i].is_chosen = i >= first && i < end;
		if (!body || end - first < count)
			body = check_body(block->b, block->node->a);
		add_hook(block, body, copies[first].inline_depth);
	}
}

// At the entry itself, what is remembered is from an earlier call, but the arguments are still
// in their places.
static struct error *generate_recall(struct generator g, const struct term *body,
				     struct fetch_program *ret)
{
	AUTO(emitter) struct emitter emitter = {0};
	fetch_label inside = emit_new_label(&emitter);
	fetch_slot place = emit_take_slot(&emitter);
	g.emitter = &emitter;
	g.fail = emit_new_label(&emitter);
	emit_input(&emitter, place, FETCH_INPUT_PLACE, 0, g.fail);
	emit_jump_if(&emitter, FETCH_JUMP_NOT_EQUAL, place, g.pc, inside);
	generate_statement(&g, body);
	emit_end(&emitter, FETCH_DONE);
	emit_bind(&emitter, inside);
	emit(&emitter, (struct fetch_insn){FETCH_EMIT_REMEMBERED, .target = g.fail});
	emit_bind(&emitter, g.fail);
	emit_end(&emitter, FETCH_DONE);
	TRY(generator_error(&g));
	return emit_finish(&emitter, ret);
}

static void add_capturing_hook(struct block *block, struct copy *copy)
{
	struct binder *b = block->b;
	b->site.function = copy_function(b, copy);
	b->site.pc = copy->entry;
	b->site.is_entry = copy->follows_convention;
	b->copies = NULL;
	const struct term *body = check_body(b, block->node->a);
	b->copies = &block->copies;
	b->site.is_entry = false;
	if (b->error)
		return;
	advise_on_entry(body, copy, block->runtime);
	vec_for_each(other, &block->copies)
		other->is_chosen = other == copy;
	struct hook *hook = start_hook(block, 0);
	vec_push(&hook->entries, copy->entry);
	// Both programs get the same literals in the same order.
	struct generator g = {
		.object = b->site.object, .pc = copy->entry, .most_text = MOST_REMEMBERED_TEXT};
	report(block, generate_program(g, body, FETCH_DONE, FETCH_DONE, &hook->entry_program));
	report(block, generate_recall(g, body, &hook->program));
}

// Copies that no call enters are read when they are sampled.
static void add_capturing_hooks(struct block *block)
{
	vec_for_each(copy, &block->copies)
		if (copy->is_called)
			add_capturing_hook(block, copy);
	size_t left = 0;
	vec_for_each(copy, &block->copies)
		if (!copy->is_called)
			block->copies.items[left++] = *copy;
	block->copies.count = left;
	add_hooks_by_depth(block, NULL);
}

static void explain_copies(const struct block *block)
{
	vec_for_each(copy, &block->copies)
		binder_explain(block->b, copy->name, "%s at %#jx, in %zu part%s",
			       copy->inline_depth ? "inlined code" : "code",
			       (uintmax_t)copy->ranges.items->start, copy->ranges.count,
			       copy->ranges.count == 1 ? "" : "s");
}

static void add_hooks(struct block *block)
{
	struct binder *b = block->b;
	const struct term *body = check_body(b, block->node->a);
	if (b->error)
		return;
	if (b->is_flag)
		advise_on_calls(b, body, block->runtime);
	const struct term *exit = term_exit(body);
	if (b->pauses || (exit && exit->kind == TERM_END && exit->value == FETCH_FINISHED))
		add_single_hook(block, body);
	else
		add_hooks_by_depth(block, body);
}

void bind_frames(struct binder *b, const struct node *frames, const char *runtime,
		 bool capture_entry, struct hook_list *out)
{
	struct block block = {b, frames, runtime, .out = out};
	node_for_each(function, frames->list)
		find_copies(b, function->name, &block.copies);
	vec_sort(&block.copies, by_depth);
	explain_copies(&block);
	b->copies = &block.copies;
	b->is_capturing = capture_entry;
	if (block.copies.count)
		(capture_entry ? add_capturing_hooks : add_hooks)(&block);
	b->copies = NULL;
	vec_drop(&block.copies);
}
