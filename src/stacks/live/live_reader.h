// stacks/live/live_reader.h: runs a recipe's programs on a process while that runs on.
//
// Each page is read once, so runs see the same bytes until live_reader_refresh().
#pragma once

#include "lang/fetch/interpret.h"
#include "lang/recipe/table_store.h"
#include "process/memory.h"
#include "process/process.h"

struct live_reader {
	const struct process *process;
	struct table_store *tables; // keeps the indexes of source texts
	struct remote_memory memory;
	uint64_t bias;
	bool omits_known_tables; // so the output is good only while `tables` has them
	bool watches;		 // the words that it reads, for remote_memory_is_unchanged()
};

// `module` is the number of the programs' own. `tid` is one of the process's threads, or 0. Fails
// if the process no longer has that module.
bool live_reader_init(struct live_reader *reader, const struct process *process, uint32_t module,
		      pid_t tid, struct table_store *tables);
void live_reader_refresh(struct live_reader *reader);
void live_reader_drop(struct live_reader *reader); // a zeroed one is fine

// Of *run, set steps_left, out and out_limit.
enum fetch_outcome live_reader_run(struct live_reader *reader, const struct fetch_program *program,
				   const struct registers *arguments, struct fetch_run *run);
