#include "record/ptrace/stop_safety.h"

#include "arch/host.h"
#include "base/file.h"
#include "base/util.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/major.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

static bool stat_descriptor(pid_t tid, int fd, struct stat *ret)
{
	AUTO(heap) char *path = xasprintf("/proc/%d/fd/%d", tid, fd);
	return stat(path, ret) == 0;
}

// A pipe's reader sleeps only while it has nothing, and so does that of an eventfd, timerfd or
// signalfd, which have no file type. A terminal's or a socket's may be holding bytes already.
static bool read_holds_nothing(pid_t tid, int fd)
{
	struct stat status;
	return stat_descriptor(tid, fd, &status) &&
	       (S_ISFIFO(status.st_mode) || !(status.st_mode & S_IFMT));
}

// A list of the harmless calls, since the kernel keeps gaining others.
bool blocked_call_restarts_exactly(const struct blocked_call *call, const struct arch *arch,
				   pid_t tid)
{
	switch (arch == ARCH_HOST ? call->number : host_call_of_compat(call->number)) {
#ifdef SYS_poll // newer CPUs have only the later forms
	case SYS_poll:
	case SYS_select:
	case SYS_pause:
#endif
	case SYS_ppoll:
	case SYS_pselect6:
	case SYS_futex:
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_rt_sigsuspend:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_flock:
		return true;
	case SYS_read:
	case SYS_readv:
		return read_holds_nothing(tid, (int)call->arguments[0]);
		// These fail with EINTR, so host_restart_call() starts them again: exactly, if they
		// have no timeout.
#ifdef SYS_epoll_wait
	case SYS_epoll_wait:
#endif
	case SYS_epoll_pwait:
		return HOST_RESTARTS_CALLS && (int)call->arguments[3] < 0;
	case SYS_rt_sigtimedwait:
		return HOST_RESTARTS_CALLS && !call->arguments[2];
	default:
		return false;
	}
}

static bool survives_restart(void)
{
	pid_t child = fork();
	if (child == 0) { // with nothing to restart, the call fails with EINTR
		syscall(SYS_restart_syscall);
		_exit(errno != EINTR);
	}
	int status;
	return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && !status;
}

// Filters cannot be read, only counted. A container gives the same ones to all of its processes.
bool seccomp_allows_stop(const struct task_status *status, bool descends_from_truestack)
{
	static enum { UNTRIED, FATAL, HARMLESS } own_filters;
	struct task_status own;
	if (!status->has_seccomp)
		return true;
	if (!status->seccomp_filters || !succeeded(procfs_status(getpid(), &own)) ||
	    own.seccomp_filters != status->seccomp_filters)
		return false;
	if (!descends_from_truestack) {
		AUTO(heap) char *ours = procfs_cgroup(getpid());
		AUTO(heap) char *theirs = procfs_cgroup(status->pid);
		if (!streq(ours ?: "", theirs ?: ""))
			return false;
	}
	if (own_filters == UNTRIED)
		own_filters = survives_restart() ? HARMLESS : FATAL;
	return own_filters == HARMLESS;
}

static bool is_mostly_in_kernel(pid_t tid)
{
	enum { KERNEL_TO_USER = 4 };
	AUTO(heap) char *path = xasprintf("/proc/%d/task/%d/stat", tid, tid);
	AUTO(buffer) struct buffer text = {0};
	error_destroy(file_read(path, 4096, &text));
	const char *fields = strrchr(buffer_text(&text), ')');
	uint64_t user, system;
	return fields &&
	       sscanf(fields, ") %*c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64,
		      &user, &system) == 2 &&
	       system + KERNEL_TO_USER >= user * KERNEL_TO_USER; // give or take a tick
}

// /proc does not show which call a running thread is in.
bool seems_to_read_endless_device(pid_t tid)
{
	enum { FIRST_DESCRIPTORS = 8 };
	enum { ZERO = 5, FULL = 7, RANDOM, URANDOM }; // minor numbers
	if (!is_mostly_in_kernel(tid))
		return false;
	for (int fd = 0; fd < FIRST_DESCRIPTORS; fd++) {
		struct stat status;
		if (!stat_descriptor(tid, fd, &status) || !S_ISCHR(status.st_mode) ||
		    major(status.st_rdev) != MEM_MAJOR)
			continue;
		unsigned device = minor(status.st_rdev);
		if (device == ZERO || device == FULL || device == RANDOM || device == URANDOM)
			return true;
	}
	return false;
}
