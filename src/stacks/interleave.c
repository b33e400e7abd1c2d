#include "stacks/interleave.h"

#include "base/util.h"
#include "stacks/live/later.h"

#define DROPPED (FETCH_BEYOND_DEPTH - 1) // as a depth

struct pass {
	const struct raw_stack *stack;
	const struct interleave_context *context;
	struct interleaving *out;
	bool has_run_live;
	uint32_t module; // of the hook whose output is being decoded
	struct later_runner later;
	struct id_vec claimed, declined; // depths, in rising order
};

// One run of a hook, in the stack's output.
struct run {
	uint32_t hook, depth;
	const uint8_t *start, *end;
	enum fetch_outcome outcome;
};

static bool read_file_text(void *context, uint64_t address, struct buffer *out)
{
	const struct process *process = ((struct pass *)context)->stack->process;
	size_t size;
	const char *text =
		process ? (const char *)address_space_constant(&process->space, address, &size)
			: NULL;
	if (text)
		buffer_append(out, text, strnlen(text, MIN(size, FETCH_MAX_TEXT)));
	return text;
}

static bool run_later(void *context, const struct fetch_program *later,
		      const struct registers *arguments, struct buffer *out)
{
	struct pass *pass = context;
	pass->out->has_run_later = true;
	return later_run(&pass->later, pass->module, later, arguments, out);
}

// Of several values for one key, the first counts, which is that of the innermost frame.
static void keep_labels(struct pass *pass, const struct buffer *texts)
{
	struct arena *kept = &pass->out->label_texts;
	for (struct cursor c = cursor_over(texts->data, texts->size);
	     cursor_left(&c) && !c.overrun;) {
		struct label label = {.key = arena_strdup(kept, cursor_string(&c))};
		label.value = arena_strdup(kept, cursor_string(&c));
		bool is_new = *label.key && *label.value;
		vec_for_each(other, &pass->out->labels)
			is_new &= !streq(other->key, label.key);
		if (is_new)
			vec_push(&pass->out->labels, label);
	}
}

static uint32_t frame_in_profile(struct pass *pass, const struct hook *hook,
				 const struct script_frame *script)
{
	if (script->note && *script->note)
		return *script->note - 1;
	struct frame frame = {.kind = script->is_native		? FRAME_NATIVE
				      : hook->kind == HOOK_STEP ? FRAME_JIT
								: FRAME_SCRIPT,
			      .name = *script->name ? script->name : "[generated code]",
			      .file = script->file,
			      .runtime = script->is_native ? NULL : hook->runtime,
			      .line = script->line,
			      .first_line = script->start,
			      .role = script->is_builtin ? ROLE_LIBRARY : ROLE_ORDINARY};
	uint32_t id = profile_frame(pass->context->profile, &frame);
	if (script->note)
		*script->note = id + 1;
	return id;
}

static void keep_frames(struct pass *pass, const struct hook *hook,
			const struct script_frames *decoded)
{
	vec_for_each(script, &decoded->frames) {
		const struct process *process = pass->stack->process;
		const struct mapping *mapping =
			script->pc && process ? address_space_find(&process->space, script->pc)
					      : NULL;
		if (mapping && mapping->module && !mapping->is_in_doubt) {
			vec_push(&pass->out->frames,
				 (struct yielded_frame){.module = mapping->module->number,
							.pc = script->pc - mapping->bias});
			continue;
		}
		vec_push(&pass->out->frames,
			 (struct yielded_frame){.frame = frame_in_profile(pass, hook, script),
						.pc = script->pc});
	}
}

