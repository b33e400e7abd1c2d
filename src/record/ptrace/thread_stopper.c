#include "record/ptrace/thread_stopper.h"

#include "arch/host.h"
#include "base/notice.h"
#include "base/util.h"
#include "process/memory.h"
#include "record/ptrace/stop_safety.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { STOP_TIMEOUT_MS = 200 };
enum { SNAPSHOT_TRIES = 100, SNAPSHOT_PAUSE_US = 500 }; // to find a thread asleep
enum { MAX_ANALYSED_WHILE_STOPPED = 256 << 10 };	// bytes of code

enum occasion { FOR_TICK, FOR_WAIT, FOR_SNAPSHOT };

// One thread whose stack is being taken.
struct visit {
	struct process *process;
	enum occasion occasion;
	struct task_status status;
	struct fetch_thread thread;
	struct raw_stack stack;
};

enum stop_state { THREAD_NOT_YET, THREAD_STOPPED, THREAD_GONE };

static void watch_for_stops(struct thread_stopper *stopper)
{
	if (stopper->signals > 0)
		return;
	sigset_t children;
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &children, NULL);
	stopper->signals = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
}

// An exec gives a thread its process's id, and it stays attached. That may have come just before it
// was asked to stop, so it is asked again.
static bool follow_through_exec(struct tracee *tracee)
{
	if (tracee->tid == tracee->pid || ptrace(PTRACE_INTERRUPT, tracee->pid, 0, 0) < 0)
		return false;
	tracee->tid = tracee->pid;
	return true;
}

// *signal is what the thread is to get when it goes on.
static enum stop_state check_thread(const struct thread_stopper *stopper, struct tracee *tracee,
				    int *signal)
{
	pid_t tid = tracee->tid;
	siginfo_t info = {0};
	// __WCLONE takes any tracee, but not the launched command once it has ceased to be one.
	if (waitid(P_PID, (id_t)tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WCLONE) < 0)
		return follow_through_exec(tracee) ? THREAD_NOT_YET : THREAD_GONE;
	if (!info.si_pid)
		return THREAD_NOT_YET;
	if (info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED) {
		*signal = info.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_status;
		return THREAD_STOPPED;
	}
	// This hands it to its real parent. The launched command's status is collected elsewhere.
	if (tid != stopper->recording->launch.pid)
		waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | __WALL);
	return THREAD_GONE;
}

static void clear_signals(const struct thread_stopper *stopper)
{
	struct signalfd_siginfo unused;
	while (read(stopper->signals, &unused, sizeof(unused)) > 0)
		;
}

// False if it has been killed since it stopped. Its process cannot end until it is collected.
static bool resume(pid_t tid, int signal)
{
	if (!signal)
		host_restart_call(tid);
	return ptrace(PTRACE_DETACH, tid, 0, (long)signal) == 0;
}

static void release_stragglers(struct thread_stopper *stopper)
{
	if (stopper->stragglers.count)
		clear_signals(stopper);
	for (size_t i = stopper->stragglers.count; i--;) {
		int signal = 0;
		struct tracee *tracee = &stopper->stragglers.items[i];
		enum stop_state state = check_thread(stopper, tracee, &signal);
		if (state == THREAD_GONE ||
		    (state == THREAD_STOPPED && resume(tracee->tid, signal)))
			*tracee = stopper->stragglers.items[--stopper->stragglers.count];
	}
}

// An exec waits until the other threads have been collected, except the first. Attaching waits for
// an exec, and so would never collect them.
static bool could_hold_up_exec(const struct thread_stopper *stopper, pid_t pid)
{
	vec_for_each(tracee, &stopper->stragglers)
		if (tracee->pid == pid && tracee->tid != pid)
			return true;
	return false;
}

static enum stop_state await_stop(struct thread_stopper *stopper, struct tracee *tracee,
				  int *signal)
{
	uint64_t deadline = monotonic_ns() + STOP_TIMEOUT_MS * NS_PER_MS;
	for (;;) {
		clear_signals(stopper);
		release_stragglers(stopper);
		enum stop_state state = check_thread(stopper, tracee, signal);
		if (state != THREAD_NOT_YET || monotonic_ns() > deadline)
			return state;
		// Another thread of truestack may take the signal, so it is not relied on.
		poll(&(struct pollfd){stopper->signals, POLLIN, 0}, 1, 1);
	}
}

