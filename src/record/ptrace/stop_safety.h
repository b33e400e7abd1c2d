// record/ptrace/stop_safety.h: whether a thread would come out of a ptrace stop as it went in.
//
// To the kernel, a stop is a signal. It ends the system call that the thread is in, and most calls
// then start again unnoticed. Others return what they have so far, or begin their timeout anew. And
// poll() or nanosleep() goes on as restart_syscall(), which a seccomp filter may punish with death.
#pragma once

#include "arch/arch.h"
#include "process/procfs.h"

bool blocked_call_restarts_exactly(const struct blocked_call *call, const struct arch *arch,
				   pid_t tid);

// Whether the thread has no seccomp filter, or only truestack's own, and that allows a restart.
bool seccomp_allows_stop(const struct task_status *status, bool descends_from_truestack);
// Whether a running thread is probably in a long read of a device such as /dev/zero.
bool seems_to_read_endless_device(pid_t tid);
