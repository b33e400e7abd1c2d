// bpf/programs/walk.h: walks the current thread's user stack into a record.
#pragma once

#include "bpf/programs/return_probes.h"
#include "bpf/programs/scope.h"
#include "bpf/programs/steps.h"

// Notes that the module which was found last has hooks to run after the walk.
__attribute__((noinline)) int add_hooked_module(struct scratch *s)
{
	if (!s)
		return 0;
	const struct code_mapping *in = &s->finder.found;
	__u64 count = s->hooked_count;
	for (__u32 i = 0; i < MAX_HOOKED_MODULES && i < count; i++)
		if (s->hooked[i].number == in->module.number)
			return 0;
	if (count < MAX_HOOKED_MODULES) {
		s->hooked[count] =
			(struct hooked_module){in->bias, in->module.number, in->module.program};
		s->hooked_count = count + 1;
	}
	return 0;
}

// Keeps the walker's current frame for hooks. Returns false if there is no room.
__attribute__((noinline)) int save_frame(struct scratch *s, __u32 site)
{
	if (!s)
		return false;
	__u64 index = s->saved_count;
	target_opaque(index);
	if (index >= SAVED_MAX_FRAMES)
		return false;
	const struct code_mapping *in = &s->finder.found;
	struct fetch_frame *frame = &s->hooks.saved[index];
	registers_copy(&frame->registers, &s->walker.frame, HOST_REGISTER_COUNT);
	frame->cfa = 0; // until the step from it has been taken
	frame->bias = in->bias;
	frame->pc = walker_lookup_pc(&s->walker) - in->bias;
	frame->module = in->module.number;
	frame->depth = s->hooks.record.user_count;
	frame->flags = s->walker.interrupted ? FETCH_FRAME_INTERRUPTED : 0;
	bool is_entering = s->walker.interrupted && !(s->entry_is_remembered && !frame->depth);
	frame->site = is_entering ? site : site & ~SITE_PROBED;
	s->saved_count = index + 1;
	if (s->callers_wanted)
		s->callers_wanted--;
	if (site) {
		if (s->callers_wanted < in->module.reach)
			s->callers_wanted = in->module.reach;
		add_hooked_module(s);
	}
	return true;
}

static __always_inline enum walk_status enter_mapping(struct scratch *s, __u64 pc)
{
	const struct code_mapping *in = &s->finder.found;
	if (__builtin_expect(pc - in->start < in->size, true))
		return WALK_GOING_ON;
	enum walk_status status = find_code(&s->finder, pc);
	s->walker.target.layout = in->module.layout;
	s->walker.target.module = in->module.number;
	return status;
}

static __always_inline __u32 site_at(struct scratch *s, __u64 pc)
{
	const struct code_mapping *in = &s->finder.found;
	return walker_find(&s->walker, in->module.sites.root, in->module.sites.levels,
			   pc - in->bias);
}

// Sets the walker's rule, and returns the frame's site.
static __always_inline __u32 look_up_frame(struct scratch *s, __u64 frame, __u64 pc)
{
	struct cached_rule *cached = &s->rules[(frame * 0x9e3779b97f4a7c15 >> 40) % CACHED_RULES];
	if (__builtin_expect(cached->frame == frame && cached->version == s->finder.version,
			     true)) {
		s->walker.rule = cached->rule;
		return cached->site;
	}
	walker_find_rule(&s->walker, pc - s->finder.found.bias);
	*cached = (struct cached_rule){frame, s->walker.rule, site_at(s, pc), s->finder.version};
	return cached->site;
}

// A JIT may make its code writable, and not executable, while it patches it. Only user space knows
// what has been code before.
static __always_inline enum walk_status explain_lack_of_code(const struct scratch *s)
{
	bool was_guess = s->walker.rule.kind == RULE_NONE;
	if (s->finder.found_writable && (!was_guess || s->is_in_unclaimed_code))
		return WALK_DEFERRED;
	return was_guess ? WALK_NO_UNWIND_INFO : WALK_BAD_RETURN_ADDRESS;
}

