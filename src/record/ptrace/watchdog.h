// record/ptrace/watchdog.h: keeps a stopped truestack from keeping its target stopped.
//
// Only the tracer can let a thread go, and SIGSTOP cannot be put off. So a child process looks on.
// If truestack is stopped while it holds a thread, the child continues it, and truestack stops
// itself again once it has let go. The child cannot be the tracer itself, since Yama lets a process
// trace only its descendants.
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

// A zeroed one starts its child when that is first needed.
struct watchdog {
	pid_t pid; // -1 if it could not be started
	int timer;
	uint32_t holds; // so far
	uint32_t *hold; // the number of the one going on, or 0; shared with the child
	bool is_holding;
	sigset_t signals_before;
};

// Between these two, Ctrl-Z waits as well. Either may be repeated.
void watchdog_hold(struct watchdog *watchdog);
void watchdog_release(struct watchdog *watchdog);
void watchdog_drop(struct watchdog *watchdog);
