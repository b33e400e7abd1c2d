// record/ptrace/thread_stopper.h: takes the stack of one thread by stopping it for a moment, with
// ptrace.
//
// A thread is attached only for that moment, so its signals, job control and exit pass as they
// would, and a debugger can still attach. Its stops are looked at but never consumed: if truestack
// is killed meanwhile, the kernel delivers whatever signal the thread had stopped for.
//
// A thread that a stop could harm (see stop_safety.h) is not stopped. While it sleeps, /proc has
// its sp and pc, which mostly will do. While it runs, its stack is empty and says why. Nor is
// any sleeper stopped whose stack is whole without.
#pragma once

#include "record/engine.h"
#include "record/ptrace/watchdog.h"

struct tracee {
	pid_t pid, tid;
};

// Set recording; the rest starts zeroed. While it exists, SIGCHLD is blocked.
struct thread_stopper {
	struct recording *recording;
	struct finish_storage storage;
	struct watchdog watchdog;
	VEC(struct tracee) stragglers; // asked to stop, but in a deep sleep or on their way out
	struct map thread_pointers;    // by tid, as last seen
	int signals;		       // readable when a straggler may have stopped; 0 until needed
};

// *ret is the stack's id. ERROR_NOT_FOUND if the thread has gone, or did not stop in time.
MUST_USE struct error *thread_stopper_take(struct thread_stopper *stopper, struct process *process,
					   pid_t tid, bool is_waiting, uint32_t *ret);
// The same, counted as an event. A thread that has gone is no error.
MUST_USE struct error *thread_stopper_snapshot(struct thread_stopper *stopper,
					       struct process *process, pid_t tid);
void thread_stopper_release_stragglers(struct thread_stopper *stopper);
void thread_stopper_drop(struct thread_stopper *stopper);