static void decode_run(struct pass *pass, const struct run *run)
{
	const struct raw_stack *stack = pass->stack;
	struct interleaving *out = pass->out;
	const struct hook *hook = run->hook == RAW_STACK_TASK_HOOK
					  ? stack->task
					  : bindings_hook(pass->context->bindings, run->hook);
	if (!hook || (run->depth >= stack->native_count && run->depth != FETCH_BEYOND_DEPTH))
		return;
	pass->has_run_live |= hook->kind == HOOK_FRAMES &&
			      (run->depth < stack->live_count || run->depth == FETCH_BEYOND_DEPTH);
	if (hook->kind == HOOK_STEP)
		vec_push(run->outcome == FETCH_DONE ? &pass->declined : &pass->claimed, run->depth);
	struct script_frames *decoded = &out->scratch;
	struct yield_context context = {
		.tables = pass->context->tables, .read_file_text = read_file_text, .context = pass};
	if (stack->process) {
		context.seed =
			hash_bytes(&run->hook, sizeof(run->hook), stack->process->space_number);
		context.known = run->hook == RAW_STACK_TASK_HOOK ? NULL : &out->known;
	}
	if (stack->process && hook->program.later.count) {
		pass->module = pass->context->bindings->by_number.items[run->hook]->module;
		context.run_later = run_later;
		context.now_ns = monotonic_ns();
		context.thread_seed = hash_string(stack->labels.thread ?: "") + stack->labels.tid;
	}
	script_frames_decode(decoded, &hook->program, run->start, (size_t)(run->end - run->start),
			     run->outcome, &context);
	vec_append(&out->missing_tables, decoded->missing_tables.items,
		   decoded->missing_tables.count);
	keep_labels(pass, &decoded->labels);
	if (!out->failed.origin)
		out->failed = decoded->failed;
	if (decoded->printed.size)
		buffer_append(&out->printed, decoded->printed.data, decoded->printed.size);
	if (decoded->incomplete && !out->incomplete &&
	    (hook->kind != HOOK_SAMPLE || decoded->frames.count))
		out->incomplete = profile_string(pass->context->profile, decoded->incomplete);
	// An interpreter call with no frames of its own still counts in the pairing.
	if (decoded->frames.count || decoded->hides_native || run->outcome == FETCH_PAUSED)
		vec_push(&out->segments, (struct segment){.hook = run->hook,
							  .depth = run->depth,
							  .inline_depth = hook->inline_depth,
							  .first = (uint32_t)out->frames.count,
							  .count = (uint32_t)decoded->frames.count,
							  .keeps_native = decoded->keep_native ||
									  !(decoded->frames.count ||
									    decoded->hides_native),
							  .is_step = hook->kind == HOOK_STEP});
	keep_frames(pass, hook, decoded);
}

static size_t innermost_unclaimed(const struct pass *pass)
{
	size_t depth = 0, next = 0;
	for (; depth < pass->stack->native_count; depth++) {
		while (next < pass->claimed.count && pass->claimed.items[next] < depth)
			next++;
		if (!pass->stack->native[depth].module &&
		    (next == pass->claimed.count || pass->claimed.items[next] != depth))
			break;
	}
	return depth;
}

static bool was_not_offered(const struct pass *pass, size_t depth)
{
	const struct bindings *bindings = pass->context->bindings;
	if (depth >= pass->stack->live_count || !pass->stack->process)
		return false;
	vec_for_each(declined, &pass->declined)
		if (*declined == depth)
			return false;
	vec_for_each(mapping, &pass->stack->process->space) {
		const struct module_hooks *hooks = bindings_of(bindings, mapping->module);
		if ((hooks && hooks->steps_generated) ||
		    bindings_await_process(bindings, mapping->module))
			return true;
	}
	return false;
}

static void decode_output(struct pass *pass)
{
	struct fetch_output output = {pass->stack->output, pass->stack->output_size, 0};
	struct fetch_item item;
	struct run run = {0};
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);) {
		if (item.field == FETCH_FIELD_RUN && item.size == sizeof(uint64_t)) {
			if (run.start)
				decode_run(pass, &run);
			const uint8_t *start = output.data + output.pos;
			run = (struct run){.hook = item.detail, .start = start, .end = start};
			memcpy(&run.depth, payload, sizeof(run.depth));
		} else if (item.field == FETCH_FIELD_OUTCOME) {
			run.outcome = item.detail;
		} else {
			run.end = output.data + output.pos;
		}
	}
	if (run.start)
		decode_run(pass, &run);
}

// Pairs a hook's segments that are at from_depth or beyond with its native frames there, from
// the outermost. One segment too many is a call that was pushed and not yet entered, unless a JIT
// that keeps no frame pointer hides the frame that called it.
static void align_outermost(struct pass *pass, uint32_t number, size_t from_depth)
{
	const struct raw_stack *stack = pass->stack;
	const struct hook *hook = bindings_hook(pass->context->bindings, number);
	uint32_t module = pass->context->bindings->by_number.items[number]->module;
	uint32_t innermost = FETCH_BEYOND_DEPTH;
	struct segment *extra = NULL;
	size_t depth = stack->native_count, extras = 0, generated = pass->out->unclaimed_depth;
	for (size_t i = pass->out->segments.count; i--;) {
		struct segment *segment = &pass->out->segments.items[i];
		if (segment->hook != number || segment->depth < from_depth)
			continue;
		bool found = false;
		while (!found && depth > from_depth) {
			const struct native_frame *frame = &stack->native[--depth];
			found = frame->module && frame->module->number == module &&
				hook_covers(hook, frame->pc);
		}
		if (found)
			innermost = (uint32_t)depth;
		else if (generated < stack->native_count && generated <= innermost)
			innermost = (uint32_t)generated;
		else if (extras++ == 0)
			extra = segment;
		segment->depth = innermost;
	}
	if (extras == 1 && innermost != FETCH_BEYOND_DEPTH)
		extra->depth = DROPPED;
}

