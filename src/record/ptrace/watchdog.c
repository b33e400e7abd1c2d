#include "record/ptrace/watchdog.h"

#include "base/alloc.h"
#include "base/notice.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#define PATIENCE_NS (2 * NS_PER_MS)

static bool is_stopped(int stat_fd)
{
	char text[128] = "";
	const char *name_end =
		pread(stat_fd, text, sizeof(text) - 1, 0) > 0 ? strrchr(text, ')') : NULL;
	return name_end && starts_with(name_end, ") T");
}

// After a fork among threads, it must not allocate.
static _Noreturn void watch(pid_t parent, const struct watchdog *watchdog, const char *stat_path)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(watchdog->timer, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	int stat_fd = open(stat_path, O_RDONLY);
	for (uint64_t ticks;
	     getppid() == parent && read(STDIN_FILENO, &ticks, sizeof(ticks)) > 0;) {
		uint32_t hold = __atomic_load_n(watchdog->hold, __ATOMIC_RELAXED);
		siginfo_t info = {.si_code = SI_QUEUE};
		info.si_pid = getpid();
		info.si_int = (int)hold;
		// Sent to the thread, the signal is not merged with one that the user sends.
		if (hold && is_stopped(stat_fd))
			syscall(SYS_rt_tgsigqueueinfo, parent, parent, SIGCONT, &info);
	}
	_exit(0);
}

static void start(struct watchdog *watchdog)
{
	pid_t self = getpid();
	AUTO(heap) char *stat_path = xasprintf("/proc/%d/stat", self);
	watchdog->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	watchdog->hold = mmap(NULL, sizeof(uint32_t), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	watchdog->pid = watchdog->timer < 0 || watchdog->hold == MAP_FAILED ? -1 : fork();
	if (watchdog->pid == 0)
		watch(self, watchdog, stat_path);
	if (watchdog->pid > 0) // or a SIGSTOP for the whole job would get it too
		setpgid(watchdog->pid, watchdog->pid);
	else
		notice_error(error_from_errno(
			errno, "SIGSTOP of truestack may stop the target too: cannot fork"));
}

static void announce(struct watchdog *watchdog, bool is_holding)
{
	watchdog->is_holding = is_holding;
	if (watchdog->pid < 0)
		return;
	__atomic_store_n(watchdog->hold, is_holding ? ++watchdog->holds : 0, __ATOMIC_RELAXED);
	struct timespec interval = {.tv_nsec = is_holding ? PATIENCE_NS : 0};
	timerfd_settime(watchdog->timer, 0, &(struct itimerspec){interval, interval}, NULL);
}

void watchdog_hold(struct watchdog *watchdog)
{
	if (watchdog->is_holding)
		return;
	if (!watchdog->pid)
		start(watchdog);
	sigset_t put_off;
	sigemptyset(&put_off);
	sigaddset(&put_off, SIGTSTP);
	sigaddset(&put_off, SIGTTOU);
	sigaddset(&put_off, SIGCONT); // which still continues, and then tells who sent it
	sigprocmask(SIG_BLOCK, &put_off, &watchdog->signals_before);
	announce(watchdog, true);
}

// A SIGSTOP discards every SIGCONT before it, so those that are pending came after the last one.
static bool only_watchdog_has_continued(const struct watchdog *watchdog)
{
	sigset_t continues;
	sigemptyset(&continues);
	sigaddset(&continues, SIGCONT);
	unsigned all = 0, own = 0;
	for (siginfo_t info; sigtimedwait(&continues, &info, &(struct timespec){0}) > 0; all++)
		own += info.si_pid == watchdog->pid && (uint32_t)info.si_int == watchdog->holds;
	return all && all == own;
}

void watchdog_release(struct watchdog *watchdog)
{
	if (!watchdog->is_holding)
		return;
	announce(watchdog, false);
	if (only_watchdog_has_continued(watchdog))
		kill(getpid(), SIGSTOP);
	sigprocmask(SIG_SETMASK, &watchdog->signals_before, NULL);
}

void watchdog_drop(struct watchdog *watchdog)
{
	watchdog_release(watchdog);
	if (watchdog->pid > 0) {
		kill(watchdog->pid, SIGKILL);
		waitpid(watchdog->pid, NULL, 0);
	}
	if (watchdog->pid) {
		munmap(watchdog->hold, sizeof(uint32_t));
		fd_drop(&watchdog->timer);
	}
}
