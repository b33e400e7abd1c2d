// profile/formats/sampled_events.h: the events of a perf recording, and what their samples weigh.
//
// perf adjusts an event's period all the time, so one sample can stand for a million cycles and
// the next for ten. A sample therefore weighs its period. Only a clock that ticked evenly is
// counted in samples, like truestack's own profiles.
//
// A reader counts the samples of all events in one profile, and then keeps one event:
//
//	struct profile *profile = sampled_events_create_profile();
//	sampled_events_label(&events, index, &labels);		// for each sample
//	struct sample sample = sampled_events_count(&events, index, period);
//	TRY(sampled_events_reduce(&events, &options, &profile));
#pragma once

#include "profile/formats/read.h"

struct sampled_event {
	const char *name; // as perf shows it: "cycles:P", "cpu_atom/cycles/P"; "" if unknown
	bool is_clock;	  // its periods are nanoseconds, whatever its name
	bool is_dummy;	  // it is there for its side records
	uint64_t rate_hz; // that perf aimed at, or 0

	bool is_chosen, periods_differ;
	uint64_t samples, period; // 0 if the samples have none
	struct label label;
};

// A zeroed one is empty.
struct sampled_events {
	VEC(struct sampled_event) list;
	bool have_no_order; // as they were given to perf; then the default is the one of CPU time
	struct arena arena;
};

// The result lasts until the next is added.
struct sampled_event *sampled_events_add(struct sampled_events *events, const char *name);
void sampled_events_rename(struct sampled_events *events, size_t index, const char *name);
void sampled_events_drop(struct sampled_events *events);

// Sets is_chosen. `wanted` is a name, with or without its modifiers, or a number from 1. NULL means
// the first event, of those that have samples if any has. A CPU with several kinds of core has one
// event for each kind, and these are chosen together unless `wanted` singles one out.
MUST_USE struct error *sampled_events_choose(struct sampled_events *events, const char *wanted);
// Says which events with samples were not chosen.
void sampled_events_warn_of_others(const struct sampled_events *events, const char *file_name);

NEVER_NULL struct profile *sampled_events_create_profile(void);
void sampled_events_label(const struct sampled_events *events, size_t index, struct labels *labels);
// The caller sets the stack and the time. period is 0 if it is unknown.
struct sample sampled_events_count(struct sampled_events *events, size_t index, uint64_t period);
// Replaces *profile with that of the chosen event.
MUST_USE struct error *sampled_events_reduce(struct sampled_events *events,
					     const struct read_options *options,
					     struct profile **profile);
