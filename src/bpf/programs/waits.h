// bpf/programs/waits.h: times each wait, and keeps the cost of walking them within a budget.
//
// While a CPU's threads switch seldom, each wait is walked as it begins, and is exact. Where that
// would cost too much, waits are passed over, and only timed. A stack does not change while its
// thread waits, so it can still be walked when the thread resumes:
//
// - A wait as long as the threshold is walked, and weighs its own length.
// - A shorter one adds to what the thread is owed. The one that takes that over the threshold is
//   walked, and weighs as much.
//
// So each thread's total is right, each stack's share is unbiased, and no long wait is missed.
#pragma once

#include "bpf/programs/scope.h"

#define BURST_NS 400000000 // this much time's budget can be spent at once
#define MIN_THRESHOLD_NS 20000
#define USER_SPACE_COST_NS 1500
#define NOTABLE_WAIT_NS 1000000 // no quota holds a thread back for less

__u64 waits_over_budget;

// How long a CPU has to run to afford one walk.
static __always_inline __u64 price_of_walk(const struct wait_budget *budget)
{
	return (budget->walk_ns + USER_SPACE_COST_NS) * 100 / settings.budget_percent;
}

// The one that a hypervisor has interrupted must not count for much.
static __always_inline void note_walk_cost(struct wait_budget *budget, __u64 took_ns)
{
	__u64 most = 2 * budget->walk_ns + 20000;
	budget->walk_ns = (budget->walk_ns * 7 + (took_ns < most ? took_ns : most)) / 8;
}

// Every wait is charged, walked or not, so that a CPU which stays busy stays over its budget.
static __always_inline bool can_walk_every_wait(struct wait_budget *budget, __u64 now)
{
	__u64 owed = budget->wanted_until_ns > now ? budget->wanted_until_ns - now : 0;
	if (settings.budget_percent >= 100)
		return true;
	if (owed < 2 * BURST_NS)
		budget->wanted_until_ns = now + owed + price_of_walk(budget);
	if (owed < BURST_NS)
		return true;
	waits_over_budget = now;
	return !controls.walks_at_resume;
}

// The weight with which a wait that was passed over is to be walked, or 0.
static __always_inline __u64 weigh_passed_wait(struct wait_budget *budget,
					       struct thread_clock *clock, __u64 now)
{
	__u64 length = clock->resumed_ns - clock->stopped_ns, price = price_of_walk(budget);
	__u64 threshold = budget->threshold_ns ?: price, weight = length;
	if (length < threshold) {
		clock->owed_ns += length;
		weight = clock->owed_ns - clock->owed_ns % threshold;
		clock->owed_ns -= weight;
	}
	if (!weight)
		return 0;
	__u64 owed = budget->spent_until_ns > now ? budget->spent_until_ns - now : 0;
	budget->spent_until_ns = now + (owed < 32 * price ? owed + price : owed);
	threshold = owed > 16 * price ? threshold + threshold / 16 : threshold - threshold / 16;
	budget->threshold_ns = threshold < MIN_THRESHOLD_NS	   ? MIN_THRESHOLD_NS
			       : threshold > WAIT_MAX_THRESHOLD_NS ? WAIT_MAX_THRESHOLD_NS
								   : threshold;
	return weight;
}

// The same budget can hold for the stacks of probes. Gives how many hits this one's stands for.
static __always_inline __u64 weigh_hit(struct wait_budget *budget, __u64 now)
{
	__u64 one_in = budget->one_in ?: 1, price = price_of_walk(budget);
	if (bpf_get_prandom_u32() % one_in)
		return 0;
	__u64 owed = budget->spent_until_ns > now ? budget->spent_until_ns - now : 0;
	budget->spent_until_ns = now + (owed < BURST_NS / 4 ? owed + price : owed);
	budget->one_in = owed > BURST_NS / 8 && now - budget->wanted_until_ns < price
				 ? one_in + one_in / 16 + 1
				 : one_in - (one_in + 15) / 16;
	budget->wanted_until_ns = now;
	return one_in;
}

// Whether a cgroup's quota explains most of the time for which the thread was runnable.
static __always_inline bool was_throttled(struct task_struct *task, struct thread_clock *clock)
{
	__u64 runnable = clock->resumed_ns - clock->woken_ns, before = clock->throttled_ns;
	if (!settings.counts_runnable || runnable < NOTABLE_WAIT_NS)
		return false;
	clock->throttled_ns = time_throttled((__u64)task);
	return clock->throttled_ns > before + runnable / 2;
}

static __always_inline void describe_passed_wait(const struct thread_clock *clock,
						 struct stack_record *record)
{
	__u64 length = clock->resumed_ns - clock->stopped_ns;
	__u64 runnable = clock->resumed_ns - clock->woken_ns;
	record->was_throttled = clock->was_throttled;
	record->runnable_ns =
		length == record->weight ? runnable : record->weight * runnable / length;
	record->resumed_ns = clock->resumed_ns;
}

// The CPU time that a timer's sample stands for, or 0 for one period. The timer can fire just as a
// thread resumes, before its wait is weighed, so the time at which that ended must not move.
static __always_inline __u64 take_running_time(struct thread_clock *clock, __u64 now)
{
	bool is_known = clock->has_sample && clock->resumed_ns;
	clock->resumed_ns = clock->resumed_ns ?: now;
	__u64 this_turn = now - clock->resumed_ns, ran = clock->ran_ns + this_turn;
	clock->has_sample = true;
	clock->ran_ns = -this_turn; // the whole turn is added when it ends
	return is_known ? ran : 0;
}

SEC("raw_tp/sched_wakeup")
int on_wakeup(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (void *)context->args[0];
	struct target_thread *thread = scope_find(BPF_CORE_READ(task, pid));
	if (!thread || thread->clock.woken_ns)
		return 0;
	struct thread_clock *clock = &thread->clock;
	clock->woken_ns = bpf_ktime_get_ns();
	if (clock->woken_ns - clock->stopped_ns > NOTABLE_WAIT_NS)
		clock->throttled_ns = time_throttled((__u64)task);
	return 0;
}
