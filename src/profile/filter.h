// profile/filter.h: keeping some of a profile's stacks. A zeroed filter keeps them all.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

// A stack has to pass one test of each subject that has any.
enum filter_subject {
	FILTER_PROCESS, // a pid, or a glob for comm
	FILTER_THREAD,	// a tid, or a glob for the thread's name
	FILTER_CGROUP,	// a glob for the cgroup or one above it
	FILTER_STATE,	// one of thread_state_names
	FILTER_FOCUS,	// a regular expression that some frame matches, in any view
	FILTER_IGNORE,	// one that none matches: here a stack has to pass every test
	FILTER_LABEL,	// KEY=GLOB; each key is a subject of its own
};

struct filter {
	VEC(struct filter_test *) tests;
};

// A bad regular expression or label is an ERROR_USAGE.
MUST_USE struct error *filter_add(struct filter *filter, enum filter_subject subject,
				  const char *text);
// Warns of keys that the profile lacks.
void filter_check_keys(const struct filter *filter, const struct profile *profile);
// Replaces *profile with the stacks that pass.
void filter_apply(const struct filter *filter, struct profile **profile);
void filter_drop(struct filter *filter);
