#include "lang/recipe/frames.h"

#include "lang/codegen/generate.h"
#include "lang/recipe/script_frames.h"

// A hook finds its instance by trying each in turn.
enum { MAX_INSTANCES_IN_HOOK = 32 };
// What is left of an entry's room after the headers of its text and of its end.
enum { MAX_REMEMBERED_TEXT = FETCH_MAX_REMEMBERED - 2 * sizeof(struct fetch_item) };

struct block {
	struct binder *b;
	const struct node *node;
	const char *runtime;
	struct instance_list instances;
	struct hook_list *out;
};

static struct hook *start_hook(struct block *block, uint32_t inline_depth)
{
	const char *end = block->node->label;
	enum pairing pairing = !end			 ? PAIRING_DEFAULT
			       : streq(end, "innermost") ? PAIRING_INNERMOST
							 : PAIRING_OUTERMOST;
	struct hook *hook = vec_push(block->out, (struct hook){.runtime = xstrdup(block->runtime),
							       .inline_depth = inline_depth,
							       .pairing = pairing});
	vec_for_each(instance, &block->instances)
		if (instance->is_chosen && !hook->function)
			hook->function = xstrdup(instance->name);
	struct range_list ranges = chosen_ranges(block->b, &block->instances);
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
// Instances at other depths keep their native frames.
static void add_single_hook(struct block *block, const struct term *body)
{
	struct binder *b = block->b;
	uint32_t depth = UINT32_MAX;
	vec_for_each(instance, &block->instances)
		depth = MIN(depth, instance->inline_depth);
	vec_for_each(instance, &block->instances)
		instance->is_chosen = instance->inline_depth != depth;
	struct range_list deeper = chosen_ranges(b, &block->instances);
	vec_for_each(instance, &block->instances)
		instance->is_chosen = true;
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
	const struct instance *x = left, *y = right;
	return COMPARE(x->inline_depth, y->inline_depth)
		       ?: COMPARE(x->ranges.items->start, y->ranges.items->start);
}

// `body` was checked with all instances chosen, or is NULL.
static void add_hooks_by_depth(struct block *block, const struct term *body)
{
	struct instance *instances = block->instances.items;
	size_t count = block->instances.count;
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first; end < MIN(count, first + MAX_INSTANCES_IN_HOOK) &&
				  instances[end].inline_depth == instances[first].inline_depth;)
			end++;
		for (size_t i = 0; i < count; i++)
			instances[i].is_chosen = i >= first && i < end;
		if (!body || end - first < count)
			body = check_body(block->b, block->node->a);
		add_hook(block, body, instances[first].inline_depth);
	}
}

// At the entry itself, what is remembered is from an earlier call, but the arguments are still
// in their places.
static struct error *generate_recall(struct generator g, const struct term *body,
				     struct fetch_program *ret)
{
	AUTO(emitter) struct emitter emitter = {0};
	fetch_label inside = emit_new_label(&emitter);
	fetch_slot pc = emit_take_slot(&emitter);
	g.emitter = &emitter;
	g.fail = emit_new_label(&emitter);
	emit_input(&emitter, pc, FETCH_INPUT_PC, 0, g.fail);
	emit_jump_if(&emitter, FETCH_JUMP_NOT_EQUAL, pc, g.pc, inside);
	generate_statement(&g, body);
	emit_end(&emitter, FETCH_DONE);
	emit_bind(&emitter, inside);
	emit(&emitter, (struct fetch_insn){FETCH_EMIT_REMEMBERED, .target = g.fail});
	emit_bind(&emitter, g.fail);
	emit_end(&emitter, FETCH_DONE);
	TRY(generator_error(&g));
	return emit_finish(&emitter, ret);
}

static void add_capturing_hook(struct block *block, struct instance *instance)
{
	struct binder *b = block->b;
	b->site.function = instance_function(b, instance);
	b->site.pc = instance->entry;
	b->site.is_entry = instance->follows_convention;
	b->instances = NULL;
	const struct term *body = check_body(b, block->node->a);
	b->instances = &block->instances;
	b->site.is_entry = false;
	if (b->error)
		return;
	advise_on_entry(body, instance, block->runtime);
	vec_for_each(other, &block->instances)
		other->is_chosen = other == instance;
	struct hook *hook = start_hook(block, 0);
	vec_push(&hook->entries, instance->entry);
	// Both programs get the same literals in the same order.
	struct generator g = {
		.object = b->site.object, .pc = instance->entry, .most_text = MAX_REMEMBERED_TEXT};
	report(block, generate_program(g, body, FETCH_DONE, FETCH_DONE, &hook->entry_program));
	report(block, generate_recall(g, body, &hook->program));
}

