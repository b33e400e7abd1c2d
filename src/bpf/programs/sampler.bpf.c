// bpf/programs/sampler.bpf.c: takes the current thread's stack at a timer tick, a context switch or
// a probe, and sends it to user space.
//
//	begin ──► continue: walk ──► a module's steps ──► continue: walk on ...
//	      ... ──► a module's hooks ──► continue ... ──► continue: send to the ring
//
// Each arrow is a tail call. Steps and hooks are generated: see record/bpf/hook_program.h.
//
// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bpf/programs/allocations.h"
#include "bpf/programs/waits.h"
#include "bpf/programs/walk.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// A sample this slow, as of an endless recipe, is followed by a rest, so the target still runs.
#define SLOW_SAMPLE_NS 400000
#define REST_FACTOR 4
#define MAX_REST_OWED_NS 10000000 // so that a slow sample now and then loses no other
// One that took far longer than the last was not slow: a hypervisor had taken the CPU away.
#define MAX_LONE_SAMPLE_NS 1000000

#define REPORTED_AT_ONCE_NS 1000000 // so that CPUs seldom share a cache line

__u64 stacks_lost, time_walking_ns;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

// By CPU. A per-CPU map's values cannot be this large.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

// Only generated programs use this one. Task storage needs BTF, so it is declared here.
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct entry_scratch);
} entry_scratches SEC(".maps");

static __always_inline struct scratch *scratch_at(__u32 number)
{
	__u32 key = bpf_get_smp_processor_id() * settings.scratches_per_cpu + number;
	return bpf_map_lookup_elem(&scratches, &key);
}

// A uprobe's program can be preempted, so with probes each CPU has several.
static __always_inline struct scratch *find_scratch(__u64 owner, __u64 new_owner)
{
	if (settings.scratches_per_cpu == 1) {
		struct scratch *s = scratch_at(0);
		if (s)
			s->hooks.owner = new_owner;
		return s;
	}
	for (__u32 i = 0; i < MAX_SCRATCHES_PER_CPU; i++) {
		struct scratch *s = scratch_at(i);
		if (s && __sync_val_compare_and_swap(&s->hooks.owner, owner, new_owner) == owner)
			return s;
	}
	return NULL;
}

// A tracepoint in an interrupt can find the thread in the middle of another walk.
static __always_inline struct scratch *claim_scratch(void)
{
	__u64 self = bpf_get_current_pid_tgid();
	return settings.scratches_per_cpu > 1 && find_scratch(self, self) ? NULL
									  : find_scratch(0, self);
}

// User space comes by itself a few times a second.
static __always_inline void send(void *record, __u64 size, bool is_urgent)
{
	is_urgent |= bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.ring_size / 4;
	if (bpf_ringbuf_output(&ring, record, size,
			       is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&stacks_lost, 1);
}

// The end of the ring is kept for the ends of waits: one that was lost would last for ever.
static __always_inline bool ring_is_crowded(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.ring_size / 8 * 7;
}

static __always_inline void end_wait(struct target_thread *thread, struct task_struct *task,
				     __u64 now)
{
	struct thread_clock *clock = &thread->clock;
	clock->is_off_cpu = false;
	clock->resumed_ns = now;
	if (!clock->woken_ns || clock->woken_ns > now || !settings.counts_runnable)
		clock->woken_ns = now;
	clock->was_throttled = was_throttled(task, clock);
	// User space may have found a wait by itself: a first one, or a long one that was passed
	// over.
	bool may_be_found = clock->is_passed_over ? now - clock->stopped_ns >= WAIT_MAX_THRESHOLD_NS
						  : !clock->stopped_ns && !ring_is_crowded();
	if (thread->is_known_awake && !may_be_found)
		return;
	thread->is_known_awake = true;
	struct wake_record wake = {RECORD_WAKE, thread->tid, now, now - clock->woken_ns,
				   clock->was_throttled};
	send(&wake, sizeof(wake), false);
}

// A kernel does not always run the program at a switch. The current thread's wait is over all the
// same, and the CPU time that it has had since tells when it ended.
static __always_inline void end_unseen_wait(struct target_thread *thread)
{
	struct thread_clock *clock = &thread->clock;
	if (!clock->is_off_cpu)
		return;
	struct task_struct *task = (void *)bpf_get_current_task();
	__u64 now = bpf_ktime_get_ns();
	__u64 ran = BPF_CORE_READ(task, se.sum_exec_runtime) - clock->cpu_time_ns;
	end_wait(thread, task, ran < now - clock->stopped_ns ? now - ran : now);
}

static long send_stack_page(__u32 index, struct scratch **s)
{
	(void)index;
	__u64 address = (*s)->copy_from;
	struct stack_page_record *page = bpf_ringbuf_reserve(&ring, sizeof(*page), 0);
	if (!page)
		return 1;
	page->kind = RECORD_STACK_PAGE;
	page->tid = (*s)->hooks.record.tid;
	page->time_ns = (*s)->hooks.record.time_ns;
	page->address = address;
	bpf_probe_read_user(page->bytes, sizeof(page->bytes), (void *)address);
	bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
	(*s)->copy_from = address + sizeof(page->bytes);
	return (*s)->copy_from >= (*s)->copy_end;
}

// The rest of a large stack is worth its cost only if that reaches the root and crowds out no
// sample. Returns whether it was sent.
__attribute__((noinline)) int send_stack_pages(struct scratch *s)
{
	if (!s || s->copy_from >= s->copy_end)
		return 0;
	__u64 left = own_stack_top(s) - s->copy_from;
	if (left > STACK_MAX_EXTRA_PAGES * TARGET_PAGE_SIZE ||
	    bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) + left > settings.ring_size / 4 * 3)
		return 0;
	struct scratch *context = s;
	bpf_loop(left / TARGET_PAGE_SIZE + 1, send_stack_page, &context, 0);
	return s->copy_from > own_stack_top(s);
}

