// profile/profile.h: counted stacks, which every command makes and every format writes.
//
//	frames[i] = profile_frame(profile, &(struct frame){.kind = FRAME_NATIVE, .name = "main"});
//	uint32_t labels = profile_labels(profile, &(struct labels){.comm = "vm", .pid = 7});
//	profile_add(profile, profile_stack(profile, labels, frames, count), 1);
//
// Equal things get equal ids, which count from 0 and last as long as the profile, so a caller may
// remember them. Stacks share their outer frames: memory follows the distinct stacks alone.
// The profile copies every string. Going in, NULL means ""; coming out, none is NULL.
// One thread at a time may use a profile.
#pragma once

#include "base/map.h"
#include "profile/pairs.h"
#include "profile/timeline.h"

enum frame_kind {
	FRAME_NATIVE,
	FRAME_INLINED, // into the next frame outwards that is no script frame; it has the same
		       // address
	FRAME_KERNEL,
	FRAME_SCRIPT, // made by a recipe or --frame: not in the native view
	FRAME_JIT,    // generated code that is really on the stack: in every view
	FRAME_KINDS,
};

// What a recipe has said of a function, for the app view.
enum frame_role {
	ROLE_ORDINARY,
	ROLE_LIBRARY,  // shown, but it is not the user's own code
	ROLE_PLUMBING, // hidden, so that its time is its caller's
	ROLE_ACTIVITY, // it and all that it calls are one frame, such as [garbage collection]
	ROLE_UNNAMED,  // in the app view, it stands for a run of frames that have no names
	FRAME_ROLES,
};

struct frame {
	const char *name;
	// If it ends in ":LINE", as an anonymous sub's does, --lines adds no other.
	const char *file;
	const char *module, *build_id; // a path, and hex digits
	uint64_t address;	       // at link time
	uint32_t line, first_line;     // where it is, and where its function begins; 0 if unknown
	enum frame_kind kind;
	bool replaced; // script frames beside it take its place: it is in the native view alone
	uint8_t role;
	const char *alias;	// its name in the app view: a builtin's, or that of its activity
	const char *signature;	// "(int) const", to tell it from its overloads
	const char *runtime;	// the recipe that gave it; files do not store this
	const char *wait_cause; // what a thread that blocks inside it waits for: "sleep"
};

enum thread_state {
	STATE_ON_CPU,
	STATE_OFF_CPU,	 // blocked
	STATE_RUNNABLE,	 // waiting for a CPU
	STATE_SUSPENDED, // a task that is on no thread
};

struct label {
	const char *key, *value;
};
struct label_list VEC_OF(struct label);

// What is known of a sample besides its frames. The keys that every source has are fields.
struct labels {
	const char *comm;   // the root of a folded stack
	const char *thread; // the thread's own name
	const char *cgroup;
	const char *incomplete; // why the walk stopped early; empty if the stack is whole
	uint32_t pid, tid;
	uint8_t state;
	bool comm_may_be_frame; // it began a folded stack, and not every tool puts a process there
	// Coming out, these are sorted by key, and none has an empty value.
	const struct label *others;
	size_t other_count;
};

#define INCOMPLETE_PREFIX "[incomplete: " // of the root that shows labels.incomplete

enum { MAX_VALUES = 4 };

struct value_type {
	const char *name, *unit; // "alloc_space", "bytes"
};

struct sample {
	uint32_t stack;		     // its frames and its labels
	uint64_t time_ns;	     // when it began, by the clock of start_ns; 0 if unknown
	uint64_t values[MAX_VALUES]; // the first is its weight, which views show
};

enum profile_kind {
	PROFILE_CPU,	 // weights are samples, at a rate
	PROFILE_OFF_CPU, // microseconds
	PROFILE_WALL,	 // microseconds
	PROFILE_EVENTS,	 // hits of a probe
	PROFILE_OTHER,	 // what another tool measured
};

#define PROFILE_ROOT PAIR_NONE // the path with no frames