void thread_stopper_release_stragglers(struct thread_stopper *stopper)
{
	release_stragglers(stopper);
	if (!stopper->stragglers.count)
		watchdog_release(&stopper->watchdog);
}

static struct error *explain_refusal(const struct task_status *status, pid_t tid, int errno_value)
{
	struct task_status now;
	if (!succeeded(procfs_status(tid, &now)) || now.state == 'Z' || now.state == 'X' ||
	    now.tracer == getpid())
		errno_value = ESRCH;
	struct error *err =
		error_from_errno(errno_value, "cannot attach to process %d", status->pid);
	if (errno_value == ESRCH)
		return err;
	if (now.tracer)
		return error_hint(err, "process %d is already tracing it", now.tracer);
	return error_hint(err,
			  status->uid == geteuid()
				  ? "run as root, launch it with 'truestack record -- COMMAND', or "
				    "lower kernel.yama.ptrace_scope"
				  : "it is another user's: run as root");
}

static void leave_unread(struct visit *visit, enum walk_status why)
{
	visit->stack = (struct raw_stack){
		.labels = {.pid = visit->thread.pid, .tid = visit->thread.tid}, .status = why};
}

// Nothing reports changes of mappings, and the thread may have made one just before it stopped.
static void walk_stopped(struct thread_stopper *stopper, struct visit *visit,
			 const struct thread_registers *registers)
{
	struct process *process = visit->process;
	uint64_t unread = process_unread_code(process);
	if (unread > MAX_ANALYSED_WHILE_STOPPED ||
	    (unread && !succeeded(processes_read(&stopper->recording->processes, process->pid))))
		leave_unread(visit, WALK_MAPPINGS_IN_DOUBT);
	else
		visit->stack = recording_read_thread(stopper->recording, process, registers,
						     &visit->thread, &stopper->storage);
}

static struct error *read_stopped(struct thread_stopper *stopper, struct visit *visit)
{
	struct fetch_thread *thread = &visit->thread;
	pid_t tid = (pid_t)thread->tid;
	struct tracee tracee = {(pid_t)thread->pid, tid};
	if (could_hold_up_exec(stopper, tracee.pid))
		return NULL;
	if (ptrace(PTRACE_SEIZE, tid, 0, 0) < 0)
		return explain_refusal(&visit->status, tid, errno);
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	int signal = 0;
	enum stop_state state = await_stop(stopper, &tracee, &signal);
	struct thread_registers r;
	if (state != THREAD_STOPPED || tracee.tid != tid || !host_read_thread(tid, &r)) {
		if (state != THREAD_GONE) // it is late, runs another program, or has been killed
			vec_push(&stopper->stragglers, tracee);
		return error_create(ERROR_NOT_FOUND, "thread %d did not stop", tid);
	}
	thread->pointer = r.thread_pointer;
	walk_stopped(stopper, visit, &r);
	// New code is looked for only after a page fault, which making a page executable is not.
	if (visit->stack.status == WALK_BAD_RETURN_ADDRESS) {
		visit->process->read_faults = UINT64_MAX;
		walk_stopped(stopper, visit, &r);
	}
	if (!resume(tid, signal)) { // after an exec, the walk may have read another program
		vec_push(&stopper->stragglers, tracee);
		return error_create(ERROR_NOT_FOUND, "thread %d has ended", tid);
	}
	map_slot(&stopper->thread_pointers, thread->tid, NULL)->number = thread->pointer;
	return NULL;
}

static uint64_t find_thread_pointer(pid_t tid)
{
	uint64_t list = 0, length;
	if (syscall(SYS_get_robust_list, tid, &list, &length) < 0 || !list)
		return 0;
	AUTO(remote_memory) struct remote_memory memory = {.tid = tid};
	return host_thread_pointer_near(list, remote_memory_read, &memory);
}

static const struct arch *arch_of(const struct process *process)
{
	vec_for_each(mapping, &process->space)
		if (mapping->module && mapping->module->object)
			return object_arch(mapping->module->object);
	return ARCH_HOST;
}

static bool is_still_in(const struct visit *visit, const struct blocked_call *call)
{
	struct blocked_call now;
	return blocked_call_read((pid_t)visit->thread.tid, &now) &&
	       !memcmp(call, &now, sizeof(now));
}