// Records the current frame, and asks the step blocks if it has any.
static __always_inline enum walk_status record_frame(struct scratch *s)
{
	struct walker *w = &s->walker;
	if (__builtin_expect(s->return_trampoline, false) &&
	    w->frame.value[HOST_PC] - s->return_trampoline < HOST_TRAMPOLINE_SIZE &&
	    !pass_return_probe(s))
		return WALK_NO_UNWIND_INFO;
	__u64 pc = walker_lookup_pc(w), frame = pc % (1ULL << FRAME_WORDS_SHIFT);
	enum walk_status status = enter_mapping(s, pc);
	if (status == WALK_BAD_RETURN_ADDRESS)
		return explain_lack_of_code(s);
	if (status != WALK_GOING_ON)
		return status;

	const struct code_mapping *in = &s->finder.found;
	__u32 site = 0, steps = 0;
	bool has_claimants = false;
	if (in->module.number) {
		frame = FRAME_IN_MODULE | (__u64)in->module.number << FRAME_MODULE_SHIFT |
			(__u32)(pc - in->bias - in->module.layout.base);
		site = look_up_frame(s, frame, pc);
		steps = site & in->module.step_sites;
		site ^= steps;
		s->is_in_unclaimed_code = false;
		if (steps && !can_ask(s, 1))
			return WALK_DEFERRED;
	} else {
		w->rule = (struct unwind_rule){.kind = RULE_NONE};
		has_claimants = !s->is_in_unclaimed_code;
		if (has_claimants && count_claimants(s) < 0)
			return WALK_DEFERRED;
	}
	s->frame_is_saved = site || s->callers_wanted;
	if (s->frame_is_saved && !save_frame(s, site))
		return WALK_TOO_DEEP;
	__u64 index = s->frames_end;
	target_opaque(index);
	if (index >= KERNEL_MAX_FRAMES + WALK_MAX_FRAMES)
		return WALK_TOO_DEEP;
	((__u64 *)s->hooks.data)[index] = frame;
	s->frames_end = index + 1;
	s->hooks.record.user_count++;
	s->frame_is_recorded = true;
	return has_claimants ? ask_next_claimant(s) : steps ? ask_module(s, steps) : WALK_GOING_ON;
}

// User space checks a guess against the code: see stacks/finish/unclaimed.h.
static __always_inline void note_guess(struct scratch *s, __u64 size, bool was_interrupted)
{
	__u64 index = s->frames_end - 1, words = size / sizeof(__u64);
	target_opaque(index);
	if (index < KERNEL_MAX_FRAMES + WALK_MAX_FRAMES)
		((__u64 *)s->hooks.data)[index] |=
			(words < FRAME_MAX_WORDS ? words : FRAME_MAX_WORDS) << FRAME_WORDS_SHIFT |
			(was_interrupted ? FRAME_IS_INTERRUPTED : 0);
}

// Goes from the current frame to its caller.
__attribute__((noinline)) enum walk_status walk_frame(struct scratch *s)
{
	if (!s)
		return WALK_NO_REGISTERS;
	enum walk_status status = s->frame_is_recorded ? WALK_GOING_ON : record_frame(s);
	if (status != WALK_GOING_ON)
		return status;
	s->frame_is_recorded = false;
	__u64 sp = s->walker.frame.value[HOST_SP];
	bool was_interrupted = s->walker.interrupted;
	status = walker_step(&s->walker);
	if (s->is_in_unclaimed_code) // one that has failed counts as far too large
		note_guess(s, status == WALK_GOING_ON ? s->walker.cfa - sp : ~0ULL,
			   was_interrupted);
	if (s->frame_is_saved)
		s->hooks.saved[(s->saved_count - 1) % SAVED_MAX_FRAMES].cfa = s->walker.cfa;
	return status;
}

static long walk_next_frame(__u32 index, struct scratch **s)
{
	(void)index;
	enum walk_status status = walk_frame(*s);
	if (status == WALK_GOING_ON)
		return 0;
	(*s)->hooks.record.status = status;
	return 1;
}

// A uprobe's displaced instruction runs in a page of its own.
static __always_inline void leave_step_page(struct scratch *s, struct task_struct *task)
{
	if (!bpf_core_field_exists(task->utask) || !task->utask || !task->utask->active_uprobe)
		return;
	__u64 *pc = &s->walker.frame.value[HOST_PC], into = *pc - task->utask->xol_vaddr;
	if (into <= HOST_MAX_INSTRUCTION_SIZE) {
		*pc = task->utask->vaddr + into;
		s->entry_is_remembered = true;
	}
}

__attribute__((noinline)) int is_probed(struct scratch *s, __u64 address)
{
	if (!s)
		return false;
	if (enter_mapping(s, address) == WALK_GOING_ON)
		return (site_at(s, address) & SITE_PROBED) != 0;
	s->finder.found.size = 0;
	return false;
}

