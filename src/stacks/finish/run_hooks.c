#include "stacks/finish/run_hooks.h"

#include "base/util.h"
#include "lang/fetch/interpret.h"
#include "stacks/finish/unclaimed.h"

enum { OUTPUT_LIMIT = 1 << 20, MAX_RUNS_BEYOND = 4096 };

static bool read_memory(void *context, uint64_t address, bool in_kernel, void *out, size_t size)
{
	const struct hook_input *input = context;
	return !in_kernel && thread_view_read(input->view, address, out, size);
}

static bool read_for_step(void *context, uint64_t address, bool in_kernel, void *out, size_t size)
{
	const struct hook_context *hooks = &((const struct hook_input *)context)->context;
	return read_memory(context, address, in_kernel, out, size) ||
	       (!in_kernel && hooks->read_late &&
		hooks->read_late(hooks->late_context, address, out, size));
}

static bool find_bias(void *context, const char *id, uint64_t *ret)
{
	const struct hook_input *input = context;
	vec_for_each(mapping, input->view->space) {
		struct object *object = mapping->module ? mapping->module->object : NULL;
		if (object && streq(object_id(object), id)) {
			*ret = mapping->bias;
			return true;
		}
	}
	return false;
}

static bool has_table(void *context, uint64_t key)
{
	const struct hook_input *input = context;
	return table_store_has(input->context.tables, key);
}

void hook_output_begin_run(struct buffer *out, uint32_t hook, uint32_t depth)
{
	struct fetch_item start = {FETCH_FIELD_RUN, FETCH_FORM_UNSIGNED, sizeof(uint64_t), hook};
	buffer_append(out, &start, sizeof(start));
	buffer_put_le(out, depth, sizeof(uint64_t));
}

static enum fetch_outcome run_once(const struct hook *hook, uint32_t number,
				   struct interpreter_state *state, struct fetch_run *run)
{
	hook_output_begin_run(run->out, number, run->frames[run->index].depth);
	enum fetch_outcome outcome = fetch_interpret(&hook->program, state, run);
	struct fetch_item end = {FETCH_FIELD_OUTCOME, FETCH_FORM_MARK, 0, outcome};
	if (outcome != FETCH_DONE)
		buffer_append(run->out, &end, sizeof(end));
	return outcome;
}

// The last of the run's frames is the one beyond the stack.
static void run_hook(const struct hook_input *input, const struct module_hooks *hooks, size_t index,
		     struct fetch_run *run)
{
	const struct hook *hook = &hooks->list.items[index];
	uint32_t number = hooks->first_number + (uint32_t)index;
	if (hook->kind == HOOK_STEP ||
	    ((hook->pauses || hook->kind == HOOK_SAMPLE) && !input->view->read))
		return;
	struct interpreter_state state = {0};
	enum fetch_outcome outcome = FETCH_DONE;
	for (run->index = 0; run->index + 1 < run->frame_count; run->index++) {
		const struct fetch_frame *frame = &run->frames[run->index];
		if (frame->module == hooks->module && hook_covers(hook, frame->pc))
			outcome = run_once(hook, number, &state, run);
		if (outcome > FETCH_PAUSED)
			return;
	}
	if ((hook->pauses && !input->is_complete) || hook->kind == HOOK_SAMPLE)
		outcome = FETCH_PAUSED;
	for (int i = 0; i < MAX_RUNS_BEYOND && outcome == FETCH_PAUSED; i++)
		outcome = run_once(hook, number, &state, run);
}

static struct fetch_frame frame_for_hooks(const struct walked_frame *frame, uint32_t depth)
{
	return (struct fetch_frame){.registers = frame->registers,
				    .cfa = frame->cfa,
				    .bias = frame->bias,
				    .pc = frame->pc,
				    .module = frame->module ? frame->module->number : 0,
				    .depth = depth,
				    .flags = frame->interrupted ? FETCH_FRAME_INTERRUPTED : 0};
}

