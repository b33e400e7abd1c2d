// stream/perf/perf_names.h: what the events of perf.data are called.
#pragma once

#include "process/perf_record.h"
#include "profile/formats/sampled_events.h"

// Adds an event, under the name that its attributes imply. The recording may give a better one.
void perf_names_add(struct sampled_events *names, const struct perf_event_attr *attr);
// These take the body of the feature EVENT_DESC, and of a record EVENT_UPDATE.
void perf_names_take_descriptions(struct sampled_events *names, const struct perf_events *events,
				  struct cursor body);
void perf_names_take_update(struct sampled_events *names, const struct perf_events *events,
			    struct cursor body);