// Instances that no call enters are read when they are sampled.
static void add_capturing_hooks(struct block *block)
{
	vec_for_each(instance, &block->instances)
		if (instance->is_called)
			add_capturing_hook(block, instance);
	size_t left = 0;
	vec_for_each(instance, &block->instances)
		if (!instance->is_called)
			block->instances.items[left++] = *instance;
	block->instances.count = left;
	add_hooks_by_depth(block, NULL);
}

static void explain_instances(const struct block *block)
{
	vec_for_each(instance, &block->instances)
		binder_explain(block->b, instance->name, "%s at %#jx, in %zu part%s",
			       instance->inline_depth ? "inlined code" : "code",
			       (uintmax_t)instance->ranges.items->start, instance->ranges.count,
			       instance->ranges.count == 1 ? "" : "s");
}

static void add_hooks(struct block *block)
{
	struct binder *b = block->b;
	const struct term *body = check_body(b, block->node->a);
	if (b->error)
		return;
	if (b->is_flag && streq(block->node->a->name, "yield"))
		advise_on_calls(b, body, block->runtime);
	const struct term *exit = term_exit(body);
	if (b->pauses || (exit && exit->kind == TERM_END && exit->value == FETCH_FINISHED))
		add_single_hook(block, body);
	else
		add_hooks_by_depth(block, body);
	if (b->pauses && !b->error && !b->is_builtin)
		advise_on_beyond(body, block->runtime);
}

// The walker steps out of whole frames, so inlined instances do not count.
static void add_hook_of_kind(struct block *block, enum hook_kind kind, bool steps_generated)
{
	struct binder *b = block->b;
	size_t count = 0;
	vec_for_each(instance, &block->instances)
		if (!instance->inline_depth)
			block->instances.items[count++] = *instance;
	block->instances.count = count;
	if (kind == HOOK_STEP && !count && !steps_generated)
		return;
	add_hook(block, check_body(b, block->node->a), 0);
	if (b->error)
		return;
	struct hook *hook = vec_last(block->out);
	hook->kind = kind;
	hook->steps_generated = steps_generated;
	hook->function =
		hook->function ?: xstrdup(steps_generated ? GENERATED_CODE : block->node->name);
}

static const struct block_type {
	const char *keyword;
	enum block_kind block;
	enum hook_kind hook;
} block_types[] = {
	{"frames", BLOCK_FRAMES, HOOK_FRAMES}, {"step", BLOCK_STEP, HOOK_STEP},
	{"sample", BLOCK_SAMPLE, HOOK_SAMPLE}, {"names", BLOCK_NAMES, HOOK_NAMES},
	{"tasks", BLOCK_TASKS, HOOK_TASKS},
};

void bind_frames(struct binder *b, const struct node *frames, const char *runtime,
		 bool capture_entry, struct hook_list *out)
{
	struct block block = {b, frames, runtime, .out = out};
	const struct block_type *type = block_types;
	while (!streq(type->keyword, frames->name ?: "frames"))
		type++;
	b->block = type->block;
	bool steps_generated = false;
	node_for_each(function, frames->list) {
		if (!streq(function->name, GENERATED_CODE))
			find_instances(b, function->name, &block.instances);
		else if (b->block == BLOCK_STEP)
			steps_generated = true;
		else
			binder_fail(b, function->span,
				    "only a step block can run at generated code");
	}
	vec_sort(&block.instances, by_depth);
	explain_instances(&block);
	b->instances = &block.instances;
	b->is_capturing = capture_entry;
	if (b->block != BLOCK_FRAMES)
		add_hook_of_kind(&block, type->hook, steps_generated);
	else if (block.instances.count)
		(capture_entry ? add_capturing_hooks : add_hooks)(&block);
	b->instances = NULL;
	vec_drop(&block.instances);
}
