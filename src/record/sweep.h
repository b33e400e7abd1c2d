// record/sweep.h: lets go of the processes, files and modules that the target has finished with.
//
// A process that has exited is found by one sweep and removed by the next, since its last samples
// are still on their way. A third closes the files that only it had mapped. Those sweeps follow
// each other quickly, so a volume can be unmounted within a second.
#pragma once

#include "record/engine.h"

// Set the first two; the rest starts zeroed.
struct sweeper {
	struct recording *recording;
	struct engine *engine;
	uint64_t due_ns;
	pid_t last_reread;
	bool is_short_of_memory; // since the last sweep, so nothing is kept in case it comes back
};

void sweeper_run(struct sweeper *sweeper, uint64_t now_ns);
// Names what has been counted, and forgets the modules that were kept only for that.
void sweeper_flush(struct sweeper *sweeper, bool ends_profile);
// Near a cgroup's memory limit, forgets what has been made of each file. So no object may be in
// use.
void sweeper_mind_memory(struct sweeper *sweeper);
