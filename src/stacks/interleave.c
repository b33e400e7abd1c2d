#include "stacks/interleave.h"

#include "arch/host.h"
#include "base/util.h"

#define DROPPED (FETCH_BEYOND_DEPTH - 1) // as a depth

static bool read_file_text(void *space, uint64_t address, struct buffer *out)
{
	size_t size;
	const char *text =
		space ? (const char *)address_space_constant(space, address, &size) : NULL;
	if (text)
		buffer_append(out, text, strnlen(text, MIN(size, FETCH_MAX_TEXT)));
	return text;
}

struct pass {
	const struct raw_stack *stack;
	const struct interleave_context *context;
	struct interleaving *out;
	bool has_run_live;
};

// One run of a hook, in the stack's output.
struct run {
	uint32_t hook, depth;
	const uint8_t *start, *end;
	enum fetch_outcome outcome;
};

static void decode_run(struct pass *pass, const struct run *run)
{
	const struct raw_stack *stack = pass->stack;
	struct interleaving *out = pass->out;
	const struct hook *hook = bindings_hook(pass->context->bindings, run->hook);
	if (!hook || (run->depth >= stack->native_count && run->depth != FETCH_BEYOND_DEPTH))
		return;
	pass->has_run_live |= run->depth < stack->live_count || run->depth == FETCH_BEYOND_DEPTH;
	struct script_frames *decoded = &out->scratch;
	struct yield_context context = {.tables = pass->context->tables,
					.read_file_text = read_file_text,
					.context = stack->process ? (void *)&stack->process->space
								  : NULL};
	script_frames_decode(decoded, &hook->program, run->start, (size_t)(run->end - run->start),
			     run->outcome, &context);
	vec_append(&out->missing_tables, decoded->missing_tables.items,
		   decoded->missing_tables.count);
	if (decoded->incomplete && !out->incomplete)
		out->incomplete = profile_string(pass->context->profile, decoded->incomplete);
	// An interpreter call with no frames of its own still counts in the pairing.
	if (decoded->frames.count || run->outcome == FETCH_PAUSED)
		vec_push(&out->segments, (struct segment){.hook = run->hook,
							  .depth = run->depth,
							  .inline_depth = hook->inline_depth,
							  .first = (uint32_t)out->frames.count,
							  .count = (uint32_t)decoded->frames.count,
							  .keeps_native = decoded->keep_native ||
									  !decoded->frames.count});
	vec_for_each(script, &decoded->frames) {
		struct frame frame = {.kind = FRAME_SCRIPT,
				      .name = script->name,
				      .file = script->file,
				      .line = script->line,
				      .first_line = script->start};
		vec_push(&out->frames, profile_frame(pass->context->profile, &frame));
	}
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

static bool pairs_from_innermost(const struct hook *hook)
{
	if (hook->pairing)
		return hook->pairing == PAIRING_INNERMOST;
	vec_for_each(insn, &hook->program.insns)
		if ((insn->op == FETCH_REGISTER && insn->value != ARCH_HOST->sp) ||
		    (insn->op == FETCH_INPUT && !insn->detail &&
		     (insn->value == FETCH_INPUT_CFA || insn->value == FETCH_INPUT_PC)))
			return true;
	return false;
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
	size_t depth = stack->native_count, extras = 0,
	       generated = raw_stack_innermost_generated(stack);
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
	if (!fetch_program_pauses(&hook->program))
		return;
	bool may_be_shifted = raw_stack_innermost_generated(pass->stack) < live &&
			      has_segment_from(pass, number, live);
	align_outermost(pass, number, pairs_from_innermost(hook) && !may_be_shifted ? live : 0);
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
			    fetch_program_pauses(&hooks->list.items[i].program))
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
	struct pass pass = {.stack = stack, .context = context, .out = out};
	out->segments.count = out->frames.count = out->missing_tables.count = 0;
	out->incomplete = NULL;
	decode_output(&pass);
	if (misses_script_frames(&pass))
		out->incomplete = "recipe not loaded yet";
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
	script_frames_drop(&interleaving->scratch);
}
