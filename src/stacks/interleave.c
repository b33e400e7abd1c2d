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

struct run {
	uint32_t hook, depth;
	const uint8_t *start, *end;
	enum fetch_outcome outcome;
};

static void decode_run(struct weave *weave, const struct run *run, const struct raw_stack *stack,
		       struct profile *profile)
{
	const struct hook *hook = bindings_hook(weave->bindings, run->hook);
	if (!hook || (run->depth >= stack->native->count && run->depth != FETCH_BEYOND_DEPTH))
		return;
	weave->has_run_live |= run->depth < stack->live_count || run->depth == FETCH_BEYOND_DEPTH;
	struct script_frames *decoded = &weave->decoded;
	struct yield_context context = {weave->tables, read_file_text,
					stack->process ? (void *)&stack->process->space : NULL};
	script_frames_decode(decoded, &hook->program, run->start, (size_t)(run->end - run->start),
			     run->outcome, &context);
	vec_append(&weave->missing_tables, decoded->missing_tables.items,
		   decoded->missing_tables.count);
	if (decoded->incomplete && !weave->incomplete)
		weave->incomplete = profile_string(profile, decoded->incomplete);
	// An activation with no frames of its own still counts.
	if (decoded->frames.count || run->outcome == FETCH_PAUSED)
		vec_push(&weave->segments,
			 (struct segment){run->hook, run->depth, hook->inline_depth,
					  (uint32_t)weave->frames.count,
					  (uint32_t)decoded->frames.count,
					  decoded->keep_native || !decoded->frames.count});
	vec_for_each(script, &decoded->frames) {
		struct frame frame = {.kind = FRAME_SCRIPT,
				      .name = script->name,
				      .file = script->file,
				      .line = script->line,
				      .first_line = script->start};
		vec_push(&weave->frames, profile_frame(profile, &frame));
	}
}

static void decode_output(struct weave *weave, const struct raw_stack *stack,
			  struct profile *profile)
{
	struct fetch_output output = {stack->output, stack->output_size, 0};
	struct fetch_item item;
	struct run run = {0};
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);) {
		if (item.field == FETCH_FIELD_RUN && item.size == sizeof(uint64_t)) {
			if (run.start)
				decode_run(weave, &run, stack, profile);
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
		decode_run(weave, &run, stack, profile);
}

static bool looks_at_its_frame(const struct fetch_program *program)
{
	vec_for_each(insn, &program->insns)
		if ((insn->op == FETCH_REGISTER && insn->value != ARCH_HOST->sp) ||
		    (insn->op == FETCH_INPUT && !insn->detail &&
		     (insn->value == FETCH_INPUT_CFA || insn->value == FETCH_INPUT_PC)))
			return true;
	return false;
}

static size_t innermost_generated(const struct raw_stack *stack)
{
	for (size_t depth = 0; depth < stack->native->count; depth++)
		if (!stack->native->items[depth].module)
			return depth;
	return FETCH_BEYOND_DEPTH;
}

// Pairs a hook's segments that are at from_depth or beyond with its native frames there, from
// the outermost. One segment too many is a call that was pushed and not yet entered, unless a JIT
// that keeps no frame pointer hides the frame that called it.
static void align_outermost(struct weave *weave, uint32_t number, const struct raw_stack *stack,
			    size_t from_depth)
{
	const struct hook *hook = bindings_hook(weave->bindings, number);
	uint32_t module = weave->bindings->by_number.items[number]->module;
	uint32_t innermost = FETCH_BEYOND_DEPTH;
	struct segment *extra = NULL;
	size_t depth = stack->native->count, extras = 0, generated = innermost_generated(stack);
	for (size_t i = weave->segments.count; i--;) {
		struct segment *segment = &weave->segments.items[i];
		if (segment->hook != number || segment->depth < from_depth)
			continue;
		bool found = false;
		while (!found && depth > from_depth) {
			const struct native_frame *frame = &stack->native->items[--depth];
			found = frame->module && frame->module->number == module &&
				hook_covers(hook, frame->pc);
		}
		if (found)
			innermost = (uint32_t)depth;
		else if (generated != FETCH_BEYOND_DEPTH && generated <= innermost)
			innermost = (uint32_t)generated;
		else if (extras++ == 0)
			extra = segment;
		segment->depth = innermost;
	}
	if (extras == 1 && innermost != FETCH_BEYOND_DEPTH)
		extra->depth = DROPPED;
}

static bool has_segment_from(const struct weave *weave, uint32_t number, size_t depth)
{
	vec_for_each(segment, &weave->segments)
		if (segment->hook == number && segment->depth >= depth)
			return true;
	return false;
}

// A hook that looks at its frame has placed its segments itself, as far as it ran live. But if it
// has some left over after generated code, that hid one of its frames, and all are one too far out.
static void align_hook(struct weave *weave, uint32_t number, const struct raw_stack *stack)
{
	const struct fetch_program *program = &bindings_hook(weave->bindings, number)->program;
	if (!fetch_program_pauses(program))
		return;
	bool may_be_shifted = innermost_generated(stack) < stack->live_count &&
			      has_segment_from(weave, number, stack->live_count);
	align_outermost(weave, number, stack,
			looks_at_its_frame(program) && !may_be_shifted ? stack->live_count : 0);
}

// Whether user space finished the walk through an interpreter that the kernel did not yet know.
static bool misses_script_frames(const struct weave *weave, const struct raw_stack *stack)
{
	for (size_t depth = stack->live_count; depth < stack->native->count; depth++) {
		const struct native_frame *frame = &stack->native->items[depth];
		const struct module_hooks *hooks = bindings_of(weave->bindings, frame->module);
		for (size_t i = 0; hooks && !weave->has_run_live && i < hooks->list.count; i++)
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

void weave_stack(struct weave *weave, const struct raw_stack *stack, struct profile *profile)
{
	weave->segments.count = weave->frames.count = 0;
	weave->incomplete = NULL;
	weave->has_run_live = false;
	decode_output(weave, stack, profile);
	if (misses_script_frames(weave, stack))
		weave->incomplete = "recipe not loaded yet";
	if (stack->status == WALK_COMPLETE && !weave->incomplete) {
		AUTO(map) struct map aligned = {0};
		bool is_new;
		vec_for_each(segment, &weave->segments) {
			map_slot(&aligned, segment->hook, &is_new);
			if (is_new)
				align_hook(weave, segment->hook, stack);
		}
	}
	size_t kept = 0;
	vec_for_each(segment, &weave->segments)
		if (segment->depth != DROPPED)
			weave->segments.items[kept++] = *segment;
	weave->segments.count = kept;
	vec_sort(&weave->segments, outermost_first);
}

void weave_drop(struct weave *weave)
{
	vec_drop(&weave->segments);
	vec_drop(&weave->frames);
	vec_drop(&weave->missing_tables);
	script_frames_drop(&weave->decoded);
}
