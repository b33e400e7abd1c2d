// bpf/programs/steps.h: hands a frame to the step blocks of recipes, and takes their answer.
//
// The walk stops with WALK_STEPPING, and a module's generated program runs by a tail call. Another
// tail call comes back. The kernel allows few of those, so a block walks a whole run of its
// runtime's frames at once. A stack that alternates more often than that is finished in user space.
#pragma once

#include "bpf/programs/scratch.h"

// Step blocks write while the native frames are still growing, so they start past the longest list.
#define STEP_OUTPUT_START ((KERNEL_MAX_FRAMES + 1 + WALK_MAX_FRAMES) * sizeof(__u64))

// Some have to be left for the hooks that run after the walk.
static __always_inline bool can_ask(const struct scratch *s, __u32 modules)
{
	return s->tail_calls + 2 * (modules + s->hooked_count + 1) <= MAX_TAIL_CALLS;
}

// Asks the module that was found last about the walker's current frame, which has been recorded.
__attribute__((noinline)) enum walk_status ask_module(struct scratch *s, __u32 site)
{
	if (!s)
		return WALK_NO_REGISTERS;
	const struct code_mapping *in = &s->finder.found;
	struct fetch_frame *frame = &s->hooks.step[0];
	registers_copy(&frame->registers, &s->walker.frame, HOST_REGISTER_COUNT);
	frame->cfa = 0;
	frame->bias = in->bias;
	frame->pc = walker_lookup_pc(&s->walker) - (site ? in->bias : 0);
	frame->module = in->module.number;
	frame->depth = s->hooks.record.user_count - 1;
	frame->site = site;
	frame->flags = (s->walker.interrupted ? FETCH_FRAME_INTERRUPTED : 0) |
		       (site ? 0 : FETCH_FRAME_GENERATED);
	s->step_program = in->module.program;
	return WALK_STEPPING;
}

// How many of the process's runtimes claim generated code; or -1 if user space has to walk it.
__attribute__((noinline)) int count_claimants(struct scratch *s)
{
	if (!s || !load_runtimes(s) || !s->runtimes.is_settled)
		return -1;
	int count = 0;
	for (int i = 0; i < MAX_RUNTIMES; i++)
		count += (s->runtimes.flags[i] & MODULE_STEPS_GENERATED) / MODULE_STEPS_GENERATED;
	s->next_runtime = 0;
	return !count || can_ask(s, count) ? count : -1;
}

// Once none has claimed a frame of generated code, none is asked until the walk has left it.
__attribute__((noinline)) enum walk_status ask_next_claimant(struct scratch *s)
{
	if (!s)
		return WALK_NO_REGISTERS;
	for (__u32 i = 0; i < MAX_RUNTIMES; i++) {
		if (i < s->next_runtime || !(s->runtimes.flags[i] & MODULE_STEPS_GENERATED))
			continue;
		s->next_runtime = i + 1;
		if (find_code(&s->finder, s->runtimes.code[i]) != WALK_GOING_ON ||
		    !(s->finder.found.module.flags & MODULE_STEPS_GENERATED))
			return WALK_RECIPE_NOT_LOADED;
		ask_module(s, 0);
		s->finder.found.size = 0; // it is not the mapping of the current frame
		return WALK_STEPPING;
	}
	s->is_in_unclaimed_code = s->hooks.walk_is_partial = true;
	return WALK_GOING_ON;
}

// If the blocks have declined, the walker goes on with its own step of the same frame.
__attribute__((noinline)) enum walk_status take_answer(struct scratch *s)
{
	if (!s)
		return WALK_NO_REGISTERS;
	__u64 outcome = s->hooks.state.outcome;
	if (outcome == FETCH_DONE)
		return s->hooks.step[0].flags & FETCH_FRAME_GENERATED ? ask_next_claimant(s)
								      : WALK_GOING_ON;
	if (outcome == FETCH_AT_ROOT)
		return WALK_COMPLETE;
	if (outcome < FETCH_STEPPED)
		return WALK_STEP_FAILED;
	s->frame_is_recorded = false;
	enum walk_status status = walker_step_to(&s->walker, &s->hooks.step[1].registers,
						 outcome == FETCH_STEPPED_TO_INTERRUPTED);
	if (s->frame_is_saved)
		s->hooks.saved[(s->saved_count - 1) % SAVED_MAX_FRAMES].cfa = s->walker.cfa;
	return status;
}

// Moves the step blocks' output down, to follow the native frames.
static __always_inline void close_up_output(struct scratch *s)
{
	__u64 at = s->frames_end * sizeof(__u64),
	      size = s->hooks.state.output_size - STEP_OUTPUT_START;
	target_opaque(at);
	target_opaque(size);
	if (at > STEP_OUTPUT_START || size > STACK_DATA_ROOM - STEP_OUTPUT_START)
		size = 0;
	else if (size)
		bpf_probe_read_kernel(s->hooks.data + at, size, s->hooks.data + STEP_OUTPUT_START);
	s->hooks.state.output_size = at + size;
}