// The walk counts only if the thread is still in the same place afterwards.
static void read_asleep(struct thread_stopper *stopper, struct visit *visit,
			const struct blocked_call *call)
{
	struct fetch_thread *thread = &visit->thread;
	const struct arch *arch = arch_of(visit->process);
	struct thread_registers known = {
		.arch = arch, .registers.known = REGISTER_BIT(arch->sp) | REGISTER_BIT(arch->pc)};
	known.registers.value[arch->sp] = call->sp;
	known.registers.value[arch->pc] = call->pc;
	const union map_value *pointer = map_find(&stopper->thread_pointers, thread->tid);
	thread->pointer = pointer ? pointer->number : find_thread_pointer((pid_t)thread->tid);
	visit->stack = recording_read_thread(stopper->recording, visit->process, &known, thread,
					     &stopper->storage);
	if (!is_still_in(visit, call))
		leave_unread(visit, WALK_NOT_STOPPED);
	else if (visit->stack.status == WALK_REGISTER_LOST)
		visit->stack.status = WALK_NOT_STOPPED;
}

// Why the thread must not be stopped, or NULL. `call` is NULL if it is running.
static const char *harm_of_stop(const struct thread_stopper *stopper, const struct visit *visit,
				const struct blocked_call *call)
{
	const struct task_status *status = &visit->status;
	pid_t tid = (pid_t)visit->thread.tid;
	if (status->state == 'T') // it is stopped already
		return NULL;
	if (!seccomp_allows_stop(status, stopper->recording->launch.pid))
		return "its seccomp filter could kill it for that";
	if (call && (status->state == 'D' ||
		     !blocked_call_restarts_exactly(call, arch_of(visit->process), tid)))
		return "that could cut short or prolong the call that it sleeps in";
	if (!call && seems_to_read_endless_device(tid))
		return "that could cut short its reads of a device";
	return NULL;
}

// The thread may have gone on to another call since it was judged. Nothing slow may come between
// this last look and the stop.
static struct error *stop_if_still_safe(struct thread_stopper *stopper, struct visit *visit,
					const char **harm)
{
	struct blocked_call call;
	bool is_asleep = blocked_call_read((pid_t)visit->thread.tid, &call);
	if (!is_asleep && visit->occasion == FOR_WAIT)
		return error_create(ERROR_NOT_FOUND, "thread %u has woken", visit->thread.tid);
	if (is_asleep)
		*harm = harm_of_stop(stopper, visit, &call);
	if (*harm && visit->occasion == FOR_TICK)
		return error_create(ERROR_NOT_FOUND, "thread %u no longer runs", visit->thread.tid);
	return *harm ? NULL : read_stopped(stopper, visit);
}

static struct error *read_watched(struct thread_stopper *stopper, struct visit *visit,
				  const char **harm)
{
	watch_for_stops(stopper);
	watchdog_hold(&stopper->watchdog);
	struct error *err = stop_if_still_safe(stopper, visit, harm);
	thread_stopper_release_stragglers(stopper);
	return err;
}

// A recipe may need any register, and does not always tell that it has missed one.
static bool has_hooks(const struct thread_stopper *stopper, const struct process *process)
{
	vec_for_each(mapping, &process->space)
		if (bindings_of(&stopper->recording->bindings, mapping->module))
			return true;
	return false;
}

// *harm is set if the thread was not stopped for fear of it. That holds for the next try too, as a
// thread that runs by then may be in the same call.
static struct error *read_thread(struct thread_stopper *stopper, struct visit *visit,
				 const char **harm)
{
	const struct process *process = visit->process;
	if (!process->read_ns || procfs_page_faults(process->pid) != process->read_faults)
		TRY(processes_read(&stopper->recording->processes, process->pid));
	recording_bind_waiting(stopper->recording, visit->process);
	struct blocked_call call;
	bool is_asleep = blocked_call_read((pid_t)visit->thread.tid, &call);
	if (is_asleep && !call.pc) // the kernel has freed its registers
		return error_create(ERROR_NOT_FOUND, "thread %u has ended", visit->thread.tid);
	if (!is_asleep && visit->occasion == FOR_WAIT)
		return error_create(ERROR_NOT_FOUND, "thread %u has woken", visit->thread.tid);
	*harm = *harm ?: harm_of_stop(stopper, visit, is_asleep ? &call : NULL);
	leave_unread(visit, WALK_NOT_STOPPED);
	if (is_asleep && (*harm || (visit->occasion != FOR_TICK && !has_hooks(stopper, process))))
		read_asleep(stopper, visit, &call);
	if (visit->stack.status == WALK_COMPLETE)
		return NULL;
	if (*harm && is_asleep && visit->occasion == FOR_TICK)
		return error_create(ERROR_NOT_FOUND, "thread %u no longer runs", visit->thread.tid);
	if (*harm)
		return NULL;
	leave_unread(visit, WALK_NOT_STOPPED);
	return read_watched(stopper, visit, harm);
}