struct profile {
	// The maker of a profile may set these.
	enum profile_kind kind;
	uint64_t period_ns;   // between samples; 0 if unknown
	uint64_t start_ns;    // since the epoch; 0 if unknown
	uint64_t duration_ns; // 0 if unknown
	uint64_t lost;	      // samples that were taken but are not here
	bool is_partial;      // a filter has left some out
	size_t idle_threads;  // that were set aside: see profile/threads.h

	const char *title; // as a stored profile has it, or ""
	// See profile_set_types(). Only PROFILE_OTHER names the first.
	struct value_type types[MAX_VALUES];
	size_t value_count;

	uint64_t total; // of all weights
	struct interner strings, frames, labels, label_lists;
	struct pairs paths;   // (the caller's path, a frame); a caller comes before its callees
	struct pairs stacks;  // (a path, labels)
	VEC(uint64_t) values; // value_count of them for each stack
	// If weights are times, a sample lasts that long from its time on. See profile_has_times().
	struct timeline timeline;
};

// rate_hz is 0 where there is none.
NEVER_NULL struct profile *profile_create(enum profile_kind kind, unsigned rate_hz);
// An empty profile that measures what `model` does, over the same time.
NEVER_NULL struct profile *profile_create_like(const struct profile *model);
void profile_destroy(struct profile *profile); // NULL is fine
DEFINE_DROP(profile)

// Call it before the first stack is added, unless the count stays the same.
void profile_set_types(struct profile *profile, const struct value_type *types, size_t count);
NEVER_NULL const char *profile_string(struct profile *profile, const char *text);
uint32_t profile_frame(struct profile *profile, const struct frame *frame);
uint32_t profile_labels(struct profile *profile, const struct labels *labels);
// frames[0] is the leaf, and count may be 0. A stack shows nowhere until it has some weight.
uint32_t profile_stack(struct profile *profile, uint32_t labels, const uint32_t *frames,
		       size_t count);
void profile_add_sample(struct profile *profile, const struct sample *sample); // sums saturate
void profile_add(struct profile *profile, uint32_t stack, uint64_t weight);    // with no time

// Builds a stack from the root inwards instead, starting at PROFILE_ROOT.
uint32_t profile_path(struct profile *profile, uint32_t caller, uint32_t frame);
uint32_t profile_stack_at(struct profile *profile, uint32_t labels, uint32_t path);

static inline uint64_t add_weights(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static inline bool values_have_any(const uint64_t *values, size_t count)
{
	while (count && !values[count - 1])
		count--;
	return count;
}

// Whether the time of every sample is known.
static inline bool profile_has_times(const struct profile *profile)
{
	return profile->total && profile->timeline.total == profile->total;
}

static inline const struct frame *profile_frame_at(const struct profile *profile, uint32_t frame)
{
	return interned_data(&profile->frames, frame);
}

static inline const struct labels *profile_labels_at(const struct profile *profile, uint32_t labels)
{
	return interned_data(&profile->labels, labels);
}

struct profile_entry {
	uint32_t id, path, labels;
	uint64_t weight;
	const uint64_t *values; // the weight comes first; they last until a stack is added
	bool takes_any_value;	// set this to also be given the stacks that have only other values
};

// Moves a zeroed entry through the stacks that have weight.
bool profile_next(const struct profile *profile, struct profile_entry *entry);
#define profile_for_each(entry, profile) \
	for (struct profile_entry entry = {0}; profile_next(profile, &(entry));)

#define profile_for_each_valued(entry, profile)                      \
	for (struct profile_entry entry = {.takes_any_value = true}; \
	     profile_next(profile, &(entry));)

bool profile_has_scripts(const struct profile *profile); // or JIT frames

struct id_vec VEC_OF(uint32_t);
// Replaces the contents of *frames with the path's frames, leaf first.
void profile_path_frames(const struct profile *profile, uint32_t path, struct id_vec *frames);
