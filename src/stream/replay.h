// stream/replay.h: a recording's processes as they were at each event, and their samples' stacks.
#pragma once

#include "process/process.h"
#include "process/walk.h"
#include "stream/recorded_files.h"

enum { REPLAY_EXITS_KEPT = 256 };

// Of one process between two execs.
struct process_summary {
	int32_t pid;
	char name[TASK_NAME_SIZE];
	uint64_t samples;
	uint64_t by_status[WALK_STATUS_COUNT]; // of those that were unwound here
	uint64_t short_chains;		       // of two frames or fewer
	size_t most_frames;
	int last_method, worst_method; // enum walk_method, or -1
};

struct address_vec VEC_OF(uint64_t);

// A sample's call chain, leaf first. It lasts until the next event.
struct chain {
	const struct process *process;
	const struct thread *thread;
	bool is_unwound; // here; if not, it is as it was recorded
	enum walk_status status;
	struct address_vec outside;  // what precedes the user part, with its context markers
	struct address_vec user;     // callers are return addresses
	struct walked_frames frames; // if it is unwound: none, or one for each of `user`
};

// It must not move.
struct replay {
	struct recorded_files files;
	struct processes processes;
	bool asks_live_processes; // for mappings that the stream lacks

	struct task_exit {
		int32_t tid;
		uint64_t time;
	} exited[REPLAY_EXITS_KEPT];
	uint64_t time; // of the latest event
	size_t exit_count;
	VEC(struct process_summary *) summaries;
	struct map summary_by_space;
	uint64_t lost;		// by the recorder
	uint64_t stack_wanted;	// bytes that would have done where a copy was too short
	uint64_t stack_granted; // bytes that those copies had
	struct chain chain;
};

void replay_init(struct replay *replay, int sysroot_fd, struct cache *cache);
// Takes events in time order. Gives the chain of a sample, and NULL for the rest.
const struct chain *replay_event(struct replay *replay, const struct event *event);
// Forgets the processes that have exited and can have no more samples. None can if the stream is
// idle.
void replay_remove_exited(struct replay *replay, bool is_idle);
void replay_drop(struct replay *replay);
