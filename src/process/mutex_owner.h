// process/mutex_owner.h: who holds the glibc mutex that a thread is blocked on.
#pragma once

#include <sys/types.h>

// Call it only for a thread that waits inside pthread_mutex_lock() or its like. Gives a thread of
// the same process, or 0 if that cannot be told.
pid_t mutex_owner_awaited_by(pid_t pid, pid_t tid);
