// stream/replay.h: a recording's processes as they were at each event, and their samples' stacks.
#pragma once

#include "process/walk.h"
#include "stream/files.h"

enum { TASK_NAME_SIZE = 64, REPLAY_EXITS_KEPT = 256 };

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

struct recorded_task {
	int32_t pid;
	char name[TASK_NAME_SIZE];
	bool has_exited;

	// In a process's main thread, which is kept while it has others.
	size_t other_threads;
	struct address_space space;
	uint64_t stack_top; // 0 if unknown
	uint64_t next_look_ns;
	struct process_summary *summary;
};

struct address_vec VEC_OF(uint64_t);

// A sample's call chain, leaf first. It lasts until the next event.
struct chain {
	const struct recorded_task *process, *thread;
	bool is_unwound; // here; if not, it is as it was recorded
	enum walk_status status;
	struct address_vec outside;  // what precedes the user part, with its context markers
	struct address_vec user;     // callers are return addresses
	struct walked_frames frames; // if it is unwound: none, or one for each of `user`
};

struct replay {
	struct recorded_files files;
	bool asks_live_processes; // for mappings that the stream lacks

	struct map tasks; // by tid
	int32_t exited[REPLAY_EXITS_KEPT];
	size_t exit_count;
	VEC(struct process_summary *) summaries;
	uint64_t lost;		// by the recorder
	uint64_t stack_wanted;	// bytes that would have done where a copy was too short
	uint64_t stack_granted; // bytes that those copies had
	struct chain chain;
};

// Takes events in time order. Gives the chain of a sample, and NULL for the rest.
const struct chain *replay_event(struct replay *replay, const struct event *event);
void replay_drop(struct replay *replay);