// One look is all that a sample gets, but a snapshot can wait for the thread to fall asleep.
static struct error *read_patiently(struct thread_stopper *stopper, struct visit *visit)
{
	int tries = visit->occasion == FOR_SNAPSHOT ? SNAPSHOT_TRIES : 1;
	const char *harm = NULL;
	// A first thread that an exec has just ended is refused too, and its id goes to another.
	AUTO(error) struct error *err = read_thread(stopper, visit, &harm);
	if (err && err->kind != ERROR_PERMISSION)
		return TAKE(err);
	if (err || visit->stack.status == WALK_MAPPINGS_IN_DOUBT)
		TRY(read_thread(stopper, visit, &harm));
	while (--tries && visit->stack.status == WALK_NOT_STOPPED && !visit->stack.process) {
		usleep(SNAPSHOT_PAUSE_US);
		TRY(procfs_status((pid_t)visit->thread.tid, &visit->status));
		TRY(read_thread(stopper, visit, &harm));
	}
	if (visit->stack.status == WALK_NOT_STOPPED && !visit->stack.process &&
	    visit->occasion == FOR_WAIT)
		return error_create(ERROR_NOT_FOUND, "thread %u has woken", visit->thread.tid);
	if (harm && visit->stack.status != WALK_COMPLETE)
		notice(NOTICE_WARNING,
		       "a thread is not stopped, as %s; so its stacks are incomplete, which "
		       "with --engine bpf they would not be",
		       harm);
	return NULL;
}

static struct error *take(struct thread_stopper *stopper, struct process *process, pid_t tid,
			  enum occasion occasion, uint32_t *ret)
{
	struct task_status status, leader;
	TRY(procfs_status(tid, &status));
	leader = status;
	if (tid != process->pid)
		TRY(procfs_status(process->pid, &leader));
	if (status.pid != process->pid || status.state == 'Z')
		return error_create(ERROR_NOT_FOUND, "thread %d has ended", tid);
	struct fetch_thread thread = {.space = process->space_number,
				      .pid = (uint32_t)process->pid,
				      .tid = (uint32_t)tid,
				      .own_pid = (uint32_t)status.own_pid,
				      .own_tid = (uint32_t)status.own_tid};
	struct visit visit = {
		.process = process, .occasion = occasion, .status = status, .thread = thread};
	TRY(read_patiently(stopper, &visit));
	struct labels *labels = &visit.stack.labels;
	labels->comm = leader.name;
	labels->thread = status.name;
	workload_labels_set(&stopper->recording->workloads, 0, process->pid, labels);
	labels->state =
		occasion != FOR_TICK && visit.status.state != 'R' ? STATE_OFF_CPU : STATE_ON_CPU;
	*ret = pipeline_add(&stopper->recording->pipeline, &visit.stack).id;
	return NULL;
}

struct error *thread_stopper_take(struct thread_stopper *stopper, struct process *process,
				  pid_t tid, bool is_waiting, uint32_t *ret)
{
	return take(stopper, process, tid, is_waiting ? FOR_WAIT : FOR_TICK, ret);
}

struct error *thread_stopper_snapshot(struct thread_stopper *stopper, struct process *process,
				      pid_t tid)
{
	uint32_t stack;
	AUTO(error) struct error *err = take(stopper, process, tid, FOR_SNAPSHOT, &stack);
	if (!err)
		recording_add(stopper->recording, stack, monotonic_ns());
	return err && err->kind != ERROR_NOT_FOUND ? TAKE(err) : NULL;
}

void thread_stopper_drop(struct thread_stopper *stopper)
{
	// One that has not stopped by now is released by the kernel when truestack exits.
	thread_stopper_release_stragglers(stopper);
	watchdog_drop(&stopper->watchdog);
	if (stopper->signals > 0)
		close(stopper->signals);
	finish_storage_drop(&stopper->storage);
	vec_drop(&stopper->stragglers);
	map_drop(&stopper->thread_pointers);
}