void run_hooks(const struct hook_input *input, struct buffer *out)
{
	if (!input->context.bindings->by_number.count)
		return;
	AUTO(vec) VEC(struct fetch_frame) frames = {0};
	vec_for_each(frame, input->frames)
		vec_push(&frames,
			 frame_for_hooks(frame, input->first_depth + (uint32_t)frames.count));
	struct fetch_frame *beyond = vec_push(&frames, (struct fetch_frame){0});
	struct fetch_host host = {.context = (void *)input,
				  .read = read_memory,
				  .module_bias = find_bias,
				  .has_table = has_table};
	struct fetch_run run = {.host = &host,
				.thread = &input->context.thread,
				.frames = frames.items,
				.frame_count = frames.count,
				.steps_left = FETCH_MAX_STEPS,
				.out = out,
				.out_limit = OUTPUT_LIMIT};
	const struct module_hooks *previous = NULL;
	vec_for_each(mapping, input->view->space) {
		const struct module_hooks *hooks =
			bindings_of(input->context.bindings, mapping->module);
		if (!hooks || hooks == previous)
			continue;
		previous = hooks;
		*beyond = (struct fetch_frame){.cfa = UINT64_MAX,
					       .bias = mapping->bias,
					       .module = hooks->module,
					       .depth = FETCH_BEYOND_DEPTH,
					       .flags = FETCH_FRAME_BEYOND};
		for (size_t i = 0; i < hooks->list.count; i++)
			run_hook(input, hooks, i, &run);
	}
}

// Steps

static bool ask_module(struct step_run *steps, const struct module_hooks *hooks,
		       const struct fetch_frame *frame, struct own_step *ret)
{
	struct hook_input *input = &steps->input;
	struct fetch_host host = {.context = input,
				  .read = read_for_step,
				  .module_bias = find_bias,
				  .has_table = has_table};
	for (size_t i = 0; i < hooks->list.count; i++) {
		const struct hook *hook = &hooks->list.items[i];
		if (hook->kind != HOOK_STEP ||
		    !(frame->flags & FETCH_FRAME_GENERATED ? hook->steps_generated
							   : hook_covers(hook, frame->pc)))
			continue;
		struct fetch_run run = {.host = &host,
					.thread = &input->context.thread,
					.frames = frame,
					.frame_count = 1,
					.steps_left = FETCH_MAX_STEPS - steps->steps_used,
					.out = steps->out,
					.out_limit = OUTPUT_LIMIT};
		struct interpreter_state state;
		state.resume = 0; // its slots start undefined
		enum fetch_outcome outcome =
			run_once(hook, hooks->first_number + (uint32_t)i, &state, &run);
		steps->steps_used = FETCH_MAX_STEPS - run.steps_left;
		if (outcome == FETCH_DONE)
			continue;
		*ret = (struct own_step){.status = outcome == FETCH_AT_ROOT  ? WALK_COMPLETE
						   : outcome < FETCH_STEPPED ? WALK_STEP_FAILED
									     : WALK_GOING_ON,
					 .caller = run.caller,
					 .is_interrupted = outcome == FETCH_STEPPED_TO_INTERRUPTED};
		return true;
	}
	return false;
}

// Once no recipe has claimed a frame of generated code, none is asked until the walk has left it.
static bool ask_about_generated(struct step_run *steps, struct fetch_frame *frame,
				struct own_step *ret)
{
	const struct bindings *bindings = steps->input.context.bindings;
	const struct module_hooks *previous = NULL;
	bool is_awaited = false;
	frame->flags |= FETCH_FRAME_GENERATED;
	vec_for_each(mapping, steps->input.view->space) {
		const struct module_hooks *hooks = bindings_of(bindings, mapping->module);
		is_awaited |= bindings_await_process(bindings, mapping->module);
		if (!hooks || !hooks->steps_generated || hooks == previous)
			continue;
		previous = hooks;
		frame->module = hooks->module;
		frame->bias = mapping->bias;
		if (ask_module(steps, hooks, frame, ret))
			return true;
	}
	steps->is_in_unclaimed_code = steps->has_met_unclaimed_code = true;
	ret->status = WALK_RECIPE_NOT_LOADED;
	return is_awaited;
}

bool run_step_hooks(void *step_run, const struct walked_frame *frame, size_t depth,
		    struct own_step *ret)
{
	struct step_run *steps = step_run;
	const struct module_hooks *hooks =
		bindings_of(steps->input.context.bindings, frame->module);
	steps->is_in_unclaimed_code &= !frame->module;
	if (frame->module && !(hooks && hooks->has_steps))
		return false;
	struct fetch_frame own = frame_for_hooks(frame, steps->input.first_depth + (uint32_t)depth);
	own.flags |= steps->input.view->read ? 0 : FETCH_FRAME_LATE;
	if (hooks)
		return ask_module(steps, hooks, &own, ret);
	if (!steps->is_in_unclaimed_code && ask_about_generated(steps, &own, ret))
		return true;
	const struct hook_context *context = &steps->input.context;
	return context->jits && steps->process &&
	       unclaimed_step(jits_of(context->jits, steps->process), (pid_t)context->thread.tid,
			      steps->input.view, frame, ret);
}
