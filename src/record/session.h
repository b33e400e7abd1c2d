// record/session.h: one run of truestack on a target, from its launch or attachment to a profile.
//
//	session_create()	everything is loaded; a launched command is held before its exec
//	session_start()		sampling begins, and the command runs
//	session_poll() ...	until session_target_has_ended(), or the caller has had enough
//	session_stop()
//	session_take_profile()	also at any time before
//
// All of it, callbacks too, happens on the calling thread.
#pragma once

#include "lang/recipe/recipe_set.h"
#include "process/launch/launch.h"
#include "process/launch/predict_modules.h"
#include "process/process.h"
#include "profile/profile.h"

struct cache;
struct kernel;
struct process_probes;
struct session;
struct stack_ids;

// Exactly one of these.
struct target {
	char **command;
	struct pid_list pids; // each with its descendants, present and future
	const char *cgroup;
	bool all; // of truestack's PID namespace
};

enum engine_choice { ENGINE_ANY, ENGINE_BPF, ENGINE_PTRACE };

struct session_options {
	const struct target *target;
	struct recipe_set *recipes; // may be NULL
	bool has_own_recipes;	    // from --frame or --recipe, which have to match something
	bool capture_entry;	    // --capture entry
	enum engine_choice engine;
	// PROFILE_EVENTS takes no stacks by itself: they come from probes or session_snapshot().
	enum profile_kind kind;
	unsigned rate_hz;
	unsigned budget_percent; // of each CPU, for walking waits or probes' stacks; 0 for no limit
	bool samples_tasks;	 // the suspended ones too, in a PROFILE_WALL or a snapshot
	const char *event;	 // which a PROFILE_OTHER samples on
	// The PROG_TYPE_BIT of each type of program that will tail-call PROGRAM_WALK.
	unsigned probe_prog_types;
	bool probes_kernel, probes_allocators;
	bool is_snapshot;   // it is for session_snapshot()
	uint32_t ring_size; // a power of two; 0 for one that suits the rate
	// Probes are taken out after this long, or once the descriptor is readable, even if the
	// calling thread is blocked. Either may be 0 for none.
	uint64_t duration_ns;
	int stop_fd;
};

// Any of these may be NULL. Only code that has a module is reported as mapped.
struct session_listener {
	struct process_listener processes;
	// A record of the ring whose kind is RECORD_FIRST_FOREIGN or above.
	void (*foreign)(void *context, const void *record, size_t size);
	// With this, a PROFILE_EVENTS session's stacks come here and not into the profile. The
	// profile and its ids last until the callback returns.
	void (*stack)(void *context, const struct profile *profile, struct profile_entry stack,
		      uint64_t time_ns);
	// Without that, it gives the weight of a thread's stack in the profile.
	uint64_t (*weigh)(void *context, uint32_t tid);
	// With this, it is the listener that counts stacks: each comes with its id in the pipeline,
	// and its record's weight, which for an allocation is the time of its call.
	void (*taken)(void *context, uint32_t tid, uint32_t stack, uint64_t weight);
	// Appends the ids that it holds, before they change. It may first count what ends a
	// profile.
	void (*settle)(void *context, bool ends_profile, struct stack_ids *held);
	void *context;
};

MUST_USE struct error *session_create(const struct session_options *options, struct session **ret);
void session_destroy(struct session *session); // NULL is fine; a launched command runs on
DEFINE_DROP(session)

// Tells the listener of the processes that are known so far, and from then on of changes. A held
// command is a process with no mappings: see session_modules().
void session_listen(struct session *session, const struct session_listener *listener);
// Appends the files that the target runs now or, if it is to be launched, is expected to.
void session_modules(const struct session *session, struct module_list *out);
const struct kernel *session_kernel(const struct session *session);   // NULL under ptrace
struct process_probes *session_probes(const struct session *session); // the same
// The recipe or --frame flag that gives script frames in a module, or NULL.
const char *session_runtime_of(const struct session *session, const struct module *module);
// Keeps a file of this host open until the end, as if it were mapped.
MUST_USE struct error *session_hold_file(struct session *session, struct object *object,
					 struct open_file **ret);
struct cache *session_cache(const struct session *session);
const struct launch *session_launch(const struct session *session); // NULL if there is none

MUST_USE struct error *session_start(struct session *session);
uint64_t session_started_ns(const struct session *session); // by the monotonic clock
// Handles what comes until timeout_ms have passed, a signal arrives, the target ends, or wake_fd
// (unless it is -1) is readable.
void session_poll(struct session *session, int timeout_ms, int wake_fd);
// A launched command has, or all that -p named; or the cgroup has been removed.
bool session_target_has_ended(struct session *session);
void session_stop(struct session *session);

// Takes one stack of each thread, running or not. Call it once, and do not start the session.
MUST_USE struct error *session_snapshot(struct session *session);

// What was counted since the last call. The caller owns it.
NEVER_NULL struct profile *session_take_profile(struct session *session);

struct session_counts {
	uint64_t samples, complete, lost;
	double named_share; // of frames, in the profiles taken so far
};
struct session_counts session_counts(const struct session *session);

// At the end: stores what was analysed in the cache, and fails if a --frame or --recipe never
// matched or did not bind.
MUST_USE struct error *session_finish(struct session *session);
