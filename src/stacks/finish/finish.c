#include "stacks/finish/finish.h"

#include "arch/host.h"
#include "binary/unwind/walker/walker.h"

static struct raw_stack with_frames(const struct raw_stack *begun,
				    const struct native_frames *frames)
{
	struct raw_stack stack = *begun;
	stack.native = frames->items;
	stack.native_count = frames->count;
	return stack;
}

struct raw_stack finish_walked(const struct raw_stack *begun, const struct walked_frames *frames,
			       struct finish_storage *storage)
{
	storage->native.count = 0;
	vec_append(&storage->native, begun->native, begun->native_count);
	vec_for_each(frame, frames) {
		bool is_guess = !frame->module && frame->cfa &&
				frame->method == WALK_BY_FRAME_POINTER &&
				(frame->registers.known & REGISTER_BIT(HOST_SP));
		vec_push(&storage->native,
			 (struct native_frame){
				 .module = frame->module,
				 .pc = frame->pc,
				 .size = is_guess && frame->registers.value[HOST_PC] ==
								 frame->pc + !frame->interrupted
						 ? (uint32_t)MIN(
							   frame->cfa -
								   frame->registers.value[HOST_SP],
							   NATIVE_FRAME_MAX_SIZE)
						 : 0,
				 .is_interrupted = frame->interrupted});
	}
	return with_frames(begun, &storage->native);
}

struct raw_stack finish_walk(const struct raw_stack *begun, const struct thread_view *rest,
			     const struct hook_context *hooks, struct finish_storage *storage)
{
	buffer_truncate(&storage->output, 0);
	buffer_append(&storage->output, begun->output, begun->output_size);
	struct hook_input input = {.context = *hooks,
				   .view = rest,
				   .frames = &storage->walked,
				   .first_depth = (uint32_t)begun->native_count};
	struct step_run steps = {
		.input = input, .process = begun->process, .out = &storage->output};
	struct thread_view view = *rest;
	view.step = run_step_hooks;
	view.step_context = &steps;
	enum walk_status status = walk_thread(&view, &storage->walked, NULL);
	input.is_complete = status == WALK_COMPLETE;
	vec_for_each(frame, &storage->walked)
		input.is_complete &= frame->module || (frame->method == WALK_BY_RECIPE &&
						       !steps.has_met_unclaimed_code);
	run_hooks(&input, &storage->output);

	struct raw_stack stack = finish_walked(begun, &storage->walked, storage);
	stack.status = status;
	stack.output = storage->output.data;
	stack.output_size = storage->output.size;
	if (rest->read)
		stack.live_count = stack.native_count;
	return stack;
}

struct raw_stack finish_chain(const struct raw_stack *begun, const uint64_t *addresses,
			      size_t count, struct finish_storage *storage)
{
	// Like the address that follows a signal's frame, the first is no return address.
	struct unwind_rule rule = {.kind = RULE_OUTERMOST, .flags = RULE_SIGNAL_FRAME};
	bool is_in_doubt = false;
	storage->native.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct native_frame frame = {.pc = addresses[i] -
						   !(rule.flags & RULE_SIGNAL_FRAME)};
		const struct mapping *mapping =
			address_space_find(&begun->process->space, frame.pc);
		is_in_doubt = mapping && mapping->is_in_doubt;
		if (is_in_doubt)
			break;
		frame = mapping ? (struct native_frame){mapping->module, frame.pc - mapping->bias}
				: (struct native_frame){0};
		vec_push(&storage->native, frame);
		rule = frame.module ? module_rule_at(frame.module, frame.pc)
				    : (struct unwind_rule){.kind = RULE_NONE};
	}
	struct raw_stack stack = with_frames(begun, &storage->native);
	stack.status = is_in_doubt		     ? WALK_MAPPINGS_IN_DOUBT
		       : rule.kind == RULE_OUTERMOST ? WALK_COMPLETE
						     : WALK_ROOT_NOT_RECORDED;
	return stack;
}

void finish_storage_drop(struct finish_storage *storage)
{
	vec_drop(&storage->walked);
	vec_drop(&storage->native);
	buffer_drop(&storage->output);
}
