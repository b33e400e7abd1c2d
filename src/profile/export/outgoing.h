// profile/export/outgoing.h: a profile as a server is to get it.
//
// That is the mixed view, with times in nanoseconds and a service's name on each stack. A server
// that keeps a series for each set of labels gets only so many of them. As they run out, samples
// lose their labels in two steps, and never their weight:
//
//	service, comm, cgroup, pod, a --tag ...		until three quarters are used
//	service, and overflow="true"			until all are
//	the service "other", and overflow="true"
#pragma once

#include "profile/export/protocol.h"

// Set all but `series`, which starts zeroed.
struct outgoing {
	const struct push_protocol *protocol;
	const char *service; // NULL gives each workload its own
	struct interner dropped_keys;
	size_t max_series;
	struct map series; // by the hash of its labels: when it was last used
};

NEVER_NULL struct profile *outgoing_profile(struct outgoing *outgoing,
					    const struct profile *profile);
void outgoing_drop(struct outgoing *outgoing);

// The same text, with _ for all but letters, digits and the allowed characters. The caller frees
// it.
NEVER_NULL char *outgoing_name(const char *text, const char *allowed);