// A timer can interrupt the kernel while it handles a uprobe of --capture entry.
__attribute__((noinline)) int rewind_trap(struct scratch *s)
{
	if (!s)
		return 0;
	struct registers *registers = &s->walker.frame;
	__u64 top = 0;
	bool is_at = is_probed(s, registers->value[HOST_PC]);
	if ((is_at || is_probed(s, registers->value[HOST_PC] - HOST_BREAKPOINT_SIZE)) &&
	    target_read(&s->walker.target, registers->value[HOST_SP], &top, sizeof(top)))
		host_rewind_trap(registers, is_at, top);
	return 0;
}

#define MAX_SEARCHED_RANGES 512

static __always_inline __u32 wanted_runtimes(const struct scratch *s)
{
	return MODULE_SAMPLES | (s->hooks.walk_is_partial ? MODULE_RESUMES : 0);
}

__attribute__((noinline)) int add_runtime_at(struct scratch *s, __u64 address)
{
	if (s && find_code(&s->finder, address) == WALK_GOING_ON &&
	    s->finder.found.module.flags & wanted_runtimes(s))
		add_hooked_module(s);
	return 0;
}

static long search_next_range(__u32 index, struct scratch **context)
{
	(void)index;
	struct scratch *s = *context;
	__u64 address = s->searched_until, result = find_vma(&s->finder, address);
	struct vm_area_struct *vma = (void *)result;
	s->searched_until = s->finder.range_last + 1;
	if (result > VMA_UNSURE && BPF_CORE_READ(vma, vm_flags) & VM_EXEC)
		add_runtime_at(s, address);
	return !s->searched_until;
}

// Script frames cannot be read after the interrupt, so the interpreter is asked for them even
// where the native walk stopped short of it, or may have skipped it.
//
// User space may not have listed the process's runtimes yet. A walk that it has to finish is dear
// anyway, and searches all mappings. For any other, the program is the likeliest.
static __always_inline void add_runtimes(struct scratch *s)
{
	struct mm_struct *mm = (void *)s->finder.mm;
	struct scratch *context = s;
	s->searched_until = 0;
	if (load_runtimes(s)) {
		for (int i = 0; i < MAX_RUNTIMES; i++)
			if (s->runtimes.flags[i] & wanted_runtimes(s))
				add_runtime_at(s, s->runtimes.code[i]);
	} else if (s->hooks.record.status == WALK_DEFERRED && controls.has_runtimes) {
		bpf_loop(MAX_SEARCHED_RANGES, search_next_range, &context, 0);
	} else {
		add_runtime_at(s, BPF_CORE_READ(mm, start_code));
	}
}

// A thread's control block lies just above its stack.
static __always_inline __u64 own_stack_top(const struct scratch *s)
{
	const struct fetch_thread *thread = &s->hooks.state.thread;
	struct mm_struct *mm = (void *)s->finder.mm;
	return thread->pid == thread->tid ? BPF_CORE_READ(mm, start_stack) : thread->pointer;
}

// Sets the walker at the thread's innermost frame. The status is WALK_GOING_ON if there is one.
__attribute__((noinline)) int begin_walk(struct scratch *s)
{
	if (!s)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct stack_record *record = &s->hooks.record;
	struct walker *w = &s->walker;
	struct pt_regs *registers = (void *)w->target.window; // borrowed until the walk begins
	bpf_probe_read_kernel(registers, sizeof(*registers), (void *)bpf_task_pt_regs(task));
	// A kernel thread, an I/O worker, and a process in the middle of exec or exit have none.
	record->status = WALK_COMPLETE;
	struct mm_struct *mm = task->mm;
	if (!mm || (task->flags & PF_KTHREAD) || !mm->start_code || !host_user_sp(registers))
		return 0;

	bool is_compat = host_is_compat(registers);
	s->hooks.state.thread.pointer = host_thread_pointer(task, is_compat);
	s->hooks.state.thread.space = host_space_id(mm);
	host_take_registers(&w->frame, registers);
	w->interrupted = true;
	w->descents = w->target.window_size = 0;
	w->rule.kind = RULE_OUTERMOST;
	s->entry_is_remembered = s->hooks.walk_is_partial = s->frame_is_recorded =
		s->is_in_unclaimed_code = false;
	finder_begin(&s->finder, mm);
	find_return_probes(s, task);
	if (is_compat) {
		record->flags |= STACK_COMPAT;
		s->stopped_in = (struct file_key){0};
		record->status = HOST_WALKS_COMPAT ? WALK_DEFERRED : WALK_NO_REGISTERS;
		return 0;
	}
	if (HOST_BREAKPOINT_SIZE && record->kernel_count && settings.capture_entry)
		rewind_trap(s);
	leave_step_page(s, task);
	record->status = WALK_GOING_ON;
	s->phase = PHASE_WALK;
	s->hooks.state.output_size = STEP_OUTPUT_START;
	return 0;
}

