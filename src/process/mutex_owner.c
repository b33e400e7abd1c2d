#include "process/mutex_owner.h"

#include "process/procfs.h"

#include <sys/syscall.h>

// The thread waits on the first member.
struct glibc_mutex {
	uint32_t lock, count;
	pid_t owner; // in its own PID namespace
};

pid_t mutex_owner_awaited_by(pid_t pid, pid_t tid)
{
	struct blocked_call call;
	struct glibc_mutex mutex;
	if (!blocked_call_read(tid, &call) || call.number != SYS_futex ||
	    !procfs_read_memory(tid, call.arguments[0], &mutex, sizeof(mutex)) || !mutex.lock)
		return 0;
	AUTO(vec) struct pid_list threads = {0};
	procfs_threads(pid, &threads);
	struct task_status status;
	bool shares_ids = succeeded(procfs_status(tid, &status)) && status.own_tid == tid;
	vec_for_each(thread, &threads) {
		if (shares_ids ? *thread == mutex.owner
			       : succeeded(procfs_status(*thread, &status)) &&
					 status.own_tid == mutex.owner)
			return *thread;
	}
	return 0;
}