static bool has_segment_from(const struct pass *pass, uint32_t number, size_t depth)
{
	vec_for_each(segment, &pass->out->segments)
		if (segment->hook == number && segment->depth >= depth)
			return true;
	return false;
}

// Pairing from the innermost holds only as far as the hook ran live. And if segments are left over
// after generated code, that hid one of the hook's native frames, so all are one too far out.
static void align_hook(struct pass *pass, uint32_t number)
{
	const struct hook *hook = bindings_hook(pass->context->bindings, number);
	size_t live = pass->stack->live_count;
	if (!hook || !hook->pauses)
		return;
	bool may_be_shifted =
		pass->out->unclaimed_depth < live && has_segment_from(pass, number, live);
	align_outermost(pass, number,
			hook->pairing == PAIRING_INNERMOST && !may_be_shifted ? live : 0);
}

// Whether user space finished the walk through an interpreter that the kernel did not yet know.
static bool misses_script_frames(const struct pass *pass)
{
	const struct raw_stack *stack = pass->stack;
	for (size_t depth = stack->live_count; depth < stack->native_count; depth++) {
		const struct native_frame *frame = &stack->native[depth];
		const struct module_hooks *hooks =
			bindings_of(pass->context->bindings, frame->module);
		for (size_t i = 0; hooks && !pass->has_run_live && i < hooks->list.count; i++)
			if (hook_covers(&hooks->list.items[i], frame->pc) &&
			    hooks->list.items[i].pauses)
				return true;
	}
	return false;
}

static int outermost_first(const void *left, const void *right)
{
	const struct segment *a = left, *b = right;
	return a->depth != b->depth		    ? COMPARE(b->depth, a->depth)
	       : a->inline_depth != b->inline_depth ? COMPARE(a->inline_depth, b->inline_depth)
						    : COMPARE(b->first, a->first);
}

void interleave(const struct raw_stack *stack, const struct interleave_context *context,
		struct interleaving *out)
{
	struct pass pass = {
		.stack = stack, .context = context, .out = out, .later = {stack, context->tables}};
	out->segments.count = out->frames.count = out->missing_tables.count = out->labels.count = 0;
	buffer_truncate(&out->printed, 0);
	out->incomplete = NULL;
	out->has_run_later = false;
	out->failed = (struct failed_read){0};
	arena_drop(&out->label_texts);
	known_frames_trim(&out->known);
	decode_output(&pass);
	later_runner_drop(&pass.later);
	out->unclaimed_depth = innermost_unclaimed(&pass);
	out->was_not_offered = was_not_offered(&pass, out->unclaimed_depth);
	vec_drop(&pass.claimed);
	vec_drop(&pass.declined);
	if (misses_script_frames(&pass))
		out->incomplete = walk_status_text(WALK_RECIPE_NOT_LOADED);
	if (stack->status == WALK_COMPLETE && !out->incomplete) {
		AUTO(map) struct map aligned = {0};
		bool is_new;
		vec_for_each(segment, &out->segments) {
			map_slot(&aligned, segment->hook, &is_new);
			if (is_new)
				align_hook(&pass, segment->hook);
		}
	}
	size_t kept = 0;
	vec_for_each(segment, &out->segments)
		if (segment->depth != DROPPED)
			out->segments.items[kept++] = *segment;
	out->segments.count = kept;
	vec_sort(&out->segments, outermost_first);
}

void interleaving_drop(struct interleaving *interleaving)
{
	vec_drop(&interleaving->segments);
	vec_drop(&interleaving->frames);
	vec_drop(&interleaving->missing_tables);
	vec_drop(&interleaving->labels);
	arena_drop(&interleaving->label_texts);
	buffer_drop(&interleaving->printed);
	script_frames_drop(&interleaving->scratch);
	known_frames_drop(&interleaving->known);
}