// Fills in the record's user frames and status, and the frames that hooks are to run at. With
// WALK_STEPPING, call it again once the step blocks have run.
__attribute__((noinline)) int walk_user_stack(struct scratch *s)
{
	if (!s)
		return 0;
	struct stack_record *record = &s->hooks.record;
	struct walker *w = &s->walker;
	if (s->phase == PHASE_STEP)
		record->status = take_answer(s);
	if (record->status == WALK_GOING_ON) {
		record->status = WALK_TOO_DEEP;
		struct scratch *context = s;
		bpf_loop(WALK_MAX_FRAMES - record->user_count + s->frame_is_recorded,
			 walk_next_frame, &context, 0);
	}
	s->hooks.is_stepping = record->status == WALK_STEPPING;
	s->phase = s->hooks.is_stepping ? PHASE_STEP : PHASE_HOOKS;
	if (s->hooks.is_stepping)
		return 0;
	close_up_output(s);
	if (record->status == WALK_ZERO_RETURN_ADDRESS &&
	    own_stack_top(s) - w->cfa > WALK_THREAD_STACK_SIZE)
		record->status = WALK_COMPLETE;
	s->stopped_in = s->finder.file;
	s->hooks.walk_is_partial |= record->status != WALK_COMPLETE;
	if (s->hooks.walk_is_partial || controls.has_sample_hooks)
		add_runtimes(s);
	return 0;
}

// A page that cannot be read was never written; it comes out as zeros.
static long copy_stack_page(__u32 index, struct scratch **s)
{
	(void)index;
	struct hook_scratch *hooks = &(*s)->hooks;
	__u64 address = (*s)->copy_from, end = (*s)->copy_end, at = hooks->state.output_size;
	__u64 size = TARGET_PAGE_SIZE - address % TARGET_PAGE_SIZE;
	target_opaque(at);
	if (address >= end || at > STACK_DATA_ROOM - TARGET_PAGE_SIZE)
		return 1;
	bpf_probe_read_user(hooks->data + at, size, (void *)address);
	(*s)->copy_from = address + size;
	hooks->state.output_size = at + size;
	hooks->record.stack_size += size;
	return 0;
}

// Appends what user space needs to finish the walk: the registers, and the rest of the stack.
// Returns false if there is no room.
__attribute__((noinline)) int append_deferred_walk(struct scratch *s)
{
	if (!s)
		return 0;
	struct fetch_state *state = &s->hooks.state;
	__u64 at = state->output_size, sp = s->walker.frame.value[HOST_SP];
	target_opaque(at);
	if (at > STACK_DATA_ROOM - sizeof(struct deferred_walk)) {
		s->hooks.record.status = WALK_TOO_DEEP;
		return 0;
	}
	struct deferred_walk *walk = (void *)(s->hooks.data + at);
	registers_copy(&walk->registers, &s->walker.frame, HOST_REGISTER_COUNT);
	walk->file = s->stopped_in;
	walk->thread = state->thread;
	walk->stack_start = (sp - HOST_RED_ZONE) & ~7ULL;
	walk->in_call = !s->walker.interrupted;
	state->output_size = at + sizeof(*walk);

	struct mm_struct *mm = (void *)s->finder.mm;
	__u64 result = find_vma(&s->finder, sp), top = BPF_CORE_READ(mm, start_stack);
	struct vm_area_struct *vma = (void *)result;
	__u64 end = result > VMA_UNSURE ? BPF_CORE_READ(vma, vm_end) : sp + STACK_DATA_ROOM / 4;
	s->copy_from = walk->stack_start;
	s->copy_end = top >= sp && top < end ? top + 1 : end; // the environment lies above
	struct scratch *context = s;
	bpf_loop(STACK_DATA_ROOM / TARGET_PAGE_SIZE, copy_stack_page, &context, 0);
	undo_return_probes(s, (sp - HOST_RED_ZONE) & ~7ULL);
	if (s->copy_from < s->copy_end)
		s->hooks.record.flags |= STACK_COPY_IS_CUT;
	return true;
}