static __always_inline void finish_stack(struct scratch *s)
{
	struct stack_record *record = &s->hooks.record;
	record->output_size = s->hooks.state.output_size - s->frames_end * sizeof(__u64);
	bool is_deferred = record->status == WALK_DEFERRED;
	if (is_deferred && append_deferred_walk(s) && send_stack_pages(s))
		record->flags &= ~STACK_COPY_IS_CUT;
	__u64 size = s->hooks.state.output_size;
	target_opaque(size);
	if (size <= STACK_DATA_ROOM)
		send(record, sizeof(*record) + size,
		     (is_deferred && !(record->flags & STACK_COMPAT)) ||
			     (record->output_size && controls.wakes_for_hooks));
	if (record->flags & (STACK_OFF_CPU | STACK_AT_PROBE) && !is_deferred) {
		__u64 took = bpf_ktime_get_ns() - record->time_ns;
		note_walk_cost(&s->budget, took);
		s->walked_ns += took;
		if (s->walked_ns > REPORTED_AT_ONCE_NS) {
			__sync_fetch_and_add(&time_walking_ns, s->walked_ns);
			s->walked_ns = 0;
		}
	}
	if (s->tail_calls || is_deferred || record->user_count > 256) {
		__u64 now = bpf_ktime_get_ns(), took = now - record->time_ns;
		__u64 most = s->last_took_ns + MAX_LONE_SAMPLE_NS;
		s->last_took_ns = took;
		took = took < most ? took : most;
		// Copying a stack is needed only until its table is there, so it earns a shorter
		// rest.
		__u64 rest = is_deferred && !s->hooked_count ? took / 2 : took * REST_FACTOR;
		__u64 from =
			s->resting_until_ns > record->time_ns ? s->resting_until_ns + took : now;
		if (took > SLOW_SAMPLE_NS)
			s->resting_until_ns = from + rest;
	}
	s->hooks.owner = 0;
}

// Walks on, runs the next module's hooks, or sends the stack.
static __always_inline int continue_stack(void *context, void *programs, struct scratch *s)
{
	if (s->phase != PHASE_HOOKS)
		walk_user_stack(s);
	if (s->phase == PHASE_STEP) {
		s->tail_calls += 2;
		bpf_tail_call(context, programs, s->step_program);
		s->hooks.state.outcome = FETCH_FAILED; // the module has just been withdrawn
		walk_user_stack(s);
	}
	for (int i = 0; i < MAX_HOOKED_MODULES && s->hooked_done < s->hooked_count; i++) {
		const struct hooked_module *module =
			&s->hooked[s->hooked_done++ % MAX_HOOKED_MODULES];
		__u64 last = s->saved_count;
		target_opaque(last);
		s->tail_calls += 2;
		if (last > SAVED_MAX_FRAMES || s->tail_calls > MAX_TAIL_CALLS) {
			s->hooks.record.status = WALK_TOO_DEEP;
			break;
		}
		struct fetch_frame *beyond = &s->hooks.saved[last];
		beyond->registers.known = 0;
		beyond->cfa = ~0ULL;
		beyond->bias = module->bias;
		beyond->pc = 0;
		beyond->module = module->number;
		// An earlier stack's frames must not pass for callers.
		for (int i = 0; i <= FETCH_MAX_CALLERS; i++)
			beyond[i].depth = FETCH_BEYOND_DEPTH;
		beyond->flags = FETCH_FRAME_BEYOND;
		bpf_tail_call(context, programs, module->program);
	}
	finish_stack(s);
	return 0;
}

