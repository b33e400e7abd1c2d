// record/task_timer.h: samples the suspended tasks of the target's processes, within a budget.
//
// Each tasks block of each process is looked at on its own clock: at the sampling rate while that
// is cheap, and else as often as truestack's share of a CPU allows. A stack weighs the time since
// the look before. Of many tasks, a random part is read and weighed up.
#pragma once

#include "record/engine.h"

// Set recording; the rest starts zeroed.
struct task_timer {
	struct recording *recording;
	struct map hooks;   // by module
	struct map sources; // by process, module and hook
	uint64_t due_ns, searched_ns, started_ns;
	uint64_t dropped;
	size_t found_unasked; // tasks, in a --wall profile that does not sample them
};

void task_timer_start(struct task_timer *timer, uint64_t now_ns);
void task_timer_run(struct task_timer *timer, uint64_t now_ns); // once due_ns has come
void task_timer_stop(struct task_timer *timer);
// Adds each task to the recording once, in place of all that.
void task_timer_snapshot(struct task_timer *timer);
void task_timer_drop(struct task_timer *timer);