static __always_inline int take_stack(void *context, void *programs, bool in_kernel, __u8 flags,
				      __u64 weight)
{
	struct target_thread *ids = scope_current();
	if (!ids || (settings.takes_one && ids->has_stack))
		return 0;
	if (!flags && settings.counts_runnable)
		end_unseen_wait(ids);
	// A thread that resumes is walked with interrupts on. Its next sample makes up for this
	// one.
	struct scratch *first = !flags && controls.walks_at_resume ? scratch_at(0) : NULL;
	if (first && first->hooks.owner)
		return 0;
	struct scratch *s = flags != STACK_AT_PROBE && ring_is_crowded() ? NULL : claim_scratch();
	__u64 now = bpf_ktime_get_ns();
	if (!s || (!flags && now + MAX_REST_OWED_NS < s->resting_until_ns)) {
		if (s)
			s->hooks.owner = 0;
		__sync_fetch_and_add(&stacks_lost, 1);
		return 0;
	}
	if (flags == STACK_AT_PROBE && settings.budget_percent < 100 &&
	    !(weight = weigh_hit(&s->budget, now))) {
		s->hooks.owner = 0;
		return 0;
	}
	if (settings.takes_one)
		ids->has_stack = true;
	if (flags & STACK_OFF_CPU && !(flags & STACK_RESUMED))
		ids->is_known_awake = false;
	struct task_struct *task = bpf_get_current_task_btf();
	struct stack_record *record = &s->hooks.record;
	*record = (struct stack_record){.kind = RECORD_STACK,
					.time_ns = now,
					.weight = weight,
					.pid = ids->pid,
					.tid = ids->tid,
					.cgroup = bpf_get_current_cgroup_id(),
					.flags = flags};
	if (!flags && settings.counts_runnable)
		record->weight = take_running_time(&ids->clock, now);
	if (flags & STACK_RESUMED)
		describe_passed_wait(&ids->clock, record);
	__builtin_memcpy(record->comm, __builtin_assume_aligned(task->comm, 8), COMM_SIZE);
	__builtin_memcpy(record->process_comm,
			 __builtin_assume_aligned(task->group_leader->comm, 8), COMM_SIZE);
	long size = 0;
	if (in_kernel)
		size = bpf_get_stack(context, s->hooks.data, KERNEL_MAX_FRAMES * sizeof(__u64), 0);
	s->frames_end = record->kernel_count = size > 0 ? (__u64)size / sizeof(__u64) : 0;

	s->saved_count = s->callers_wanted = s->hooked_count = s->hooked_done = 0;
	s->hooks.state.thread = (struct fetch_thread){.pointer = 0,
						      .space = 0,
						      .pid = ids->pid,
						      .tid = ids->tid,
						      .own_pid = ids->own_pid,
						      .own_tid = ids->own_tid};
	s->hooks.state.output_size = s->frames_end * sizeof(__u64);
	s->hooks.state.steps_left = FETCH_MAX_STEPS;
	s->phase = PHASE_HOOKS;
	s->tail_calls = 0;
	begin_walk(s);
	bpf_tail_call(context, programs, PROGRAM_CONTINUE);
	s->hooks.owner = 0;
	return 0;
}

#define DEFINE_PROG_TYPE(name, section)                                      \
	struct {                                                             \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);                       \
		__uint(max_entries, PROGRAM_COUNT);                          \
		__type(key, __u32);                                          \
		__type(value, __u32);                                        \
	} name##_programs SEC(".maps");                                      \
                                                                             \
	SEC(section) int name##_continue(void *context)                      \
	{                                                                    \
		__u64 self = bpf_get_current_pid_tgid();                     \
		struct scratch *s = find_scratch(self, self);                \
		return s ? continue_stack(context, &name##_programs, s) : 0; \
	}

DEFINE_PROG_TYPE(timer, "perf_event")
DEFINE_PROG_TYPE(raw, "raw_tp")
DEFINE_PROG_TYPE(probe, "kprobe")
DEFINE_PROG_TYPE(tracepoint, "tracepoint")

// The context has the interrupted registers, and then the event's period.
SEC("perf_event")
int timer_walk(struct pt_regs *context)
{
	__u64 period = settings.weighs_by_period ? ((__u64 *)context)[HOST_PT_REGS_WORDS] : 0;
	return take_stack(context, &timer_programs, host_in_kernel(context), 0, period);
}

SEC("kprobe")
int probe_walk(struct pt_regs *context)
{
	return take_stack(context, &probe_programs, host_in_kernel(context), STACK_AT_PROBE, 0);
}

SEC("tracepoint")
int tracepoint_walk(void *context)
{
	return take_stack(context, &tracepoint_programs, true, STACK_AT_PROBE, 0);
}

// A block's end is told before its memory is given back, and so before any other can have it.
SEC("kprobe")
int on_allocator(struct pt_regs *context)
{
	struct target_thread *thread = scope_current();
	if (!thread)
		return 0;
	struct allocating *own = &thread->allocating;
	if (++own->hits % HITS_AT_ONCE == 0)
		__sync_fetch_and_add(&allocations.hits, HITS_AT_ONCE);

	__u64 operation = bpf_get_attach_cookie(context);
	struct allocation_record record = {RECORD_ALLOCATION, ALLOCATOR_FREE, thread->pid,
					   thread->tid, .address = host_argument(context, 0)};
	bool has_news = false;
	if (operation >= ALLOCATOR_RETURNED) {
		has_news = end_call(own, context, operation, &record);
	} else if (operation == ALLOCATOR_MUNMAP) {
		record.operation = operation;
		record.size = host_argument(context, 1);
		has_news = true;
	} else if (operation == ALLOCATOR_FREE || operation == ALLOCATOR_REALLOC ||
		   operation == ALLOCATOR_REALLOCARRAY) {
		has_news = forget_block(thread, record.address);
	}
	if (has_news)
		send(&record, sizeof(record), false);
	if (operation >= ALLOCATOR_FREE || !begin_call(own, context, operation))
		return 0;
	// As for a wait's end, the rest of the ring is kept for the ends of blocks.
	if (!ring_is_crowded())
		return take_stack(context, &probe_programs, false, STACK_AT_PROBE, own->entered_ns);
	own->weight = own->entered_ns = 0;
	__sync_fetch_and_add(&stacks_lost, 1);
	return 0;
}

// Only the outgoing thread's memory can be read here, so a wait's stack is taken at its start.
SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *incoming = (void *)context->args[2];
	struct target_thread *woken = scope_find(BPF_CORE_READ(incoming, pid));
	struct target_thread *thread = scope_current();
	struct scratch *s = woken || thread ? scratch_at(0) : NULL;
	if (!s)
		return 0;
	if (thread)
		end_unseen_wait(thread);
	__u64 now = bpf_ktime_get_ns();
	if (woken && !settings.takes_one)
		end_wait(woken, incoming, now);
	struct task_struct *outgoing = bpf_get_current_task_btf();
	bool is_preempted = (__u8)context->args[0] || !outgoing->__state;
	if (!thread || outgoing->flags & PF_KTHREAD)
		return 0;
	struct thread_clock *clock = &thread->clock;
	clock->ran_ns += clock->resumed_ns ? now - clock->resumed_ns : 0;
	clock->is_passed_over = false;
	if ((is_preempted && !settings.counts_runnable) || outgoing->flags & PF_EXITING)
		return 0;
	clock->stopped_ns = now;
	clock->cpu_time_ns = outgoing->se.sum_exec_runtime;
	clock->is_off_cpu = !settings.takes_one;
	clock->woken_ns = is_preempted ? now : 0;
	clock->is_passed_over = !settings.takes_one && !can_walk_every_wait(&s->budget, now);
	return clock->is_passed_over
		       ? 0
		       : take_stack(context, &raw_programs, true,
				    is_preempted ? STACK_OFF_CPU | STACK_PREEMPTED : STACK_OFF_CPU,
				    0);
}

static __always_inline int resume(void *context, void *programs)
{
	struct target_thread *thread = scope_find((__u32)bpf_get_current_pid_tgid());
	if (thread)
		end_unseen_wait(thread);
	struct scratch *s = thread && thread->clock.is_passed_over ? scratch_at(0) : NULL;
	if (!s)
		return 0;
	struct thread_clock *clock = &thread->clock;
	clock->is_passed_over = false;
	__u64 weight = weigh_passed_wait(&s->budget, clock, clock->resumed_ns);
	return weight ? take_stack(context, programs, true, STACK_OFF_CPU | STACK_RESUMED, weight)
		      : 0;
}

SEC("raw_tp/sched_exit_tp")
int on_resume(void *context)
{
	return resume(context, &raw_programs);
}

// For kernels before 6.16, which lack that tracepoint.
SEC("kprobe")
int on_resume_probe(void *context)
{
	return resume(context, &probe_programs);
}
